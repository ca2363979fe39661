//! gRPC, which reports its status in headers of an HTTP 200.

use bytes::Bytes;
use http::{
    HeaderName, HeaderValue, Method, Response, StatusCode, header::CONTENT_TYPE, request::Parts,
};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::Rejection;

const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const PUSHBACK: HeaderName = HeaderName::from_static("grpc-retry-pushback-ms");
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

/// The content type to answer with, if this is a gRPC or gRPC-Web call.
pub(crate) fn content_type(request: &Parts) -> Option<HeaderValue> {
    if request.method != Method::POST {
        return None;
    }
    let content_type = request.headers.get(CONTENT_TYPE)?;
    content_type.as_bytes().starts_with(b"application/grpc").then(|| content_type.clone())
}

/// A trailers-only answer.
pub(crate) fn refusal(rejection: &Rejection, content_type: HeaderValue) -> Response<Bytes> {
    let code = match rejection.status() {
        StatusCode::TOO_MANY_REQUESTS => "8",
        StatusCode::SERVICE_UNAVAILABLE => "14",
        StatusCode::UNAUTHORIZED => "16",
        StatusCode::BAD_REQUEST => "3",
        _ => "13",
    };
    // A negative pushback tells the client not to retry.
    let pushback =
        rejection.retry_after().map_or(-1, |wait| wait.as_micros().div_ceil(1000) as i64);
    let message = utf8_percent_encode(&rejection.to_string(), ESCAPED).to_string();

    let mut response = rejection.response_with(Bytes::new());
    *response.status_mut() = StatusCode::OK;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, content_type);
    headers.insert(STATUS, HeaderValue::from_static(code));
    headers.insert(PUSHBACK, pushback.into());
    headers.extend(HeaderValue::try_from(message).map(|message| (MESSAGE, message)));
    response
}

/// The status that `count` judges: for a gRPC call that failed outright, its HTTP equivalent.
pub(crate) fn http_status<B>(response: &Response<B>) -> StatusCode {
    let Some(code) = response.headers().get(STATUS) else { return response.status() };
    let status = match code.as_bytes() {
        b"0" => 200,
        b"1" => 499,
        b"3" | b"9" | b"11" => 400,
        b"4" => 504,
        b"5" => 404,
        b"6" | b"10" => 409,
        b"7" => 403,
        b"8" => 429,
        b"12" => 501,
        b"14" => 503,
        b"16" => 401,
        _ => 500,
    };
    StatusCode::from_u16(status).unwrap_or_default()
}

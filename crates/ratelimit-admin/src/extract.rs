//! Reading requests, with a [`Problem`] that names the field when that fails.

use std::{fmt::Display, panic};

use axum::{
    body::Bytes,
    extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Path, Request},
    http::{StatusCode, header::CONTENT_LENGTH, request::Parts},
    response::{IntoResponse, Response},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::problem::Problem;

/// Room for a block of 100,000 IPv4 ranges.
const MAX_JSON_BYTES: usize = 2 << 20;

/// A JSON object, whatever `Content-Type` says, or a JSON reply.
pub(crate) struct Json<T>(pub(crate) T);

impl<T: DeserializeOwned + Send + 'static, S: Sync> FromRequest<S> for Json<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let body = body(request, MAX_JSON_BYTES).await?;
        off_the_runtime(move || {
            let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
            // serde would also take the fields from an array, in order.
            if !text.trim_ascii_start().starts_with(b"{") {
                return Err(Problem::invalid("body", "it must be a JSON object"));
            }
            let mut json = serde_json::Deserializer::from_slice(text);
            let value =
                serde_path_to_error::deserialize(&mut json).map_err(|e| naming(&e, "body"))?;
            json.end().map_err(|error| Problem::invalid("body", error))?;
            Ok(Self(value))
        })
        .await
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

/// The query's parameters.
pub(crate) struct Query<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let read = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        read.map(Self).map_err(|error| naming(&error, "query"))
    }
}

/// The path's one parameter.
pub(crate) struct Segment(pub(crate) String);

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        // The prefix that the app has chosen may have parameters of its own.
        let all = Path::<Vec<String>>::from_request_parts(parts, state).await;
        let Path(mut all) = all.map_err(|error| Problem::invalid("path", error.body_text()))?;
        Ok(Self(all.pop().unwrap_or_default()))
    }
}

/// A body of at most `limit` bytes. One that is said to be larger is not read at all.
pub(crate) async fn body(mut request: Request, limit: usize) -> Result<Bytes, Problem> {
    let too_large = || {
        let detail = format!("the body is over {} MiB", limit >> 20);
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail).at("body")
    };
    let length = request.headers().get(CONTENT_LENGTH).and_then(|value| value.to_str().ok());
    if length.and_then(|length| length.parse::<usize>().ok()) > Some(limit) {
        return Err(too_large());
    }
    DefaultBodyLimit::max(limit).apply(&mut request);
    Bytes::from_request(request, &()).await.map_err(|error| match error.status() {
        StatusCode::PAYLOAD_TOO_LARGE => too_large(),
        _ => Problem::invalid("body", error.body_text()),
    })
}

/// Does work that can take milliseconds where it holds up none of the app's requests.
pub(crate) async fn off_the_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(payload) => panic::resume_unwind(payload),
        Err(_) => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping")),
    })
}

fn naming(error: &serde_path_to_error::Error<impl Display>, whole: &str) -> Problem {
    let (path, cause) = (error.path().to_string(), error.inner().to_string());
    // serde gives a field that is missing or repeated no path, only a place in its message.
    let in_cause = ["missing field `", "duplicate field `"]
        .iter()
        .find_map(|start| Some(cause.strip_prefix(start)?.split_once('`')?.0));
    let field = if matches!(&*path, "." | "?") { in_cause.unwrap_or(whole) } else { &path };
    Problem::invalid(field, &cause)
}

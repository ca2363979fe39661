//! Why a request was turned away, and the response that says so (RFC 9457).

use std::{fmt, sync::Once, time::Duration};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
};
use ratelimit_core::{Attribute, Decision, Outcome, policy::Source};
use serde::Serialize;

use super::headers::{RateLimitHeaders, number, seconds};

const NO_ADDRESS: &str = "A rate limit counts by client address, and the server supplied none. \
    With axum, serve `app.into_make_service_with_connect_info::<SocketAddr>()`; with tonic, turn \
    on the `tonic` feature of tower-ratelimit; otherwise put the peer's `SocketAddr` in the \
    request's extensions.";

/// A request that must not go ahead. It displays as a sentence for the client.
#[derive(Debug, Clone)]
pub struct Rejection(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    status: StatusCode,
    cause: Cause,
    retry_after: Option<Duration>,
    violated: Vec<String>,
    headers: RateLimitHeaders,
}

#[derive(Debug, Clone)]
enum Cause {
    Decided(Outcome),
    Missing { attribute: Attribute, sources: Vec<Source> },
    Conflict { attribute: Attribute, sources: [Source; 2] },
}

#[derive(Serialize)]
struct Problem<'a> {
    r#type: &'static str,
    title: &'static str,
    status: u16,
    detail: &'a str,
    #[serde(rename = "violated-policies", skip_serializing_if = "Option::is_none")]
    violated_policies: Option<&'a [String]>,
}

impl Rejection {
    /// The rejection that `decision` calls for, unless it allows the request.
    #[inline]
    pub fn of(decision: &Decision) -> Option<Self> {
        (!decision.is_allowed()).then(|| Self::of_refusal(decision))
    }

    fn of_refusal(decision: &Decision) -> Self {
        let cause = Cause::Decided(decision.outcome().clone());
        let mut details = Details::new(StatusCode::TOO_MANY_REQUESTS, cause);
        match decision.outcome() {
            Outcome::Limited | Outcome::TooCostly => {
                let refusing = decision.limits().filter(|limit| limit.exceeded && !limit.shadow);
                details.violated = refusing.map(|limit| limit.name.to_owned()).collect();
                details.retry_after = decision.retry_after();
                details.headers = RateLimitHeaders::of(decision);
            }
            Outcome::Blocked => {}
            Outcome::Unavailable => {
                details.status = StatusCode::SERVICE_UNAVAILABLE;
                details.retry_after = decision.retry_after().max(Some(Duration::from_secs(1)));
            }
            Outcome::MissingAttribute(attribute) => {
                let sources = decision.current().policy().identity().sources(attribute).iter();
                let sources = sources.filter(|source| **source != Source::Code).cloned().collect();
                details.status = StatusCode::UNAUTHORIZED;
                details.cause = Cause::Missing { attribute: attribute.clone(), sources };
            }
            outcome => {
                static LOGGED: Once = Once::new();
                if *outcome == Outcome::NoClientAddress {
                    LOGGED.call_once(|| tracing::error!("{NO_ADDRESS}"));
                }
                details.status = StatusCode::INTERNAL_SERVER_ERROR;
            }
        }
        Self(details)
    }

    #[cold]
    pub(super) fn conflict(attribute: &Attribute, first: &Source, second: &Source) -> Self {
        let (attribute, sources) = (attribute.clone(), [first.clone(), second.clone()]);
        let this =
            Self(Details::new(StatusCode::BAD_REQUEST, Cause::Conflict { attribute, sources }));
        tracing::debug!("{this}");
        this
    }

    /// 429 for a limit or a block, 503 for a failed store, 400 or 401 for an attribute that is
    /// ambiguous or missing, and 500 for a mistake in the app.
    pub fn status(&self) -> StatusCode {
        self.0.status
    }

    /// How long the client should wait, if waiting can help.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// The names of the limits that refused.
    pub fn violated_limits(&self) -> impl Iterator<Item = &str> {
        self.0.violated.iter().map(String::as_str)
    }

    /// The whole response, with an `application/problem+json` body.
    pub fn to_response(&self) -> Response<Bytes> {
        let Details { status, cause, violated, .. } = &*self.0;
        let registered = match cause {
            Cause::Decided(Outcome::Limited | Outcome::TooCostly) => Some((
                "https://iana.org/assignments/http-problem-types#quota-exceeded",
                "Quota Exceeded",
            )),
            Cause::Decided(Outcome::Blocked) => Some((
                "https://iana.org/assignments/http-problem-types#abnormal-usage-detected",
                "Abnormal Usage Detected",
            )),
            Cause::Decided(Outcome::Unavailable) => Some((
                "https://iana.org/assignments/http-problem-types#temporary-reduced-capacity",
                "Temporary Reduced Capacity",
            )),
            _ => None,
        };
        let (r#type, title) =
            registered.unwrap_or(("about:blank", status.canonical_reason().unwrap_or_default()));
        let problem = Problem {
            r#type,
            title,
            status: status.as_u16(),
            detail: &self.to_string(),
            violated_policies: registered.map(|_| violated.as_slice()),
        };
        let mut response =
            self.response_with(serde_json::to_vec(&problem).unwrap_or_default().into());
        let content_type = const { HeaderValue::from_static("application/problem+json") };
        response.headers_mut().insert(CONTENT_TYPE, content_type);
        response
    }

    /// The status and headers, around a body whose type is the caller's to state.
    pub(crate) fn response_with(&self, body: Bytes) -> Response<Bytes> {
        let mut headers = HeaderMap::with_capacity(12);
        self.0.headers.clone().add_to(&mut headers);
        headers.insert(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
        if let Some(wait) = self.seconds_to_wait() {
            headers.insert(RETRY_AFTER, number(wait));
        }
        if let Cause::Missing { sources, .. } = &self.0.cause {
            let scheme = if sources.contains(&Source::Bearer) { "Bearer" } else { "ApiKey" };
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static(scheme));
        }
        let mut response = Response::new(body);
        *response.status_mut() = self.0.status;
        *response.headers_mut() = headers;
        response
    }

    fn seconds_to_wait(&self) -> Option<u64> {
        self.0.retry_after.map(|wait| seconds(wait).max(1))
    }
}

impl Details {
    fn new(status: StatusCode, cause: Cause) -> Box<Self> {
        let headers = RateLimitHeaders::NONE;
        Box::new(Self { status, cause, retry_after: None, violated: Vec::new(), headers })
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.cause {
            Cause::Decided(outcome) => match (outcome, self.seconds_to_wait()) {
                (Outcome::Limited, Some(wait)) => write!(f, "Too many requests. Try again in {wait} s."),
                (Outcome::Limited, None) => f.write_str("A limit admits no such requests at present."),
                (Outcome::TooCostly, _) => f.write_str(
                    "The request costs more than its limit can ever hold, so waiting will not help.",
                ),
                (Outcome::Blocked, _) => f.write_str("Requests from this caller are blocked."),
                (Outcome::Unavailable, _) => {
                    f.write_str("The service has reduced its capacity. Try again shortly.")
                }
                (Outcome::NoClientAddress, _) => f.write_str(NO_ADDRESS),
                (Outcome::UnknownLimit, _) => {
                    f.write_str("The server asked for a rate limit that its policy does not have.")
                }
                _ => f.write_str("The request was refused."),
            },
            Cause::Missing { attribute, sources } => {
                write!(f, "The request has no `{attribute}`")?;
                for (place, source) in sources.iter().enumerate() {
                    write!(f, "{} `{source}`", if place == 0 { ": send it in" } else { " or" })?;
                }
                f.write_str(".")
            }
            Cause::Conflict { attribute, sources: [first, second] } => {
                write!(f, "The request gives two different values for `{attribute}`, in `{first}`")?;
                if first != second {
                    write!(f, " and `{second}`")?;
                }
                f.write_str(". Send one.")
            }
        }
    }
}

impl std::error::Error for Rejection {}

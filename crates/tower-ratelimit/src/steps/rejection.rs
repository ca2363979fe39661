//! Why a request was turned away, and the response that says so (RFC 9457).

use std::{fmt, sync::Once, time::Duration};

use bytes::Bytes;
use http::{
    HeaderValue, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
};
use ratelimit_core::{Attribute, Decision, Outcome, policy::Source};

use super::{
    headers::{RateLimitHeaders, seconds},
    number::number,
};

/// How the problem types that the RateLimit draft registers begin, in JSON.
const QUOTA_EXCEEDED: &str = concat!(
    r#"{"type":"https://iana.org/assignments/http-problem-types#quota-exceeded","#,
    r#""title":"Quota Exceeded","status":429"#,
);
const ABNORMAL_USAGE: &str = concat!(
    r#"{"type":"https://iana.org/assignments/http-problem-types#abnormal-usage-detected","#,
    r#""title":"Abnormal Usage Detected","status":429"#,
);
const REDUCED_CAPACITY: &str = concat!(
    r#"{"type":"https://iana.org/assignments/http-problem-types#temporary-reduced-capacity","#,
    r#""title":"Temporary Reduced Capacity","status":503"#,
);

/// Room for a refusal's own headers, and for those that servers add.
const MOST_HEADERS: usize = 12;

const NO_ADDRESS: &str = "A rate limit counts by client address, and the server supplied none. \
    With axum, serve `app.into_make_service_with_connect_info::<SocketAddr>()`; with tonic, turn \
    on the `tonic` feature of tower-ratelimit; otherwise put the peer's `SocketAddr` in the \
    request's extensions.";

/// A request that must not go ahead. It displays as a sentence for the client.
#[derive(Debug, Clone)]
pub struct Rejection(Cause);

#[derive(Debug, Clone)]
enum Cause {
    Decided(Box<Decision>),
    Conflict(Box<(Attribute, [Source; 2])>),
}

impl Rejection {
    /// The rejection that `decision` calls for, unless it allows the request.
    pub fn of(decision: &Decision) -> Option<Self> {
        (!decision.is_allowed()).then(|| Self::refusal(decision.clone()))
    }

    pub(crate) fn refusal(decision: Decision) -> Self {
        static LOGGED: Once = Once::new();
        if matches!(decision.outcome(), Outcome::NoClientAddress) {
            LOGGED.call_once(|| tracing::error!("{NO_ADDRESS}"));
        }
        Self(Cause::Decided(Box::new(decision)))
    }

    #[cold]
    pub(super) fn conflict(attribute: &Attribute, sources: [&Source; 2]) -> Self {
        let this = Self(Cause::Conflict(Box::new((attribute.clone(), sources.map(Clone::clone)))));
        tracing::debug!("{this}");
        this
    }

    /// The limiter's decision. There is none for a request that gave an attribute two values.
    pub fn decision(&self) -> Option<&Decision> {
        match &self.0 {
            Cause::Decided(decision) => Some(decision),
            Cause::Conflict(_) => None,
        }
    }

    fn outcome(&self) -> Option<&Outcome> {
        self.decision().map(Decision::outcome)
    }

    /// 429 for a limit or a block, 503 for a failed store, 400 or 401 for an attribute that is
    /// ambiguous or missing, and 500 for a mistake in the app.
    pub fn status(&self) -> StatusCode {
        match self.outcome() {
            Some(Outcome::Limited | Outcome::TooCostly | Outcome::Blocked) => {
                StatusCode::TOO_MANY_REQUESTS
            }
            Some(Outcome::Unavailable) => StatusCode::SERVICE_UNAVAILABLE,
            Some(Outcome::MissingAttribute(_)) => StatusCode::UNAUTHORIZED,
            Some(_) => StatusCode::INTERNAL_SERVER_ERROR,
            None => StatusCode::BAD_REQUEST,
        }
    }

    /// How long the client should wait, if waiting can help.
    pub fn retry_after(&self) -> Option<Duration> {
        let decision = self.decision()?;
        match decision.outcome() {
            Outcome::Unavailable => decision.retry_after().max(Some(Duration::from_secs(1))),
            _ => decision.retry_after(),
        }
    }

    fn seconds_to_wait(&self) -> Option<u64> {
        self.retry_after().map(|wait| seconds(wait).max(1))
    }

    /// The names of the limits that refused.
    pub fn violated_limits(&self) -> impl Iterator<Item = &str> {
        let limits = self.decision().into_iter().flat_map(Decision::limits);
        limits.filter(|limit| limit.exceeded && !limit.shadow).map(|limit| limit.name)
    }

    /// The whole response, with an `application/problem+json` body.
    pub fn to_response(&self) -> Response<Bytes> {
        // Text and numbers always go into a vector.
        let mut response = self.response_with(self.problem().unwrap_or_default().into());
        let content_type = const { HeaderValue::from_static("application/problem+json") };
        response.headers_mut().insert(CONTENT_TYPE, content_type);
        response
    }

    /// A flood is answered with this, so only what varies goes through the serializer.
    fn problem(&self) -> serde_json::Result<Vec<u8>> {
        let detail = format_args!("{self}");
        let opening = match self.outcome() {
            Some(Outcome::Limited | Outcome::TooCostly) => QUOTA_EXCEEDED,
            Some(Outcome::Blocked) => ABNORMAL_USAGE,
            Some(Outcome::Unavailable) => REDUCED_CAPACITY,
            _ => {
                return serde_json::to_vec(&serde_json::json!({
                    "type": "about:blank",
                    "title": self.status().canonical_reason(),
                    "status": self.status().as_u16(),
                    "detail": detail,
                }));
            }
        };
        let mut json = Vec::with_capacity(256);
        json.extend_from_slice(opening.as_bytes());
        json.extend_from_slice(br#","detail":"#);
        serde_json::to_writer(&mut json, &detail)?;
        json.extend_from_slice(br#","violated-policies":["#);
        for (place, name) in self.violated_limits().enumerate() {
            if place > 0 {
                json.push(b',');
            }
            serde_json::to_writer(&mut json, name)?;
        }
        json.extend_from_slice(b"]}");
        Ok(json)
    }

    /// The status and headers, around a body whose type is the caller's to state.
    pub(crate) fn response_with(&self, body: Bytes) -> Response<Bytes> {
        let mut response = Response::new(body);
        *response.status_mut() = self.status();
        let headers = response.headers_mut();
        headers.reserve(MOST_HEADERS);
        match self.decision().map(|decision| (decision, decision.outcome())) {
            Some((decision, Outcome::Limited | Outcome::TooCostly)) => {
                RateLimitHeaders::of(decision).add_to(headers);
            }
            Some((decision, Outcome::MissingAttribute(attribute))) => {
                let takes_bearer = sources(decision, attribute).any(|it| *it == Source::Bearer);
                let scheme = if takes_bearer { "Bearer" } else { "ApiKey" };
                headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static(scheme));
            }
            _ => {}
        }
        headers.insert(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
        if let Some(wait) = self.seconds_to_wait() {
            headers.insert(RETRY_AFTER, number(wait));
        }
        response
    }
}

/// Where a client can put `attribute`.
fn sources<'a>(decision: &'a Decision, attribute: &Attribute) -> impl Iterator<Item = &'a Source> {
    let sources = decision.current().policy().identity().sources(attribute);
    sources.iter().filter(|source| **source != Source::Code)
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decision = match &self.0 {
            Cause::Decided(decision) => decision,
            Cause::Conflict(conflict) => {
                let (attribute, [first, second]) = &**conflict;
                write!(
                    f,
                    "The request gives two different values for `{attribute}`, in `{first}`"
                )?;
                if first != second {
                    write!(f, " and `{second}`")?;
                }
                return f.write_str(". Send one.");
            }
        };
        let sentence = match decision.outcome() {
            Outcome::Limited => match self.seconds_to_wait() {
                Some(wait) => return write!(f, "Too many requests. Try again in {wait} s."),
                None => "A limit admits no such requests at present.",
            },
            Outcome::MissingAttribute(attribute) => {
                write!(f, "The request has no `{attribute}`")?;
                for (place, source) in sources(decision, attribute).enumerate() {
                    write!(f, "{} `{source}`", if place == 0 { ": send it in" } else { " or" })?;
                }
                "."
            }
            Outcome::TooCostly => {
                "The request costs more than its limit can ever hold, so waiting will not help."
            }
            Outcome::Blocked => "Requests from this caller are blocked.",
            Outcome::Unavailable => "The service has reduced its capacity. Try again shortly.",
            Outcome::NoClientAddress => NO_ADDRESS,
            Outcome::UnknownLimit => "The server asked for a rate limit that its policy lacks.",
            _ => "The request was refused.",
        };
        f.write_str(sentence)
    }
}

impl std::error::Error for Rejection {}

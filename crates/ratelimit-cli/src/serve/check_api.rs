//! `POST /v1/check`: an app says who is asking, and hears whether they may.

use std::{borrow::Cow, fmt};

use axum::{
    body::Body,
    extract::State,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use ratelimit_admin::Problem;
use ratelimit_core::{Checking, Limiter, Outcome, Scope};
use serde::{Deserialize, Deserializer, de};
use smallvec::SmallVec;
use tower_ratelimit::{RateLimitHeaders, Rejection};

use super::bad_request;
use crate::description::{Description, Fault};

const MAX_BODY_BYTES: usize = 64 << 10;
const SHAPE: &str =
    r#"{"identity": {"ip": "203.0.113.7"}, "method": "GET", "path": "/", "cost": 1}"#;

pub(super) async fn answer(
    State(limiter): State<Limiter>,
    body: Body,
) -> Result<Response, Problem> {
    let body =
        Limited::new(body, MAX_BODY_BYTES).collect().await.map_err(|error| match error
            .is::<LengthLimitError>(
        ) {
            true => Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "The body is over 64 KiB."),
            false => bad_request(format_args!("The body broke off: {error}.")),
        })?;
    let decision = begin(&limiter, &body.to_bytes())?.decision().await;
    if *decision.outcome() == Outcome::NoClientAddress {
        return Err(bad_request("A limit counts by address, so `identity` needs `ip`."));
    }
    if let Some(rejection) = Rejection::of(&decision) {
        return Ok(rejection.into_response());
    }
    let mut response = Response::new(r#"{"allowed":true}"#.into());
    RateLimitHeaders::of(&decision).add_to(response.headers_mut());
    response
        .headers_mut()
        .insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
    Ok(response)
}

fn begin(limiter: &Limiter, body: &[u8]) -> Result<Checking, Problem> {
    let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let call: Call<'_> = serde_json::from_slice(json)
        .map_err(|error| bad_request(format_args!("Bad body: {error}. Send {SHAPE}.")))?;
    let current = limiter.current();
    let identify = || -> Result<_, Fault> {
        let mut description = Description::default();
        let attributes = call.identity.0.iter().map(|(name, value)| (&*name.0, value));
        for (name, value) in attributes.chain([("method", &call.method), ("path", &call.path)]) {
            description.add(name, &value.0, current.policy())?;
        }
        description.identify(&current)
    };
    let identity = identify().map_err(bad_request)?;
    Ok(current.begin(&identity, Scope { cost: call.cost, ..Scope::default() }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct Call<'a> {
    #[serde(bound(deserialize = "Attributes<'a>: Deserialize<'de>"))]
    identity: Attributes<'a>,
    #[serde(borrow, default)]
    method: Text<'a>,
    #[serde(borrow, default)]
    path: Text<'a>,
    #[serde(default, deserialize_with = "cost")]
    cost: Option<u64>,
}

fn cost<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let fault = |_| de::Error::custom("`cost` must be a whole number, 0 or more");
    Option::deserialize(deserializer).map_err(fault)
}

/// Pairs and not a map, in which the second of two equal names would silently win.
struct Attributes<'a>(SmallVec<[(Text<'a>, Text<'a>); 4]>);

impl<'de> Deserialize<'de> for Attributes<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Attributes<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("`identity` to be an object")
            }

            // serde's own error would repeat the text, which may be an API key.
            fn visit_str<E: de::Error>(self, _: &str) -> Result<Self::Value, E> {
                Err(E::invalid_type(de::Unexpected::Other("text"), &self))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut pairs = SmallVec::new();
                while let Some(pair) = map.next_entry()? {
                    pairs.push(pair);
                }
                Ok(Attributes(pairs))
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

/// Text, a whole number such as a user's id, or `null` for none.
#[derive(Default)]
struct Text<'a>(Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Cow<'de, str>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text, a whole number or null")
            }

            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(text.into())
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(text.to_owned().into())
            }

            fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
                Ok(number.to_string().into())
            }

            fn visit_i64<E>(self, number: i64) -> Result<Self::Value, E> {
                Ok(number.to_string().into())
            }

            fn visit_unit<E>(self) -> Result<Self::Value, E> {
                Ok("".into())
            }
        }

        deserializer.deserialize_any(Visitor).map(Self)
    }
}

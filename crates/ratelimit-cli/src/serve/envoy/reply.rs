//! From decisions to Envoy's response.

use std::{cmp::Reverse, time::Duration};

use envoy_types::pb::{
    envoy::{
        config::core::v3::HeaderValue,
        service::ratelimit::v3::{
            RateLimitResponse,
            rate_limit_response::{Code, DescriptorStatus, RateLimit, rate_limit::Unit},
        },
    },
    google::protobuf,
};
use http::HeaderMap;
use ratelimit_core::{Decision, LimitStatus, Outcome};
use tower_ratelimit::{RateLimitHeaders, Rejection};

use super::Descriptors;

const DAY: u64 = 86_400;
const UNITS: [(Unit, u64); 7] = [
    (Unit::Second, 1),
    (Unit::Minute, 60),
    (Unit::Hour, 3_600),
    (Unit::Day, DAY),
    (Unit::Week, 7 * DAY),
    (Unit::Month, 31 * DAY),
    (Unit::Year, 366 * DAY),
];

/// For a request that was turned away before any limit was asked.
pub(super) fn rejected(
    descriptors: &Descriptors<'_>,
    why: Option<&Rejection>,
) -> RateLimitResponse {
    refusal(vec![bare(Code::OverLimit); descriptors.len()], why)
}

/// `decisions` holds one for all descriptors, or one for each.
pub(super) fn decided(
    descriptors: &Descriptors<'_>,
    decisions: &[Decision],
    why: Option<&Rejection>,
) -> RateLimitResponse {
    let places = (0..descriptors.len()).zip(decisions.iter().cycle());
    let statuses = places.map(|(place, decision)| {
        status(decision, |limit| decisions.len() > 1 || descriptors.is_about(place, limit))
    });
    if why.is_some() {
        return refusal(statuses.collect(), why);
    }
    let mut headers = HeaderMap::new();
    decisions.iter().for_each(|decision| RateLimitHeaders::of(decision).add_to(&mut headers));
    RateLimitResponse {
        overall_code: Code::Ok.into(),
        statuses: statuses.collect(),
        response_headers_to_add: header_values(&headers),
        ..RateLimitResponse::default()
    }
}

fn refusal(statuses: Vec<DescriptorStatus>, why: Option<&Rejection>) -> RateLimitResponse {
    let response = why.map(Rejection::to_response).unwrap_or_default();
    RateLimitResponse {
        overall_code: Code::OverLimit.into(),
        statuses,
        response_headers_to_add: header_values(response.headers()),
        raw_body: response.into_body().into(),
        ..RateLimitResponse::default()
    }
}

/// How a descriptor stands with the tightest of the limits that it is about.
fn status(decision: &Decision, is_about: impl Fn(&str) -> bool) -> DescriptorStatus {
    if !decision.is_allowed()
        && !matches!(decision.outcome(), Outcome::Limited | Outcome::TooCostly)
    {
        return bare(Code::OverLimit);
    }
    let limits = decision.limits().filter(|limit| !limit.shadow && is_about(limit.name));
    let tightness = |it: &LimitStatus<'_>| (!it.exceeded, it.remaining, Reverse(it.reset_after));
    let Some(limit) = limits.min_by_key(tightness) else { return bare(Code::Ok) };
    DescriptorStatus {
        current_limit: Some(rate(&limit)),
        limit_remaining: limit.remaining.try_into().unwrap_or(u32::MAX),
        duration_until_reset: Some(protobuf::Duration {
            seconds: limit.reset_after.as_secs().try_into().unwrap_or(i64::MAX),
            nanos: limit.reset_after.subsec_nanos().cast_signed(),
        }),
        ..bare(if limit.exceeded { Code::OverLimit } else { Code::Ok })
    }
}

fn bare(code: Code) -> DescriptorStatus {
    DescriptorStatus { code: code.into(), ..DescriptorStatus::default() }
}

/// Envoy knows single units only, so 5 in 10 minutes is stated as 30 an hour.
fn rate(limit: &LimitStatus<'_>) -> RateLimit {
    let in_unit = |window: Duration| {
        let (unit, seconds) = UNITS.into_iter().find(|it| window <= Duration::from_secs(it.1))?;
        // Months and years vary in length.
        let times = match seconds as f64 / window.as_secs_f64() {
            times if seconds > 7 * DAY && times < 1.11 => 1.0,
            times => times,
        };
        Some((unit, (limit.quota as f64 * times).round() as u64))
    };
    let (unit, count) = limit.window.and_then(in_unit).unwrap_or((Unit::Unknown, limit.quota));
    let requests_per_unit = count.try_into().unwrap_or(u32::MAX);
    RateLimit { name: limit.name.to_owned(), requests_per_unit, unit: unit.into() }
}

fn header_values(headers: &HeaderMap) -> Vec<HeaderValue> {
    let values = headers.iter().map(|(name, value)| HeaderValue {
        key: name.as_str().to_owned(),
        value: String::from_utf8_lossy(value.as_bytes()).into_owned(),
        raw_value: Vec::new(),
    });
    values.collect()
}

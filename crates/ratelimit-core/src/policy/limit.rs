//! One `[[limit]]`.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

#[cfg(feature = "schema")]
use super::text::List;
use super::{
    Allowance, Burst, Match, OnFailure, Period, PolicyError, Quota,
    period::Span,
    text::{is_default, list, written_as_keywords},
};
use crate::Attribute;

const MAX_NAME_BYTES: usize = 64;
const DEFAULT_MAX_DELAY: Duration = Duration::from_secs(1);

/// One limit: what it counts by, how much it admits, and which requests it covers.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a [[limit]] table")]
#[non_exhaustive]
pub struct Limit {
    /// Its name in headers, metrics and the admin API.
    pub name: String,
    /// One bucket for each distinct combination of these attributes. None means one for all.
    #[serde(deserialize_with = "list")]
    #[cfg_attr(feature = "schema", schemars(with = "List<String>"))]
    pub per: Vec<Attribute>,
    /// How much each bucket admits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rate: Option<Allowance>,
    /// In place of a rate: how many requests may be in flight at once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub concurrent: Option<u64>,
    /// How far a token bucket may run ahead of its rate. Default: the rate's own count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub burst: Option<Burst>,
    /// How the rate is counted. Default: a fixed window for a day or a month, else a token bucket.
    #[serde(default, skip_serializing_if = "is_default")]
    pub algorithm: Option<Algorithm>,
    /// The longest that a leaky bucket holds a request back. Default: 1s.
    #[serde(default, skip_serializing_if = "is_default")]
    #[serde(deserialize_with = "Span::read", serialize_with = "Span::write")]
    #[cfg_attr(feature = "schema", schemars(with = "Span"))]
    pub max_delay: Option<Duration>,
    /// Other rates for callers on these plans.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plans: BTreeMap<String, Allowance>,
    /// The routes that it covers. Default: all. An empty list leaves it to `check_limit`.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "list")]
    #[cfg_attr(feature = "schema", schemars(with = "List<String>"))]
    pub routes: Option<Vec<String>>,
    /// Routes that it does not cover.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "list")]
    #[cfg_attr(feature = "schema", schemars(with = "List<String>"))]
    pub except: Vec<String>,
    /// It covers only requests with these attributes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Match,
    /// What becomes of a request that lacks a `per` attribute. Default: ip.
    #[serde(default, skip_serializing_if = "is_default")]
    pub if_missing: IfMissing,
    /// Only responses with these statuses stay charged.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "list")]
    #[cfg_attr(feature = "schema", schemars(with = "List<u16>"))]
    pub count: Option<Vec<u16>>,
    /// A lower rate for subjects that keep being refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub penalty: Option<Penalty>,
    /// Every admission is decided in the store, never on credit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exact: bool,
    /// It is counted and reported, and never refuses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shadow: bool,
    /// What it does while the store cannot answer. Default: what the store's settings say.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: Option<OnFailure>,
}

impl Limit {
    /// A limit that admits this much, in one bucket for all until [`Limit::per`] says otherwise.
    ///
    /// ```
    /// # use ratelimit_core::policy::{Limit, Quota};
    /// let login = Limit::new("login", Quota::per_minute(5))
    ///     .per(["ip"])
    ///     .routes(["POST /login"])
    ///     .count([401, 403]);
    /// ```
    ///
    /// It is checked when its policy is built.
    pub fn new(name: impl Into<String>, allowance: impl Into<Allowance>) -> Self {
        let (rate, concurrent) = match allowance.into() {
            Allowance::Concurrent(count) => (None, Some(count)),
            rate => (Some(rate), None),
        };
        Self { name: name.into(), rate, concurrent, ..Self::default() }
    }

    /// A limit on requests in flight at once.
    pub fn concurrent(name: impl Into<String>, count: u64) -> Self {
        Self::new(name, Allowance::Concurrent(count))
    }

    /// Keeps one bucket for each distinct combination of these attributes.
    pub fn per(self, attributes: impl IntoIterator<Item: Into<Attribute>>) -> Self {
        Self { per: attributes.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets how far a token bucket may run ahead of its rate.
    pub fn burst(self, burst: Burst) -> Self {
        Self { burst: Some(burst), ..self }
    }

    /// Sets how the rate is counted.
    pub fn algorithm(self, algorithm: Algorithm) -> Self {
        Self { algorithm: Some(algorithm), ..self }
    }

    /// Sets the longest that a leaky bucket holds a request back.
    pub fn max_delay(self, max_delay: Duration) -> Self {
        Self { max_delay: Some(max_delay), ..self }
    }

    /// Gives callers on one plan another allowance.
    pub fn plan(mut self, plan: impl Into<String>, allowance: impl Into<Allowance>) -> Self {
        self.plans.insert(plan.into(), allowance.into());
        self
    }

    /// Covers only these routes, such as `"POST /v1/carts/{id}"`.
    pub fn routes(self, routes: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { routes: Some(routes.into_iter().map(Into::into).collect()), ..self }
    }

    /// Covers no route, so that only `check_limit` applies it.
    pub fn no_routes(self) -> Self {
        Self { routes: Some(Vec::new()), ..self }
    }

    /// Leaves these routes out.
    pub fn except(self, routes: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { except: routes.into_iter().map(Into::into).collect(), ..self }
    }

    /// Covers only the requests that match.
    pub fn when(self, when: Match) -> Self {
        Self { when, ..self }
    }

    /// Sets what becomes of a request that lacks a `per` attribute.
    pub fn if_missing(self, if_missing: IfMissing) -> Self {
        Self { if_missing, ..self }
    }

    /// Keeps only responses with these statuses charged.
    pub fn count(self, statuses: impl IntoIterator<Item = u16>) -> Self {
        Self { count: Some(statuses.into_iter().collect()), ..self }
    }

    /// Drops a subject that is refused `after` times within a minute to `rate`, for `lasting`.
    pub fn penalty(self, after: u32, rate: Quota, lasting: Duration) -> Self {
        Self { penalty: Some(Penalty { after, rate, lasting }), ..self }
    }

    /// Decides every admission in the store, never on credit.
    pub fn exact(self) -> Self {
        Self { exact: true, ..self }
    }

    /// Counts and reports, and never refuses.
    pub fn shadow(self) -> Self {
        Self { shadow: true, ..self }
    }

    /// Sets what it does while the store cannot answer.
    pub fn on_failure(self, on_failure: OnFailure) -> Self {
        Self { on_failure: Some(on_failure), ..self }
    }

    /// What a caller with no plan or override gets: the `rate`, or `concurrent`.
    pub fn allowance(&self) -> Allowance {
        self.concurrent.map(Allowance::Concurrent).or(self.rate).unwrap_or(Allowance::Unlimited)
    }

    /// The algorithm in force, the same for every plan. A concurrency limit has none.
    pub(crate) fn algorithm_in_force(&self) -> Option<Algorithm> {
        let first = self.rate.iter().chain(self.plans.values()).find_map(|rate| rate.quota());
        let default = match first.map(Quota::period) {
            Some(Period::DAY | Period::Months(1)) if self.burst.is_none() => Algorithm::FixedWindow,
            _ => Algorithm::TokenBucket,
        };
        self.concurrent.is_none().then(|| self.algorithm.unwrap_or(default))
    }

    pub(crate) fn max_delay_in_force(&self) -> Duration {
        self.max_delay.unwrap_or(DEFAULT_MAX_DELAY)
    }
}

/// Refuses a name that could not stand as it is in a header, a metric's label or a URL.
pub(crate) fn check_name(name: &str) -> Result<(), PolicyError> {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic());
    if starts_well && name.len() <= MAX_NAME_BYTES && name.bytes().all(fits) {
        return Ok(());
    }
    Err(PolicyError::new(
        "this name cannot stand in a header",
        format!("use a letter, then letters, digits, `-`, `_` or `.`, {MAX_NAME_BYTES} at most"),
    ))
}

/// How a rate is counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// A bucket that refills steadily and allows a burst.
    TokenBucket,
    /// A count that starts afresh at boundaries aligned to UTC.
    FixedWindow,
    /// This window's count, plus a fading part of the last one's.
    SlidingWindow,
    /// The time of every request in the last period.
    SlidingLog,
    /// Requests are delayed to an even pace.
    LeakyBucket,
}

written_as_keywords!(Algorithm, "algorithm", {
    TokenBucket = "token_bucket",
    FixedWindow = "fixed_window",
    SlidingWindow = "sliding_window",
    SlidingLog = "sliding_log",
    LeakyBucket = "leaky_bucket",
});

/// What becomes of a request that lacks one of a limit's `per` attributes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum IfMissing {
    /// The client's address stands in for the value.
    #[default]
    Ip,
    /// The limit does not apply.
    Skip,
    /// The request is refused, with 401.
    Reject,
}

written_as_keywords!(IfMissing, "choice", { Ip = "ip", Skip = "skip", Reject = "reject" });

/// A lower rate for subjects that keep being refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "{ after = 100, rate = \"1/s\", for = \"10m\" }")]
#[non_exhaustive]
pub struct Penalty {
    /// How many refusals within a minute bring it on.
    pub after: u32,
    /// The rate while it lasts.
    pub rate: Quota,
    /// How long it lasts.
    #[serde(rename = "for", deserialize_with = "Span::read", serialize_with = "Span::write")]
    #[cfg_attr(feature = "schema", schemars(with = "Span"))]
    pub lasting: Duration,
}

//! What one instance publishes about its traffic. It is stored, so it is part of the format.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Histogram, SubjectKind};
use crate::{
    clock::{Micros, SECOND},
    store::Tag,
};

/// What one instance tells the fleet about its traffic. Times are since the Unix epoch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// When it was made.
    pub at: Micros,
    /// The top talkers of each [`Span`].
    pub top: Vec<Window>,
    /// The degraded ledger.
    pub outages: Vec<Outage>,
    /// The whole seconds of the last five minutes that had traffic.
    pub traffic: Vec<Second>,
    /// The time that the fields below cover: about a minute.
    pub seconds: f64,
    /// What each limit decided.
    pub limits: Vec<LimitCounts>,
    /// How long checks took.
    pub check_latency: Histogram,
    /// How calls to each shard went.
    pub shards: Vec<(Tag, ShardCalls)>,
}

/// How far back top talkers are counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Span {
    /// The last minute, and up to ten seconds more.
    #[serde(rename = "1m")]
    Minute,
    /// The last five minutes, and up to one more.
    #[serde(rename = "5m")]
    FiveMinutes,
    /// The last hour, and up to a minute more.
    #[serde(rename = "1h")]
    Hour,
}

impl Span {
    pub(super) const ALL: [Self; 3] = [Self::Minute, Self::FiveMinutes, Self::Hour];

    pub(super) fn length(self) -> Micros {
        [60, 300, 3_600][self as usize] * SECOND
    }
}

/// The top talkers of one span.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Window {
    /// The span.
    pub span: Span,
    /// The time that the counts really cover.
    pub seconds: f64,
    /// The busiest and the most refused of each kind, in no order.
    pub talkers: Vec<Talker>,
}

/// One subject's traffic.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Talker {
    /// What kind of subject it is.
    pub kind: SubjectKind,
    /// Its text, cut short if it is long.
    pub subject: Arc<str>,
    /// Its requests, admitted or not.
    pub requests: u64,
    /// Those that were refused.
    pub refused: u64,
    /// The limit that refused it last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<Arc<str>>,
    /// Its usual requests a second. Only in [`Span::Minute`], after two minutes of traffic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usual: Option<f64>,
}

/// Whether `rate` is at least five times the `usual` one, which counts as at least one a second.
pub fn is_anomalous(rate: f64, usual: Option<f64>) -> bool {
    usual.is_some_and(|usual| rate >= 5.0 * usual.max(1.0))
}

/// A time in which `on_failure` decided a shard's buckets.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    /// The shard's lowest tag.
    pub shard: Tag,
    /// Its address at the time.
    pub name: String,
    /// What went wrong.
    pub cause: String,
    /// When it began.
    pub began: Micros,
    /// When it ended, if it has.
    pub ended: Option<Micros>,
    /// False for a hiccup: some calls failed, but too few to open the breaker.
    pub breaker_opened: bool,
    /// The requests that passed without the shard's say.
    pub admitted: u64,
    /// The requests that did not.
    pub refused: u64,
    /// Whose requests passed, most first.
    pub passed: BTreeMap<SubjectKind, Vec<Passed>>,
}

impl Outage {
    /// Trouble on one shard with less than this in between is one outage.
    pub const GAP: Micros = 5 * SECOND;
}

/// What passed of one subject during an [`Outage`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passed {
    /// Its text, cut short if it is long.
    pub subject: Arc<str>,
    /// How many of its requests passed.
    pub requests: u64,
    /// The id of one of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_id: Option<Arc<str>>,
}

/// A second since the Unix epoch, the requests admitted in it, and those refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Second(pub u64, pub u64, pub u64);

/// What one limit decided.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LimitCounts {
    /// Its name.
    pub name: Arc<str>,
    /// The requests that it and all others admitted.
    pub admitted: u64,
    /// The requests that it refused.
    pub refused: u64,
    /// The requests that it would have refused, were it no shadow limit.
    pub shadow_refused: u64,
}

/// How calls to one shard went.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardCalls {
    /// How long each call took.
    pub latency: Histogram,
    /// The calls that failed.
    pub errors: u64,
    /// The requests that waited `max_wait` in vain.
    pub timeouts: u64,
}

impl ShardCalls {
    /// Takes in the calls of `other`.
    pub fn add(&mut self, other: &Self) {
        self.latency.add(&other.latency);
        self.errors += other.errors;
        self.timeouts += other.timeouts;
    }

    pub(super) fn subtract(&mut self, earlier: &Self) {
        self.latency.subtract(&earlier.latency);
        self.errors = self.errors.saturating_sub(earlier.errors);
        self.timeouts = self.timeouts.saturating_sub(earlier.timeouts);
    }
}

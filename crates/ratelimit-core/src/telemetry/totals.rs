//! All threads' counts, added up.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use super::{Histogram, LimitCounts, ShardCalls};
use crate::{Outcome, gauge::Verdict, store::Tag};

/// The names of [`DecidedBy`](crate::DecidedBy), in its order.
pub(super) const DECIDERS: [&str; 5] = ["memory", "credit", "view", "store", "degraded"];
/// The names of [`Outcome`]. The first two let the request pass.
pub(super) const OUTCOMES: [&str; 9] = [
    "admitted",
    "exempt",
    "limited",
    "too_costly",
    "blocked",
    "missing_attribute",
    "no_client_address",
    "unknown_limit",
    "unavailable",
];
const LIMITS_IN_A_REPORT: usize = 200;

#[inline]
pub(super) fn outcome_index(outcome: &Outcome) -> usize {
    match outcome {
        Outcome::Admitted => 0,
        Outcome::Exempt => 1,
        Outcome::Limited => 2,
        Outcome::TooCostly => 3,
        Outcome::Blocked => 4,
        Outcome::MissingAttribute(_) => 5,
        Outcome::NoClientAddress => 6,
        Outcome::UnknownLimit => 7,
        Outcome::Unavailable => 8,
    }
}

/// What is counted for each limit. Of a limit's buckets, the last in this order speaks for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mark {
    /// It had no objection, but another limit refused the request.
    Bystander,
    Admitted,
    ShadowRefused,
    Refused,
    Unavailable,
    /// Beside any of the others: the client's address stood in for a missing attribute.
    Fallback,
}

impl Mark {
    pub(super) const COUNT: usize = Self::Fallback as usize + 1;

    #[inline]
    pub(super) fn of(verdict: Verdict) -> Self {
        match verdict {
            Verdict::WouldRefuse => Self::ShadowRefused,
            Verdict::Refused => Self::Refused,
            Verdict::Unavailable => Self::Unavailable,
            _ => Self::Bystander,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Totals {
    pub(super) requests: [[u64; DECIDERS.len()]; OUTCOMES.len()],
    /// By slot, then by [`Mark`].
    pub(super) limits: Vec<[u64; Mark::COUNT]>,
    pub(super) check_latency: Histogram,
    pub(super) shards: BTreeMap<Tag, ShardCalls>,
}

impl Totals {
    pub(super) fn new(limits: usize) -> Self {
        Self { limits: vec![[0; Mark::COUNT]; limits], ..Self::default() }
    }

    /// The counts of requests, then those of limits.
    pub(super) fn counts_mut(&mut self) -> impl Iterator<Item = &mut u64> {
        self.requests.as_flattened_mut().iter_mut().chain(self.limits.as_flattened_mut())
    }

    /// How many requests passed, and how many did not.
    pub(super) fn passed_and_refused(&self) -> [u64; 2] {
        let (passed, refused) = self.requests.split_at(2);
        [passed, refused].map(|counts| counts.as_flattened().iter().sum())
    }

    /// What has been counted since `earlier`.
    pub(super) fn since(&self, earlier: &Self) -> Self {
        let mut since = self.clone();
        let before = earlier.requests.as_flattened().iter().chain(earlier.limits.as_flattened());
        for (count, before) in since.counts_mut().zip(before) {
            *count = count.saturating_sub(*before);
        }
        since.check_latency.subtract(&earlier.check_latency);
        for (shard, before) in &earlier.shards {
            since.shards.entry(*shard).or_default().subtract(before);
        }
        since
    }

    /// The limits that had a say, those that refused most first.
    pub(super) fn busiest_limits(&self, names: &[Arc<str>]) -> Vec<LimitCounts> {
        let limits = names.iter().zip(&self.limits).map(|(name, counts)| LimitCounts {
            name: Arc::clone(name),
            admitted: counts[Mark::Admitted as usize],
            refused: counts[Mark::Refused as usize] + counts[Mark::Unavailable as usize],
            shadow_refused: counts[Mark::ShadowRefused as usize],
        });
        let weight = |it: &LimitCounts| (it.refused + it.shadow_refused, it.admitted);
        let mut limits: Vec<_> = limits.filter(|limit| weight(limit) != (0, 0)).collect();
        limits.sort_by_key(|limit| Reverse(weight(limit)));
        limits.truncate(LIMITS_IN_A_REPORT);
        limits
    }
}

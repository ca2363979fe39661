//! The plain values that a [`Decision`](crate::Decision) is described in.

use std::time::Duration;

use crate::Attribute;

/// What became of a request.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Every limit that it meets admits it.
    Admitted,
    /// An allow rule or an exempt route lets it skip every limit.
    Exempt,
    /// A limit refuses it for now.
    Limited,
    /// It costs more than one of its buckets can ever hold, so waiting will not help.
    TooCostly,
    /// A block rule refuses it.
    Blocked,
    /// It lacks an attribute that a limit with `if_missing = "reject"` counts by.
    MissingAttribute(Attribute),
    /// A limit counts by address, and the app did not supply one.
    NoClientAddress,
    /// The app named a limit that the policy does not have.
    UnknownLimit,
    /// The store failed, and `on_failure` says to turn the request away.
    Unavailable,
}

/// Where a decision was made. Of a request's several buckets, the last in this order is reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DecidedBy {
    /// In this process alone: by its in-memory store, or by a rule that needs no bucket.
    Memory,
    /// Admitted on this instance's credit.
    Credit,
    /// Refused on what the store last said.
    View,
    /// By the store.
    Store,
    /// By `on_failure`, because the store did not answer.
    Degraded,
}

/// How a request stands with one limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct LimitStatus<'a> {
    /// The limit's name.
    pub name: &'a str,
    /// How much it admits in each `window`, or at a time.
    pub quota: u64,
    /// The limit's period; none for a concurrency limit.
    pub window: Option<Duration>,
    /// How much is left, as far as this instance knows.
    pub remaining: u64,
    /// How long until the limit has refilled or, if it refused, until it would admit.
    pub reset_after: Duration,
    /// Whether the request is over this limit. A shadow limit says so without refusing.
    pub exceeded: bool,
    /// Whether the limit only counts, and never refuses.
    pub shadow: bool,
    /// Whether all callers share the limit.
    pub global: bool,
    /// The same for the same `name`, `quota` and `window` under one [`Current`](crate::Current),
    /// and less than its [`variants`](crate::Current::variants): an index for caches.
    pub variant: usize,
}

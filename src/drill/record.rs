//! What became of each request.

use std::time::{Duration, Instant};

use ratelimit_core::{DecidedBy, Decision};

/// One request, as its caller saw it.
#[derive(Debug, Clone, Copy)]
pub struct Request {
    /// Its number in its run.
    pub nth: usize,
    /// When the check began.
    pub sent: Instant,
    /// How long the check took.
    pub took: Duration,
    /// Whether it was let through.
    pub admitted: bool,
    /// Where that was decided.
    pub decided_by: DecidedBy,
}

impl Request {
    pub(super) fn new(nth: usize, sent: Instant, decision: &Decision) -> Self {
        let (admitted, decided_by) = (decision.is_allowed(), decision.decided_by());
        Self { nth, sent, took: sent.elapsed(), admitted, decided_by }
    }
}

/// Requests, in the order in which they were sent.
#[derive(Debug, Clone, Default)]
pub struct Record(pub Vec<Request>);

impl Record {
    /// How many requests are of this kind.
    pub fn count(&self, is_one: impl Fn(&Request) -> bool) -> usize {
        self.0.iter().filter(|request| is_one(request)).count()
    }

    /// Only the requests of this kind.
    pub fn only(&self, is_one: impl Fn(&Request) -> bool) -> Self {
        Self(self.0.iter().copied().filter(is_one).collect())
    }

    /// How many were let through.
    pub fn admitted(&self) -> usize {
        self.count(|request| request.admitted)
    }

    /// How many were turned away.
    pub fn refused(&self) -> usize {
        self.0.len() - self.admitted()
    }

    /// How many `on_failure` decided.
    pub fn degraded(&self) -> usize {
        self.count(|request| request.decided_by == DecidedBy::Degraded)
    }

    /// The time that `part` of the checks stayed within.
    pub fn latency(&self, part: f64) -> Duration {
        let mut times: Vec<_> = self.0.iter().map(|request| request.took).collect();
        times.sort();
        let place = (times.len().saturating_sub(1) as f64 * part).round() as usize;
        times.get(place).copied().unwrap_or_default()
    }

    /// Seconds from the first request to the last answer.
    pub fn seconds(&self) -> f64 {
        let end = self.0.iter().map(|request| request.sent + request.took).max();
        self.0.first().zip(end).map_or(0.0, |(first, end)| (end - first.sent).as_secs_f64())
    }
}

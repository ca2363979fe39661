//! The answer to one check, and the charges that it holds.

use std::{fmt, time::Duration};

use crate::{
    Current, DecidedBy, LimitStatus, Outcome,
    clock::Micros,
    gauge::{self, Check, Checks, Gauge, Role, Verdict},
    store::Kind,
};

/// Whether a request may go ahead, and how it stands with each limit.
///
/// It holds the request's concurrency slots until it is dropped. A clone tells the same, but
/// holds no slots and can refund nothing.
#[must_use = "a refused request must not go ahead"]
pub struct Decision {
    pub(crate) current: Current,
    pub(crate) outcome: Outcome,
    pub(crate) checks: Checks,
    /// When the check began, on this instance's clock.
    pub(crate) began: Micros,
    pub(crate) owns_charges: bool,
    /// Every one of its gauges [is plain](Gauge::is_plain).
    pub(crate) is_plain: bool,
}

impl Decision {
    #[inline]
    pub(crate) fn new(current: Current) -> Self {
        let began = current.engine().clock.now();
        Self {
            current,
            outcome: Outcome::Admitted,
            checks: gauge::spare_checks(),
            began,
            owns_charges: true,
            is_plain: true,
        }
    }

    /// Whether the request may go ahead.
    #[inline]
    pub fn is_allowed(&self) -> bool {
        matches!(self.outcome, Outcome::Admitted | Outcome::Exempt)
    }

    /// What became of the request.
    #[inline]
    pub fn outcome(&self) -> &Outcome {
        &self.outcome
    }

    /// The rules that it was decided under.
    #[inline]
    pub fn current(&self) -> &Current {
        &self.current
    }

    /// When it was decided, as time since the Unix epoch.
    #[inline]
    pub fn time(&self) -> Duration {
        Duration::from_micros(self.began)
    }

    /// Where it was decided.
    #[inline]
    pub fn decided_by(&self) -> DecidedBy {
        self.checks.iter().map(|check| check.decided_by).max().unwrap_or(DecidedBy::Memory)
    }

    /// How long until every limit that refused would admit the request, if waiting can help.
    pub fn retry_after(&self) -> Option<Duration> {
        let waits = self.checks.iter().filter(|check| check.refuses()).map(|check| check.span);
        let never = self.checks.iter().any(|check| check.refuses() && self.never_fits(check));
        waits.max().filter(|_| !never).map(Duration::from_micros)
    }

    fn never_fits(&self, check: &Check) -> bool {
        self.gauge(check).meter.can_never_hold(check.cost)
    }

    /// How long a leaky bucket held the request back.
    pub fn delay(&self) -> Duration {
        let delays = self.charges().filter_map(|(check, Gauge { meter, shadow, .. })| {
            let queued = (check.used - check.cost) * meter.interval;
            (meter.kind == Kind::LeakyBucket && !shadow && check.cost > 0.0)
                .then_some(queued.round() as Micros)
        });
        Duration::from_micros(delays.max().unwrap_or(0))
    }

    /// Each limit that the request met, narrowest first.
    #[inline]
    pub fn limits(&self) -> impl Iterator<Item = LimitStatus<'_>> {
        let limits = self.checks.chunk_by(|_, next| self.gauge(next).role != Role::Main);
        limits.filter_map(|buckets| {
            // Of a limit's buckets, the one that refused for longest, else the one with least left.
            let tightness = |check: &&Check| match check.is_over_limit() {
                true => (true, check.span),
                false => (false, u64::MAX - self.remaining(check)),
            };
            let tightest = match buckets {
                [only] => only,
                _ => buckets.iter().rev().max_by_key(tightness)?,
            };
            Some(self.status(tightest))
        })
    }

    #[inline]
    fn remaining(&self, check: &Check) -> u64 {
        (self.gauge(check).meter.size - check.used) as u64
    }

    #[inline]
    fn status(&self, check: &Check) -> LimitStatus<'_> {
        let gauge = self.gauge(check);
        LimitStatus {
            name: &gauge.name,
            quota: gauge.quota,
            window: gauge.window,
            remaining: self.remaining(check),
            reset_after: Duration::from_micros(check.span),
            exceeded: check.is_over_limit(),
            shadow: gauge.shadow,
            global: gauge.global,
            variant: check.gauge as usize,
        }
    }

    #[inline]
    pub(crate) fn gauge(&self, check: &Check) -> &Gauge {
        check.gauge(self.current.gauges())
    }

    #[inline]
    fn charges(&self) -> impl Iterator<Item = (&Check, &Gauge)> {
        let charged = self.checks.iter().filter(|check| check.verdict == Verdict::Charged);
        charged.map(|check| (check, self.gauge(check)))
    }

    /// Whether it holds concurrency slots, and so should live as long as the work does.
    #[inline]
    pub fn holds_slots(&self) -> bool {
        self.owes_more(|gauge| gauge.meter.kind == Kind::Concurrent)
    }

    /// Whether [`complete`](Self::complete) may refund anything.
    #[inline]
    pub fn depends_on_status(&self) -> bool {
        self.owes_more(|gauge| !gauge.counted_statuses.is_empty())
    }

    #[inline]
    fn owes_more(&self, to: impl Fn(&Gauge) -> bool) -> bool {
        !self.is_plain && self.owns_charges && self.charges().any(|(_, gauge)| to(gauge))
    }

    /// Gives the request's charges back, as for a login that succeeded.
    ///
    /// A refund never adds capacity: what has refilled since, or lies in a window that has ended,
    /// is not given back again.
    pub fn refund(&mut self) {
        self.recharge(0.0, |_| true);
    }

    /// Replaces the cost that was charged up front with the true one, such as the tokens that a
    /// model produced. More is charged even where it does not fit, and delays later requests.
    pub fn set_cost(&mut self, cost: u64) {
        let cost = cost.min(crate::store::Meter::MAX_COUNT) as f64;
        self.recharge(cost, |gauge| gauge.meter.kind != Kind::Concurrent);
    }

    /// Refunds the limits whose `count` does not list the response's `status`.
    #[inline]
    pub fn complete(&mut self, status: u16) {
        self.recharge(0.0, |Gauge { counted_statuses, .. }| {
            !counted_statuses.is_empty() && !counted_statuses.contains(&status)
        });
    }

    #[inline(never)]
    fn recharge(&mut self, cost: f64, applies: impl Fn(&Gauge) -> bool) {
        if !self.owns_charges {
            return;
        }
        for check in &mut self.checks {
            let gauge = check.gauge(self.current.gauges());
            if check.verdict == Verdict::Charged && applies(gauge) {
                self.current.engine().recharge(gauge, check, cost, self.began);
            }
        }
    }
}

impl Drop for Decision {
    #[inline]
    fn drop(&mut self) {
        if !self.is_plain {
            self.recharge(0.0, |gauge| gauge.meter.kind == Kind::Concurrent);
        }
        gauge::recycle(std::mem::take(&mut self.checks));
    }
}

impl Clone for Decision {
    fn clone(&self) -> Self {
        Self {
            current: self.current.clone(),
            outcome: self.outcome.clone(),
            checks: self.checks.clone(),
            began: self.began,
            owns_charges: false,
            is_plain: self.is_plain,
        }
    }
}

impl fmt::Debug for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decision")
            .field("outcome", &self.outcome)
            .field("decided_by", &self.decided_by())
            .field("limits", &self.limits().collect::<Vec<_>>())
            .finish()
    }
}

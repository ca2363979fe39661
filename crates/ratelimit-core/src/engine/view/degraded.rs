//! Deciding a bucket whose store has failed.

use super::{Due, View};
use crate::{
    DecidedBy,
    clock::{Micros, SECOND},
    gauge::{Check, Gauge, Verdict},
    policy::OnFailure,
    store::{Counter, Kind, Meter},
};

/// A breaker closes within about this time of the shard's return.
const RETRY_WHEN_UNAVAILABLE: Micros = SECOND;

/// This instance's part of a bucket during an outage: a small token bucket of its own.
#[derive(Debug, Clone, Copy)]
pub(super) struct Share {
    meter: Meter,
    counter: Counter,
}

/// What the policy says to do with one check.
#[derive(Debug, Clone, Copy)]
pub(in crate::engine) struct Fallback {
    pub(in crate::engine) on_failure: OnFailure,
    /// This instance's part of the limit.
    pub(in crate::engine) share: f64,
    /// The request's one draw from 0 to 99, so that "allow 80%" is 80% however many limits it meets.
    pub(in crate::engine) draw: u8,
}

impl View {
    #[inline(never)]
    pub(in crate::engine) fn judge_degraded(
        &mut self,
        gauge: &Gauge,
        check: &mut Check,
        fallback: Fallback,
        now: Micros,
    ) {
        let whole = self.projected(now);
        let share = self.share(fallback.share, check.cost, &whole);
        check.observe(&gauge.meter, &whole);
        check.decided_by = DecidedBy::Degraded;
        check.verdict = Verdict::Fits;
        let is_allowed = match fallback.on_failure {
            OnFailure::Degrade => return self.judge_share(gauge, check, &whole, &share),
            OnFailure::Allow => true,
            OnFailure::Deny => false,
            OnFailure::AllowPercent(percent) => fallback.draw < percent,
        };
        if !is_allowed && !gauge.shadow {
            (check.verdict, check.span) = (Verdict::Unavailable, RETRY_WHEN_UNAVAILABLE);
        }
    }

    /// The request must fit this instance's share, and the whole bucket as far as it is known.
    fn judge_share(&mut self, gauge: &Gauge, check: &mut Check, whole: &Counter, share: &Share) {
        let meter = &gauge.meter;
        let wait = match meter.kind {
            Kind::Concurrent => {
                check.used = self.extras().slots;
                if share.meter.fits(check.used, check.cost) { 0 } else { SECOND }
            }
            Kind::Penalty if check.used.is_infinite() => 0,
            _ => meter.wait(whole, check.cost).max(share.meter.wait(&share.counter, check.cost)),
        };
        if wait > 0 {
            check.refuse(gauge, wait);
            let extras = self.extras();
            extras.refusals = extras.refusals.saturating_add(1);
        }
    }

    /// The share as it stands, begun as full as the bucket was last known to be.
    fn share(&mut self, part: f64, cost: f64, whole: &Counter) -> Share {
        let meter = self.meter.scaled(part, cost);
        let counter = match self.extras().share {
            Some(share) => share.counter,
            None => {
                let left = (self.meter.size - self.meter.used(whole)).clamp(0.0, self.meter.size);
                let own = if left >= cost { (left * part).max(cost) } else { left * part };
                Counter { used: (meter.size - own).max(0.0), at: whole.at, aux: meter.extra }
            }
        };
        self.extras().share = Some(Share { meter, counter });
        Share { meter, counter: meter.advanced(counter, whole.at) }
    }

    /// Charges a check that [`judge_degraded`](Self::judge_degraded) found to fit.
    #[inline(never)]
    pub(in crate::engine) fn spend_degraded(
        &mut self,
        check: &mut Check,
        now: Micros,
    ) -> Option<Due> {
        self.counter = self.projected(now);
        self.record(check);
        self.charge_share(check);
        Some(Due::WithinASecond)
    }

    fn charge_share(&mut self, check: &Check) {
        let at = self.counter.at;
        if self.meter.kind == Kind::Concurrent {
            self.extras().slots += check.cost;
            return;
        }
        let Some(share) = self.extras.as_mut().and_then(|extras| extras.share.as_mut()) else {
            return;
        };
        if check.used.is_finite() {
            share.counter = share.meter.advanced(share.counter, at);
            share.counter.used = (share.counter.used + check.cost).min(share.meter.size);
        }
        let share_rate = share.meter.rate;
        if self.meter.kind == Kind::Penalty {
            return;
        }
        if check.was_asked() {
            self.in_flight += check.cost;
            return;
        }
        if matches!(self.meter.kind, Kind::TokenBucket | Kind::LeakyBucket | Kind::SlidingLog) {
            // Use that the share has refilled is paid for. Were it charged later, by every
            // instance at once, a customer within the limit would be refused on recovery.
            let refilled = at.saturating_sub(self.dated) as f64 * share_rate;
            (self.unsettled, self.dated) = ((self.unsettled - refilled).max(0.0), at);
        }
        self.owe(check.cost, at);
        (self.unsettled, self.capped) = (self.unsettled.min(self.meter.size), true);
    }

    pub(super) fn refund_share(&mut self, amount: f64) {
        if let Some(share) = &mut self.extras().share {
            share.counter.used = (share.counter.used + amount).max(0.0);
        }
    }
}

//! What a view can decide by itself: refusals, held refusals, and admissions on credit.

use super::{CREDIT_LASTS, Due, LONGEST_HOLD, URGENT_DELAY, View};
use crate::{
    DecidedBy,
    clock::{MILLISECOND, Micros, SECOND},
    engine::credit::FleetSize,
    gauge::{Check, Gauge, Verdict},
    store::{Counter, Kind},
};

/// How long a view refuses by itself: another instance may have refunded or reset the bucket.
const REFUSAL_LASTS: Micros = SECOND;
/// A slot may come free at any moment.
const SLOT_HOLD: Micros = 2 * MILLISECOND;
/// So many refusals between two replies make a flood.
const FLOOD: u32 = 8;
/// Some of the requests ahead in the queue may be refused by other limits.
const SPARE_ASKS: f64 = 32.0;

fn refusal_lasts(gauge: &Gauge) -> Micros {
    if gauge.counted_statuses.is_empty() { REFUSAL_LASTS } else { LONGEST_HOLD }
}

impl View {
    #[inline]
    fn prepaid(&self) -> f64 {
        self.extras.as_ref().map_or(0.0, |extras| extras.prepaid)
    }

    #[inline]
    fn credit(&mut self, fleet: FleetSize) -> f64 {
        if self.credit.1 != fleet.sharers() {
            self.credit = (fleet.credit(&self.meter, self.left) as f32, fleet.sharers());
        }
        self.credit.0.into()
    }

    /// Refuses, finds that the request fits on credit, or leaves the check unsure.
    #[inline(always)]
    pub(in crate::engine) fn judge(
        &mut self,
        gauge: &Gauge,
        check: &mut Check,
        fleet: FleetSize,
        now: Micros,
    ) -> Option<Due> {
        let (meter, age, counter) = (*self.meter, self.age(now), self.projected(now));
        check.observe(&meter, &counter);
        check.decided_by = DecidedBy::Credit;
        if check.cost == 0.0 || (self.prepaid() >= check.cost && !gauge.exact) {
            check.verdict = Verdict::Fits;
            return None;
        }

        let fits = meter.fits(check.used, check.cost);
        let is_empty = self.hold(check.cost, now) > 0 || !(fits || meter.is_list());
        if is_empty && age < refusal_lasts(gauge) && !self.is_remeasured {
            return self.refuse(gauge, check, &counter, now);
        }

        // With no word from the store within `timeout`, a bucket is taken to be full.
        let is_new =
            self.heard_at == 0 && matches!(check.verdict, Verdict::Asked | Verdict::Stranded);
        let is_known = age < CREDIT_LASTS;
        let fits_on_credit = if meter.kind == Kind::Penalty {
            check.used.is_infinite() && (is_known || is_new)
        } else {
            let credit = if is_new { fleet.credit(&meter, meter.size) } else { self.credit(fleet) };
            (fits && (is_known || is_new) && meter.gives_credit() && !gauge.exact)
                && self.unsettled + self.in_flight + check.cost <= credit
                && meter.common_date(self.unsettled, self.dated, counter.at).is_some()
        };
        if fits_on_credit {
            (self.counter, check.verdict) = (counter, Verdict::Fits);
        } else if check.verdict == Verdict::Open {
            check.verdict = Verdict::Unsure;
        }
        (meter.kind == Kind::Penalty && fits_on_credit && age > REFUSAL_LASTS)
            .then_some(Due::Within(URGENT_DELAY))
    }

    #[inline(never)]
    fn refuse(
        &mut self,
        gauge: &Gauge,
        check: &mut Check,
        counter: &Counter,
        now: Micros,
    ) -> Option<Due> {
        // The view may run ahead of the store by as long as its last call took.
        let lead = if self.meter.is_list() { 0 } else { self.took.into() };
        let wait = self.meter.wait(counter, check.cost) + lead;
        check.refuse(gauge, wait.max(self.hold(check.cost, now)));
        check.decided_by = DecidedBy::View;
        let extras = self.extras();
        (extras.refusals, extras.refused_at) = (extras.refusals.saturating_add(1), now);
        // Renewed in good time, a view keeps a whole flood from waiting on the store.
        (self.age(now) > refusal_lasts(gauge) / 4 * 3).then_some(Due::Within(0))
    }

    /// Counts a request that goes to ask the store about this bucket first, or refuses it if those
    /// ahead of it want more than even a full bucket has. So a flood cannot fill the queue.
    pub(in crate::engine) fn join_queue(
        &mut self,
        gauge: &Gauge,
        check: &mut Check,
        may_refuse: impl FnOnce() -> bool,
        now: Micros,
    ) {
        let (ahead, since) = match now.abs_diff(self.asked_at) > REFUSAL_LASTS {
            true => (0.0, now),
            false => (self.asked.into(), self.asked_at),
        };
        let most = self.meter.size + self.meter.rate * now.abs_diff(since) as f64;
        let is_enforced = self.meter.kind != Kind::Penalty && !gauge.shadow;
        if ahead > most + SPARE_ASKS && is_enforced && may_refuse() {
            let full = Counter { used: self.meter.size, aux: self.meter.extra, at: check.at };
            let wait = match self.meter.kind {
                Kind::SlidingLog => self.meter.period,
                _ => self.meter.wait(&full, check.cost).max(1),
            };
            check.refuse(gauge, wait);
            (check.used, check.decided_by) = (self.meter.size, DecidedBy::View);
        } else {
            (self.asked, self.asked_at) = ((ahead + check.cost) as f32, since);
        }
    }

    /// How much longer the store's last refusal stands for `cost`.
    #[inline]
    fn hold(&self, cost: f64, now: Micros) -> Micros {
        let held = self.extras.as_ref().filter(|extras| cost >= extras.hold_cost);
        held.map_or(0, |extras| extras.hold_until.saturating_sub(now))
    }

    /// Refuses `cost` and more for a while, if the bucket has no room for it now.
    pub(in crate::engine) fn hold_refusal(&mut self, cost: f64, now: Micros) {
        let wait = self.meter.wait(&self.counter, cost);
        let fill_time = (self.meter.size * self.meter.interval) as Micros;
        let hold = match self.meter.kind {
            _ if wait == 0 => return,
            Kind::Concurrent => SLOT_HOLD,
            Kind::SlidingLog | Kind::FixedWindow => wait,
            _ => LONGEST_HOLD.min(fill_time / 4),
        };
        // A list's wait was worked out for the dearest request of the call.
        let until = if self.meter.kind == Kind::Concurrent { now } else { self.heard_at.min(now) };
        let extras = self.extras();
        (extras.hold_until, extras.hold_cost) = (until + hold, cost);
    }

    /// What to take in advance with an ask, so that a flood's admissions share one call.
    pub(in crate::engine) fn prepayment(&self, gauge: &Gauge, cost: f64, now: Micros) -> f64 {
        let flood = self.extras.as_ref().filter(|extras| {
            extras.refusals >= FLOOD && now.abs_diff(extras.refused_at) < LONGEST_HOLD
        });
        let refill = (self.meter.rate * (2 * LONGEST_HOLD) as f64).floor();
        let may_prepay = self.meter.gives_credit() && !gauge.exact;
        flood.filter(|_| may_prepay).map_or(0.0, |it| (f64::from(it.refusals) * cost).min(refill))
    }

    /// Charges a check that [`judge`](Self::judge) found to fit.
    ///
    /// If it [was asked](Check::was_asked), it is owed only once the store has failed to charge it.
    #[inline(always)]
    pub(in crate::engine) fn spend(
        &mut self,
        check: &mut Check,
        fleet: FleetSize,
        now: Micros,
    ) -> Option<Due> {
        check.verdict = Verdict::Charged;
        if check.cost == 0.0 || self.meter.kind == Kind::Penalty {
            return None;
        }
        if self.prepaid() >= check.cost {
            if !check.was_asked() {
                self.extras().prepaid -= check.cost;
                return None;
            }
            self.counter = self.projected(now);
        }
        self.record(check);
        if check.was_asked() {
            self.in_flight += check.cost;
            return None;
        }
        self.owe(check.cost, self.counter.at);
        // A busy bucket is renewed before its credit runs out; a quiet one can wait for company.
        let is_half_spent = self.unsettled * 2.0 >= self.credit(fleet);
        Some(match is_half_spent {
            true => Due::Within((self.age(now) / 4).min(URGENT_DELAY)),
            false => Due::WithinASecond,
        })
    }
}

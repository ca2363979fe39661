//! What one instance knows of one of the store's buckets, and owes to it.

use super::{credit::FleetSize, degraded::Share};
use crate::{
    DecidedBy,
    clock::{MILLISECOND, Micros, SECOND},
    gauge::{Check, Gauge, Verdict},
    store::{BucketId, Counter, Entry, Kind, Meter, Settlement, Standing},
    table::Resident,
};

/// How long after the store's last word a view still gives credit.
const CREDIT_LASTS: Micros = 30 * SECOND;
/// How long a view refuses by itself: another instance may have refunded or reset the bucket.
const REFUSAL_LASTS: Micros = SECOND;
/// The longest that a refusal is held after the bucket has begun to refill.
const LONGEST_HOLD: Micros = 50 * MILLISECOND;
/// A slot may come free at any moment.
const SLOT_HOLD: Micros = 2 * MILLISECOND;
/// Leaves room for the timer and the call within the 50 ms that half-spent credit may wait.
const URGENT_DELAY: Micros = 40 * MILLISECOND;
/// So many refusals between two replies make a flood.
const FLOOD: u32 = 8;
const MOST_CHANGES: usize = 256;

/// When a view wants its next call to the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Due {
    WithinASecond,
    Within(Micros),
}

/// The list of its lane that a view is on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Queued {
    #[default]
    No,
    Lazy,
    Urgent,
}

/// What only floods, refunds, slots and outages need, kept out of the common view's cache lines.
#[derive(Debug, Default)]
pub(super) struct Extras {
    /// Refunds and late charges, each under its own date.
    changes: Vec<Settlement>,
    /// Concurrency slots that this instance holds or is asking for.
    pub(super) slots: f64,
    /// The store may have another number of slots.
    must_restate: bool,
    /// Paid for in the store already, and not handed out yet.
    prepaid: f64,
    hold_until: Micros,
    hold_cost: f64,
    /// Since the store's last word.
    pub(super) refusals: u32,
    refused_at: Micros,
    pub(super) share: Option<Share>,
}

#[derive(Debug)]
pub(super) struct View {
    pub(super) id: BucketId,
    pub(super) queued: Queued,
    /// `unsettled` includes use from an outage.
    pub(super) capped: bool,
    pub(super) meter: Meter,
    /// The store's last word plus this instance's use since, on the store's clock.
    pub(super) counter: Counter,
    /// The store's clock less ours.
    skew: i64,
    /// When the call that brought the last word was sent; zero if there was none.
    heard_at: Micros,
    /// When that word arrived.
    arrived_at: Micros,
    /// What that word said was left.
    left: f64,
    /// Admitted here, and not yet sent.
    pub(super) unsettled: f64,
    pub(super) dated: Micros,
    /// Admitted here and sent, with no reply yet.
    pub(super) in_flight: f64,
    pub(super) extras: Option<Box<Extras>>,
}

impl View {
    pub(super) fn new(id: BucketId, meter: Meter, skew: i64) -> Self {
        Self {
            id,
            queued: Queued::No,
            capped: false,
            meter,
            counter: Counter::default(),
            skew,
            heard_at: 0,
            arrived_at: 0,
            left: 0.0,
            unsettled: 0.0,
            dated: 0,
            in_flight: 0.0,
            extras: None,
        }
    }

    pub(super) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    #[inline]
    pub(super) fn store_time(&self, now: Micros) -> Micros {
        now.saturating_add_signed(self.skew)
    }

    /// The bucket as it stands at `now`, if nobody else has used it.
    #[inline]
    pub(super) fn projected(&self, now: Micros) -> Counter {
        self.meter.advanced(self.counter, self.store_time(now))
    }

    #[inline]
    fn age(&self, now: Micros) -> Micros {
        if self.heard_at == 0 { Micros::MAX } else { now.abs_diff(self.heard_at) }
    }

    pub(super) fn heard_since(&self, time: Micros) -> bool {
        self.arrived_at >= time
    }

    /// Takes out a charge that both the store's reply and this instance have counted.
    pub(super) fn uncount(&mut self, check: &Check, now: Micros) {
        let twice = Settlement { amount: -check.cost, dated: check.at, capped: false };
        let store_now = self.store_time(now);
        self.meter.settle(&mut self.counter, twice, store_now);
    }

    /// Follows a change of limit. What the store said under the old one decides nothing more.
    #[inline]
    pub(super) fn measure_by(&mut self, meter: &Meter) {
        if self.meter != *meter {
            self.meter = *meter;
            self.heard_at = self.heard_at.min(1);
            if let Some(extras) = &mut self.extras {
                (extras.hold_until, extras.prepaid) = (0, 0.0);
            }
        }
    }

    /// Forgets all use, after a reset.
    pub(super) fn forget(&mut self) {
        let slots = self.extras.take().map_or(0.0, |extras| extras.slots);
        *self = Self { queued: self.queued, ..Self::new(self.id, self.meter, self.skew) };
        self.extras().slots = slots;
    }

    #[inline]
    fn prepaid(&self) -> f64 {
        self.extras.as_ref().map_or(0.0, |extras| extras.prepaid)
    }

    /// Refuses, finds that the request fits on credit, or leaves the check unsure.
    ///
    /// `is_overdue` says that the store has not answered within `timeout`.
    #[inline]
    pub(super) fn judge(
        &mut self,
        gauge: &Gauge,
        check: &mut Check,
        fleet: FleetSize,
        is_overdue: bool,
        now: Micros,
    ) -> Option<Due> {
        let (meter, counter, age) = (&gauge.meter, self.projected(now), self.age(now));
        check.observe(meter, &counter);
        check.decided_by = DecidedBy::Credit;
        if check.cost == 0.0 || (self.prepaid() >= check.cost && !gauge.exact) {
            check.verdict = Verdict::Fits;
            return None;
        }

        let fits = meter.fits(check.used, check.cost);
        let is_refundable = !gauge.counted_statuses.is_empty();
        let refusal_lasts = if is_refundable { LONGEST_HOLD } else { REFUSAL_LASTS };
        let hold = self.hold(check.cost, now);
        if age < refusal_lasts && (hold > 0 || !(fits || meter.is_list())) {
            // The view may run ahead of the store by as long as its last call took.
            let lead = if meter.is_list() { 0 } else { self.arrived_at.saturating_sub(self.heard_at) };
            check.refuse(gauge, (meter.wait(&counter, check.cost) + lead).max(hold));
            check.decided_by = DecidedBy::View;
            let extras = self.extras();
            (extras.refusals, extras.refused_at) = (extras.refusals.saturating_add(1), now);
            // Renewed in good time, a view keeps a whole flood from waiting on the store.
            return (age > refusal_lasts / 4 * 3).then_some(Due::Within(0));
        }

        let is_new = is_overdue && self.heard_at == 0;
        let is_known = age < CREDIT_LASTS;
        let fits_on_credit = if meter.kind == Kind::Penalty {
            check.used.is_infinite() && (is_known || is_new)
        } else {
            let credit = fleet.credit(meter, if is_new { meter.size } else { self.left });
            (fits && (is_known || is_new) && meter.gives_credit() && !gauge.exact)
                && self.unsettled + self.in_flight + check.cost <= credit
                && meter.common_date(self.unsettled, self.dated, counter.at).is_some()
        };
        if fits_on_credit {
            check.verdict = Verdict::Fits;
        } else if check.verdict == Verdict::Open {
            check.verdict = Verdict::Unsure;
        }
        (meter.kind == Kind::Penalty && fits_on_credit && age > REFUSAL_LASTS)
            .then_some(Due::Within(URGENT_DELAY))
    }

    /// How much longer the store's last refusal stands for `cost`.
    #[inline]
    fn hold(&self, cost: f64, now: Micros) -> Micros {
        let held = self.extras.as_ref().filter(|extras| cost >= extras.hold_cost);
        held.map_or(0, |extras| extras.hold_until.saturating_sub(now))
    }

    /// Charges a check that [`judge`](Self::judge) found to fit.
    ///
    /// If it `was_asked`, the store may yet charge it, and it is owed only once that has failed.
    #[inline]
    pub(super) fn spend(
        &mut self,
        check: &mut Check,
        was_asked: bool,
        fleet: FleetSize,
        now: Micros,
    ) -> Option<Due> {
        check.verdict = Verdict::Charged;
        if check.cost == 0.0 || self.meter.kind == Kind::Penalty {
            return None;
        }
        if self.prepaid() >= check.cost && !was_asked {
            self.extras().prepaid -= check.cost;
            return None;
        }
        self.record(check, now);
        if was_asked {
            self.in_flight += check.cost;
            return None;
        }
        self.owe(check.cost, self.counter.at);
        // A busy bucket is renewed before its credit runs out; a quiet one can wait for company.
        let is_half_spent = self.unsettled * 2.0 >= fleet.credit(&self.meter, self.left);
        Some(match is_half_spent {
            true => Due::Within((self.age(now) / 4).min(URGENT_DELAY)),
            false => Due::WithinASecond,
        })
    }

    /// Adds an admission to the local picture.
    #[inline]
    pub(super) fn record(&mut self, check: &mut Check, now: Micros) {
        self.counter = self.projected(now);
        self.meter.take(&mut self.counter, check.cost);
        check.charged(&self.meter, &self.counter);
    }

    /// Notes use from the store's time `at` that the store must be told of.
    #[inline]
    pub(super) fn owe(&mut self, amount: f64, at: Micros) {
        match self.meter.common_date(self.unsettled, self.dated, at) {
            Some(dated) => (self.unsettled, self.dated) = (self.unsettled + amount, dated),
            // What was owed lies in a window that has ended.
            None => (self.unsettled, self.dated) = (amount, at),
        }
    }

    /// Takes a refund, a late charge, a freed slot or a penalty's refusal.
    pub(super) fn adjust(&mut self, mut change: Settlement, now: Micros) -> Due {
        let store_now = self.store_time(now);
        change.dated = change.dated.min(store_now);
        let was_in_force = self.meter.used(&self.projected(now)).is_finite();
        self.meter.settle(&mut self.counter, change, store_now);
        if change.amount < 0.0 {
            self.extras().hold_until = 0;
            self.refund_share(change.amount);
        }
        match self.meter.kind {
            Kind::Concurrent => {
                let extras = self.extras();
                extras.slots = (extras.slots + change.amount).max(0.0);
                extras.must_restate = true;
                return Due::Within(0);
            }
            Kind::Penalty if change.amount > 0.0 && was_in_force => {}
            Kind::Penalty if change.amount > 0.0 => self.owe(change.amount, store_now),
            Kind::Penalty => self.keep(change),
            _ => {
                if self.meter.common_date(self.unsettled, change.dated, self.dated).is_some() {
                    let never_sent = (-change.amount).clamp(0.0, self.unsettled);
                    self.unsettled -= never_sent;
                    change.amount += never_sent;
                }
                self.keep(change);
            }
        }
        Due::Within(self.age(now).min(URGENT_DELAY) / 8)
    }

    /// Keeps a change for the next call. Past a bound it joins the last, under the older date.
    pub(super) fn keep(&mut self, change: Settlement) {
        let changes = &mut self.extras().changes;
        let is_full = changes.len() >= MOST_CHANGES;
        match changes.last_mut() {
            _ if change.amount == 0.0 => {}
            Some(last) if is_full => last.amount += change.amount,
            _ => changes.push(change),
        }
    }

    /// Whether the store is yet to be told something.
    pub(super) fn owes(&self) -> bool {
        let extras = self.extras.as_deref();
        self.unsettled > 0.0
            || extras.is_some_and(|it| it.must_restate || !it.changes.is_empty() || it.slots + it.prepaid > 0.0)
    }

    /// The entry for a call, which takes over everything that is owed.
    pub(super) fn entry(&mut self, now: Micros) -> Entry {
        let mut entry = Entry::read(self.id, self.meter);
        self.queued = Queued::No;
        if self.unsettled > 0.0 {
            let (amount, capped) = (self.unsettled, self.capped);
            entry.settlements.push(Settlement { amount, dated: self.dated, capped });
            (self.unsettled, self.capped) = (0.0, false);
        }
        let (heard_at, is_stale) = (self.store_time(self.heard_at), self.age(now) > LONGEST_HOLD);
        if self.meter.kind == Kind::Concurrent {
            self.extras().must_restate = false;
            let amount = self.extras().slots;
            entry.settlements.push(Settlement { amount, dated: Micros::MAX, capped: false });
            return entry;
        }
        if let Some(extras) = &mut self.extras {
            entry.settlements.extend(extras.changes.drain(..));
            if is_stale && extras.prepaid > 0.0 {
                let amount = -std::mem::take(&mut extras.prepaid);
                entry.settlements.push(Settlement { amount, dated: heard_at, capped: false });
            }
        }
        self.in_flight += entry.charges();
        entry
    }

    /// What to take in advance with an ask, so that a flood's admissions share one call.
    pub(super) fn prepayment(&self, gauge: &Gauge, cost: f64, now: Micros) -> f64 {
        let flood = self.extras.as_ref().filter(|extras| {
            extras.refusals >= FLOOD && now.abs_diff(extras.refused_at) < LONGEST_HOLD
        });
        let refill = (self.meter.rate * (2 * LONGEST_HOLD) as f64).floor();
        let may_prepay = self.meter.gives_credit() && !gauge.exact;
        flood.filter(|_| may_prepay).map_or(0.0, |it| (f64::from(it.refusals) * cost).min(refill))
    }

    /// Takes the store's reply to `entry`, which was sent at `sent_at`.
    pub(super) fn hear(
        &mut self,
        entry: &Entry,
        standing: &Standing,
        store_now: Micros,
        sent_at: Micros,
        now: Micros,
    ) {
        self.in_flight = (self.in_flight - entry.charges()).max(0.0);
        let is_overtaken = self.heard_at > sent_at && self.heard_at - sent_at < SECOND;
        if is_overtaken || entry.meter != self.meter {
            return;
        }
        // Counting from the call's start runs the view a little ahead, so that it errs towards
        // asking and not towards refusing.
        (self.skew, self.heard_at) = (store_now.wrapping_sub(sent_at) as i64, sent_at);
        self.arrived_at = now;
        self.counter = self.meter.advanced(standing.counter, store_now);
        self.left = self.meter.size - self.meter.used(&self.counter);
        let since = Settlement {
            amount: self.unsettled + self.in_flight,
            dated: store_now,
            capped: self.capped,
        };
        self.meter.settle(&mut self.counter, since, store_now);
        if let Some(extras) = &mut self.extras {
            for change in &extras.changes {
                self.meter.settle(&mut self.counter, *change, store_now);
            }
            extras.prepaid += standing.prepaid;
            (extras.refusals, extras.share) = (0, None);
            if self.left >= self.meter.size / 2.0 && !self.meter.is_list() {
                extras.hold_until = 0;
            }
        }
    }

    /// Refuses `cost` and more for a while, if the bucket has no room for it now.
    pub(super) fn hold_refusal(&mut self, cost: f64, now: Micros) {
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

    /// Takes back what `entry` carried, after its call failed. What may have arrived is not owed.
    pub(super) fn lose(&mut self, entry: &Entry, in_doubt: bool) {
        self.in_flight = (self.in_flight - entry.charges()).max(0.0);
        if self.meter.kind == Kind::Concurrent {
            self.extras().must_restate = true;
        } else if !in_doubt {
            entry.settlements.iter().for_each(|settlement| self.keep(*settlement));
        }
    }
}

impl Entry {
    /// The use that the entry reports.
    fn charges(&self) -> f64 {
        let is_use = self.meter.kind != Kind::Concurrent;
        self.settlements.iter().filter(|_| is_use).map(|it| it.amount.max(0.0)).sum()
    }
}

impl Resident for View {
    #[inline]
    fn id(&self) -> BucketId {
        self.id
    }

    /// Slots and calls under way come first, then spent buckets, then debts, then the latest used.
    fn worth(&self, now: Micros) -> Option<u64> {
        let extras = self.extras.as_deref();
        let counter = self.projected(now);
        let is_busy = self.in_flight > 0.0 || extras.is_some_and(|it| it.slots > 0.0);
        let is_spent = !self.meter.fits(self.meter.used(&counter), 1.0);
        let is_refusing = extras.is_some_and(|it| it.refusals > 0);
        let used_at = self.heard_at.max(self.counter.at.saturating_add_signed(-self.skew));
        let is_useful =
            now.abs_diff(used_at) < CREDIT_LASTS || self.meter.time_to_idle(&counter) > 0;
        let class = [is_busy, is_refusing, is_spent, self.owes()];
        let class = class.into_iter().fold(0, |bits, flag| bits << 1 | u64::from(flag));
        (is_useful || is_busy || self.owes()).then_some(class << 56 | used_at)
    }
}

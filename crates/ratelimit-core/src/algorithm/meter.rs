//! An algorithm with its numbers.

use std::time::Duration;

use super::{
    Algorithm, CLOCK_SLACK, Counter, STEPS_PER_UNIT, concurrent, fixed_window::FixedWindow,
    list::Summary, penalty::Penalty, sliding_window::SlidingWindow, token_bucket,
    token_bucket::TokenBucket,
};
use crate::{
    clock::{Micros, SECOND, micros},
    store::Settlement,
};

/// The algorithms. The numbers are how the Redis script knows them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Kind {
    /// Use drains at a steady rate.
    TokenBucket = 1,
    /// A token bucket whose use is a queue that requests wait in.
    LeakyBucket = 2,
    /// Use is forgotten at the end of each window.
    FixedWindow = 3,
    /// The last window's use fades over this one.
    SlidingWindow = 4,
    /// A token bucket that applies only after too many refusals.
    Penalty = 5,
    /// Each admission is remembered for one period.
    SlidingLog = 6,
    /// Requests in flight.
    Concurrent = 7,
}

/// Calls a function of [`Algorithm`] on the meter's own. The default one is tried first, which
/// spares it a jump table at each of a check's many calls.
macro_rules! dispatch {
    ($function:ident($meter:expr $(, $argument:expr)*)) => {{
        if !$meter.drains() {
            std::hint::cold_path();
        }
        match $meter.kind {
            Kind::TokenBucket | Kind::LeakyBucket => TokenBucket::$function($meter $(, $argument)*),
            Kind::FixedWindow => FixedWindow::$function($meter $(, $argument)*),
            Kind::SlidingWindow => SlidingWindow::$function($meter $(, $argument)*),
            Kind::Penalty => Penalty::$function($meter $(, $argument)*),
            Kind::SlidingLog | Kind::Concurrent => Summary::$function($meter $(, $argument)*),
        }
    }};
}

/// How a bucket is measured. A meter with a count of zero refuses everything.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Meter {
    pub(crate) kind: Kind,
    pub(crate) size: f64,
    /// Units a microsecond.
    pub(crate) rate: f64,
    /// Microseconds a unit.
    pub(crate) interval: f64,
    /// The window, the lease, or how long a penalty lasts; never zero.
    pub(crate) period: Micros,
    /// One more number, whose meaning is the algorithm's.
    pub(crate) extra: f64,
}

impl Meter {
    /// The largest count of a sliding log, which stores every admission.
    pub const MAX_LOG: u64 = 10_000;

    /// The largest count or size that is kept exactly.
    pub const MAX_COUNT: u64 = 1_000_000_000_000;

    fn new(kind: Kind, count: u64, period: Duration) -> Self {
        let period = Self::bounded(period);
        let rate = count as f64 / period as f64;
        Self { kind, size: count as f64, rate, interval: 1.0 / rate, period, extra: 0.0 }
    }

    fn bounded(period: Duration) -> Micros {
        micros(period).clamp(1, 100 * 365 * 86_400 * SECOND)
    }

    /// Holds `size`, and refills by `count` each `period`.
    pub fn token_bucket(size: u64, count: u64, period: Duration) -> Self {
        let meter = Self::new(Kind::TokenBucket, count, period);
        let size = if count == 0 { 0.0 } else { size as f64 };
        Self { size, extra: token_bucket::pace(meter.rate), ..meter }
    }

    /// Spaces requests evenly, delaying none by more than `max_delay`.
    pub fn leaky_bucket(count: u64, period: Duration, max_delay: Duration) -> Self {
        let meter = Self::token_bucket(1, count, period);
        let queue = (micros(max_delay) as f64 * meter.rate * STEPS_PER_UNIT).round();
        Self { kind: Kind::LeakyBucket, size: meter.size + queue / STEPS_PER_UNIT, ..meter }
    }

    /// Admits `count` in each `period` since the Unix epoch.
    pub fn fixed_window(count: u64, period: Duration) -> Self {
        Self::new(Kind::FixedWindow, count, period)
    }

    /// Admits `count` in each run of `months` calendar months, in UTC.
    pub fn calendar_window(count: u64, months: u32) -> Self {
        let months = months.clamp(1, 1200);
        let usual_length = Duration::from_secs(u64::from(months) * 30 * 86_400);
        Self { extra: months.into(), ..Self::fixed_window(count, usual_length) }
    }

    /// Admits about `count` in any `period`, from two counters.
    pub fn sliding_window(count: u64, period: Duration) -> Self {
        Self::new(Kind::SlidingWindow, count, period)
    }

    /// Admits exactly `count` in any `period`.
    pub fn sliding_log(count: u64, period: Duration) -> Self {
        Self::new(Kind::SlidingLog, count, period)
    }

    /// Admits `count` requests at a time.
    pub fn concurrent(count: u64) -> Self {
        Self::new(Kind::Concurrent, count, Duration::from_micros(concurrent::LEASE))
    }

    /// After `after` refusals within a minute, admits `count` each `period`, for `lasts`.
    pub fn penalty(after: u64, count: u64, period: Duration, lasts: Duration) -> Self {
        let meter = Self::new(Kind::Penalty, count, period);
        Self { period: Self::bounded(lasts), extra: after as f64, ..meter }
    }

    /// The algorithm.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The size, the rate a microsecond, the period in microseconds, and the algorithm's own
    /// number: all that a store needs besides the [`Kind`].
    pub fn numbers(&self) -> [f64; 4] {
        [self.size, self.rate, self.period as f64, self.extra]
    }

    /// A token bucket with a `share` of this meter's size and rate, that holds `cost` at least.
    pub(crate) fn scaled(&self, share: f64, cost: f64) -> Self {
        let (size, rate) = ((self.size * share).max(cost), self.rate * share);
        let extra = token_bucket::pace(rate);
        Self { kind: Kind::TokenBucket, size, rate, interval: 1.0 / rate, extra, ..*self }
    }

    /// Whether use drains at a steady rate, so that a [`Counter`]'s `aux` is a pace.
    #[inline(always)]
    pub(crate) fn drains(&self) -> bool {
        matches!(self.kind, Kind::TokenBucket | Kind::LeakyBucket)
    }

    /// Whether the state is a [`List`](super::List), of which a [`Counter`] is only a summary.
    #[inline(always)]
    pub(crate) fn is_list(&self) -> bool {
        matches!(self.kind, Kind::SlidingLog | Kind::Concurrent)
    }

    /// Whether an instance may admit against its own copy of the bucket.
    #[inline(always)]
    pub(crate) fn gives_credit(&self) -> bool {
        matches!(self.kind, Kind::TokenBucket | Kind::FixedWindow | Kind::SlidingWindow)
    }

    /// What a request of this cost is charged: a slot is a slot, however dear the request.
    #[inline(always)]
    pub(crate) fn charge_for(&self, cost: f64) -> f64 {
        if self.kind == Kind::Concurrent { at_most_one(cost) } else { cost }
    }

    /// The room that `cost` needs. A queue or a penalty takes any cost, and runs into debt.
    #[inline(always)]
    fn room_for(&self, cost: f64) -> f64 {
        if matches!(self.kind, Kind::LeakyBucket | Kind::Penalty) {
            at_most_one(cost)
        } else {
            cost
        }
    }

    /// Whether `cost` fits on top of `used`. A cost of zero fits even a bucket in debt.
    #[inline(always)]
    pub fn fits(&self, used: f64, cost: f64) -> bool {
        used + self.room_for(cost) <= self.size || cost == 0.0
    }

    /// Whether `cost` would not fit even an unused bucket.
    #[inline(always)]
    pub(crate) fn can_never_hold(&self, cost: f64) -> bool {
        (self.size == 0.0 || self.room_for(cost) > self.size) && self.kind != Kind::Penalty
    }

    /// `counter` as it stands at `now`.
    #[inline(always)]
    pub fn advanced(&self, mut counter: Counter, now: Micros) -> Counter {
        if counter.at > now + CLOCK_SLACK {
            counter.at = now;
        }
        let now = now.max(counter.at);
        dispatch!(advance(self, &mut counter, now));
        Counter { at: now, ..counter }
    }

    /// Whether `counter` must be stored afresh even if nothing is charged to it.
    #[inline(always)]
    pub(crate) fn is_outdated(&self, counter: &Counter, now: Micros) -> bool {
        counter.at > now + CLOCK_SLACK || dispatch!(is_outdated(self, counter))
    }

    /// Applies a settlement at its own date, so that use reported late has drained in between.
    pub(crate) fn settle(&self, counter: &mut Counter, settlement: Settlement, now: Micros) {
        let dated = settlement.dated.min(now);
        *counter = self.advanced(*counter, dated.max(counter.at).min(now));
        let amount = self.within_cap(settlement, self.used(counter));
        dispatch!(settle(self, counter, amount, dated));
    }

    /// The part of a settlement that may be added on top of `used`.
    pub(crate) fn within_cap(&self, settlement: Settlement, used: f64) -> f64 {
        let room = if settlement.capped { (self.size - used).max(0.0) } else { f64::INFINITY };
        settlement.amount.min(room)
    }

    /// The use that counts against the size; minus infinity for a penalty that is not in force.
    #[inline(always)]
    pub fn used(&self, counter: &Counter) -> f64 {
        dispatch!(used(self, counter))
    }

    #[inline(always)]
    pub(crate) fn take(&self, counter: &mut Counter, cost: f64) {
        dispatch!(take(self, counter, cost));
    }

    /// How long until `cost` fits.
    pub(crate) fn wait(&self, counter: &Counter, cost: f64) -> Micros {
        if self.fits(self.used(counter), cost) {
            return 0;
        }
        dispatch!(time_to_fall(self, counter, self.size - self.room_for(cost)))
    }

    #[inline(always)]
    pub(crate) fn time_to_idle(&self, counter: &Counter) -> Micros {
        dispatch!(time_to_idle(self, counter))
    }

    #[inline(always)]
    pub(crate) fn common_date(&self, pending: f64, dated: Micros, now: Micros) -> Option<Micros> {
        if pending > 0.0 { dispatch!(common_date(self, pending, dated, now)) } else { Some(now) }
    }

    pub(crate) fn refundable(&self, cost: f64, used: f64, age: Micros) -> f64 {
        dispatch!(refundable(self, cost, used, age))
    }
}

#[inline(always)]
fn at_most_one(cost: f64) -> f64 {
    std::hint::cold_path();
    cost.min(1.0)
}

//! What one instance knows of one of the store's buckets, and owes to it.

mod degraded;
mod judge;
mod settle;

use std::sync::Arc;

pub(super) use self::degraded::Fallback;
use self::degraded::Share;
use crate::{
    clock::{MILLISECOND, Micros, SECOND},
    gauge::Check,
    store::{BucketId, Counter, Meter, Settlement},
    table::Resident,
};

/// How long after the store's last word a view still gives credit.
const CREDIT_LASTS: Micros = 30 * SECOND;
/// The longest that a refusal is held after the bucket has begun to refill.
const LONGEST_HOLD: Micros = 50 * MILLISECOND;
/// Leaves room for the timer and the call within the 50 ms that half-spent credit may wait.
const URGENT_DELAY: Micros = 40 * MILLISECOND;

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
    refusals: u32,
    refused_at: Micros,
    share: Option<Share>,
}

/// It fills two cache lines exactly: fetching it is most of what a check on credit costs.
#[derive(Debug)]
#[repr(align(128))]
pub(super) struct View {
    pub(super) id: BucketId,
    pub(super) queued: Queued,
    /// `unsettled` includes use from an outage.
    pub(super) capped: bool,
    /// The limit has changed since the store's last word.
    is_remeasured: bool,
    pub(super) meter: Arc<Meter>,
    /// The store's last word plus this instance's use since, on the store's clock.
    pub(super) counter: Counter,
    /// The store's clock less ours.
    skew: i64,
    /// When the call that brought the last word was sent; zero if there was none.
    heard_at: Micros,
    /// How long that call took, in microseconds.
    took: u32,
    /// What that word said was left.
    left: f64,
    /// The credit that follows from `left`, and the fleet size that it was worked out for.
    credit: (f32, u32),
    /// Admitted here, and not yet sent.
    pub(super) unsettled: f64,
    pub(super) dated: Micros,
    /// Admitted here and sent, with no reply yet.
    pub(super) in_flight: f64,
    /// What requests have gone to ask for since the last call ended, and when the first went.
    asked: f32,
    asked_at: Micros,
    pub(super) extras: Option<Box<Extras>>,
}

const _: () = assert!(size_of::<View>() == 128);

impl View {
    pub(super) fn new(id: BucketId, meter: Arc<Meter>, skew: i64) -> Self {
        Self {
            id,
            queued: Queued::No,
            capped: false,
            is_remeasured: false,
            meter,
            counter: Counter::default(),
            skew,
            heard_at: 0,
            took: 0,
            left: 0.0,
            credit: (0.0, 0),
            unsettled: 0.0,
            dated: 0,
            in_flight: 0.0,
            asked: 0.0,
            asked_at: 0,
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
        self.heard_at + Micros::from(self.took) >= time
    }

    /// Follows a change of limit. Old refusals end; credit goes on under the new size, so that a
    /// new policy does not send every subject to the store at once.
    #[inline]
    pub(super) fn measure_by(&mut self, meter: &Arc<Meter>) {
        if !Arc::ptr_eq(&self.meter, meter) {
            self.remeasure(meter);
        }
    }

    #[cold]
    fn remeasure(&mut self, meter: &Arc<Meter>) {
        let before = std::mem::replace(&mut self.meter, Arc::clone(meter));
        if *before != **meter {
            (self.left, self.credit) = (self.left + meter.size - before.size, (0.0, 0));
            self.is_remeasured = true;
            if let Some(extras) = &mut self.extras {
                (extras.hold_until, extras.prepaid) = (0, 0.0);
            }
        }
    }

    /// Forgets all use, after a reset.
    pub(super) fn forget(&mut self) {
        let slots = self.extras.take().map_or(0.0, |extras| extras.slots);
        *self =
            Self { queued: self.queued, ..Self::new(self.id, Arc::clone(&self.meter), self.skew) };
        self.extras().slots = slots;
    }

    /// Adds an admission to the local picture, which is up to date.
    #[inline(always)]
    fn record(&mut self, check: &mut Check) {
        self.meter.take(&mut self.counter, check.cost);
        check.charged(&self.meter, &self.counter);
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

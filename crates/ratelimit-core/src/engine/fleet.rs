//! One instance's side of a shared store: its views, and what can be decided from them.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, AtomicI64, AtomicU32, Ordering::Relaxed},
};

use tokio::runtime::Handle;

use super::{
    Health, ShardHealth,
    breaker::Breakers,
    credit::FleetSize,
    lane::Lanes,
    view::{Fallback, View},
};
use crate::{
    Clock, DecidedBy, Identity,
    clock::Micros,
    gauge::{Check, Gauge, Verdict},
    policy::OnFailure,
    rulebook::Rulebook,
    store::{BucketId, Meter, Settlement, Store, Tag},
    table::{Locked, Slots, Table},
    telemetry::Telemetry,
};

const DEFAULT_VIEWS: usize = 250_000;
/// As many as a hash table of 1,024 slots holds.
const VIEWS_PER_SHARD: usize = 896;

#[derive(Debug)]
pub(super) struct Fleet {
    pub(super) store: Arc<dyn Store>,
    pub(super) views: Table<Slots<View>>,
    pub(super) lanes: Lanes,
    pub(super) breakers: Breakers,
    pub(super) clock: Clock,
    pub(super) telemetry: Arc<Telemetry>,
    /// The name under which this instance holds concurrency slots.
    pub(super) instance: u32,
    /// The store's clock less ours, for buckets that have no view yet.
    pub(super) skew: AtomicI64,
    instances: AtomicU32,
    counted: AtomicBool,
    closed: AtomicBool,
    runtime: OnceLock<Handle>,
}

impl Fleet {
    pub(super) fn new(
        store: Arc<dyn Store>,
        capacity: Option<usize>,
        clock: Clock,
        telemetry: Arc<Telemetry>,
    ) -> Arc<Self> {
        let capacity = capacity.unwrap_or(DEFAULT_VIEWS);
        Arc::new(Self {
            store,
            views: Table::new(capacity, VIEWS_PER_SHARD, Slots::new),
            lanes: Lanes::default(),
            breakers: Breakers::default(),
            clock,
            telemetry,
            instance: fastrand::u32(1..),
            skew: 0.into(),
            instances: 0.into(),
            counted: false.into(),
            closed: false.into(),
            runtime: Handle::try_current().map_or_else(|_| OnceLock::new(), OnceLock::from),
        })
    }

    /// Decides from the views alone, if it can: true once all checks are charged or one refuses.
    ///
    /// Otherwise nothing is charged, and the checks that need the store are marked so. Without an
    /// `identity`, failures are left for the request itself to handle.
    pub(super) fn decide(
        self: &Arc<Self>,
        book: &Rulebook,
        identity: Option<&Identity>,
        checks: &mut [Check],
        now: Micros,
    ) -> bool {
        let (gauges, fleet) = (book.gauges(), self.size());
        let mut locked = Locked::none();
        self.views.lock_all(checks.iter().map(|check| check.id), &mut locked);
        let (mut draw, mut all_fit) = (None, true);
        for (nth, check) in checks.iter_mut().enumerate() {
            check.earlier = check.verdict;
            if check.is_undecided() {
                let gauge = check.gauge(gauges);
                let view = self.view(locked.shard(nth), check.id, &gauge.meter, now);
                let has_failed = matches!(check.verdict, Verdict::Failed | Verdict::Overdue)
                    || self.breakers.is_open(&*self.store, check.id.tag());
                if !has_failed {
                    let due = view.judge(gauge, check, fleet, now);
                    self.schedule(view, due, now);
                }
                if let Some(identity) = identity
                    && (has_failed || check.verdict == Verdict::Stranded)
                {
                    let (on_failure, share) = book.failure_handling(identity, check.gauge);
                    let share = share.unwrap_or_else(|| fleet.degraded_share());
                    let draw = *draw.get_or_insert_with(|| fastrand::u8(..100));
                    view.judge_degraded(gauge, check, Fallback { on_failure, share, draw }, now);
                }
            }
            all_fit &= !check.is_undecided() && !check.refuses();
        }
        if !all_fit {
            return checks.iter().any(Check::refuses)
                || Self::prepare_to_ask(&mut locked, book, identity, checks, now);
        }

        for (nth, check) in checks.iter_mut().enumerate() {
            if check.verdict == Verdict::Fits {
                let shard = locked.shard(nth);
                let view = match shard.get(check.id) {
                    Some(view) => view,
                    None => self.restored_view(shard, check, gauges, now),
                };
                let due = match check.decided_by {
                    DecidedBy::Degraded => view.spend_degraded(check, now),
                    _ => view.spend(check, fleet, now),
                };
                self.schedule(view, due, now);
            }
        }
        true
    }

    /// Readies checks for the store. True if the request is refused after all, for the length of
    /// the queue.
    #[inline(never)]
    fn prepare_to_ask(
        locked: &mut Locked<'_, Slots<View>>,
        book: &Rulebook,
        identity: Option<&Identity>,
        checks: &mut [Check],
        now: Micros,
    ) -> bool {
        let unsure = checks.iter_mut().enumerate().find(|(_, it)| it.verdict == Verdict::Unsure);
        if let Some((nth, check)) = unsure
            && check.earlier == Verdict::Open
            && let Some(view) = locked.shard(nth).get(check.id)
        {
            // The store may turn out to have failed, and only `degrade` would then refuse too.
            let gauge = check.gauge;
            let degrades = |who| book.failure_handling(who, gauge).0 == OnFailure::Degrade;
            let may_refuse = || identity.is_some_and(degrades);
            view.join_queue(check.gauge(book.gauges()), check, may_refuse, now);
            if check.refuses() {
                return true;
            }
        }
        // Credit is not set aside: it is judged again once the store has answered.
        for check in checks.iter_mut().filter(|check| check.verdict == Verdict::Fits) {
            check.verdict = match check.earlier {
                Verdict::Unsure => Verdict::Open,
                earlier => earlier,
            };
        }
        false
    }

    /// For a check whose view was pushed out by that of a later one.
    #[cold]
    fn restored_view<'s>(
        self: &Arc<Self>,
        shard: &'s mut Slots<View>,
        check: &Check,
        gauges: &[Gauge],
        now: Micros,
    ) -> &'s mut View {
        let view = self.view(shard, check.id, &check.gauge(gauges).meter, now);
        view.counter = view.projected(now);
        view
    }

    /// The view of a bucket, made if there is none. One that it pushes out is settled first.
    #[inline(always)]
    pub(super) fn view<'s>(
        self: &Arc<Self>,
        shard: &'s mut Slots<View>,
        id: BucketId,
        meter: &Arc<Meter>,
        now: Micros,
    ) -> &'s mut View {
        let new = || View::new(id, Arc::clone(meter), self.skew.load(Relaxed));
        let view = shard.get_or_insert(id, new, now, |mut evicted| {
            if evicted.owes() {
                self.send_orphan(evicted.entry(now));
            }
        });
        view.measure_by(meter);
        view
    }

    pub(super) fn adjust(
        self: &Arc<Self>,
        id: BucketId,
        meter: &Arc<Meter>,
        change: Settlement,
        now: Micros,
    ) {
        let mut shard = self.views.lock(id);
        // A refund may come from a decision under older rules, which must not bring them back.
        let meter = Arc::clone(shard.get(id).map_or(meter, |view| &view.meter));
        let view = self.view(&mut shard, id, &meter, now);
        let due = view.adjust(change, now);
        self.schedule(view, Some(due), now);
    }

    pub(super) fn forget(&self, id: BucketId) {
        if let Some(view) = self.views.lock(id).get(id) {
            view.forget();
        }
    }

    pub(super) fn store_time(&self, now: Micros) -> Micros {
        now.saturating_add_signed(self.skew.load(Relaxed))
    }

    #[inline]
    pub(super) fn size(&self) -> FleetSize {
        FleetSize { instances: self.instances.load(Relaxed), counted: self.counted.load(Relaxed) }
    }

    pub(super) fn set_size(&self, instances: u32, counted: bool) {
        // Instances that cannot reach a shard are still serving.
        let least = if self.breakers.any_open() { self.instances.load(Relaxed) } else { 0 };
        self.instances.store(instances.max(least).max(1), Relaxed);
        self.counted.store(counted && !self.is_closed(), Relaxed);
    }

    pub(super) fn close(&self) {
        self.counted.store(false, Relaxed);
        self.closed.store(true, Relaxed);
        self.lanes.wake_all();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    /// Runs `task` on the caller's runtime, or on the last known one: slots are freed in `Drop`.
    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Ok(runtime) = Handle::try_current() {
            self.runtime.get_or_init(|| runtime.clone());
            runtime.spawn(task);
        } else if let Some(runtime) = self.runtime.get() {
            runtime.spawn(task);
        }
    }

    pub(super) fn health(&self) -> Health {
        let fleet = self.size();
        let shards = Tag::all().filter(|tag| self.store.shard_of(*tag) == *tag).map(|shard| {
            let degraded = self.breakers.is_open(&*self.store, shard);
            ShardHealth { shard, name: self.store.shard_name(shard), degraded }
        });
        Health {
            buckets: self.views.shards().map(|shard| shard.lock().len()).sum(),
            capacity: self.views.capacity(),
            instances: (fleet.instances > 0).then_some(fleet.instances),
            takes_credit: fleet.counted,
            shards: shards.collect(),
        }
    }
}

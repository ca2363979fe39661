//! The store that needs no set-up.

use std::{fmt, sync::Arc};

use smallvec::SmallVec;

use super::{
    Answer, Batch, BoxFuture, BucketId, Kind, Meter, Micros, Reply, Settlement, Standing, Store,
    StoreError, Tag,
    memory_shard::{Caller, Shard, Visit},
};
use crate::{
    Clock,
    control::Board,
    gauge::{Check, Gauge, Verdict},
    table::{Locked, Table},
};

/// As many as a hash table of 4,096 slots holds, so that a full store wastes none.
const BUCKETS_PER_SHARD: usize = 3_584;

/// Buckets in this process's memory, up to a fixed number.
///
/// Buckets that have refilled make room first. When none has, the emptiest go, so a flood of new
/// subjects neither frees one that is spent nor locks newcomers out. Clones share their buckets:
/// give them to several limiters to try a fleet without Redis.
#[derive(Clone)]
pub struct MemoryStore {
    table: Arc<Table<Shard>>,
    pub(crate) board: Arc<Board>,
    clock: Clock,
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new(Self::DEFAULT_CAPACITY, Clock::system())
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").field("capacity", &self.capacity()).finish_non_exhaustive()
    }
}

impl MemoryStore {
    /// About 41 MB when full of token buckets.
    pub const DEFAULT_CAPACITY: usize = 1_075_200;

    /// A store for at most `capacity` token and leaky buckets, as many windows and penalties, and as
    /// many logs and concurrency counts.
    pub fn new(capacity: usize, clock: Clock) -> Self {
        let board = Arc::new(Board::new(clock.clone()));
        Self { table: Arc::new(Table::new(capacity, BUCKETS_PER_SHARD, Shard::new)), board, clock }
    }

    pub(crate) fn capacity(&self) -> usize {
        self.table.capacity()
    }

    pub(crate) fn len(&self) -> usize {
        self.table.shards().map(|shard| shard.lock().len()).sum()
    }

    /// Decides a request for the one limiter that owns the store: all checks or none.
    #[inline]
    pub(crate) fn decide(&self, gauges: &[Gauge], checks: &mut [Check], now: Micros) {
        match checks {
            [only] => decide_one(&mut self.table.lock(only.id), gauges, only, true, now),
            _ => self.decide_many(gauges, checks, now),
        }
    }

    fn decide_many(&self, gauges: &[Gauge], checks: &mut [Check], now: Micros) {
        let mut locked = Locked::none();
        self.table.lock_all(checks.iter().map(|check| check.id), &mut locked);
        let (count, mut all_fit) = (checks.len(), true);
        for (nth, check) in checks.iter_mut().enumerate() {
            decide_one(locked.shard(nth), gauges, check, all_fit && nth + 1 == count, now);
            all_fit &= !check.refuses();
        }
        for (nth, check) in checks.iter_mut().enumerate() {
            if all_fit && check.verdict == Verdict::Fits {
                decide_one(locked.shard(nth), gauges, check, true, now);
            }
        }
    }

    /// Notes how a bucket stands, after refilling it if `reset`.
    pub(crate) fn inspect(&self, meter: &Meter, check: &mut Check, reset: bool, now: Micros) {
        let mut shard = self.table.lock(check.id);
        if reset {
            shard.reset(check.id, meter, Caller::owner(now));
        }
        let visit = shard.visit(check.id, meter, 0.0, Caller::owner(now), |_| false);
        check.observe(meter, &visit.counter);
    }

    /// Applies the owning limiter's refund or late charge. For slots, the amount is a difference.
    pub(crate) fn adjust(&self, id: BucketId, meter: &Meter, change: Settlement, now: Micros) {
        let mut shard = self.table.lock(id);
        if meter.kind == Kind::Concurrent {
            shard.take_from_list(id, meter, change.amount, Caller::owner(now));
        } else {
            shard.settle(id, meter, change, Caller::owner(now));
        }
    }

    /// Carries out a batch as the Redis script does, at the time `now`.
    pub fn execute_at(&self, batch: &Batch, now: Micros) -> Reply {
        let Batch { instance, entries, asks } = batch;
        let caller = Caller { instance: *instance, now };
        let mut locked = Locked::none();
        self.table.lock_all(entries.iter().map(|entry| entry.id), &mut locked);
        for (nth, entry) in entries.iter().enumerate() {
            if entry.reset {
                locked.shard(nth).reset(entry.id, &entry.meter, caller);
            }
            for settlement in &entry.settlements {
                locked.shard(nth).settle(entry.id, &entry.meter, *settlement, caller);
            }
        }

        let mut reply = Reply { now, ..Reply::default() };
        let mut largest_cost = vec![1.0_f64; entries.len()];
        for ask in asks {
            let mut fitting = SmallVec::<[_; 4]>::new();
            let mut is_granted = true;
            for claim in ask {
                let nth = usize::from(claim.entry);
                let Some(entry) = entries.get(nth) else { continue };
                let Visit { used_before, .. } =
                    locked.shard(nth).visit(entry.id, &entry.meter, claim.cost, caller, |_| false);
                if entry.meter.fits(used_before, claim.cost) {
                    fitting.push((nth, entry, claim.cost));
                } else {
                    is_granted &= claim.shadow;
                }
                largest_cost[nth] = largest_cost[nth].max(claim.cost);
                reply.answers.push(Answer { used_before });
            }
            for (nth, entry, cost) in fitting.into_iter().filter(|_| is_granted) {
                locked.shard(nth).visit(entry.id, &entry.meter, cost, caller, |_| true);
            }
        }

        for (nth, entry) in entries.iter().enumerate() {
            let (shard, meter) = (locked.shard(nth), &entry.meter);
            let Visit { used_before, mut counter } =
                shard.visit(entry.id, meter, largest_cost[nth], caller, |_| false);
            let prepaid = (meter.size - used_before).floor().min(entry.prepay).max(0.0);
            if prepaid > 0.0 {
                counter = shard.visit(entry.id, meter, prepaid, caller, |_| true).counter;
            }
            reply.standings.push(Standing { counter, prepaid });
        }
        reply
    }
}

/// Judges one check, and charges it if it fits and `may_take`.
#[inline(always)]
fn decide_one(shard: &mut Shard, gauges: &[Gauge], check: &mut Check, may_take: bool, now: Micros) {
    let (gauge, cost) = (check.gauge(gauges), check.cost);
    let meter = &gauge.meter;
    // A shadow limit that could never hold the request has been judged already.
    let is_open = !check.is_over_limit();
    let fits = |used| is_open && meter.fits(used, cost);
    let Visit { used_before, counter } =
        shard.visit(check.id, meter, cost, Caller::owner(now), |used| may_take && fits(used));
    check.observe(meter, &counter);
    if fits(used_before) {
        check.verdict = if may_take { Verdict::Charged } else { Verdict::Fits };
    } else {
        check.refuse(gauge, meter.wait(&counter, cost));
    }
}

impl Store for MemoryStore {
    fn execute<'a>(&'a self, batch: &'a Batch) -> BoxFuture<'a, Result<Reply, StoreError>> {
        Box::pin(async { Ok(self.execute_at(batch, self.clock.now())) })
    }

    fn is_partitioned(&self) -> bool {
        false
    }

    fn shard_of(&self, _: Tag) -> Tag {
        Tag(0)
    }

    fn shard_name(&self, _: Tag) -> String {
        "memory".to_owned()
    }
}

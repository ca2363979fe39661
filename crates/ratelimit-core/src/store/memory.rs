//! The store that needs no set-up.

use std::{fmt, sync::Arc};

use smallvec::SmallVec;

use super::{
    Answer, Batch, BoxFuture, BucketId, Counter, Kind, Meter, Micros, Reply, Settlement, Standing,
    Store, StoreError, Tag, memory_shard::Shard,
};
use crate::{
    Clock,
    control::Board,
    gauge::{Check, Gauge, Verdict},
    table::Table,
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
    /// About 50 MB when full.
    pub const DEFAULT_CAPACITY: usize = 1_075_200;

    /// A store for at most `capacity` counters, and as many logs and concurrency counts.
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
        let read = |shard: &mut Shard, check: &mut Check| {
            let gauge = check.gauge(gauges);
            let counter = shard.read(check.id, &gauge.owned_meter(), check.cost, now);
            if check.verdict == Verdict::Open {
                check.judge(gauge, &counter);
            }
            counter
        };
        let take = |shard: &mut Shard, check: &mut Check, mut counter: Counter| {
            if check.verdict == Verdict::Fits {
                let meter = check.gauge(gauges).owned_meter();
                shard.take(check.id, &meter, &mut counter, check.cost, 0);
                check.charged(&meter, &counter);
            }
        };
        if let [check] = checks {
            let mut shard = self.table.lock(check.id);
            let counter = read(&mut shard, check);
            return take(&mut shard, check, counter);
        }
        let mut locked = self.table.lock_all(checks.iter().map(|check| check.id));
        let mut counters = SmallVec::<[Counter; 4]>::new();
        for (nth, check) in checks.iter_mut().enumerate() {
            counters.push(read(locked.shard(nth), check));
        }
        if !checks.iter().any(Check::refuses) {
            for (nth, check) in checks.iter_mut().enumerate() {
                take(locked.shard(nth), check, counters[nth]);
            }
        }
    }

    /// Notes how a bucket stands, after refilling it if `reset`.
    pub(crate) fn inspect(&self, meter: &Meter, check: &mut Check, reset: bool, now: Micros) {
        let mut shard = self.table.lock(check.id);
        if reset {
            shard.reset(check.id, meter, now);
        }
        check.observe(meter, &shard.read(check.id, meter, 0.0, now));
    }

    /// Applies the owning limiter's refund or late charge. For slots, the amount is a difference.
    pub(crate) fn adjust(&self, id: BucketId, meter: &Meter, change: Settlement, now: Micros) {
        let mut shard = self.table.lock(id);
        if meter.kind == Kind::Concurrent {
            shard.take(id, meter, &mut Counter { at: now, ..Counter::default() }, change.amount, 0);
        } else {
            shard.settle(id, meter, change, now, 0);
        }
    }

    /// Carries out a batch as the Redis script does, at the time `now`.
    pub fn execute_at(&self, batch: &Batch, now: Micros) -> Reply {
        let Batch { instance, entries, asks } = batch;
        let mut locked = self.table.lock_all(entries.iter().map(|entry| entry.id));
        for (nth, entry) in entries.iter().enumerate() {
            if entry.reset {
                locked.shard(nth).reset(entry.id, &entry.meter, now);
            }
            for settlement in &entry.settlements {
                locked.shard(nth).settle(entry.id, &entry.meter, *settlement, now, *instance);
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
                let counter = locked.shard(nth).read(entry.id, &entry.meter, claim.cost, now);
                let used_before = entry.meter.used(&counter);
                if entry.meter.fits(used_before, claim.cost) {
                    fitting.push((nth, entry, counter, claim.cost));
                } else {
                    is_granted &= claim.shadow;
                }
                largest_cost[nth] = largest_cost[nth].max(claim.cost);
                reply.answers.push(Answer { used_before });
            }
            for (nth, entry, mut counter, cost) in fitting.into_iter().filter(|_| is_granted) {
                locked.shard(nth).take(entry.id, &entry.meter, &mut counter, cost, *instance);
            }
        }

        for (nth, entry) in entries.iter().enumerate() {
            let (shard, meter) = (locked.shard(nth), &entry.meter);
            let mut counter = shard.read(entry.id, meter, largest_cost[nth], now);
            let prepaid = (meter.size - meter.used(&counter)).floor().min(entry.prepay).max(0.0);
            if prepaid > 0.0 {
                shard.take(entry.id, meter, &mut counter, prepaid, *instance);
            }
            reply.standings.push(Standing { counter, prepaid });
        }
        reply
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

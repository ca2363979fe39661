//! One shard of the in-memory store: the operations on a single bucket.

use super::{BucketId, Counter, Kind, Meter, Micros, Settlement};
use crate::{
    algorithm::List,
    table::{Resident, Slots},
};

/// How long a bucket is kept after it has refilled. Use admitted on credit arrives up to a second
/// late, and must find the use that it overlapped with: else each instance's would drain alone.
const LINGER: Micros = 1_200_000;

/// What eviction needs to know of a bucket, in the four bytes that its id leaves free.
#[derive(Debug, Clone, Copy)]
struct Standing {
    /// The top half of an `f32`: microseconds from the last charge until the bucket is idle.
    life: u16,
    /// How full the last charge left it; `u8::MAX` if one more request would not fit.
    fill: u8,
    was_refused: bool,
}

impl Standing {
    #[inline(always)]
    fn new(meter: &Meter, used: f64, life: Micros) -> Self {
        let is_spent = used + 1.0 > meter.size || meter.kind == Kind::Penalty;
        let fill = if is_spent { u8::MAX } else { (used * (254.0 / meter.size)) as u8 };
        let life = ((life as i64 as f32).to_bits() >> 16) as u16 + 1;
        Self { life, fill, was_refused: false }
    }

    /// Fuller is worth more. Among the spent, the longest known stay, so that a flood cannot
    /// free them; among the rest, the latest.
    fn worth(self, charged_at: Micros, now: Micros) -> Option<u64> {
        const TIME_BITS: u32 = 54;
        let life = f32::from_bits(u32::from(self.life) << 16) as Micros;
        let time = if self.fill == u8::MAX { !charged_at } else { charged_at };
        let class = u64::from(self.fill) << 1 | u64::from(self.was_refused);
        (now < charged_at + life + LINGER)
            .then_some(class << TIME_BITS | time & ((1 << TIME_BITS) - 1))
    }
}

#[derive(Debug)]
struct Counted {
    id: BucketId,
    standing: Standing,
    counter: Counter,
}

impl Counted {
    #[inline(always)]
    fn new(id: BucketId, meter: &Meter, counter: Counter, now: Micros) -> Self {
        let life = meter.time_to_idle(&counter);
        let standing = Standing::new(meter, meter.used(&counter), life);
        // A long idle bucket is blanked, and waits for the next sweep.
        let counter = if counter.at + life + LINGER > now { counter } else { Counter::default() };
        Self { id, standing, counter }
    }
}

impl Resident for Counted {
    #[inline]
    fn id(&self) -> BucketId {
        self.id
    }

    fn worth(&self, now: Micros) -> Option<u64> {
        self.standing.worth(self.counter.at, now)
    }
}

#[derive(Debug)]
struct Listed {
    id: BucketId,
    standing: Standing,
    changed_at: Micros,
    list: List,
}

impl Resident for Listed {
    fn id(&self) -> BucketId {
        self.id
    }

    fn worth(&self, now: Micros) -> Option<u64> {
        self.standing.worth(self.changed_at, now)
    }
}

/// Who works on a bucket, and when.
#[derive(Debug, Clone, Copy)]
pub(super) struct Caller {
    pub(super) instance: u32,
    pub(super) now: Micros,
}

impl Caller {
    /// The one limiter that a store of its own has.
    #[inline]
    pub(super) fn owner(now: Micros) -> Self {
        Self { instance: 0, now }
    }

    /// The owner's slots end with the store, so they need no lease that runs out.
    fn leased(self, meter: &Meter) -> Meter {
        let is_endless = self.instance == 0 && meter.kind == Kind::Concurrent;
        Meter { period: if is_endless { 1 << 52 } else { meter.period }, ..*meter }
    }
}

#[derive(Debug)]
pub(super) struct Shard {
    counters: Slots<Counted>,
    lists: Slots<Listed>,
}

impl Shard {
    pub(super) fn new(capacity: usize) -> Self {
        Self { counters: Slots::new(capacity), lists: Slots::new(capacity) }
    }

    pub(super) fn len(&self) -> usize {
        self.counters.len() + self.lists.len()
    }

    /// The bucket as it stands at `now`, after charging `cost` if `takes` says so on seeing it.
    #[inline(always)]
    pub(super) fn visit(
        &mut self,
        id: BucketId,
        meter: &Meter,
        cost: f64,
        caller: Caller,
        takes: impl FnOnce(&Counter) -> bool,
    ) -> Counter {
        let now = caller.now;
        if meter.is_list() {
            let mut summary = self.read_list(id, meter, cost, caller);
            if takes(&summary) && cost != 0.0 {
                self.take_from_list(id, meter, cost, caller);
                summary.used += cost;
            }
            return summary;
        }
        let bucket = self.counters.get(id);
        let stored = bucket.as_ref().map(|bucket| bucket.counter).filter(|counter| counter.at > 0);
        let mut counter =
            meter.advanced(stored.unwrap_or(Counter { at: now, ..Counter::default() }), now);
        let used = meter.used(&counter);
        let is_taken = takes(&counter) && cost > 0.0 && used.is_finite();
        if is_taken {
            meter.take(&mut counter, cost);
        }
        let is_changed = is_taken || stored.is_some_and(|stored| meter.is_outdated(&stored, now));
        match bucket {
            Some(bucket) if is_changed => *bucket = Counted::new(id, meter, counter, now),
            Some(bucket) => bucket.standing.was_refused |= !meter.fits(used, cost),
            None if is_changed => self.write(id, meter, counter, now),
            None => {}
        }
        counter
    }

    #[inline(never)]
    fn read_list(&mut self, id: BucketId, meter: &Meter, cost: f64, caller: Caller) -> Counter {
        let Some(bucket) = self.lists.get(id) else {
            return List::default().summary(meter, cost, caller.now);
        };
        bucket.list.advance(&caller.leased(meter), caller.now);
        bucket.standing.was_refused |= !meter.fits(bucket.list.total(), cost);
        bucket.list.summary(meter, cost, caller.now)
    }

    #[inline(never)]
    pub(super) fn take_from_list(
        &mut self,
        id: BucketId,
        meter: &Meter,
        cost: f64,
        caller: Caller,
    ) {
        self.change_list(id, meter, caller, |list| {
            list.take(meter, cost, caller.now, caller.instance)
        });
    }

    pub(super) fn settle(
        &mut self,
        id: BucketId,
        meter: &Meter,
        settlement: Settlement,
        caller: Caller,
    ) {
        let Caller { now, instance } = caller;
        if meter.is_list() {
            return self.change_list(id, meter, caller, |list| {
                let amount = (meter.within_cap(settlement, list.total()) + 0.5).floor();
                list.settle(meter, amount, settlement.dated.min(now), now, instance);
            });
        }
        let mut counter = self.counters.get(id).map_or_else(Counter::default, |it| it.counter);
        // Redis has dropped such a bucket by now, whatever it held at the settlement's date.
        if counter.at + meter.time_to_idle(&counter) + LINGER <= now
            && !meter.is_outdated(&counter, now)
        {
            counter = Counter::default();
        }
        meter.settle(&mut counter, settlement, now);
        self.write(id, meter, counter, now);
    }

    pub(super) fn reset(&mut self, id: BucketId, meter: &Meter, caller: Caller) {
        if meter.is_list() {
            self.change_list(id, meter, caller, |list| *list = List::default());
        } else if let Some(bucket) = self.counters.get(id) {
            *bucket = Counted::new(id, meter, Counter::default(), caller.now);
        }
    }

    #[inline(never)]
    fn write(&mut self, id: BucketId, meter: &Meter, counter: Counter, now: Micros) {
        let bucket = Counted::new(id, meter, counter, now);
        match self.counters.get(id) {
            Some(known) => *known = bucket,
            None => drop(self.counters.insert(bucket, now, drop)),
        }
    }

    fn change_list(
        &mut self,
        id: BucketId,
        meter: &Meter,
        caller: Caller,
        change: impl FnOnce(&mut List),
    ) {
        let (meter, now) = (&caller.leased(meter), caller.now);
        let mut list =
            self.lists.get(id).map(|it| std::mem::take(&mut it.list)).unwrap_or_default();
        list.advance(meter, now);
        change(&mut list);
        let standing = Standing::new(meter, list.total(), list.idle_at(meter).saturating_sub(now));
        let bucket = Listed { id, standing, changed_at: now, list };
        match self.lists.get(id) {
            Some(known) => *known = bucket,
            None => drop(self.lists.insert(bucket, now, drop)),
        }
    }
}

//! One shard of the in-memory store: the operations on a single bucket.

use super::{
    BucketId, Counter, Kind, Meter, Micros, Settlement,
    resident::{Counted, Draining, LINGER, Listed, Timed},
};
use crate::{algorithm::List, table::Slots};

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
    draining: Slots<Draining>,
    timed: Slots<Timed>,
    lists: Slots<Listed>,
}

impl Shard {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            draining: Slots::new(capacity),
            timed: Slots::new(capacity),
            lists: Slots::new(capacity),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.draining.len() + self.timed.len() + self.lists.len()
    }

    /// The bucket as it stands at `now`, after charging `cost` if `takes` says so on seeing it.
    #[inline(always)]
    pub(super) fn visit(
        &mut self,
        id: BucketId,
        meter: &Meter,
        cost: f64,
        caller: Caller,
        takes: impl Fn(f64) -> bool,
    ) -> Visit {
        if meter.drains() {
            self.draining.visit(id, meter, cost, caller.now, takes)
        } else {
            self.visit_other(id, meter, cost, caller, takes)
        }
    }

    #[inline(never)]
    fn visit_other(
        &mut self,
        id: BucketId,
        meter: &Meter,
        cost: f64,
        caller: Caller,
        takes: impl Fn(f64) -> bool,
    ) -> Visit {
        if !meter.is_list() {
            return self.timed.visit(id, meter, cost, caller.now, takes);
        }
        let mut counter = match self.lists.get(id) {
            Some(bucket) => {
                bucket.list.advance(&caller.leased(meter), caller.now);
                if !meter.fits(bucket.list.total(), cost) {
                    bucket.rank.note_refusal();
                }
                bucket.list.summary(meter, cost, caller.now)
            }
            None => List::default().summary(meter, cost, caller.now),
        };
        let used_before = counter.used;
        if takes(used_before) && cost != 0.0 {
            self.take_from_list(id, meter, cost, caller);
            counter.used += cost;
        }
        Visit { used_before, counter }
    }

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
            self.change_list(id, meter, caller, |list| {
                let amount = (meter.within_cap(settlement, list.total()) + 0.5).floor();
                list.settle(meter, amount, settlement.dated.min(now), now, instance);
            });
        } else if meter.drains() {
            self.draining.settle(id, meter, settlement, now);
        } else {
            self.timed.settle(id, meter, settlement, now);
        }
    }

    pub(super) fn reset(&mut self, id: BucketId, meter: &Meter, caller: Caller) {
        if meter.is_list() {
            self.change_list(id, meter, caller, |list| *list = List::default());
        } else if meter.drains() {
            self.draining.blank(id, meter);
        } else {
            self.timed.blank(id, meter);
        }
    }

    fn change_list(
        &mut self,
        id: BucketId,
        meter: &Meter,
        caller: Caller,
        change: impl FnOnce(&mut List),
    ) {
        let bucket = self.lists.get_or_insert(id, || Listed::empty(id), caller.now, drop);
        bucket.change(&caller.leased(meter), caller.now, change);
    }
}

/// What a bucket held when it was visited, and how the visit left it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Visit {
    pub(super) used_before: f64,
    pub(super) counter: Counter,
}

impl<C: Counted> Slots<C> {
    #[inline(always)]
    fn visit(
        &mut self,
        id: BucketId,
        meter: &Meter,
        cost: f64,
        now: Micros,
        takes: impl Fn(f64) -> bool,
    ) -> Visit {
        let bucket = self.get(id);
        let stored = bucket.as_deref().map(C::counter).filter(|counter| counter.at > 0);
        let mut counter =
            meter.advanced(stored.unwrap_or(Counter { at: now, ..Counter::default() }), now);
        let used_before = meter.used(&counter);
        let is_taken = takes(used_before) && cost > 0.0 && used_before >= 0.0;
        if is_taken {
            meter.take(&mut counter, cost);
        }
        let is_changed = is_taken || stored.is_some_and(|stored| meter.is_outdated(&stored, now));
        match bucket {
            Some(bucket) if is_changed => *bucket = C::new(id, meter, counter),
            Some(bucket) if !meter.fits(used_before, cost) => bucket.note_refusal(),
            None if is_changed => self.write(id, meter, counter, now),
            _ => {}
        }
        Visit { used_before, counter }
    }

    fn settle(&mut self, id: BucketId, meter: &Meter, settlement: Settlement, now: Micros) {
        // Redis has dropped such a bucket by now, whatever it held at the settlement's date.
        let has_expired = |it: &Counter| it.at + meter.time_to_idle(it) + LINGER <= now;
        let stored = self.get(id).as_deref().map(C::counter);
        let stored = stored.filter(|it| !has_expired(it) || meter.is_outdated(it, now));
        let mut counter = stored.unwrap_or_default();
        meter.settle(&mut counter, settlement, now);
        if has_expired(&counter) {
            self.blank(id, meter)
        } else {
            self.write(id, meter, counter, now)
        }
    }

    fn blank(&mut self, id: BucketId, meter: &Meter) {
        if let Some(bucket) = self.get(id) {
            *bucket = C::new(id, meter, Counter::default());
        }
    }

    #[inline(never)]
    fn write(&mut self, id: BucketId, meter: &Meter, counter: Counter, now: Micros) {
        let bucket = C::new(id, meter, counter);
        *self.get_or_insert(id, || bucket, now, drop) = bucket;
    }
}

//! State that is a list, for the algorithms that one counter cannot hold.

use std::collections::VecDeque;

use super::{Algorithm, Counter, Kind, Meter, Micros, concurrent, sliding_log};

#[derive(Debug, Clone, Copy)]
pub(super) struct Item {
    pub(super) at: Micros,
    pub(super) amount: f64,
    pub(super) owner: u32,
}

/// A sliding log's admissions, or a concurrency limit's holders, oldest first.
#[derive(Debug, Clone, Default)]
pub(crate) struct List {
    pub(super) items: VecDeque<Item>,
    pub(super) total: f64,
}

impl List {
    /// Drops what is older than the meter's period.
    pub(crate) fn advance(&mut self, meter: &Meter, now: Micros) {
        if self.items.back().is_some_and(|last| last.at > now + super::CLOCK_SLACK) {
            self.items.iter_mut().for_each(|item| item.at = item.at.min(now));
        }
        while let Some(old) = self.items.pop_front_if(|item| item.at + meter.period <= now) {
            self.total -= old.amount;
        }
    }

    pub(super) fn push(&mut self, at: Micros, amount: f64, owner: u32) {
        if amount <= 0.0 {
            return;
        }
        self.total += amount;
        match self.items.back_mut() {
            Some(last) if last.at >= at && last.owner == owner => last.amount += amount,
            last => {
                let at = last.map_or(at, |last| last.at.max(at));
                self.items.push_back(Item { at, amount, owner });
            }
        }
    }

    /// Removes the item at `index` and gives its amount.
    pub(super) fn remove(&mut self, index: Option<usize>) -> f64 {
        let amount = index.and_then(|index| self.items.remove(index)).map_or(0.0, |it| it.amount);
        self.total -= amount;
        amount
    }

    pub(crate) fn total(&self) -> f64 {
        self.total
    }

    /// Charges an admitted request; for a concurrency limit a negative cost frees a slot.
    pub(crate) fn take(&mut self, meter: &Meter, cost: f64, now: Micros, owner: u32) {
        match meter.kind {
            Kind::Concurrent => concurrent::take(self, cost, now, owner),
            _ => self.push(now, cost, 0),
        }
    }

    pub(crate) fn settle(
        &mut self,
        meter: &Meter,
        amount: f64,
        dated: Micros,
        now: Micros,
        owner: u32,
    ) {
        match meter.kind {
            Kind::Concurrent => concurrent::hold(self, amount, now, owner),
            _ => sliding_log::settle(meter, self, amount, dated, now),
        }
    }

    /// The list as a [`Summary`], for a request that wants `cost`.
    pub(crate) fn summary(&self, meter: &Meter, cost: f64, now: Micros) -> Counter {
        let wait = match meter.kind {
            _ if meter.fits(self.total, cost) => 0,
            Kind::Concurrent => concurrent::SUGGESTED_WAIT,
            _ => sliding_log::wait(meter, self, cost, now),
        };
        Counter { used: self.total, at: now, aux: wait as f64 }
    }

    /// When the last item will have gone.
    pub(crate) fn idle_at(&self, meter: &Meter) -> Micros {
        self.items.back().map_or(0, |last| last.at + meter.period)
    }
}

/// What is known of a list outside the store: its total, and in `aux` the wait until there is
/// room. It errs towards room, which only makes a limiter ask.
pub(super) struct Summary;

impl Algorithm for Summary {
    fn advance(meter: &Meter, counter: &mut Counter, now: Micros) {
        let passed = now - counter.at;
        if passed >= meter.period || (counter.aux > 0.0 && passed as f64 >= counter.aux) {
            counter.used = 0.0;
        }
        counter.aux = (counter.aux - passed as f64).max(0.0);
    }

    fn settle(_: &Meter, counter: &mut Counter, amount: f64, _: Micros) {
        if amount < 0.0 {
            (counter.used, counter.aux) = ((counter.used + amount).max(0.0), 0.0);
        }
    }

    fn take(_: &Meter, _: &mut Counter, _: f64) {}

    fn time_to_fall(_: &Meter, counter: &Counter, _: f64) -> Micros {
        counter.aux as Micros
    }

    fn time_to_idle(meter: &Meter, counter: &Counter) -> Micros {
        if meter.kind == Kind::SlidingLog && counter.used > 0.0 { meter.period } else { 0 }
    }
}

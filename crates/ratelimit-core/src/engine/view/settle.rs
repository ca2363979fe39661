//! What a view owes to the store, and how it takes the store's replies.

use super::{Due, LONGEST_HOLD, Queued, URGENT_DELAY, View};
use crate::{
    clock::{Micros, SECOND},
    gauge::Check,
    store::{Entry, Kind, Settlement, Standing},
};

const MOST_CHANGES: usize = 256;

impl View {
    /// Notes use from the store's time `at` that the store must be told of.
    #[inline]
    pub(in crate::engine) fn owe(&mut self, amount: f64, at: Micros) {
        match self.meter.common_date(self.unsettled, self.dated, at) {
            Some(dated) => (self.unsettled, self.dated) = (self.unsettled + amount, dated),
            // What was owed lies in a window that has ended.
            None => (self.unsettled, self.dated) = (amount, at),
        }
    }

    /// Takes a refund, a late charge, a freed slot or a penalty's refusal.
    pub(in crate::engine) fn adjust(&mut self, mut change: Settlement, now: Micros) -> Due {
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
    pub(in crate::engine) fn keep(&mut self, change: Settlement) {
        let changes = &mut self.extras().changes;
        let is_full = changes.len() >= MOST_CHANGES;
        match changes.last_mut() {
            _ if change.amount == 0.0 => {}
            Some(last) if is_full => last.amount += change.amount,
            _ => changes.push(change),
        }
    }

    /// Takes out a charge that both the store's reply and this instance have counted.
    pub(in crate::engine) fn uncount(&mut self, check: &Check, now: Micros) {
        let twice = Settlement { amount: -check.cost, dated: check.at, capped: false };
        let store_now = self.store_time(now);
        self.meter.settle(&mut self.counter, twice, store_now);
    }

    /// Whether the store is yet to be told something.
    pub(in crate::engine) fn owes(&self) -> bool {
        let extras = self.extras.as_deref();
        self.unsettled > 0.0
            || extras.is_some_and(|it| {
                it.must_restate || !it.changes.is_empty() || it.slots + it.prepaid > 0.0
            })
    }

    /// The entry for a call, which takes over everything that is owed.
    pub(in crate::engine) fn entry(&mut self, now: Micros) -> Entry {
        let mut entry = Entry::read(self.id, *self.meter);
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

    /// Takes the store's reply to `entry`, which was sent at `sent_at`.
    pub(in crate::engine) fn hear(
        &mut self,
        entry: &Entry,
        standing: &Standing,
        store_now: Micros,
        sent_at: Micros,
        now: Micros,
    ) {
        self.end_call(entry);
        let is_overtaken = self.heard_at > sent_at && self.heard_at - sent_at < SECOND;
        if is_overtaken || entry.meter != *self.meter {
            return;
        }
        // Counting from the call's start runs the view a little ahead, so that it errs towards
        // asking and not towards refusing.
        (self.skew, self.heard_at) = (store_now.wrapping_sub(sent_at) as i64, sent_at);
        self.took = now.saturating_sub(sent_at).try_into().unwrap_or(u32::MAX);
        self.is_remeasured = false;
        self.counter = self.meter.advanced(standing.counter, store_now);
        (self.left, self.credit) = (self.meter.size - self.meter.used(&self.counter), (0.0, 0));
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

    fn end_call(&mut self, entry: &Entry) {
        self.in_flight = (self.in_flight - entry.charges()).max(0.0);
        (self.asked, self.asked_at) = (0.0, 0);
    }

    /// Takes back what `entry` carried, after its call failed. What may have arrived is not owed.
    pub(in crate::engine) fn lose(&mut self, entry: &Entry, in_doubt: bool) {
        self.end_call(entry);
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

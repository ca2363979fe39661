//! Gathers asks and settlements into batches.
//!
//! A lane serves the buckets that may share a call: one tag of a cluster, or all of a single
//! server. Its task runs only while it has work. It keeps one call in flight, so whatever arrives
//! meanwhile shares the next; only full batches go out beside it.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};

use super::{
    call::{Call, Waiter},
    fleet::Fleet,
    view::{Due, Queued, View},
};
use crate::{
    clock::{MILLISECOND, Micros},
    store::{BucketId, Entry, Tag},
};

/// Asks, and settlements, to a call: enough to spread its fixed cost, and brief for the store.
pub(super) const BATCH: usize = 96;
const MOST_CALLS: usize = 8;
const MOST_WAITERS: usize = 16_384;
const MOST_ORPHANS: usize = 1_024;
/// Lazy settlements go at this age, and take along those past the next.
const LAZY_DUE: Micros = 950 * MILLISECOND;
const LAZY_RIPE: Micros = 600 * MILLISECOND;

#[derive(Debug, Default)]
struct Queue {
    waiters: VecDeque<Waiter>,
    urgent: VecDeque<BucketId>,
    urgent_due: Micros,
    lazy: VecDeque<(Micros, BucketId)>,
    /// What evicted views owed.
    orphans: VecDeque<Entry>,
    is_running: bool,
}

/// What one call is made from.
#[derive(Debug, Default)]
pub(super) struct Work {
    pub(super) waiters: Vec<Waiter>,
    pub(super) views: Vec<(BucketId, Queued)>,
    pub(super) orphans: Vec<Entry>,
}

impl Queue {
    /// How long until something must be sent; `None` if there is nothing.
    fn wait(&self, now: Micros) -> Option<Micros> {
        // Bounded, in case the clock has been set back.
        let until =
            |due: Micros| Some(due.saturating_sub(now)).filter(|it| *it <= LAZY_DUE).unwrap_or(0);
        let at_once = (self.waiters.len() + self.orphans.len() > 0 || self.is_full()).then_some(0);
        let urgent = self.urgent.front().map(|_| until(self.urgent_due));
        let lazy = self.lazy.front().map(|(since, _)| until(since + LAZY_DUE));
        [at_once, urgent, lazy].into_iter().flatten().min()
    }

    fn is_full(&self) -> bool {
        self.waiters.len().max(self.urgent.len()) >= BATCH
    }

    fn is_backlogged(&self, now: Micros) -> bool {
        self.is_full() || self.lazy.get(BATCH).is_some_and(|(since, _)| since + LAZY_DUE <= now)
    }

    fn take(&mut self, now: Micros, all: bool) -> Work {
        let mut work = Work::default();
        work.waiters.extend(self.waiters.drain(..self.waiters.len().min(BATCH)));
        work.orphans.extend(self.orphans.drain(..self.orphans.len().min(BATCH)));
        let urgent = self.urgent.drain(..self.urgent.len().min(BATCH));
        work.views.extend(urgent.map(|id| (id, Queued::Urgent)));
        let is_ripe = |(since, _): &mut (Micros, BucketId)| {
            all || now.abs_diff(*since) >= LAZY_RIPE || *since > now
        };
        while work.views.len() < BATCH
            && let Some((_, id)) = self.lazy.pop_front_if(is_ripe)
        {
            work.views.push((id, Queued::Lazy));
        }
        work
    }
}

#[derive(Debug, Default)]
struct Lane {
    queue: Mutex<Queue>,
    wake: Notify,
}

#[derive(Debug)]
pub(super) struct Lanes(Box<[Lane]>);

impl Default for Lanes {
    fn default() -> Self {
        // The last is the lane of a store that is not partitioned.
        Self((0..=Tag::COUNT).map(|_| Lane::default()).collect())
    }
}

impl Lanes {
    pub(super) fn wake_all(&self) {
        self.0.iter().for_each(|lane| lane.wake.notify_one());
    }
}

impl Fleet {
    pub(super) fn lane_of(&self, id: BucketId) -> usize {
        if self.store.is_partitioned() { id.tag().index() } else { Tag::COUNT }
    }

    /// Changes a lane's queue; `change` says whether the lane's task must look at it again.
    fn enqueue(self: &Arc<Self>, index: usize, change: impl FnOnce(&mut Queue) -> bool) {
        let lane = &self.lanes.0[index];
        let mut queue = lane.queue.lock();
        let must_wake = change(&mut queue);
        let was_running = std::mem::replace(&mut queue.is_running, true);
        drop(queue);
        if !was_running {
            self.spawn(run(Running { fleet: Arc::clone(self), index, has_ended: false }));
        } else if must_wake {
            lane.wake.notify_one();
        }
    }

    /// Queues an ask. If the lane is full it is dropped, which its request takes as a failure.
    pub(super) fn send_ask(self: &Arc<Self>, lane: usize, waiter: Waiter) {
        self.enqueue(lane, |queue| {
            if queue.waiters.len() < MOST_WAITERS {
                queue.waiters.push_back(waiter);
            }
            queue.waiters.len() == 1 || queue.waiters.len() == BATCH
        });
    }

    pub(super) fn send_orphan(self: &Arc<Self>, entry: Entry) {
        if !self.breakers.is_open(&*self.store, entry.id.tag()) {
            self.enqueue(self.lane_of(entry.id), |queue| {
                if queue.orphans.len() < MOST_ORPHANS {
                    queue.orphans.push_back(entry);
                }
                true
            });
        }
    }

    /// Has a view sent to the store when it is `due`, unless that is arranged already.
    #[inline]
    pub(super) fn schedule(self: &Arc<Self>, view: &mut View, due: Option<Due>, now: Micros) {
        match due {
            Some(due @ Due::Within(_)) if view.queued < Queued::Urgent => {
                self.queue_view(view, due, now)
            }
            Some(due) if view.queued == Queued::No => self.queue_view(view, due, now),
            _ => {}
        }
    }

    #[inline(never)]
    fn queue_view(self: &Arc<Self>, view: &mut View, due: Due, now: Micros) {
        // Recovery looks for what is owed.
        if self.breakers.is_open(&*self.store, view.id.tag()) {
            return;
        }
        self.enqueue(self.lane_of(view.id), |queue| match due {
            // A view that finds no room is settled with its next use, or when it is evicted.
            _ if queue.urgent.len() + queue.lazy.len() >= 4 * self.views.capacity() => false,
            Due::WithinASecond => {
                view.queued = Queued::Lazy;
                queue.lazy.push_back((now, view.id));
                queue.lazy.len() == 1
            }
            Due::Within(delay) => {
                // Timers tick in milliseconds.
                let due = if delay < MILLISECOND { now } else { now + delay };
                let is_sooner = queue.urgent.is_empty() || due < queue.urgent_due;
                if is_sooner {
                    queue.urgent_due = due;
                }
                view.queued = Queued::Urgent;
                queue.urgent.push_back(view.id);
                is_sooner || queue.urgent.len() == BATCH
            }
        });
    }
}

/// A lane's task. If its runtime drops it, the next work starts another.
struct Running {
    fleet: Arc<Fleet>,
    index: usize,
    has_ended: bool,
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.has_ended {
            self.fleet.lanes.0[self.index].queue.lock().is_running = false;
        }
    }
}

async fn run(mut running: Running) {
    let fleet = Arc::clone(&running.fleet);
    let lane = &fleet.lanes.0[running.index];
    let tag = Tag(running.index as u8);
    let mut calls = FuturesUnordered::new();
    loop {
        let now = fleet.clock.now();
        let (is_down, is_closed) = (fleet.breakers.is_open(&*fleet.store, tag), fleet.is_closed());
        let (work, wait) = {
            let mut queue = lane.queue.lock();
            let wait = queue.wait(now).map(|wait| if is_down || is_closed { 0 } else { wait });
            let may_call = calls.is_empty()
                || is_down
                || (calls.len() < MOST_CALLS && queue.is_backlogged(now));
            if wait.is_none() && calls.is_empty() {
                (queue.is_running, running.has_ended) = (false, true);
                return;
            }
            let work = (may_call && wait == Some(0)).then(|| queue.take(now, is_down || is_closed));
            (work, wait.filter(|_| may_call))
        };
        if let Some(work) = work {
            calls.extend(Call::prepare(&fleet, work, is_down).map(|call| call.send(&fleet)));
            tokio::task::consume_budget().await;
            continue;
        }
        tokio::select! {
            biased;
            Some(()) = calls.next() => {}
            () = lane.wake.notified() => {}
            () = sleep(Duration::from_micros(wait.unwrap_or(0))), if wait.is_some() => {}
        }
    }
}

/// Waits, for three seconds at most, until no lane has work.
pub(super) async fn drained(fleet: &Fleet) {
    for _ in 0..1_500 {
        if !fleet.lanes.0.iter().any(|lane| lane.queue.lock().is_running) {
            return;
        }
        sleep(Duration::from_millis(2)).await;
    }
}

//! One call to the store: from a lane's work to a batch, and from the reply to views and waiters.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use foldhash::HashMap;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};

use super::{
    fleet::Fleet,
    lane::Work,
    view::{Due, Queued, View},
};
use crate::{
    DecidedBy,
    clock::Micros,
    gauge::{Check, Checks, Verdict},
    rulebook::Rulebook,
    store::{Batch, BucketId, Claim, Entry, Kind, Meter, Reply, StoreError},
};

/// A reply later than this, and than `max_wait`, is given up for lost.
const LONGEST_CALL: Duration = Duration::from_secs(1);

/// A request's checks for one lane, and the way back to it.
pub(super) struct Waiter {
    pub(super) book: Arc<Rulebook>,
    pub(super) checks: Checks,
    pub(super) queued_at: Micros,
    /// Dropped unanswered if the store certainly did not charge the checks.
    pub(super) answer: oneshot::Sender<Answered>,
}

impl std::fmt::Debug for Waiter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.checks.fmt(f)
    }
}

#[derive(Debug)]
pub(super) enum Answered {
    /// The checks, all charged or none.
    Decided(Checks),
    /// The store may have charged them.
    InDoubt,
}

/// What a call's asks want of one entry.
#[derive(Debug, Clone, Copy, Default)]
struct Demand {
    /// Slots counted as held before the store has granted them.
    slots: f64,
    dearest: f64,
    was_refused: bool,
    /// No view stands behind it.
    is_orphan: bool,
}

#[derive(Debug, Default)]
pub(super) struct Call {
    batch: Batch,
    demands: Vec<Demand>,
    places: HashMap<BucketId, u16>,
    waiters: Vec<Waiter>,
}

impl Call {
    /// Makes a call of `work`, if any of it needs one. When the shard `is_down`, none does.
    pub(super) fn prepare(fleet: &Arc<Fleet>, work: Work, is_down: bool) -> Option<Self> {
        let now = fleet.clock.now();
        let mut call = Self::default();
        call.batch.instance = fleet.instance;
        for waiter in work.waiters.into_iter().filter(|_| !is_down) {
            call.add_ask(fleet, waiter, now);
        }
        for (id, list) in work.views {
            // A view that has been sent since it was queued is no longer on that list.
            match fleet.views.lock(id).get(id).filter(|view| view.queued == list) {
                Some(view) if is_down => view.queued = Queued::No,
                Some(view) => drop(call.place(view, now)),
                None => {}
            }
        }
        for orphan in work.orphans.into_iter().filter(|_| !is_down) {
            call.add_orphan(fleet, orphan);
        }
        (!call.batch.entries.is_empty()).then_some(call)
    }

    /// The place of a view's entry, which is added if it is not there yet.
    fn place(&mut self, view: &mut View, now: Micros) -> u16 {
        *self.places.entry(view.id).or_insert_with(|| {
            self.batch.entries.push(view.entry(now));
            self.demands.push(Demand::default());
            (self.demands.len() - 1) as u16
        })
    }

    fn add_orphan(&mut self, fleet: &Arc<Fleet>, orphan: Entry) {
        if self.places.contains_key(&orphan.id) {
            return fleet.send_orphan(orphan);
        }
        self.places.insert(orphan.id, self.demands.len() as u16);
        self.batch.entries.push(orphan);
        self.demands.push(Demand { is_orphan: true, ..Demand::default() });
    }

    fn add_ask(&mut self, fleet: &Arc<Fleet>, mut waiter: Waiter, now: Micros) {
        let gauges = waiter.book.gauges();
        // The reply that it queued behind may have brought credit, or a refusal.
        let has_news = |check: &Check| {
            !check.gauge(gauges).exact
                && fleet
                    .views
                    .lock(check.id)
                    .get(check.id)
                    .is_some_and(|view| view.heard_since(waiter.queued_at))
        };
        if waiter.checks.iter().all(has_news)
            && fleet.decide(&waiter.book, None, &mut waiter.checks, now)
        {
            return drop(waiter.answer.send(Answered::Decided(waiter.checks)));
        }
        // One batch measures a bucket one way; a request under other rules takes the next.
        let differs = |check: &Check| {
            let place = self.places.get(&check.id).map(|place| usize::from(*place));
            place.is_some_and(|place| self.batch.entries[place].meter != *check.gauge(gauges).meter)
        };
        if let Some(lane) =
            waiter.checks.iter().find(|check| differs(check)).map(|check| fleet.lane_of(check.id))
        {
            return fleet.send_ask(lane, waiter);
        }
        let claims = waiter.checks.iter().map(|check| {
            let gauge = check.gauge(gauges);
            let is_slot = gauge.meter.kind == Kind::Concurrent;
            let place = match self.places.get(&check.id) {
                Some(place) if !is_slot => *place,
                _ => {
                    let mut shard = fleet.views.lock(check.id);
                    let view = fleet.view(&mut shard, check.id, &gauge.meter, now);
                    let place = self.place(view, now);
                    self.batch.entries[usize::from(place)].prepay =
                        view.prepayment(gauge, check.cost, now);
                    if is_slot {
                        view.extras().slots += check.cost;
                        self.demands[usize::from(place)].slots += check.cost;
                    }
                    place
                }
            };
            let demand = &mut self.demands[usize::from(place)];
            demand.dearest = demand.dearest.max(check.cost);
            Claim { entry: place, cost: check.cost, shadow: gauge.shadow }
        });
        let ask = claims.collect();
        self.batch.asks.push(ask);
        self.waiters.push(waiter);
    }

    pub(super) async fn send(mut self, fleet: &Arc<Fleet>) {
        drop(self.exchange(fleet).await);
    }

    async fn exchange(&mut self, fleet: &Arc<Fleet>) -> Result<Reply, StoreError> {
        let (sent_at, began) = (fleet.clock.now(), Instant::now());
        let patience = LONGEST_CALL.max(fleet.breakers.max_wait());
        let reply = timeout(patience, fleet.store.execute(&self.batch)).await;
        let reply = reply.unwrap_or_else(|_| {
            Err(StoreError::in_doubt(format_args!("no reply within {patience:?}")))
        });
        let reply = reply.and_then(|reply| self.matching(reply));
        if let Some(entry) = self.batch.entries.first() {
            fleet.note_call(entry.id.tag(), began.elapsed(), reply.as_ref().err());
        }
        match &reply {
            Ok(reply) => self.deliver(fleet, reply, sent_at),
            Err(error) => self.fail(fleet, error),
        }
        reply
    }

    fn matching(&self, reply: Reply) -> Result<Reply, StoreError> {
        let claims = self.batch.asks.iter().map(|ask| ask.len()).sum();
        if (reply.standings.len(), reply.answers.len()) == (self.batch.entries.len(), claims) {
            Ok(reply)
        } else {
            Err(StoreError::in_doubt("the store's reply does not match the call"))
        }
    }

    fn deliver(&mut self, fleet: &Arc<Fleet>, reply: &Reply, sent_at: Micros) {
        let mut answers = reply.answers.iter();
        for (waiter, ask) in self.waiters.iter_mut().zip(&self.batch.asks) {
            let gauges = waiter.book.gauges();
            for ((check, claim), answer) in waiter.checks.iter_mut().zip(ask).zip(&mut answers) {
                let (gauge, place) = (check.gauge(gauges), usize::from(claim.entry));
                let counter = gauge.meter.advanced(reply.standings[place].counter, reply.now);
                check.observe(&gauge.meter, &counter);
                (check.used, check.verdict) = (answer.used_before, Verdict::Fits);
                check.decided_by = DecidedBy::Store;
                if !gauge.meter.fits(check.used, check.cost) {
                    check.refuse(gauge, gauge.meter.wait(&counter, check.cost).max(1));
                    self.demands[place].was_refused = true;
                }
            }
            let is_granted = !waiter.checks.iter().any(Check::refuses);
            for (check, claim) in waiter.checks.iter_mut().zip(ask) {
                if is_granted && check.verdict == Verdict::Fits {
                    (check.used, check.verdict) = (check.used + check.cost, Verdict::Charged);
                    self.demands[usize::from(claim.entry)].slots -= check.cost;
                }
            }
        }

        let (now, is_alone) = (fleet.clock.now(), fleet.size().is_alone());
        fleet.skew.store(reply.now.wrapping_sub(sent_at) as i64, Relaxed);
        let mut standings = reply.standings.iter();
        self.update_views(fleet, now, |view, entry, demand| {
            let (Some(view), standing) = (view, standings.next()?) else { return None };
            view.hear(entry, standing, reply.now, sent_at, now);
            let is_worth_holding = !is_alone || entry.meter.is_list();
            if entry.prepay > 0.0 || (demand.was_refused && is_worth_holding) {
                view.hold_refusal(demand.dearest, now);
            }
            Some(())
        });
        for waiter in self.waiters.drain(..) {
            // A request that has gone leaves a task to take its answer.
            drop(waiter.answer.send(Answered::Decided(waiter.checks)));
        }
    }

    fn fail(&mut self, fleet: &Arc<Fleet>, error: &StoreError) {
        self.update_views(fleet, fleet.clock.now(), |view, entry, _| {
            view.map(|view| view.lose(entry, error.is_in_doubt()))
        });
        for waiter in self.waiters.drain(..).filter(|_| error.is_in_doubt()) {
            drop(waiter.answer.send(Answered::InDoubt));
        }
    }

    /// Runs `update` for each entry, gives back slots that were not granted, and has views that
    /// still owe something sent again.
    fn update_views(
        &self,
        fleet: &Arc<Fleet>,
        now: Micros,
        mut update: impl FnMut(Option<&mut View>, &Entry, &Demand) -> Option<()>,
    ) {
        for (entry, demand) in self.batch.entries.iter().zip(&self.demands) {
            let mut shard = fleet.views.lock(entry.id);
            let mut view = shard.get(entry.id).filter(|_| !demand.is_orphan);
            update(view.as_deref_mut(), entry, demand);
            let Some(view) = view else { continue };
            if demand.slots > 0.0 {
                let extras = view.extras();
                extras.slots = (extras.slots - demand.slots).max(0.0);
            }
            if view.owes() && !fleet.is_closed() {
                fleet.schedule(view, Some(Due::WithinASecond), now);
            }
        }
    }
}

/// Notes in `check` how its bucket stands in the store, after refilling it if `reset`.
pub(super) async fn inspect(
    fleet: &Arc<Fleet>,
    meter: &Arc<Meter>,
    check: &mut Check,
    reset: bool,
) -> Result<(), StoreError> {
    let (mut call, now) = (Call::default(), fleet.clock.now());
    call.batch.instance = fleet.instance;
    if reset {
        fleet.forget(check.id);
    }
    call.place(fleet.view(&mut fleet.views.lock(check.id), check.id, meter, now), now);
    call.batch.entries.iter_mut().for_each(|entry| entry.reset = reset);
    // In a task, so that the view is put right even if the caller goes away.
    let (answer, answered) = oneshot::channel();
    let own = Arc::clone(fleet);
    fleet.spawn(async move { drop(answer.send(call.exchange(&own).await)) });
    let reply =
        answered.await.map_err(|_| StoreError::in_doubt("the runtime is shutting down"))??;
    for standing in &reply.standings {
        check.observe(meter, &meter.advanced(standing.counter, reply.now));
    }
    check.decided_by = DecidedBy::Store;
    Ok(())
}

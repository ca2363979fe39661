//! What a limiter tells its operators: metrics, top talkers, the degraded ledger and events.
//!
//! An app needs none of these types; the admin router is built on them. A decision adds to its
//! thread's own counters, and only a sample of decisions goes further.

mod anomalies;
mod counters;
mod events;
mod facade;
mod histogram;
mod ledger;
mod metric;
mod recent;
mod report;
mod sampling;
mod series;
mod subject;
mod talkers;
mod tally;
mod totals;

use std::{
    sync::{OnceLock, mpsc},
    time::Duration,
};

use parking_lot::Mutex;
use thread_local::ThreadLocal;

use self::{
    anomalies::{Ages, Anomalies},
    counters::Counters,
    events::RefusalLog,
    ledger::Ledger,
    recent::Recent,
    sampling::{Countdown, Pace},
    series::LimitNames,
    subject::Subjects,
    talkers::Talkers,
    totals::Totals,
};
pub(crate) use self::{facade::start, series::Series};
pub use self::{
    histogram::Histogram,
    metric::{Metric, Value},
    report::{
        LimitCounts, Outage, Passed, Report, Second, ShardCalls, Span, Talker, Window, is_anomalous,
    },
    subject::{SubjectKind, is_verbatim},
};
use crate::{
    Clock, DecidedBy, Decision, Identity,
    clock::Micros,
    rulebook::Rulebook,
    store::{StoreError, Tag},
};

#[derive(Debug)]
pub(crate) struct Telemetry {
    enabled: bool,
    clock: Clock,
    names: Mutex<LimitNames>,
    counters: ThreadLocal<Counters>,
    sampled: Mutex<Sampled>,
    refusal_log: RefusalLog,
    ledger: Mutex<Ledger>,
    recent: Mutex<Recent>,
    anomalies: Mutex<Anomalies>,
    /// Dropping it ends the tick.
    alive: OnceLock<mpsc::Sender<()>>,
}

/// What is learned from samples.
#[derive(Debug, Default)]
struct Sampled {
    /// Admissions and refusals are sampled apart, so that the rarer of them stays exact.
    paces: [Pace; 2],
    latency: Histogram,
    talkers: Talkers,
}

impl Telemetry {
    pub(crate) fn new(enabled: bool, clock: &Clock) -> Self {
        Self {
            enabled,
            clock: clock.clone(),
            names: Mutex::default(),
            counters: ThreadLocal::new(),
            sampled: Mutex::default(),
            refusal_log: RefusalLog::default(),
            ledger: Mutex::default(),
            recent: Mutex::new(Recent::new(clock.now())),
            anomalies: Mutex::default(),
            alive: OnceLock::new(),
        }
    }

    /// Gives each of the book's limits its counters. They carry on from one policy to the next.
    pub(crate) fn series(&self, book: &Rulebook) -> Series {
        self.names.lock().series(book)
    }

    /// Called once for every decision, on the request path.
    #[inline]
    pub(crate) fn decided(&self, identity: &Identity, decision: &Decision) {
        if !self.enabled {
            return;
        }
        let counters = self.counters.get_or_default();
        if counters.count(decision) == DecidedBy::Degraded {
            self.enter_in_ledger(identity, decision);
        }
        let countdown = &counters.countdowns[usize::from(!decision.is_allowed())];
        if !countdown.skips(decision.began) {
            self.sample(countdown, identity, decision);
        }
        if events::checks_may_be_wanted() {
            events::checked(identity, decision);
        }
    }

    #[cold]
    #[inline(never)]
    fn sample(&self, countdown: &Countdown, identity: &Identity, decision: &Decision) {
        let (now, is_refused) = (self.clock.now(), !decision.is_allowed());
        let subjects = Subjects::of(identity, decision);
        {
            let Sampled { paces, latency, talkers } = &mut *self.sampled.lock();
            let weight = paces[usize::from(is_refused)].weigh(countdown, decision.began, now);
            if weight > 0 {
                // A leaky bucket's delay comes later, and is no part of this.
                latency.record(now.saturating_sub(decision.began), weight);
                talkers.record(&subjects, decision, weight, now);
            }
        }
        if is_refused && self.refusal_log.has_room(now) {
            events::refused(identity, &subjects, decision);
        }
    }

    #[cold]
    #[inline(never)]
    fn enter_in_ledger(&self, identity: &Identity, decision: &Decision) {
        if let Some(store) = decision.current.engine().store() {
            let subjects = Subjects::of(identity, decision);
            self.ledger.lock().record(store, &subjects, identity, decision, self.clock.now());
        }
    }

    /// A call to `shard` has ended.
    pub(crate) fn store_called(&self, shard: Tag, took: Duration, error: Option<&StoreError>) {
        if self.enabled {
            self.counters.get_or_default().count_call(shard, took, error.is_some());
            if let Some(error) = error {
                self.ledger.lock().note_error(shard, error, self.clock.now());
            }
        }
    }

    /// A request gave up waiting for `shard`.
    pub(crate) fn store_timed_out(&self, shard: Tag) {
        if self.enabled {
            self.counters.get_or_default().count_timeout(shard);
        }
    }

    /// The breaker of `shard` has opened.
    pub(crate) fn outage_began(&self, shard: Tag, name: &str, cause: &str, now: Micros) {
        if self.enabled {
            self.ledger.lock().breaker_opened(shard, name, cause, now);
        }
    }

    /// The breaker of `shard` has closed.
    pub(crate) fn outage_ended(&self, shard: Tag, now: Micros) {
        self.ledger.lock().breaker_closed(shard, now);
    }

    fn totals(&self) -> Totals {
        let mut totals = Totals::new(self.names.lock().all().len());
        totals.check_latency = self.sampled.lock().latency;
        self.counters.iter().for_each(|counters| counters.add_to(&mut totals));
        totals
    }

    fn anomalies(&self) -> Ages {
        let now = self.clock.now();
        let history = self.sampled.lock().talkers.history(now);
        self.anomalies.lock().update(history.window(Span::Minute, &[]), now)
    }

    fn tick(&self) {
        let now = self.clock.now();
        self.recent.lock().note(&self.totals(), now);
        let outages = self.ledger.lock().take_unlogged(now);
        outages.iter().for_each(events::outage_closed);
    }

    /// What this instance tells the fleet.
    pub(crate) fn report(&self, now: Micros) -> Report {
        let history = self.sampled.lock().talkers.history(now);
        let (seconds, minute, traffic) = {
            let (mut recent, totals) = (self.recent.lock(), self.totals());
            recent.note(&totals, now);
            let (seconds, minute) = recent.last_minute(&totals, now);
            (seconds, minute, recent.traffic())
        };
        let names = self.names.lock().all().to_vec();
        Report {
            at: now,
            top: Span::ALL.map(|span| history.window(span, &names)).into(),
            outages: self.ledger.lock().outages(now),
            traffic,
            seconds,
            limits: minute.busiest_limits(&names),
            check_latency: minute.check_latency,
            shards: minute.shards.into_iter().collect(),
        }
    }
}

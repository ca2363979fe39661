//! Deciding a request's checks: in memory, or as one of a fleet that shares a store.

mod breaker;
mod call;
mod consult;
mod credit;
mod fleet;
mod lane;
mod view;

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use self::fleet::Fleet;
use crate::{
    Clock, Identity,
    clock::Micros,
    gauge::{Check, Checks, Gauge, Verdict},
    rulebook::Rulebook,
    store::{BucketId, Kind, MemoryStore, Settlement, Store, StoreError, Tag},
    telemetry::Telemetry,
};

/// The state of one instance, as its operator wants to see it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Health {
    /// Buckets, or views of the store's buckets, that this process keeps.
    pub buckets: usize,
    /// The most that it will keep.
    pub capacity: usize,
    /// The size of the fleet that it divides credit by; none until it has learned it.
    pub instances: Option<u32>,
    /// Whether the others have counted it, so that it may admit on credit.
    pub takes_credit: bool,
    /// The store's shards; none in memory.
    pub shards: Vec<ShardHealth>,
}

/// One shard of the store, as one instance sees it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ShardHealth {
    /// The shard's lowest tag, which a failover does not change.
    pub shard: Tag,
    /// Its address.
    pub name: String,
    /// Whether its breaker is open, so that `on_failure` decides its buckets.
    pub degraded: bool,
}

#[derive(Debug)]
enum Backend {
    Memory(MemoryStore),
    Fleet(Arc<Fleet>),
}

#[derive(Debug)]
pub(crate) struct Engine {
    backend: Backend,
    pub(crate) clock: Clock,
    pub(crate) telemetry: Arc<Telemetry>,
}

impl Engine {
    pub(crate) fn new(
        store: Option<Arc<dyn Store>>,
        capacity: Option<usize>,
        clock: Clock,
        telemetry: Telemetry,
    ) -> Self {
        let telemetry = Arc::new(telemetry);
        let backend = match store {
            Some(store) => {
                Backend::Fleet(Fleet::new(store, capacity, clock.clone(), Arc::clone(&telemetry)))
            }
            None => {
                let capacity = capacity.unwrap_or(MemoryStore::DEFAULT_CAPACITY);
                Backend::Memory(MemoryStore::new(capacity, clock.clone()))
            }
        };
        Self { backend, clock, telemetry }
    }

    pub(crate) fn store(&self) -> Option<&dyn Store> {
        self.fleet().map(|fleet| &*fleet.store)
    }

    fn fleet(&self) -> Option<&Arc<Fleet>> {
        match &self.backend {
            Backend::Memory(_) => None,
            Backend::Fleet(fleet) => Some(fleet),
        }
    }

    /// Charges all checks or refuses, without waiting. False means: [`consult`](Self::consult).
    #[inline]
    pub(crate) fn decide(
        &self,
        book: &Rulebook,
        identity: &Identity,
        checks: &mut [Check],
        now: Micros,
    ) -> bool {
        match &self.backend {
            _ if checks.is_empty() => true,
            Backend::Memory(store) => {
                store.decide(book.gauges(), checks, now);
                true
            }
            Backend::Fleet(fleet) => fleet.decide(book, Some(identity), checks, now),
        }
    }

    /// Finishes what [`decide`](Self::decide) could not. A refusal may leave some checks charged.
    pub(crate) async fn consult(
        &self,
        book: &Arc<Rulebook>,
        identity: &Identity,
        checks: &mut Checks,
    ) {
        if let Some(fleet) = self.fleet() {
            consult::consult(fleet, book, identity, checks).await;
        }
    }

    /// Changes what a check was charged to `cost`. It was charged at `charged_at`.
    pub(crate) fn recharge(&self, gauge: &Gauge, check: &mut Check, cost: f64, charged_at: Micros) {
        let (meter, now) = (&gauge.meter, self.clock.now());
        let (amount, dated) = if cost < check.cost {
            let age = now.saturating_sub(charged_at);
            (-meter.refundable(check.cost - cost, check.used, age), check.at)
        } else if meter.kind == Kind::Penalty {
            // More use would be taken for more refusals.
            return;
        } else {
            (cost - check.cost, Micros::MAX)
        };
        if amount != 0.0 {
            self.adjust(gauge, check.id, Settlement { amount, dated, capped: false }, now);
        }
        // What was not given back has refilled by itself.
        check.used = (check.used + cost - check.cost).max(check.used.min(0.0));
        check.cost = cost;
        if cost == 0.0 {
            check.verdict = Verdict::Fits;
        }
    }

    /// Counts a refusal towards a penalty.
    pub(crate) fn strike(&self, gauge: &Gauge, id: BucketId) {
        let refusal = Settlement { amount: 1.0, dated: Micros::MAX, capped: false };
        self.adjust(gauge, id, refusal, self.clock.now());
    }

    fn adjust(&self, gauge: &Gauge, id: BucketId, change: Settlement, now: Micros) {
        match &self.backend {
            Backend::Memory(store) => store.adjust(id, &gauge.meter, change, now),
            Backend::Fleet(fleet) => fleet.adjust(id, &gauge.meter, change, now),
        }
    }

    /// Notes in each check how its bucket stands in the store, after refilling it if `reset`.
    ///
    /// Slots are never reset: the requests that hold them are still running.
    pub(crate) async fn inspect(
        &self,
        gauges: &[Gauge],
        checks: &mut [Check],
        reset: bool,
    ) -> Result<(), StoreError> {
        for check in checks.iter_mut().filter(|check| check.is_undecided()) {
            let gauge = check.gauge(gauges);
            let reset = reset && gauge.meter.kind != Kind::Concurrent;
            match &self.backend {
                Backend::Memory(store) => {
                    store.inspect(&gauge.meter, check, reset, self.clock.now());
                }
                Backend::Fleet(fleet) => call::inspect(fleet, &gauge.meter, check, reset).await?,
            }
        }
        Ok(())
    }

    /// Tells the engine how many instances there are, and whether the others have counted this one.
    pub(crate) fn set_fleet(&self, instances: u32, counted: bool) {
        if let Some(fleet) = self.fleet() {
            fleet.set_size(instances, counted);
        }
    }

    /// Drops what this instance knows of buckets that another one has reset.
    pub(crate) fn forget(&self, ids: &[BucketId]) {
        if let Some(fleet) = self.fleet() {
            ids.iter().for_each(|id| fleet.forget(*id));
        }
    }

    pub(crate) fn set_max_wait(&self, max_wait: Duration) {
        if let Some(fleet) = self.fleet() {
            fleet.breakers.set_max_wait(max_wait);
        }
    }

    pub(crate) fn health(&self) -> Health {
        match &self.backend {
            Backend::Fleet(fleet) => fleet.health(),
            Backend::Memory(store) => Health {
                buckets: store.len(),
                capacity: store.capacity(),
                instances: Some(1),
                takes_credit: false,
                shards: Vec::new(),
            },
        }
    }

    /// Makes the background tasks send what they hold, and end.
    pub(crate) fn close(&self) {
        if let Some(fleet) = self.fleet() {
            fleet.close();
        }
    }

    /// Closes, and waits until the store has all use or has failed to take it.
    pub(crate) async fn settle_all(&self) {
        if let Some(fleet) = self.fleet() {
            fleet.close();
            lane::drained(fleet).await;
        }
    }
}

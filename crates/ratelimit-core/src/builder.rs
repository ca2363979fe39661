//! Putting a [`Limiter`] together.

use std::sync::Arc;

use crate::{
    Clock, Limiter, Policy,
    control::{Control, coordination::Coordination},
    engine::Engine,
    limiter::Shared,
    store::Store,
    telemetry::{self, Telemetry},
};

/// Chooses a limiter's store, clock and table size.
#[derive(Debug)]
#[must_use]
pub struct LimiterBuilder {
    policy: Policy,
    store: Option<(Arc<dyn Store>, Arc<dyn Coordination>)>,
    clock: Clock,
    capacity: Option<usize>,
    telemetry: bool,
    managed: bool,
}

impl Limiter {
    /// A limiter for this process alone, which needs no set-up.
    pub fn in_memory(policy: Policy) -> Self {
        Self::builder(policy).build()
    }

    /// Starts on a limiter with more choices.
    pub fn builder(policy: Policy) -> LimiterBuilder {
        LimiterBuilder {
            policy,
            store: None,
            clock: Clock::system(),
            capacity: None,
            telemetry: true,
            managed: false,
        }
    }
}

impl LimiterBuilder {
    /// Shares counters and live rules with every limiter on the same store.
    pub fn store(self, store: impl Store + Coordination + Clone) -> Self {
        self.store_with(store.clone(), store)
    }

    /// Like [`store`](Self::store), with counters in one place and all else in another.
    pub fn store_with(mut self, store: impl Store, coordination: impl Coordination) -> Self {
        self.store = Some((Arc::new(store), Arc::new(coordination)));
        self
    }

    /// Makes the store the policy's owner, so that [`Limiter::publish_policy`] changes it for the
    /// whole fleet. The given policy then only seeds an empty store, and its file is not reloaded.
    pub fn managed(mut self, managed: bool) -> Self {
        self.managed = managed;
        self
    }

    /// Replaces the system's clock.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// The most buckets that this process keeps: 250,000 views of a store, or 1,075,200 of
    /// [each kind](crate::store::MemoryStore::new) in memory.
    pub fn capacity(mut self, buckets: usize) -> Self {
        self.capacity = Some(buckets);
        self
    }

    /// Switches metrics, top talkers, the degraded ledger and the events of each check on or off.
    /// They are on by default.
    pub fn telemetry(mut self, enabled: bool) -> Self {
        self.telemetry = enabled;
        self
    }

    /// Makes the limiter. With a store, it joins the fleet in the background: see
    /// [`Limiter::ready`].
    pub fn build(self) -> Limiter {
        let (store, coordination) = self.store.unzip();
        let policy = Arc::new(self.policy);
        let control = Control::new(&policy, self.managed, coordination, &self.clock);
        let telemetry = Telemetry::new(self.telemetry, &self.clock);
        let engine = Engine::new(store, self.capacity, self.clock, telemetry);
        let limiter = Limiter(Arc::new(Shared::new(policy, engine, control)));
        limiter.0.control.start(&limiter.0);
        telemetry::start(&limiter);
        limiter
    }
}

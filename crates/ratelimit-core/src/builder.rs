//! Putting a [`Limiter`] together.

use std::sync::Arc;

use crate::{
    Clock, Limiter, Policy, control::Control, engine::Engine, limiter::Shared, store::Store,
    telemetry::Telemetry,
};

/// Chooses a limiter's store, clock and table size.
#[derive(Debug)]
#[must_use]
pub struct LimiterBuilder {
    policy: Policy,
    store: Option<Arc<dyn Store>>,
    clock: Clock,
    capacity: Option<usize>,
}

impl Limiter {
    /// A limiter for this process alone, which needs no set-up.
    pub fn in_memory(policy: Policy) -> Self {
        Self::builder(policy).build()
    }

    /// Starts on a limiter with more choices.
    pub fn builder(policy: Policy) -> LimiterBuilder {
        LimiterBuilder { policy, store: None, clock: Clock::system(), capacity: None }
    }
}

impl LimiterBuilder {
    /// Shares counters with every limiter on the same store.
    pub fn store(mut self, store: impl Store) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// Replaces the system's clock.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// The most buckets that this process keeps: 1,075,200 in memory, 250,000 views of a store.
    pub fn capacity(mut self, buckets: usize) -> Self {
        self.capacity = Some(buckets);
        self
    }

    /// Makes the limiter.
    pub fn build(self) -> Limiter {
        let engine = Engine::new(self.store, self.capacity, self.clock, Telemetry::default());
        Limiter(Arc::new(Shared::new(Arc::new(self.policy), engine, Control::default())))
    }
}

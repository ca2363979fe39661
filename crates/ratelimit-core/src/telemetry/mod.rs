//! What a limiter tells its operators.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Clock, Decision, Identity, Limiter,
    clock::Micros,
    store::{StoreError, Tag},
};

/// What one instance tells the fleet about its traffic.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {}

#[derive(Debug, Default)]
pub(crate) struct Telemetry {}

/// Starts passing the limiter's metrics to the `metrics` facade.
pub(crate) fn start(_: &Limiter) {}

impl Telemetry {
    pub(crate) fn new(_enabled: bool, _: &Clock) -> Self {
        Self {}
    }

    pub(crate) fn report(&self, _now: Micros) -> Report {
        Report {}
    }

    /// Called once for every decision, on the request path.
    #[inline]
    pub(crate) fn decided(&self, _: &Identity, _: &Decision) {}

    /// A call to `shard` has ended.
    pub(crate) fn store_called(&self, _shard: Tag, _took: Duration, _: Option<&StoreError>) {}

    /// A request gave up waiting for `shard`.
    pub(crate) fn store_timed_out(&self, _shard: Tag) {}

    /// The breaker of `shard` has opened.
    pub(crate) fn outage_began(&self, _shard: Tag, _name: &str, _cause: &str, _now: Micros) {}

    /// The breaker of `shard` has closed.
    pub(crate) fn outage_ended(&self, _shard: Tag, _now: Micros) {}
}

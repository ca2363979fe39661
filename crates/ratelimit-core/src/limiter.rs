//! The handle that an app holds.

use std::{fmt, sync::Arc};

use arc_swap::ArcSwap;

use crate::{
    Current, Decision, Identity, Limits, Scope,
    control::Control,
    current::Snapshot,
    engine::{Engine, Health},
    policy::Policy,
    rulebook::Rulebook,
    rules::Rule,
    store::StoreError,
};

/// Decides whether requests may go ahead. Clones share everything.
///
/// ```
/// use ratelimit_core::{Identity, Limiter, Policy, Quota};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let limiter = Limiter::in_memory(Policy::per_ip(Quota::per_hour(1)));
/// let client = Identity::new().ip([203, 0, 113, 7]);
/// assert!(limiter.check(&client, 1).await.is_allowed());
/// assert!(!limiter.check(&client, 1).await.is_allowed());
/// # }
/// ```
#[derive(Clone)]
pub struct Limiter(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    snapshot: ArcSwap<Snapshot>,
    pub(crate) engine: Arc<Engine>,
    pub(crate) control: Control,
}

impl Shared {
    pub(crate) fn new(policy: Arc<Policy>, engine: Engine, control: Control) -> Self {
        let engine = Arc::new(engine);
        let snapshot = ArcSwap::new(Self::compile(&engine, policy, &[]));
        Self { snapshot, engine, control }
    }

    /// Puts a policy and the live rules, oldest first, in force. Counters are untouched.
    pub(crate) fn install(&self, policy: Arc<Policy>, rules: &[Rule]) {
        self.snapshot.store(Self::compile(&self.engine, policy, rules));
    }

    fn compile(engine: &Arc<Engine>, policy: Arc<Policy>, rules: &[Rule]) -> Arc<Snapshot> {
        let book = Rulebook::compile(policy, rules);
        engine.set_max_wait(book.max_wait());
        Snapshot::new(book, Arc::clone(engine))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.engine.close();
    }
}

impl Limiter {
    /// Charges `cost` to every limit that covers `identity`, or to none if one of them refuses.
    #[inline]
    pub async fn check(&self, identity: &Identity, cost: u64) -> Decision {
        let scope = Scope { cost: Some(cost), limits: Limits::Matching };
        // Not through `Checking`: each move of a decision that was just written stalls the CPU.
        let waiting = {
            let mut decision = Decision::new(self.current());
            match decision.decide(identity, scope) {
                None => return decision,
                Some(wait) => decision.after(wait, identity),
            }
        };
        waiting.await
    }

    /// Charges `cost` to the limit called `name` alone, such as one with `routes = []`.
    ///
    /// A name that the policy does not have is refused, as [`Outcome::UnknownLimit`](crate::Outcome).
    pub async fn check_limit(&self, name: &str, identity: &Identity, cost: u64) -> Decision {
        let scope = Scope { cost: Some(cost), limits: Limits::Named(name) };
        self.current().begin(identity, scope).decision().await
    }

    /// How `identity` stands with `limits`, read from the store without charging anything.
    pub async fn usage(
        &self,
        identity: &Identity,
        limits: Limits<'_>,
    ) -> Result<Decision, StoreError> {
        self.inspect(identity, limits, false).await
    }

    /// Refills the buckets of `identity` in the store, and in this instance's view of it.
    ///
    /// Global buckets are not a subject's, so only [`Limits::Named`] refills one.
    pub(crate) async fn refill(
        &self,
        identity: &Identity,
        limits: Limits<'_>,
    ) -> Result<Decision, StoreError> {
        self.inspect(identity, limits, true).await
    }

    async fn inspect(
        &self,
        identity: &Identity,
        limits: Limits<'_>,
        reset: bool,
    ) -> Result<Decision, StoreError> {
        let mut decision = Decision::new(self.current());
        let Decision { current, outcome, checks, .. } = &mut decision;
        *outcome = current.book().buckets_of(identity, limits, checks);
        if reset && !matches!(limits, Limits::Named(_)) {
            checks.retain(|check| !check.gauge(current.gauges()).global);
        }
        self.0.engine.inspect(current.gauges(), checks, reset).await?;
        Ok(decision)
    }

    /// The policy and rules in force now.
    #[inline]
    pub fn current(&self) -> Current {
        Current(self.0.snapshot.load())
    }

    /// The policy in force now.
    pub fn policy(&self) -> Arc<Policy> {
        Arc::clone(self.current().policy())
    }

    /// The state of this instance's tables and of the store's shards.
    pub fn health(&self) -> Health {
        self.0.engine.health()
    }

    /// Settles all use with the store and leaves the fleet. Call it before the process exits.
    ///
    /// Dropping the last clone does the same in the background, if the runtime lives long enough.
    pub async fn shutdown(&self) {
        self.0.engine.settle_all().await;
        self.0.control.shutdown().await;
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").finish_non_exhaustive()
    }
}

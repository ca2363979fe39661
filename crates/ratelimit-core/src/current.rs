//! The rules in force, and the decision itself.

use std::{
    any::Any,
    fmt,
    sync::{Arc, OnceLock},
};

use arc_swap::Guard;

use crate::{
    Attribute, Decision, Identity, Outcome,
    engine::Engine,
    gauge::{Check, Gauge, Role, Verdict},
    policy::Policy,
    rulebook::Rulebook,
    store::BoxFuture,
    telemetry::Series,
};

/// Which limits a check is for, and at what cost.
#[derive(Debug, Clone, Copy, Default)]
pub struct Scope<'a> {
    /// The cost; by default the route's, else one.
    pub cost: Option<u64>,
    /// The limits.
    pub limits: Limits<'a>,
}

/// A choice of limits.
#[derive(Debug, Clone, Copy, Default)]
pub enum Limits<'a> {
    /// Every limit that covers the request.
    #[default]
    Matching,
    /// Of those, the ones with these names.
    Only(&'a [String]),
    /// The limit with this name, whatever its `routes` say.
    Named(&'a str),
}

/// A decision that is made, or still has to wait for the store or for a leaky bucket.
#[must_use = "a refused request must not go ahead"]
pub enum Checking {
    /// It was decided on the spot.
    Ready(Decision),
    /// It will be decided when this ends.
    Waiting(BoxFuture<'static, Decision>),
}

impl Checking {
    /// The decision, once there is one.
    #[inline]
    pub async fn decision(self) -> Decision {
        match self {
            Self::Ready(decision) => decision,
            Self::Waiting(decision) => decision.await,
        }
    }
}

impl fmt::Debug for Checking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready(decision) => decision.fmt(f),
            Self::Waiting(_) => f.write_str("Waiting"),
        }
    }
}

/// Everything that one decision needs, replaced whole when a policy or a rule changes.
pub(crate) struct Snapshot {
    pub(crate) book: Arc<Rulebook>,
    engine: Arc<Engine>,
    series: Series,
    attachment: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Snapshot {
    pub(crate) fn new(book: Rulebook, engine: Arc<Engine>) -> Arc<Self> {
        let series = engine.telemetry.series(&book);
        Arc::new(Self { book: Arc::new(book), engine, series, attachment: OnceLock::new() })
    }
}

/// A limiter's policy and rules at one moment, for front ends such as the HTTP layer.
///
/// Reading a request and deciding it under one `Current` keeps the two in step during a reload.
pub struct Current(pub(crate) Guard<Arc<Snapshot>>);

impl Current {
    /// The policy.
    #[inline]
    pub fn policy(&self) -> &Arc<Policy> {
        self.book().policy()
    }

    /// Whether any limit or rule looks at `attribute`.
    pub fn uses(&self, attribute: &Attribute) -> bool {
        self.book().uses(attribute)
    }

    /// One more than the largest [`LimitStatus::variant`](crate::LimitStatus::variant).
    pub fn variants(&self) -> usize {
        self.gauges().len()
    }

    /// A front end's own compiled form of these rules, made once by `compile`.
    ///
    /// There is room for one: `None` means that another type was attached first.
    #[inline]
    pub fn attachment<T: Any + Send + Sync>(&self, compile: impl FnOnce(&Self) -> T) -> Option<&T> {
        self.0.attachment.get_or_init(|| Box::new(compile(self))).downcast_ref()
    }

    /// Decides a request. Nothing is allocated unless it has to wait.
    #[inline]
    pub fn begin(self, identity: &Identity, scope: Scope<'_>) -> Checking {
        let mut decision = Decision::new(self);
        match decision.decide(identity, scope) {
            None => Checking::Ready(decision),
            Some(wait) => Checking::Waiting(decision.after(wait, identity)),
        }
    }

    #[inline]
    pub(crate) fn book(&self) -> &Arc<Rulebook> {
        &self.0.book
    }

    #[inline]
    pub(crate) fn gauges(&self) -> &[Gauge] {
        self.book().gauges()
    }

    #[inline]
    pub(crate) fn series(&self) -> &Series {
        &self.0.series
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }
}

/// What a decision still has to wait for.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Wait {
    Store,
    /// The request's turn in a leaky bucket.
    Turn,
}

impl Decision {
    /// The whole decision, as far as it can be made without waiting.
    #[inline]
    pub(crate) fn decide(&mut self, identity: &Identity, scope: Scope<'_>) -> Option<Wait> {
        self.select(identity, scope);
        if matches!(self.outcome, Outcome::Admitted) {
            let Self { current, checks, began, .. } = self;
            if !current.engine().decide(current.book(), identity, checks, *began) {
                return Some(Wait::Store);
            }
        }
        self.conclude(identity);
        if self.is_plain {
            return None;
        }
        self.prepare_to_last();
        self.must_be_paced().then_some(Wait::Turn)
    }

    /// The rest of it.
    #[cold]
    pub(crate) fn after(mut self, wait: Wait, identity: &Identity) -> BoxFuture<'static, Self> {
        self.prepare_to_last();
        let identity = match wait {
            Wait::Store => identity.clone(),
            Wait::Turn => return Box::pin(self.paced()),
        };
        Box::pin(async move {
            let Self { current, checks, .. } = &mut self;
            current.engine().consult(current.book(), &identity, checks).await;
            self.conclude(&identity);
            self.paced().await
        })
    }

    /// A thread has eight cheap ways to hold the rules, and all its checks slow down without one.
    fn prepare_to_last(&mut self) {
        self.current = self.current.clone();
    }

    /// Matches the request to its buckets, and refuses what none of them needs to be asked about.
    #[inline]
    fn select(&mut self, identity: &Identity, scope: Scope<'_>) {
        let Self { current, outcome, checks, is_plain, .. } = self;
        match current.book().sole_check(identity, scope) {
            Some(check) => checks.push(check),
            None => match current.book().select(identity, scope, checks) {
                Outcome::Admitted => {}
                settled => *outcome = settled,
            },
        }
        let gauges = current.gauges();
        for check in checks.iter_mut() {
            let gauge = check.gauge(gauges);
            *is_plain &= gauge.is_plain;
            check.cost = gauge.meter.charge_for(check.cost);
            if gauge.meter.can_never_hold(check.cost) {
                std::hint::cold_path();
                check.refuse(gauge, 0);
                if check.refuses() && *outcome == Outcome::Admitted {
                    let is_closed = gauge.meter.size == 0.0;
                    *outcome = if is_closed { Outcome::Limited } else { Outcome::TooCostly };
                }
            }
        }
    }

    /// Draws the outcome from the checks, and leaves a refused request charged to nothing.
    #[inline]
    fn conclude(&mut self, identity: &Identity) {
        if self.checks.iter().any(|check| check.verdict != Verdict::Charged) {
            self.conclude_refusal();
        }
        self.current.engine().telemetry.decided(identity, self);
    }

    fn conclude_refusal(&mut self) {
        let any = |verdict| self.checks.iter().any(|check: &Check| check.verdict == verdict);
        if self.outcome == Outcome::Admitted && any(Verdict::Refused) {
            self.outcome = Outcome::Limited;
        } else if self.outcome == Outcome::Admitted && any(Verdict::Unavailable) {
            self.outcome = Outcome::Unavailable;
        }
        if !self.is_allowed() {
            self.refund();
        }
        let mut limit_was_exceeded = false;
        for check in &self.checks {
            let gauge = self.gauge(check);
            match gauge.role {
                Role::Main => limit_was_exceeded = check.is_over_limit(),
                Role::Peak => limit_was_exceeded |= check.is_over_limit(),
                Role::Penalty if limit_was_exceeded => {
                    self.current.engine().strike(gauge, check.id)
                }
                Role::Penalty => {}
            }
        }
    }

    #[inline]
    fn must_be_paced(&self) -> bool {
        !self.is_plain && !self.delay().is_zero() && self.current.engine().clock.runs_by_itself()
    }

    async fn paced(self) -> Self {
        if self.must_be_paced() {
            tokio::time::sleep(self.delay()).await;
        }
        self
    }
}

impl Clone for Current {
    fn clone(&self) -> Self {
        Self(Guard::from_inner(Arc::clone(&self.0)))
    }
}

impl fmt::Debug for Current {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Current").finish_non_exhaustive()
    }
}

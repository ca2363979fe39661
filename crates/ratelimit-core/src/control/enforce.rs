//! Putting the records in force, without taking much time from the requests.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use super::{
    Id, Plane, PolicyOwner,
    background::{HEAVY_BYTES, offload},
    record::{Key, Kind, Revision},
};
use crate::{Digest, Limiter, Policy, rulebook::Rulebook};

/// While changes keep coming, compiling them gets about a tenth of one core.
const REST_FACTOR: u32 = 10;
const LONGEST_REST: Duration = Duration::from_millis(300);

/// With more rules than this, a burst of changes is compiled together and not one by one.
const MANY_RULES: usize = 1000;

/// What this instance enforces.
#[derive(Debug, Clone)]
pub(super) struct InForce {
    /// Zero until a managed policy has been read from the store.
    pub(super) version: u64,
    pub(super) digest: Digest,
    pub(super) canary: bool,
    pub(super) rules: usize,
    /// Why a newer policy is not in force.
    pub(super) error: Option<String>,
}

/// What one compilation leaves for the next.
#[derive(Default)]
pub(super) struct Compiler {
    generations: (u64, u64),
    /// The version that was last put in force, or found unfit.
    tried: Option<Id>,
    /// Kept so that it is not freed by whichever request happens to use it last.
    previous: Option<Arc<Rulebook>>,
}

impl Plane {
    /// Enforces what other instances change, and ends the rules that expire, for ever.
    pub(super) async fn keep_enforcing(self: &Arc<Self>) {
        loop {
            let began = Instant::now();
            self.enforce().await;
            sleep((began.elapsed() * REST_FACTOR).min(LONGEST_REST)).await;
            let next_expiry = self.state.lock().rules.records().next_expiry();
            let Some(expiry) = next_expiry else {
                self.changed.notified().await;
                continue;
            };
            // Clocks jump, and a manual one does nothing else.
            let longest =
                Duration::from_millis(if self.clock.runs_by_itself() { 1000 } else { 10 });
            let _ = timeout(expiry.since(self.now()).min(longest), self.changed.notified()).await;
        }
    }

    /// Enforces a change of this instance's own before it is answered, unless it is one of a burst.
    pub(super) async fn enforce_own_change(self: &Arc<Self>) {
        let is_in_a_burst = {
            let (mut state, now) = (self.state.lock(), self.now());
            let last = state.last_own_change.replace(now);
            state.rules.records().count(Kind::Rule) > MANY_RULES
                && last.is_some_and(|last| now.since(last) < LONGEST_REST)
        };
        if !is_in_a_burst {
            self.enforce().await;
        }
    }

    pub(super) async fn enforce(self: &Arc<Self>) {
        let _turn = self.compiling.lock().await;
        let is_heavy = {
            let mut state = self.state.lock();
            state.rules.expire(self.now());
            if self.compiler.try_lock().is_some_and(|c| c.generations == state.generations()) {
                return;
            }
            state.rules.records().bytes(Kind::Rule) + state.policies.records().bytes(Kind::Policy)
                > HEAVY_BYTES
        };
        let plane = Arc::clone(self);
        offload(is_heavy, move || plane.compile()).await;
    }

    /// Compiles on the calling thread.
    pub(super) fn compile(&self) {
        let Some(limiter) = self.shared().map(Limiter) else { return };
        let mut compiler = self.compiler.lock();
        let (records, wanted, parsed) = {
            let mut state = self.state.lock();
            compiler.generations = state.generations();
            let records: Vec<_> = state.rules.records().of_kind(Kind::Rule).cloned().collect();
            let policies = state.policies.records();
            let wanted = policies.version_for(self.id).and_then(|(version, revision)| {
                Some((version, Arc::clone(policies.get(Key(Kind::Policy, revision.id))?)))
            });
            (records, wanted, state.parsed.take())
        };

        let book = Arc::clone(limiter.current().book());
        let wanted = wanted.as_ref().and_then(|(n, record)| Some((*n, record.as_revision()?)));
        let untried = wanted.filter(|(_, new)| compiler.tried.replace(new.id) != Some(new.id));
        let new = untried.and_then(|(version, revision)| self.parse(version, revision, parsed));
        let policy = new.unwrap_or_else(|| Arc::clone(book.policy()));
        let rules = records.iter().filter_map(|record| record.as_rule());
        let rules: Vec<_> = rules.map(|live| live.rule.clone()).collect();
        // A limiter that nobody has changed is not compiled twice.
        if !Arc::ptr_eq(&policy, book.policy()) || compiler.generations.0 > 0 {
            limiter.0.install(Arc::clone(&policy), &rules);
            compiler.previous = Some(book);
        }

        let enforced = wanted.filter(|(_, revision)| revision.toml == policy.to_toml());
        let mut in_force = self.in_force.lock();
        in_force.rules = rules.len();
        if let Some((version, revision)) = enforced {
            if in_force.version != version {
                self.report_due.notify_one();
            }
            (in_force.version, in_force.digest) = (version, revision.digest);
            in_force.canary = revision.canary.is_some();
        }
    }

    /// A newer release may have published a version that this one cannot read.
    fn parse(
        &self,
        version: u64,
        revision: &Revision,
        parsed: Option<Arc<Policy>>,
    ) -> Option<Arc<Policy>> {
        let parsed = parsed.filter(|parsed| parsed.to_toml() == revision.toml);
        let policy = parsed.map_or_else(|| Policy::from_toml(&revision.toml).map(Arc::new), Ok);
        if self.owner == PolicyOwner::Store {
            self.set_policy_error(policy.as_ref().err().map(|e| format!("version {version}: {e}")));
        }
        policy.ok()
    }

    /// Logs and reports why a newer policy is not in force, once.
    pub(super) fn set_policy_error(&self, error: Option<String>) {
        let before = std::mem::replace(&mut self.in_force.lock().error, error.clone());
        if before != error {
            self.report_due.notify_one();
            if let Some(error) = error {
                tracing::error!(%error, "keeping the last good policy");
            }
        }
    }
}

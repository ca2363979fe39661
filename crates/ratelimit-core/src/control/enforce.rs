//! Putting the records in force, without taking much time from the requests.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use super::{
    Id, Plane, PolicyOwner,
    background::{HEAVY_BYTES, offload},
    record::{Kind, Revision},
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
    /// The versions that this release cannot read, and why.
    unfit: BTreeMap<Id, String>,
    /// Kept so that it is not freed by whichever request happens to use it last.
    previous: Option<Arc<Rulebook>>,
}

type Candidate<'a> = (u64, &'a Revision);

impl Compiler {
    /// The first candidate that can be read: a newer release may have published one that cannot.
    fn choose<'a>(
        &mut self,
        candidates: &[Candidate<'a>],
        at_hand: &[&Arc<Policy>],
    ) -> Option<(Candidate<'a>, Arc<Policy>)> {
        self.unfit.retain(|id, _| candidates.iter().any(|(_, revision)| revision.id == *id));
        candidates.iter().find_map(|&candidate @ (version, revision)| {
            if let Some(policy) = at_hand.iter().find(|policy| policy.to_toml() == revision.toml) {
                return Some((candidate, Arc::clone(policy)));
            }
            if self.unfit.contains_key(&revision.id) {
                return None;
            }
            let unfit =
                |error| self.unfit.insert(revision.id, format!("version {version}: {error}"));
            Some((candidate, Arc::new(Policy::from_toml(&revision.toml).map_err(unfit).ok()?)))
        })
    }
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
        let (records, candidates, parsed) = {
            let mut state = self.state.lock();
            compiler.generations = state.generations();
            let records: Vec<_> = state.rules.records().of_kind(Kind::Rule).cloned().collect();
            (records, state.policies.records().versions_for(self.id), state.parsed.take())
        };
        let candidates: Vec<_> =
            candidates.iter().filter_map(|(n, record)| Some((*n, record.as_revision()?))).collect();

        let book = Arc::clone(limiter.current().book());
        let at_hand: Vec<_> = parsed.iter().chain([book.policy()]).collect();
        let chosen = compiler.choose(&candidates, &at_hand);
        let policy = chosen.as_ref().map_or(book.policy(), |(_, policy)| policy);
        let rules = records.iter().filter_map(|record| record.as_rule());
        let rules: Vec<_> = rules.map(|live| live.rule.clone()).collect();
        // A limiter that nobody has changed is not compiled twice.
        if !Arc::ptr_eq(policy, book.policy()) || compiler.generations.0 > 0 {
            limiter.0.install(Arc::clone(policy), &rules);
            compiler.previous = Some(book);
        }

        if self.owner == PolicyOwner::Store {
            let newest = candidates.first().map(|(_, revision)| revision.id);
            self.set_policy_error(newest.and_then(|id| compiler.unfit.get(&id).cloned()));
        }
        let mut in_force = self.in_force.lock();
        in_force.rules = rules.len();
        if let Some(((version, revision), _)) = chosen {
            if in_force.version != version {
                self.report_due.notify_one();
            }
            (in_force.version, in_force.digest) = (version, revision.digest);
            in_force.canary = revision.canary.is_some();
        }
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

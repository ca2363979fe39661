//! Adding a version to a managed policy.

use std::sync::Arc;

use tokio::time::timeout;

use super::{
    Action, Applied, ControlError, Plane, PolicyOwner, PolicyVersion, Why,
    background::{HEAVY_BYTES, offload, to_the_end},
    coordination::{Document, Edit},
    error::invalid,
    link::{Link, PATIENCE},
    record::{Canary, Key, Kind, Record, Revision},
    sync::addition,
    versions::Draft,
};
use crate::{Limiter, Policy};

/// How often one copy may have changed between reading it and writing to it.
const MAX_ATTEMPTS: usize = 16;

/// How a new policy goes out. By default: to every instance, whatever the newest version is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Rollout {
    /// Refuse unless this is still the newest version.
    pub if_version: Option<u64>,
    /// Only to this percentage of the instances, rounded up, until it is promoted.
    pub canary: Option<u8>,
}

impl Limiter {
    /// Makes `policy` the fleet's newest version. Counters and live rules stay as they are.
    ///
    /// The limiter must be [managed](crate::LimiterBuilder::managed).
    pub async fn publish_policy(
        &self,
        policy: Policy,
        rollout: Rollout,
        why: &Why,
    ) -> Result<Applied<PolicyVersion>, ControlError> {
        self.may_publish(why)?;
        let canary = match rollout.canary {
            None | Some(100) => None,
            Some(percent @ 1..100) => Some(self.choose_canaries(percent).await),
            Some(_) => return Err(invalid("canary", "it is not 1 to 100", "write 10 for a tenth")),
        };
        let draft = Draft::new(policy.to_toml(), why, canary);
        self.add_version(draft, policy, rollout.if_version, Action::PublishPolicy).await
    }

    /// Gives the canary to every instance, as a new version.
    pub async fn promote_policy(&self, why: &Why) -> Result<Applied<PolicyVersion>, ControlError> {
        self.may_publish(why)?;
        self.catch_up().await;
        let newest = self.policy_versions().into_iter().next();
        let canary = newest.filter(|v| v.canary.is_some()).ok_or(ControlError::NoCanary)?.version;
        self.publish_again(canary, Some(canary), Action::PromotePolicy, why).await
    }

    /// Gives the text of an earlier version to every instance, as a new version.
    pub async fn roll_back_policy(
        &self,
        version: u64,
        why: &Why,
    ) -> Result<Applied<PolicyVersion>, ControlError> {
        self.may_publish(why)?;
        self.catch_up().await;
        self.publish_again(version, None, Action::RollBackPolicy, why).await
    }

    fn may_publish(&self, why: &Why) -> Result<(), ControlError> {
        match self.policy_owner() {
            PolicyOwner::Store => why.check(),
            owner => Err(ControlError::NotManaged(owner.clone())),
        }
    }

    async fn catch_up(&self) {
        if let Some(link) = &self.plane().link {
            link.rounds.run_now().await;
        }
    }

    /// Exactly the share of today's instances, and about that share of those that start later.
    async fn choose_canaries(&self, percent: u8) -> Canary {
        let mut chances: Vec<_> = self.instances().await.iter().map(|i| i.id.chance).collect();
        chances.sort_unstable();
        chances.truncate((chances.len() * usize::from(percent)).div_ceil(100));
        Canary { percent, up_to: chances.last().copied().unwrap_or_default() }
    }

    async fn publish_again(
        &self,
        version: u64,
        if_version: Option<u64>,
        action: Action,
        why: &Why,
    ) -> Result<Applied<PolicyVersion>, ControlError> {
        let missing = ControlError::NoSuchVersion(version);
        let (_, toml) = self.policy_text(Some(version)).ok_or(missing.clone())?;
        let draft = Draft::new(&toml, why, None);
        let parsed = offload(toml.len() > HEAVY_BYTES, move || Policy::from_toml(&toml));
        self.add_version(draft, parsed.await.ok_or(missing)??, if_version, action).await
    }

    async fn add_version(
        &self,
        draft: Draft,
        policy: Policy,
        if_version: Option<u64>,
        action: Action,
    ) -> Result<Applied<PolicyVersion>, ControlError> {
        let plane = Arc::clone(self.plane());
        to_the_end(async move {
            let turn = plane.publishing.lock().await;
            let place = || plane.place(&draft, if_version);
            let claimed = match &plane.link {
                Some(link) => link.claim(&plane, &place).await?,
                None => None,
            };
            let revision = claimed.map_or_else(place, Ok)?;
            let (key, summary) =
                (Key(Kind::Policy, revision.id), revision.summary(revision.number));
            plane.adopt(revision, policy, action);
            drop(turn);
            let applied = plane.commit(key, summary).await;
            plane.enforce().await;
            Ok(applied)
        })
        .await
    }
}

impl Plane {
    /// Numbers a draft, unless the newest version that is known here is another than expected.
    pub(super) fn place(
        &self,
        draft: &Draft,
        if_version: Option<u64>,
    ) -> Result<Revision, ControlError> {
        let was_unread = self.state.lock().policies.records().count(Kind::Policy) == 0;
        if !was_unread || if_version.is_none_or(|version| version == 0) {
            self.seed_if_empty();
        }
        let state = self.state.lock();
        let revision = draft.place(state.policies.records(), self.now());
        let current = if was_unread { 0 } else { revision.number - 1 };
        match if_version {
            Some(expected) if expected != current => Err(ControlError::Stale { current }),
            _ => Ok(revision),
        }
    }

    /// Adds a version to the history and to the audit log.
    pub(super) fn adopt(&self, revision: Revision, policy: Policy, action: Action) {
        let (why, mut state) = (revision.why.clone(), self.state.lock());
        let change = state.policies.records().before_and_after(&revision);
        state.policies.write(Record::Policy(revision), self.now());
        state.parsed = Some(Arc::new(policy));
        let entry = self.audit(&mut state, action, &why, change);
        drop(state);
        entry.log();
    }
}

impl Link {
    /// Writes the next version to the first copy that answers, on condition that nobody else has.
    ///
    /// All writers try the copies in one order, so one of two rivals is refused. Where they see
    /// different shards, or none, both versions are kept and the later one wins.
    async fn claim(
        &self,
        plane: &Plane,
        place: &(impl Fn() -> Result<Revision, ControlError> + Sync),
    ) -> Result<Option<Revision>, ControlError> {
        let mut copies: Vec<_> = (0..self.store.copies()).collect();
        copies.sort_by_key(|copy| self.rounds.is_failing(*copy));
        for (nth, copy) in copies.iter().copied().enumerate() {
            let is_last_hope = nth + 1 == copies.len() && !self.rounds.is_failing(copy);
            let patience = if is_last_hope { 4 * PATIENCE } else { PATIENCE };
            for _ in 0..MAX_ATTEMPTS {
                let pulled = timeout(patience, self.pull(plane, copy, Document::Policies)).await;
                let Ok(Ok(version)) = pulled else { break };
                let revision = place()?;
                let record = Arc::new(Record::Policy(revision.clone()));
                let edit = Edit { if_version: Some(version), ..addition(&[record]) };
                match Self::call(self.store.edit(copy, Document::Policies, &edit)).await {
                    Ok(false) => {}
                    Err(error) if !error.is_in_doubt() => break,
                    Ok(true) | Err(_) => return Ok(Some(revision)),
                }
            }
        }
        Ok(None)
    }
}

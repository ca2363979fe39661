//! The policy's owner and its history.

use std::{fmt, path::PathBuf, sync::Arc};

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Id, Plane, Time, Why,
    audit::EXCERPT_BYTES,
    record::{Canary, Key, Kind, Record, Revision},
    records::Records,
};
use crate::{Digest, Limiter, Policy};

/// Where the policy is changed. Blocks, allows and overrides work under any owner.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PolicyOwner {
    /// In this file, which each instance reloads by itself.
    File(PathBuf),
    /// In the app's code.
    Code,
    /// In the store, through [`Limiter::publish_policy`].
    Store,
}

impl fmt::Display for PolicyOwner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "the file {}", path.display()),
            Self::Code => f.write_str("the app's code"),
            Self::Store => f.write_str("the store"),
        }
    }
}

/// One entry in the policy's history.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PolicyVersion {
    /// Counted from 1: by the fleet if the store owns the policy, else by each instance.
    pub version: u64,
    /// When it was made.
    pub time: Time,
    /// Who made it.
    pub operator: String,
    /// What for.
    pub reason: String,
    /// The same for the same text.
    pub digest: Digest,
    /// The percentage of instances that it is tried on, if it is not for all.
    pub canary: Option<u8>,
}

impl Revision {
    pub(super) fn summary(&self, version: u64) -> PolicyVersion {
        let Why { operator, reason } = self.why.clone();
        let canary = self.canary.map(|canary| canary.percent);
        PolicyVersion {
            version,
            time: self.id.time(),
            operator,
            reason,
            digest: self.digest,
            canary,
        }
    }
}

/// A version that has no place in the history yet.
pub(super) struct Draft {
    toml: String,
    digest: Digest,
    why: Why,
    canary: Option<Canary>,
}

impl Draft {
    pub(super) fn new(toml: &str, why: &Why, canary: Option<Canary>) -> Self {
        let (digest, why) = (Digest::of(toml.as_bytes()), why.redacted(toml));
        Self { toml: toml.to_owned(), digest, why, canary }
    }

    /// The version after the newest in `records`.
    pub(super) fn place(&self, records: &Records, now: Time) -> Revision {
        let number = records.history().last().map_or(0, |(version, _)| *version).saturating_add(1);
        let Self { toml, digest, why, canary } = self;
        let id = records.new_id(Kind::Policy, now);
        Revision {
            id,
            number,
            why: why.clone(),
            canary: *canary,
            digest: *digest,
            toml: toml.clone(),
        }
    }
}

impl Records {
    /// The versions that are meant for this instance, newest first. A canary is meant for nobody
    /// once there is a newer version.
    pub(super) fn versions_for(&self, instance: Id) -> Vec<(u64, Arc<Record>)> {
        let newest_first = self.history().into_iter().rev().enumerate();
        let meant = newest_first.filter(|(age, (_, revision))| {
            revision.canary.is_none_or(|canary| *age == 0 && instance.chance <= canary.up_to)
        });
        let record = |revision: &Revision| self.get(Key(Kind::Policy, revision.id)).cloned();
        meant.filter_map(|(_, (version, revision))| Some((version, record(revision)?))).collect()
    }

    /// How the audit log shows `new` and the version before it. Of a large policy it quotes the
    /// part that differs first.
    pub(super) fn before_and_after(&self, new: &Revision) -> [Value; 2] {
        let old = self.history().into_iter().rfind(|(_, old)| old.id < new.id);
        let old_text = old.map_or("", |(_, old)| &old.toml);
        let lines = old_text.split_inclusive('\n').zip(new.toml.split_inclusive('\n'));
        let same: usize =
            lines.take_while(|(old, new)| old == new).map(|(line, _)| line.len()).sum();
        let is_large = old_text.len().max(new.toml.len()) > EXCERPT_BYTES;
        let shown = |version: u64, revision: &Revision| {
            let text = &revision.toml[if is_large { same } else { 0 }..];
            let field = if is_large { "excerpt" } else { "toml" };
            json!({
                "version": version,
                "digest": revision.digest,
                "canary": revision.canary.map(|canary| canary.percent),
                field: &text[..text.floor_char_boundary(EXCERPT_BYTES)],
            })
        };
        [old.map_or(Value::Null, |(version, old)| shown(version, old)), shown(new.number, new)]
    }
}

impl Plane {
    /// Starts the history with the policy that the limiter was built with, unless it has begun.
    pub(super) fn seed_if_empty(&self) {
        let (mut state, now) = (self.state.lock(), self.now());
        let Some(seed) = state.seed.take() else { return };
        if state.policies.records().count(Kind::Policy) == 0 {
            let why = Why::new("startup", "the policy that the limiter started with");
            let first = Draft::new(seed.to_toml(), &why, None).place(state.policies.records(), now);
            state.policies.write(Record::Policy(first), now);
            state.parsed = Some(seed);
            self.changed.notify_one();
        }
    }
}

impl Limiter {
    /// Where the policy is changed.
    pub fn policy_owner(&self) -> &PolicyOwner {
        &self.plane().owner
    }

    /// The version that this instance enforces; 0 until it has read a managed one from the store.
    pub fn policy_version(&self) -> u64 {
        self.plane().in_force.lock().version
    }

    /// The policy's history, newest first.
    pub fn policy_versions(&self) -> Vec<PolicyVersion> {
        let state = self.plane().state.lock();
        let history = state.policies.records().history();
        history.iter().rev().map(|(version, revision)| revision.summary(*version)).collect()
    }

    /// The number and the TOML of a version, by default the newest, which may be a canary.
    pub fn policy_text(&self, version: Option<u64>) -> Option<(u64, String)> {
        let state = self.plane().state.lock();
        let seed = state.seed.as_ref().map(Arc::as_ref).map(Policy::to_toml).map(|toml| (0, toml));
        let history = state.policies.records().history();
        let texts = history.iter().map(|(number, revision)| (*number, revision.toml.as_str()));
        let mut texts = seed.into_iter().chain(texts);
        let (number, toml) = texts.rfind(|(number, _)| version.is_none_or(|v| v == *number))?;
        Some((number, toml.to_owned()))
    }
}

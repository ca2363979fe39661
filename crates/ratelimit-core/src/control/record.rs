//! What the fleet agrees on: records that are only ever added and dropped, so that any two sets of
//! them merge. All of this is stored format.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{Id, Time, Why, stored::Unreadable};
use crate::{Digest, rules::Rule, store::BucketId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record {
    /// Stands in for an ended rule for as long as a stale copy might bring that back.
    End {
        id: Id,
        rule: Id,
        until: Time,
    },
    /// Tells every instance to drop its views of buckets that were refilled.
    Reset {
        id: Id,
        buckets: Vec<BucketId>,
        until: Time,
    },
    Rule(LiveRule),
    Policy(Revision),
}

/// A block, an allow or an override that is in force.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LiveRule {
    /// What ends it.
    pub id: Id,
    /// What it does.
    pub rule: Rule,
    /// Who added it, and what for.
    pub why: Why,
    /// When it ends by itself.
    pub expires_at: Option<Time>,
}

/// A version of the policy.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Revision {
    pub(super) id: Id,
    /// One more than the newest that its writer knew. The first is a seed.
    pub(super) number: u64,
    pub(super) why: Why,
    pub(super) canary: Option<Canary>,
    pub(super) digest: Digest,
    pub(super) toml: String,
}

/// The part of the fleet that a version is tried on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Canary {
    pub(super) percent: u8,
    /// It reaches the instances whose id has a random part up to this.
    pub(super) up_to: u32,
}

/// Ends sort first, so that a reader learns of one before the rule that it ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    End,
    Reset,
    Rule,
    Policy,
}

impl Kind {
    pub(super) const ALL: [Self; 4] = [Self::End, Self::Reset, Self::Rule, Self::Policy];

    fn name(self) -> &'static str {
        match self {
            Self::End => "end",
            Self::Reset => "reset",
            Self::Rule => "rule",
            Self::Policy => "policy",
        }
    }
}

/// Written as `KIND:ID`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(pub(super) Kind, pub(super) Id);

impl Record {
    pub(super) fn key(&self) -> Key {
        match self {
            Self::End { id, .. } => Key(Kind::End, *id),
            Self::Reset { id, .. } => Key(Kind::Reset, *id),
            Self::Rule(rule) => Key(Kind::Rule, rule.id),
            Self::Policy(revision) => Key(Kind::Policy, revision.id),
        }
    }

    pub(super) fn expires_at(&self) -> Option<Time> {
        match self {
            Self::End { until, .. } | Self::Reset { until, .. } => Some(*until),
            Self::Rule(rule) => rule.expires_at,
            Self::Policy(_) => None,
        }
    }

    pub(super) fn as_rule(&self) -> Option<&LiveRule> {
        if let Self::Rule(rule) = self { Some(rule) } else { None }
    }

    pub(super) fn as_revision(&self) -> Option<&Revision> {
        if let Self::Policy(revision) = self { Some(revision) } else { None }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.0.name(), self.1)
    }
}

impl FromStr for Key {
    type Err = Unreadable;

    fn from_str(text: &str) -> Result<Self, Unreadable> {
        let key = text.split_once(':').and_then(|(name, id)| {
            Some(Self(Kind::ALL.into_iter().find(|kind| kind.name() == name)?, id.parse().ok()?))
        });
        key.ok_or(Unreadable::Unknown)
    }
}

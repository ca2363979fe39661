//! Live rules: blocks, allows and overrides that operators lay over a [`Policy`].
//!
//! A block beats an allow, an allow beats an override, and an override beats a plan. Of two
//! overrides, the newer wins.

use serde::{Deserialize, Serialize};

use crate::{
    Attribute,
    policy::{
        Allowance, Limit, Match, OnFailure, Policy, PolicyError, Share,
        error::{check_each, refuse_if},
        pattern::check_route,
        text::is_default,
    },
};

/// A change to what a policy says, made while it is in force.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// Refuses every request that matches.
    Block(Match),
    /// Lets every request that matches skip all limits.
    Allow(Match),
    /// Changes a limit, adds one, or changes failure handling.
    Override(Override),
}

impl Rule {
    /// Checks that the rule means something under `policy`. An error names the field at fault.
    ///
    /// A rule that stops passing this, because the policy changed, has no effect until it passes
    /// again.
    pub fn check(&self, policy: &Policy) -> Result<(), PolicyError> {
        let listed = |callers: &Match, allows| {
            callers.check_listed(policy.identity(), allows).map_err(|error| error.at("match"))
        };
        match self {
            Self::Block(callers) => listed(callers, false),
            Self::Allow(callers) => listed(callers, true),
            Self::Override(change) => change.check(policy),
        }
    }
}

/// A change of limits for the requests that match.
///
/// | Fields | Effect |
/// |---|---|
/// | `limit` and `rate` | That limit has this rate. Its buckets keep what they have used |
/// | `rate` alone | A temporary limit is added. It replaces an older one that differs only in rate |
/// | `on_failure`, `degraded_share` | Failure handling changes, for the limit named or added, else for all |
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Override {
    /// What headers and metrics call a temporary limit. Default: `temporary`.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// Whom it is for. Default: everybody.
    #[serde(rename = "match", skip_serializing_if = "is_default")]
    pub matching: Match,
    /// The policy's limit that it changes.
    #[serde(skip_serializing_if = "is_default")]
    pub limit: Option<String>,
    /// The routes that it is for. Default: all.
    #[serde(skip_serializing_if = "is_default")]
    pub routes: Option<Vec<String>>,
    /// What a temporary limit counts by. Default: one bucket for all who match.
    #[serde(skip_serializing_if = "is_default")]
    pub per: Option<Vec<Attribute>>,
    /// The new rate; for a concurrency limit, the new number.
    #[serde(skip_serializing_if = "is_default")]
    pub rate: Option<Allowance>,
    /// What to do while the store cannot answer.
    #[serde(skip_serializing_if = "is_default")]
    pub on_failure: Option<OnFailure>,
    /// The part of a limit that one degraded instance admits.
    #[serde(skip_serializing_if = "is_default")]
    pub degraded_share: Option<Share>,
}

impl Override {
    /// The limit that it adds, if it adds one.
    pub(crate) fn temporary_limit(&self) -> Option<Limit> {
        let name = if self.name.is_empty() { "temporary" } else { &self.name };
        (self.limit.is_none() && self.rate.is_some()).then(|| Limit {
            name: name.to_owned(),
            per: self.per.clone().unwrap_or_default(),
            rate: self.rate,
            routes: self.routes.clone(),
            when: self.matching.clone(),
            ..Limit::default()
        })
    }

    pub(crate) fn changes_failure_handling(&self) -> bool {
        self.on_failure.is_some() || self.degraded_share.is_some()
    }

    fn check(&self, policy: &Policy) -> Result<(), PolicyError> {
        refuse_if(
            self.rate.is_none() && !self.changes_failure_handling(),
            "rate",
            "the override changes nothing",
            "give it a `rate`, an `on_failure` or a `degraded_share`",
        )?;
        self.matching.check(policy.identity()).map_err(|error| error.at("match"))?;
        refuse_if(
            self.routes.as_ref().is_some_and(Vec::is_empty),
            "routes",
            "an empty list covers no request",
            "name a route, or leave `routes` out to cover all",
        )?;
        check_each("routes", self.routes.iter().flatten(), check_route)?;
        OnFailure::check(self.on_failure)?;
        if let Some(added) = self.temporary_limit() {
            refuse_if(
                self.rate == Some(Allowance::Unlimited),
                "rate",
                "an added limit that is unlimited changes nothing",
                "name the `limit` to lift, or add an allow rule",
            )?;
            return added.check(policy.identity());
        }
        let changed = self.limit.as_deref().map(|name| find(policy, name)).transpose()?;
        refuse_if(
            self.per.is_some() && self.per.as_ref() != changed.map(|limit| &limit.per),
            "per",
            "only an added limit has a `per` of its own",
            "leave `per` out, or give a `rate` and no `limit`",
        )?;
        let fits =
            changed.zip(self.rate).map_or(Ok(()), |(limit, rate)| limit.check_allowance(rate));
        fits.map_err(|error| error.at("rate"))
    }
}

fn find<'a>(policy: &'a Policy, name: &str) -> Result<&'a Limit, PolicyError> {
    policy.limit(name).ok_or_else(|| {
        let names: Vec<_> = policy.limits().iter().map(|limit| limit.name.as_str()).collect();
        PolicyError::unknown("limit", name, &names).at("limit")
    })
}

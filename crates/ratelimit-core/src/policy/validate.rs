//! What a policy must satisfy beyond its shape, whether it came from a file or from code.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use super::{
    Algorithm, Allowance, Document, IdentitySettings, IfMissing, Limit, OnFailure, Pattern,
    Penalty, Period, Policy, PolicyError, Quota, RouteRule,
    error::{check_each, quoted, refuse_if},
    limit::check_name,
    pattern::{check_privileged_route, check_route},
    period::Span,
};
use crate::{Attribute, store::Meter};

const MAX_PER: usize = 8;
const MAX_PLANS: usize = 256;
const MAX_CONCURRENT: u64 = 1_000_000_000;
const LONGEST_DELAY: Duration = Duration::from_secs(3600);

impl Document {
    /// Checks the whole policy, and puts header names in lower case.
    pub(super) fn settle(&mut self) -> Result<(), PolicyError> {
        self.identity.settle().map_err(|error| error.at("identity"))?;
        self.store.check().map_err(|error| error.at("store"))?;
        self.check_limits()?;
        self.check_routes()?;
        check_each("block", &self.block, |block| block.check_listed(&self.identity, false))?;
        check_each("allow", &self.allow, |allow| allow.check_listed(&self.identity, true))
    }

    fn check_limits(&self) -> Result<(), PolicyError> {
        if self.limit.len() > Policy::MAX_LIMITS {
            let cause = format!("there are over {} limits", Policy::MAX_LIMITS);
            let hint = "one limit can cover many `routes`, with per = [\"route\"]";
            return Err(PolicyError::new(cause, hint).at(Policy::MAX_LIMITS).at("limit"));
        }
        let mut names = HashSet::new();
        check_each("limit", &self.limit, |limit| {
            limit.check(&self.identity)?;
            refuse_if(
                !names.insert(limit.name.to_ascii_lowercase()),
                "name",
                &format!("duplicate name: an earlier limit is also called `{}`", limit.name),
                "give each limit a name of its own",
            )
        })
    }

    fn check_routes(&self) -> Result<(), PolicyError> {
        let mut effects = HashMap::new();
        check_each("route", &self.route, |rule| {
            rule.check()?;
            check_each("match", &rule.routes, |route| {
                let effect = (rule.cost, rule.exempt);
                if *effects.entry(route.parse::<Pattern>()?.shape()).or_insert(effect) == effect {
                    return Ok(());
                }
                let cause = format!("an earlier [[route]] gives {} another cost", quoted(route));
                Err(PolicyError::new(cause, "keep one of the two"))
            })
        })
    }
}

impl RouteRule {
    fn check(&self) -> Result<(), PolicyError> {
        let hint = "give a route either `exempt = true` or a `cost`; 1 is the usual one";
        refuse_if(
            self.routes.is_empty(),
            "match",
            "it names no route",
            "name one, as \"/health\"",
        )?;
        check_each("match", &self.routes, check_privileged_route)?;
        match self.cost {
            None => refuse_if(!self.exempt, "match", "this [[route]] changes nothing", hint),
            Some(cost) => {
                refuse_if(self.exempt, "cost", "an exempt route has no cost", hint)?;
                Quota::new(cost, Period::DAY).map(drop).map_err(|error| error.at("cost"))
            }
        }
    }
}

impl Limit {
    pub(crate) fn check(&self, identity: &IdentitySettings) -> Result<(), PolicyError> {
        check_name(&self.name).map_err(|error| error.at("name"))?;
        self.check_subject(identity)?;
        self.check_amounts(identity)?;
        self.check_shaping()?;
        check_each("routes", self.routes.iter().flatten(), check_route)?;
        check_each("except", &self.except, check_privileged_route)?;
        refuse_if(
            !self.except.is_empty() && self.routes.as_ref().is_some_and(Vec::is_empty),
            "except",
            "`routes = []` covers no route, so none can be left out",
            "remove `except`, or remove `routes` to cover all other routes",
        )?;
        self.when.check(identity).map_err(|error| error.at("when"))?;
        OnFailure::check(self.on_failure)
    }

    fn check_subject(&self, identity: &IdentitySettings) -> Result<(), PolicyError> {
        let cause = format!("`per` takes at most {MAX_PER} attributes");
        refuse_if(self.per.len() > MAX_PER, "per", &cause, "leave some out")?;
        let mut seen = HashSet::new();
        check_each("per", &self.per, |attribute| {
            identity.check_supplies(attribute)?;
            let twice = || PolicyError::new(format!("`{attribute}` is listed twice"), "remove one");
            seen.insert(attribute).then_some(()).ok_or_else(twice)
        })?;
        let always_there = |attribute| matches!(attribute, &Attribute::Method | &Attribute::Route);
        refuse_if(
            self.if_missing != IfMissing::Ip && self.per.iter().all(always_there),
            "if_missing",
            "nothing in `per` can be missing",
            "remove `if_missing`, or name the attribute in `per`",
        )
    }

    fn check_amounts(&self, identity: &IdentitySettings) -> Result<(), PolicyError> {
        let hint = "give it either rate = \"100/s\" or concurrent = 20";
        let field = match (self.rate, self.concurrent) {
            (None, None) => return Err(PolicyError::new("the limit has no `rate`", hint)),
            (Some(_), Some(_)) => {
                return Err(PolicyError::new("the limit has a `rate` too", hint).at("concurrent"));
            }
            (Some(_), None) => "rate",
            (None, Some(_)) => "concurrent",
        };
        self.check_allowance(self.allowance()).map_err(|error| error.at(field))?;
        if self.plans.is_empty() {
            return Ok(());
        }
        identity.check_supplies(&Attribute::Plan).map_err(|error| error.at("plans"))?;
        let cause = format!("a limit has at most {MAX_PLANS} plans");
        refuse_if(
            self.plans.len() > MAX_PLANS,
            "plans",
            &cause,
            "use overrides for single callers",
        )?;
        self.plans.iter().try_for_each(|(plan, allowance)| {
            refuse_if(
                plan.is_empty() || plan.trim() != plan,
                "plans",
                "a plan's name is empty, or has a space at one end",
                "callers without a plan get the limit's own rate",
            )?;
            self.check_allowance(*allowance).map_err(|error| error.at(plan.as_str()).at("plans"))
        })
    }

    /// Checks that this limit can enforce `allowance`: its own, a plan's or an override's.
    pub(crate) fn check_allowance(&self, allowance: Allowance) -> Result<(), PolicyError> {
        let (cause, hint) = match (self.algorithm_in_force(), allowance) {
            (None, Allowance::Rate(_)) => (
                "this limit counts requests in flight, not a rate".to_owned(),
                "write a bare number, such as 20".to_owned(),
            ),
            (None, Allowance::Concurrent(count)) if count > MAX_CONCURRENT => {
                ("the number is too large".to_owned(), format!("use at most {MAX_CONCURRENT}"))
            }
            (Some(_), Allowance::Concurrent(count)) => (
                format!("`{count}` has no period"),
                format!("write \"{count}/s\" or \"{count}/min\""),
            ),
            (Some(Algorithm::SlidingLog), Allowance::Rate(quota))
                if quota.count() > Meter::MAX_LOG =>
            {
                (
                    format!("a sliding log holds at most {} requests", Meter::MAX_LOG),
                    "use algorithm = \"sliding_window\" for larger counts".to_owned(),
                )
            }
            _ => return Ok(()),
        };
        Err(PolicyError::new(cause, hint))
    }

    fn check_shaping(&self) -> Result<(), PolicyError> {
        let algorithm = self.algorithm_in_force();
        let rate_only = [("algorithm", self.algorithm.is_some()), ("count", self.count.is_some())];
        for (field, present) in rate_only {
            let cause = format!("`{field}` means nothing for a concurrency limit");
            refuse_if(present && algorithm.is_none(), field, &cause, "remove it, or use a `rate`")?;
        }
        refuse_if(
            self.burst.is_some() && algorithm != Some(Algorithm::TokenBucket),
            "burst",
            "only a token bucket has a `burst`",
            "remove it, or use a `rate` with algorithm = \"token_bucket\"",
        )?;
        refuse_if(
            self.max_delay.is_some() && algorithm != Some(Algorithm::LeakyBucket),
            "max_delay",
            "only a leaky bucket delays requests",
            "remove it, or use a `rate` with algorithm = \"leaky_bucket\"",
        )?;
        self.burst.map_or(Ok(()), |burst| burst.check()).map_err(|error| error.at("burst"))?;
        Span::check("max_delay", self.max_delay, LONGEST_DELAY)?;

        let hint = "list the statuses that stay charged, such as [401, 403]";
        let none = self.count.as_ref().is_some_and(Vec::is_empty);
        refuse_if(none, "count", "with no status, nothing would ever be counted", hint)?;
        check_each("count", self.count.iter().flatten(), |status| match status {
            100..600 => Ok(()),
            _ => Err(PolicyError::new(format!("{status} is not an HTTP status"), hint)),
        })?;

        let Some(penalty) = self.penalty else { return Ok(()) };
        refuse_if(
            self.per.is_empty(),
            "penalty",
            "on a global limit, one caller could bring the penalty on everybody",
            "put the penalty on a limit with a `per`",
        )?;
        penalty.check().map_err(|error| error.at("penalty"))
    }
}

impl Penalty {
    fn check(self) -> Result<(), PolicyError> {
        refuse_if(
            self.after == 0,
            "after",
            "a penalty needs at least one refusal",
            "use 1 or more",
        )?;
        Period::Fixed(self.lasting).checked().map(drop).map_err(|error| error.at("for"))
    }
}

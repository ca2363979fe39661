//! Which buckets a request meets, and why, in plain words.

use std::{fmt, sync::Arc};

use serde::Serialize;

use super::{
    Rulebook,
    limit::{CompiledLimit, Lack},
    request::Request,
    routes::Hits,
};
use crate::{
    Attribute, Identity, Outcome, Scope,
    gauge::Checks,
    policy::{Allowance, Cidr, Policy},
};

/// How a policy treats one request, before any bucket is looked at.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Explanation {
    /// [`Outcome::Admitted`] if it is up to the buckets; else what settles it without them.
    pub outcome: Outcome,
    /// The same in a sentence.
    pub summary: String,
    /// What it takes from each bucket, unless its route is exempt.
    pub cost: Option<u64>,
    /// Every limit, narrowest first. None if the request is blocked or exempt.
    pub limits: Vec<LimitExplanation>,
}

/// How one limit treats one request.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LimitExplanation {
    /// The limit's name.
    pub name: String,
    /// What the request's bucket admits, if it has one under this limit.
    pub allowance: Option<Allowance>,
    /// Which bucket and why that rate, or why there is none. API keys appear as digests.
    pub reason: String,
}

impl Policy {
    /// Says which buckets a request meets, and why. It compiles the policy on each call.
    pub fn explain(&self, identity: &Identity) -> Explanation {
        Rulebook::compile(Arc::new(self.clone()), &[]).explain(identity)
    }
}

impl Rulebook {
    fn explain(&self, identity: &Identity) -> Explanation {
        let outcome = self.select(identity, Scope::default(), &mut Checks::new());
        let mut room = Hits::new();
        let mut request = Request::new(self, identity, self.hits(identity, &mut room));
        let cost = self.price(&request);
        let limits: Vec<_> = match outcome {
            Outcome::Blocked | Outcome::Exempt => Vec::new(),
            _ => self.limits.iter().map(|limit| self.explain_limit(limit, &mut request)).collect(),
        };
        let met = limits.iter().filter(|limit| limit.allowance.is_some()).count();
        let summary = match (&outcome, cost) {
            (Outcome::Blocked, _) => "A block refuses it.".to_owned(),
            (_, None) => "Its route is exempt from every limit.".to_owned(),
            (Outcome::Exempt, _) => "An allow lets it skip every limit.".to_owned(),
            (Outcome::MissingAttribute(name), _) => format!("It is refused, as it has no {name}."),
            (Outcome::NoClientAddress, _) => {
                "It is refused, as it has no client address.".to_owned()
            }
            (_, Some(cost)) => {
                format!("It costs {cost}, and meets {met} of {} limits.", limits.len())
            }
        };
        Explanation { outcome, summary, cost, limits }
    }

    fn explain_limit(&self, limit: &CompiledLimit, request: &mut Request<'_>) -> LimitExplanation {
        let written = &limit.written;
        let allowance = limit.tier(request).allowance;
        let whose = match (limit.plan_tier(request), request.identity.value(&Attribute::Plan)) {
            (Some(_), Some(plan)) => format!(" on plan {}", plan.escape_ascii()),
            _ => String::new(),
        };
        let unmet = if written.routes.as_ref().is_some_and(Vec::is_empty) {
            Some("it applies only where the app checks it by name".to_owned())
        } else if limit.excepts(request) {
            Some("the route is in its `except`".to_owned())
        } else if !limit.is_on_route(request) {
            Some("the request is on none of its routes".to_owned())
        } else if !limit.is_for(request) {
            Some(format!("it applies only when {}", written.when))
        } else {
            match limit.add_checks(request, 0, &mut Checks::new()) {
                Ok(()) => (allowance == Allowance::Unlimited).then(|| format!("unlimited{whose}")),
                Err(Lack::Skipped(missing)) => Some(format!("the request has no {missing}")),
                Err(Lack::Refused(Outcome::MissingAttribute(missing))) => {
                    Some(format!("it refuses a request with no {missing}"))
                }
                Err(Lack::Refused(_)) => Some("it refuses a request with no address".to_owned()),
            }
        };
        let name = written.name.clone();
        if let Some(reason) = unmet {
            return LimitExplanation { name, allowance: None, reason };
        }
        let values: Vec<_> =
            written.per.iter().map(|it| self.describe(it, limit, request)).collect();
        let bucket =
            if values.is_empty() { "all callers".to_owned() } else { values.join(" and ") };
        let unit = if written.concurrent.is_some() { " at once" } else { "" };
        let shadow = if written.shadow { ", in shadow" } else { "" };
        let reason = format!("{allowance}{unit}{whose} for {bucket}{shadow}");
        LimitExplanation { name, allowance: Some(allowance), reason }
    }

    /// One of the values that name the request's bucket.
    fn describe(
        &self,
        attribute: &Attribute,
        limit: &CompiledLimit,
        request: &Request<'_>,
    ) -> String {
        let identity = request.identity;
        let address =
            identity.client_ip().map(|ip| Cidr::around(ip, 32, self.ipv6_prefix).to_string());
        let text = identity
            .value(attribute)
            .map(|text| String::from_utf8_lossy(text).escape_debug().to_string());
        let value = match attribute {
            Attribute::Ip => address.clone(),
            Attribute::Network => identity.client_ip().map(|ip| Cidr::network_of(ip).to_string()),
            Attribute::ApiKey => identity.digest(attribute).map(|digest| digest.to_string()),
            Attribute::Method => Some(request.method_name().to_owned()),
            Attribute::Route => {
                let own =
                    request.own_route(&limit.routes).map(|id| self.routes.get(id).text.clone());
                own.or(text).or(Some("(unmatched)".to_owned()))
            }
            _ => text,
        };
        match (value, address) {
            (Some(value), _) => format!("{attribute} {value}"),
            (None, Some(address)) => format!("address {address} (no {attribute})"),
            (None, None) => format!("all with no {attribute} and no address"),
        }
    }
}

/// The summary, then a line for each limit, those that the request meets first.
impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        for (met, verb) in [(true, "meets"), (false, "skips")] {
            for limit in self.limits.iter().filter(|limit| limit.allowance.is_some() == met) {
                write!(f, "\n  {verb} {}: {}", limit.name, limit.reason)?;
            }
        }
        Ok(())
    }
}

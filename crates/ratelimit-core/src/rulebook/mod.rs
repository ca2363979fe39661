//! A policy and its live rules, compiled so that a request finds its buckets in a few look-ups.

mod compile;
mod condition;
mod explain;
mod index;
mod limit;
mod path_parameter;
mod request;
mod routes;
mod spelling;
mod subject;
#[cfg(test)]
mod tests;
mod tier;

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

pub use self::{
    explain::{Explanation, LimitExplanation},
    path_parameter::PathParameter,
};
use self::{
    index::Index,
    limit::{CompiledLimit, Lack},
    request::Request,
    routes::{Hits, RouteId, Routes},
    tier::Gauges,
};
use crate::{
    Attribute, Digest, Identity, Limits, Outcome, Scope,
    gauge::{Check, Checks, Gauge},
    policy::{OnFailure, Policy, Share},
    store::BucketId,
};

/// What a request to a route costs; nothing at all if it is exempt.
type Price = Option<u64>;

/// Places in [`Rulebook::limits`].
type Places = SmallVec<[u32; 16]>;

pub(crate) struct Rulebook {
    policy: Arc<Policy>,
    ipv6_prefix: u8,
    /// If there is one gauge, for every request and by one attribute: that, and the gauge's salt.
    sole: Option<(Attribute, Digest)>,
    /// Every pattern that anything here names.
    routes: Routes,
    prices: HashMap<RouteId, Price>,
    blocks: Index<()>,
    allows: Index<()>,
    /// Narrowest first.
    limits: Vec<CompiledLimit>,
    by_name: HashMap<String, u32>,
    /// The limits with neither `routes` nor `when`.
    unconditional: Vec<u32>,
    conditional: Index<u32>,
    failure_overrides: Index<FailureOverride>,
    gauges: Gauges,
    /// The attribute that each of a request's slots is for.
    slots: Vec<Attribute>,
    used: HashSet<Attribute>,
}

struct FailureOverride {
    /// The one limit that it is for.
    limit: Option<u32>,
    on_failure: Option<OnFailure>,
    degraded_share: Option<Share>,
}

impl Rulebook {
    /// The request's one check, if the rulebook counts every request the same way.
    #[inline]
    pub(crate) fn sole_check(&self, identity: &Identity, scope: Scope<'_>) -> Option<Check> {
        let (Some((attribute, salt)), Limits::Matching) = (&self.sole, scope.limits) else {
            return None;
        };
        let id = BucketId::new(*salt, &[request::quick_digest(identity, attribute)?]);
        Some(Check::new(id, 0, scope.cost.unwrap_or(1)))
    }

    /// Adds the request's checks, narrowest first. Only [`Outcome::Admitted`] leaves any to decide.
    pub(crate) fn select(
        &self,
        identity: &Identity,
        scope: Scope<'_>,
        checks: &mut Checks,
    ) -> Outcome {
        let mut room = Hits::new();
        let mut request = Request::new(self, identity, self.hits(identity, &mut room));
        if self.blocks.newest(&request).is_some() {
            return Outcome::Blocked;
        }
        if self.allows.newest(&request).is_some() {
            return Outcome::Exempt;
        }
        let by_name = matches!(scope.limits, Limits::Named(_));
        let Some(price) = (if by_name { Some(1) } else { self.price(&request) }) else {
            return Outcome::Exempt;
        };
        let mut found = Places::new();
        let places = match scope.limits {
            Limits::Matching | Limits::Only(_) => self.covering(&request, &mut found),
            Limits::Named(name) => match self.by_name.get(name) {
                Some(place) => std::slice::from_ref(place),
                None => return Outcome::UnknownLimit,
            },
        };
        let cost = scope.cost.unwrap_or(price);
        for limit in places.iter().map(|place| &self.limits[*place as usize]) {
            let applies = match scope.limits {
                Limits::Matching => !limit.excepts(&request),
                Limits::Only(names) => limit.is_among(names) && !limit.excepts(&request),
                Limits::Named(_) => limit.is_for(&request),
            };
            if applies
                && let Err(Lack::Refused(outcome)) = limit.add_checks(&mut request, cost, checks)
            {
                checks.clear();
                return outcome;
            }
        }
        Outcome::Admitted
    }

    /// The limits whose `routes` and `when` the request meets, in order.
    #[inline]
    fn covering<'a>(&'a self, request: &Request<'_>, found: &'a mut Places) -> &'a [u32] {
        if !self.conditional.is_empty() {
            self.conditional.for_each(request, |place| found.push(*place));
        }
        if found.is_empty() {
            return &self.unconditional;
        }
        self.unconditional.iter().for_each(|place| found.push(*place));
        if found.len() > 1 {
            found.sort_unstable();
            found.dedup();
        }
        found
    }

    /// The highest price under any reading of the path. Each pays that of its most specific route.
    #[inline]
    fn price(&self, request: &Request<'_>) -> Price {
        let (mut highest, mut unpriced) = (None, spelling::EVERY);
        for hit in request.hits {
            if let Some(price) =
                self.prices.get(&hit.route).filter(|_| hit.readings & unpriced != 0)
            {
                highest = highest.max(*price);
                unpriced &= !hit.readings;
            }
        }
        if unpriced == 0 { highest } else { highest.max(Some(1)) }
    }

    #[inline]
    pub(crate) fn gauges(&self) -> &[Gauge] {
        &self.gauges.all
    }

    /// What to do about this request's bucket while the store fails, and any fixed degraded share.
    pub(crate) fn failure_handling(
        &self,
        identity: &Identity,
        gauge: u32,
    ) -> (OnFailure, Option<f64>) {
        let place = self.gauges.owners[gauge as usize];
        let store = self.policy.store();
        let mut on_failure = self.limits[place as usize].written.on_failure;
        let mut share = store.degraded_share();
        if !self.failure_overrides.is_empty() {
            let mut room = Hits::new();
            let request = Request::new(self, identity, self.hits(identity, &mut room));
            let newest = |has: fn(&FailureOverride) -> bool| {
                let applies =
                    |it: &FailureOverride| has(it) && it.limit.is_none_or(|it| it == place);
                self.failure_overrides.newest_such(&request, applies)
            };
            on_failure =
                newest(|it| it.on_failure.is_some()).map_or(on_failure, |it| it.on_failure);
            share = newest(|it| it.degraded_share.is_some()).map_or(share, |it| it.degraded_share);
        }
        (on_failure.unwrap_or(store.on_failure()), share.map(Share::fraction))
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.policy.store().timeout()
    }

    pub(crate) fn max_wait(&self) -> Duration {
        self.policy.store().max_wait()
    }

    #[inline]
    pub(crate) fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    /// Whether any limit or rule looks at `attribute`.
    pub(crate) fn uses(&self, attribute: &Attribute) -> bool {
        self.used.contains(attribute)
    }

    /// The request's route for reports: the router's pattern, else the policy's, never the path.
    pub(crate) fn route_label<'a>(&'a self, identity: &'a Identity) -> &'a str {
        let routed = identity.value(&Attribute::Route).and_then(|route| str::from_utf8(route).ok());
        routed.unwrap_or_else(|| {
            self.hits(identity, &mut Hits::new())
                .first()
                .map_or("unmatched", |hit| &self.routes.get(hit.route).text)
        })
    }
}

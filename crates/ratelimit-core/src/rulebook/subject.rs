//! The buckets that belong to a subject, for operators who read or refill them.

use super::{
    Rulebook,
    limit::CompiledLimit,
    request::{Request, method_and_path},
    routes::{Hit, Hits},
    spelling::EVERY,
};
use crate::{Attribute, Identity, Limits, Outcome, gauge::Checks, policy::IfMissing};

impl Rulebook {
    /// Adds a check of no cost for each bucket that `identity` names.
    ///
    /// Unlike a request, a subject may be named in part. It is neither blocked nor exempt here,
    /// limits that count by what it does not name are left out, and with no path it stands for all
    /// of a limit's routes.
    pub(crate) fn buckets_of(
        &self,
        identity: &Identity,
        limits: Limits<'_>,
        checks: &mut Checks,
    ) -> Outcome {
        let mut room = Hits::new();
        let mut request = Request::new(self, identity, self.hits(identity, &mut room));
        let has_path = method_and_path(identity).is_some();
        let chosen = match limits {
            Limits::Named(name) => match self.by_name.get(name) {
                Some(place) => std::slice::from_ref(&self.limits[*place as usize]),
                None => return Outcome::UnknownLimit,
            },
            Limits::Matching | Limits::Only(_) => self.limits.as_slice(),
        };
        for limit in chosen {
            let wanted = match limits {
                Limits::Named(_) => true,
                Limits::Only(names) if !limit.is_among(names) => false,
                _ => limit.may_be_for(&request) && (!has_path || limit.is_on_route(&request)),
            };
            if !wanted || !limit.is_named_by(identity) {
                continue;
            }
            if has_path || !limit.written.per.contains(&Attribute::Route) {
                let _ = limit.add_checks(&mut request, 0, checks);
                continue;
            }
            for route in limit.routes.iter().copied() {
                let hits = [Hit { route, readings: EVERY }];
                let _ = limit.add_checks(&mut Request::new(self, identity, &hits), 0, checks);
            }
        }
        Outcome::Admitted
    }
}

impl CompiledLimit {
    /// Whether the request's path is one that the limit covers, or the limit needs none.
    pub(super) fn is_on_route(&self, request: &Request<'_>) -> bool {
        (self.routes.is_empty() || request.own_route(&self.routes).is_some())
            && !self.excepts(request)
    }

    /// Whether `when` holds, or asks only for what the operator left unsaid, such as the plan.
    fn may_be_for(&self, request: &Request<'_>) -> bool {
        let mut asked = self.written.when.attributes();
        self.is_for(request)
            || !self.temporary && asked.all(|attribute| !has(request.identity, attribute))
    }

    /// Whether `identity` has every `per` value, or an address that stands in for those it lacks.
    fn is_named_by(&self, identity: &Identity) -> bool {
        let by_address = self.written.if_missing == IfMissing::Ip && identity.client_ip().is_some();
        self.written.per.iter().all(|attribute| match attribute {
            Attribute::Route => true,
            Attribute::Method => has(identity, attribute),
            _ => by_address || has(identity, attribute),
        })
    }
}

fn has(identity: &Identity, attribute: &Attribute) -> bool {
    match attribute {
        Attribute::Ip | Attribute::Network => identity.client_ip().is_some(),
        _ => identity.digest(attribute).is_some(),
    }
}

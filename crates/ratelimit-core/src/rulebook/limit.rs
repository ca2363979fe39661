//! One compiled limit: which rate a request gets under it, and which buckets.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{
    Rulebook,
    condition::Condition,
    index::Index,
    request::Request,
    routes::{self, RouteId},
    tier::Tier,
};
use crate::{
    Attribute, Digest, Outcome,
    gauge::{Check, Checks},
    policy::{IfMissing, Limit},
    store::BucketId,
};

pub(super) struct CompiledLimit {
    pub(super) written: Limit,
    /// The policy's limit that must be among a layer's `only` names: itself, unless it is temporary.
    pub(super) host: Option<String>,
    pub(super) temporary: bool,
    pub(super) routes: Box<[RouteId]>,
    pub(super) except: Box<[RouteId]>,
    /// Its `when`, for `check_limit`, which finds the limit by name and not by condition.
    pub(super) when: Condition,
    pub(super) base: Tier,
    pub(super) plans: HashMap<Box<[u8]>, Tier>,
    pub(super) overrides: Option<Box<Index<Tier>>>,
}

/// Why a request has no bucket under a limit that covers it.
pub(super) enum Lack<'a> {
    /// It lacks this attribute, and the limit lets it pass.
    Skipped(&'a Attribute),
    Refused(Outcome),
}

impl CompiledLimit {
    #[inline]
    pub(super) fn tier(&self, request: &Request<'_>) -> &Tier {
        self.overriding_tier(request).or_else(|| self.plan_tier(request)).unwrap_or(&self.base)
    }

    #[inline]
    pub(super) fn overriding_tier(&self, request: &Request<'_>) -> Option<&Tier> {
        self.overrides.as_ref()?.newest(request)
    }

    #[inline]
    pub(super) fn plan_tier(&self, request: &Request<'_>) -> Option<&Tier> {
        self.plans.get(request.identity.value(&Attribute::Plan)?)
    }

    #[inline]
    pub(super) fn excepts(&self, request: &Request<'_>) -> bool {
        !self.except.is_empty() && routes::surely_meets(&request.hits, &self.except)
    }

    #[inline]
    pub(super) fn is_among(&self, names: &[String]) -> bool {
        self.host.as_ref().is_none_or(|host| names.contains(host))
    }

    pub(super) fn is_for(&self, request: &Request<'_>) -> bool {
        self.when.holds(request)
    }

    /// Adds the request's checks against this limit.
    #[inline]
    pub(super) fn add_checks(
        &self,
        book: &Rulebook,
        request: &mut Request<'_>,
        cost: u64,
        checks: &mut Checks,
    ) -> Result<(), Lack<'_>> {
        let gauges = self.tier(request).gauges.clone();
        if gauges.is_empty() {
            return Ok(());
        }
        let mut is_fallback = false;
        let mut value = |attribute| match request.digest(attribute, &self.routes, &book.routes) {
            Some(digest) => Ok(digest),
            None => {
                is_fallback = true;
                self.stand_in(attribute, request)
            }
        };
        let mut subject = SmallVec::<[Digest; 8]>::new();
        for attribute in &self.written.per {
            subject.push(value(attribute)?);
        }
        for gauge in gauges {
            let id = BucketId::new(book.gauges.salts[gauge as usize], &subject);
            checks.push(Check { is_fallback, ..Check::new(id, gauge, cost) });
        }
        Ok(())
    }

    /// What counts in place of a missing value. No real value has the same digest.
    fn stand_in<'a>(
        &self,
        missing: &'a Attribute,
        request: &mut Request<'_>,
    ) -> Result<Digest, Lack<'a>> {
        let is_address = matches!(missing, Attribute::Ip | Attribute::Network);
        let refusal = match self.written.if_missing {
            IfMissing::Skip => return Err(Lack::Skipped(missing)),
            _ if is_address => Outcome::NoClientAddress,
            IfMissing::Reject => Outcome::MissingAttribute(missing.clone()),
            IfMissing::Ip => {
                return Ok(request.address().unwrap_or_else(|| Digest::of(b"")).stand_in());
            }
        };
        // An operator's limit on addresses must not break the jobs that have none.
        let may_refuse = !self.written.shadow && !self.temporary;
        Err(if may_refuse { Lack::Refused(refusal) } else { Lack::Skipped(missing) })
    }
}

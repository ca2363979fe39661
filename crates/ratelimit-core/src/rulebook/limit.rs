//! One compiled limit: which rate a request gets under it, and which buckets.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{
    condition::Condition,
    index::Index,
    request::{ADDRESS_SLOT, Request, Slot},
    routes::{self, RouteId},
    tier::Tier,
};
use crate::{
    Attribute, Digest, Outcome,
    gauge::Checks,
    policy::{IfMissing, Limit},
};

pub(super) struct CompiledLimit {
    pub(super) written: Box<Limit>,
    /// The policy's limit that must be among a layer's `only` names: itself, unless it is temporary.
    pub(super) host: Option<String>,
    pub(super) temporary: bool,
    pub(super) per: Box<[(Attribute, Slot)]>,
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
    #[inline(always)]
    pub(super) fn tier(&self, request: &Request<'_>) -> &Tier {
        if self.overrides.is_none() && self.plans.is_empty() {
            &self.base
        } else {
            self.own_tier(request)
        }
    }

    fn own_tier(&self, request: &Request<'_>) -> &Tier {
        self.overriding_tier(request).or_else(|| self.plan_tier(request)).unwrap_or(&self.base)
    }

    #[inline]
    pub(super) fn overriding_tier(&self, request: &Request<'_>) -> Option<&Tier> {
        self.overrides.as_ref()?.newest(request)
    }

    #[inline]
    pub(super) fn plan_tier(&self, request: &Request<'_>) -> Option<&Tier> {
        if self.plans.is_empty() {
            return None;
        }
        self.plans.get(request.identity.value(&Attribute::Plan)?)
    }

    #[inline]
    pub(super) fn excepts(&self, request: &Request<'_>) -> bool {
        !self.except.is_empty() && routes::surely_meets(request.hits, &self.except)
    }

    #[inline]
    pub(super) fn is_among(&self, names: &[String]) -> bool {
        self.host.as_ref().is_none_or(|host| names.contains(host))
    }

    pub(super) fn is_for(&self, request: &Request<'_>) -> bool {
        self.when.holds(request)
    }

    /// Adds the request's checks against this limit.
    #[inline(always)]
    pub(super) fn add_checks(
        &self,
        request: &mut Request<'_>,
        cost: u64,
        checks: &mut Checks,
    ) -> Result<(), Lack<'_>> {
        let (book, tier) = (request.book, self.tier(request));
        if tier.gauges.is_empty() {
            return Ok(());
        }
        // Most limits count by one value, which then never leaves the registers.
        match &*self.per {
            [] => book.gauges.check(tier, &[], cost, checks),
            [(attribute, slot)]
                if let Some(value) = request.digest(attribute, *slot, &self.routes) =>
            {
                book.gauges.check(tier, &[value], cost, checks);
            }
            _ => return self.add_checks_of_any_subject(request, tier, cost, checks),
        }
        Ok(())
    }

    fn add_checks_of_any_subject(
        &self,
        request: &mut Request<'_>,
        tier: &Tier,
        cost: u64,
        checks: &mut Checks,
    ) -> Result<(), Lack<'_>> {
        let (mut subject, mut is_fallback) = (SmallVec::<[Digest; 8]>::new(), false);
        for (attribute, slot) in &self.per {
            let value = request.digest(attribute, *slot, &self.routes);
            is_fallback |= value.is_none();
            subject.push(value.map_or_else(|| self.stand_in(attribute, request), Ok)?);
        }
        let first = checks.len();
        request.book.gauges.check(tier, &subject, cost, checks);
        checks[first..].iter_mut().for_each(|check| check.is_fallback = is_fallback);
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
                let address = request.digest(&Attribute::Ip, ADDRESS_SLOT, &[]);
                return Ok(address.unwrap_or_else(|| Digest::of(b"")).stand_in());
            }
        };
        // An operator's limit on addresses must not break the jobs that have none.
        let may_refuse = !self.written.shadow && !self.temporary;
        Err(if may_refuse { Lack::Refused(refusal) } else { Lack::Skipped(missing) })
    }
}

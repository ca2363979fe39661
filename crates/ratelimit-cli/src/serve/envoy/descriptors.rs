//! From Envoy's descriptors to checks.
//!
//! All descriptors of a call tell of one request, so their entries make one identity, and each
//! bucket is charged once. Only descriptors that contradict each other, in a value or in their
//! `hits_addend`, need a check each.

use std::collections::HashSet;

use envoy_types::pb::envoy::{
    extensions::common::ratelimit::v3::RateLimitDescriptor,
    service::ratelimit::v3::RateLimitRequest,
};
use ratelimit_core::{Attribute, Policy, policy::Limit};
use tonic::Status;

use crate::description::{Description, Field};

const MAX_DESCRIPTORS: usize = 64;

pub(super) struct Descriptors<'a> {
    policy: &'a Policy,
    each: Vec<Charge<'a>>,
    /// The entries of all, and the domain. Of several values for a key, it has the first.
    whole: Description<'a>,
}

/// One check to make.
pub(super) struct Charge<'a> {
    pub(super) description: Description<'a>,
    pub(super) cost: Option<u64>,
    /// `None` for every limit.
    pub(super) limits: Option<Vec<String>>,
}

impl<'a> Descriptors<'a> {
    pub(super) fn read(call: &'a RateLimitRequest, policy: &'a Policy) -> Result<Self, Status> {
        if !(1..=MAX_DESCRIPTORS).contains(&call.descriptors.len()) {
            let fault = format!("a call has 1 to {MAX_DESCRIPTORS} descriptors");
            return Err(Status::invalid_argument(fault));
        }
        // Zero is how protobuf says that a number is not set.
        let cost = Some(u64::from(call.hits_addend)).filter(|cost| *cost > 0);
        let (mut each, mut whole) = (Vec::new(), Description::default());
        for (place, descriptor) in call.descriptors.iter().enumerate() {
            let description = describe(descriptor, policy).map_err(|fault| {
                Status::invalid_argument(format!("descriptors[{place}]: {fault}"))
            })?;
            whole.fill_from(&description);
            let cost = descriptor.hits_addend.map(|own| own.value).or(cost);
            each.push(Charge { description, cost, limits: None });
        }
        // A descriptor's own `domain` wins.
        let _ = whole.add("domain", &call.domain, policy);
        Ok(Self { policy, each, whole })
    }

    pub(super) fn len(&self) -> usize {
        self.each.len()
    }

    /// One check for the whole call, or else one for each descriptor.
    pub(super) fn charges(&self) -> Vec<Charge<'a>> {
        let cost = self.each.first().and_then(|first| first.cost);
        let agrees = |it: &Charge<'_>| {
            let mut fields = it.description.fields();
            it.cost == cost && fields.all(|(field, value)| self.whole.get(field) == Some(value))
        };
        if self.each.iter().all(agrees) {
            return vec![Charge { description: self.whole.clone(), cost, limits: None }];
        }
        let mut charges: Vec<_> = self.each.iter().map(|own| self.completed(own)).collect();
        for limit in self.policy.limits() {
            let (most, mut charged) = (self.most_told(limit), HashSet::new());
            for (own, charge) in self.each.iter().zip(&mut charges) {
                let fields = charge.description.fields();
                let mut bucket =
                    fields.filter(|it| self.bears_on(&it.0, limit)).collect::<Vec<_>>();
                bucket.sort_by_key(|(field, _)| self.whole.fields().position(|it| it.0 == *field));
                let values: Vec<_> = bucket.into_iter().map(|(_, value)| *value).collect();
                if self.told(own, limit) == most && charged.insert(values) {
                    charge.limits.get_or_insert_default().push(limit.name.clone());
                }
            }
        }
        charges
    }

    fn completed(&self, own: &Charge<'a>) -> Charge<'a> {
        let mut description = own.description.clone();
        description.fill_from(&self.whole);
        Charge { description, cost: own.cost, limits: Some(Vec::new()) }
    }

    /// Whether no other descriptor tells more of what the limit looks at than the one at `place`.
    pub(super) fn is_about(&self, place: usize, limit: &str) -> bool {
        let limit = (self.len() > 1).then(|| self.policy.limit(limit)).flatten();
        let own = self.each.get(place);
        limit.zip(own).is_none_or(|(limit, own)| self.told(own, limit) == self.most_told(limit))
    }

    fn most_told(&self, limit: &Limit) -> usize {
        self.each.iter().map(|own| self.told(own, limit)).max().unwrap_or(0)
    }

    fn told(&self, own: &Charge<'_>, limit: &Limit) -> usize {
        own.description.fields().filter(|(field, _)| self.bears_on(field, limit)).count()
    }

    fn bears_on(&self, field: &Field, limit: &Limit) -> bool {
        let has_routes = limit.routes.is_some() || !limit.except.is_empty();
        let mut attributes = limit.per.iter().chain(limit.when.attributes());
        attributes.any(|attribute| field.supplies(attribute, self.policy))
            || has_routes && field.supplies(&Attribute::Route, self.policy)
    }
}

fn describe<'a>(
    descriptor: &'a RateLimitDescriptor,
    policy: &Policy,
) -> Result<Description<'a>, String> {
    if descriptor.limit.is_some() {
        return Err("`limit` is not supported: set rates in the policy, by plan if need be".into());
    }
    if descriptor.is_negative_hits {
        return Err("`is_negative_hits` is not supported: reset a subject in the admin API".into());
    }
    if descriptor.entries.is_empty() || descriptor.entries.iter().any(|it| it.key.is_empty()) {
        return Err("it needs at least one entry, and each entry needs a key".into());
    }
    let mut description = Description::default();
    for entry in &descriptor.entries {
        // Pseudo-headers, which make natural keys.
        let key = entry.key.strip_prefix(':').unwrap_or(&entry.key);
        description.add(key, &entry.value, policy).map_err(|fault| fault.to_string())?;
    }
    Ok(description)
}

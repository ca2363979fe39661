//! Builds a [`Rulebook`] from a policy and the live rules.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{
    FailureOverride, Rulebook,
    condition::{Condition, Effect},
    index::Index,
    limit::CompiledLimit,
    request::{NO_SLOT, Slot},
    routes::Routes,
    tier::Gauges,
};
use crate::{
    Attribute, Digest,
    policy::{IfMissing, Limit, Match, OnFailure, Policy},
    rules::{Override, Rule},
};

/// A limit, and what its buckets are known by: its name, or for a temporary one what it covers.
type Labelled = (String, Limit, Origin);

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Policy,
    Override,
}

impl Rulebook {
    /// Compiles `policy` with `rules`, oldest first. A rule that does not fit it is left out.
    pub(crate) fn compile(policy: Arc<Policy>, rules: &[Rule]) -> Self {
        let mut book = Self {
            policy: Arc::clone(&policy),
            ipv6_prefix: policy.identity().ipv6_prefix(),
            sole: None,
            routes: Routes::default(),
            prices: HashMap::default(),
            blocks: Index::default(),
            allows: Index::default(),
            limits: Vec::new(),
            by_name: HashMap::default(),
            unconditional: Vec::new(),
            conditional: Index::default(),
            failure_overrides: Index::default(),
            gauges: Gauges::default(),
            slots: vec![Attribute::Ip],
            used: HashSet::default(),
        };
        for rule in policy.routes() {
            let routes = book.routes.add_all(rule.routes.iter().map(String::as_str));
            book.prices.extend(routes.iter().map(|route| (*route, rule.cost)));
        }
        policy.blocks().iter().for_each(|callers| book.add_listed(callers, Effect::Restricts));
        policy.allows().iter().for_each(|callers| book.add_listed(callers, Effect::Privileges));
        let mut overrides = Vec::new();
        for rule in rules.iter().filter(|rule| rule.check(&policy).is_ok()) {
            match rule {
                Rule::Block(callers) => book.add_listed(callers, Effect::Restricts),
                Rule::Allow(callers) => book.add_listed(callers, Effect::Privileges),
                Rule::Override(change) => overrides.push(change),
            }
        }
        let mut places = HashMap::default();
        for (label, limit, origin) in limits_in_order(&policy, &overrides) {
            let place = book.add_limit(&label, limit, origin);
            places.insert(label, place);
        }
        book.add_overrides(&overrides, &places);
        if !book.routes.is_empty() {
            book.used.extend([Attribute::Route, Attribute::Method]);
        }
        book.sole = book.sole_bucket();
        book
    }

    /// The one way that every request is counted, if nothing else in the rulebook has a say.
    fn sole_bucket(&self) -> Option<(Attribute, Digest)> {
        let ([limit], [_], [salt]) = (&*self.limits, &*self.unconditional, &*self.gauges.salts)
        else {
            return None;
        };
        let [attribute] = limit.written.per.as_slice() else { return None };
        let screens = !self.routes.is_empty() || !self.blocks.is_empty() || !self.allows.is_empty();
        let has_tiers = !limit.plans.is_empty() || limit.overrides.is_some();
        (!screens && !has_tiers).then(|| (attribute.clone(), *salt))
    }

    fn add_listed(&mut self, callers: &Match, effect: Effect) {
        self.note_use(callers.attributes());
        let list = if effect == Effect::Restricts { &mut self.blocks } else { &mut self.allows };
        list.add((), Condition::new(callers, None, effect, &mut self.routes));
    }

    fn add_limit(&mut self, label: &str, limit: Limit, origin: Origin) -> u32 {
        let place = self.limits.len() as u32;
        self.note_use(limit.per.iter().chain(limit.when.attributes()));
        self.note_use((!limit.plans.is_empty()).then_some(&Attribute::Plan));
        if limit.if_missing == IfMissing::Ip && limit.per.iter().any(is_supplied_by_the_app) {
            self.note_use([&Attribute::Ip]);
        }
        match limit.routes.as_deref() {
            None if limit.when.is_empty() => self.unconditional.push(place),
            Some([]) => {}
            routes => {
                let covers =
                    Condition::new(&limit.when, routes, Effect::Restricts, &mut self.routes);
                self.conditional.add(place, covers);
            }
        }
        let temporary = origin == Origin::Override;
        let when = Condition::new(&limit.when, None, Effect::Restricts, &mut self.routes);
        let mut tier = |allowance| self.gauges.add(&limit, place, label, allowance);
        let base = tier(limit.allowance());
        let plans =
            limit.plans.iter().map(|(plan, has)| (plan.as_bytes().into(), tier(*has))).collect();
        if !temporary || !self.by_name.contains_key(&limit.name) {
            self.by_name.insert(limit.name.clone(), place);
        }
        let per = limit.per.iter().map(|it| (it.clone(), self.slot(it, &limit))).collect();
        self.limits.push(CompiledLimit {
            per,
            host: if temporary { host(&self.policy, &limit) } else { Some(limit.name.clone()) },
            temporary,
            routes: self.routes.add_all(limit.routes.iter().flatten().map(String::as_str)),
            except: self.routes.add_all(limit.except.iter().map(String::as_str)),
            when,
            base,
            plans,
            overrides: None,
            written: Box::new(limit),
        });
        place
    }

    fn add_overrides(&mut self, overrides: &[&Override], places: &HashMap<String, u32>) {
        // Thousands of overrides tend to share a few rates, and so their gauges.
        let mut tiers = HashMap::default();
        for change in overrides {
            self.note_use(change.matching.attributes());
            let mut covers = |helps| {
                let effect = if helps { Effect::Privileges } else { Effect::Restricts };
                Condition::new(&change.matching, change.routes.as_deref(), effect, &mut self.routes)
            };
            if let (Some(name), Some(rate)) = (&change.limit, change.rate)
                && let Some(&place) = places.get(name)
            {
                let CompiledLimit { written, overrides, .. } = &mut self.limits[place as usize];
                let tier = (tiers.entry((place, rate)))
                    .or_insert_with(|| self.gauges.add(written, place, name, rate));
                let helps = rate.generosity() > written.allowance().generosity();
                overrides.get_or_insert_default().add(tier.clone(), covers(helps));
            }
            if change.changes_failure_handling() {
                let label = change.limit.clone().or_else(|| change.rate.map(|_| label_of(change)));
                let Override { on_failure, degraded_share, .. } = **change;
                let limit = label.and_then(|label| places.get(&label).copied());
                let helps =
                    matches!(on_failure, Some(OnFailure::Allow | OnFailure::AllowPercent(_)));
                let handling = FailureOverride { limit, on_failure, degraded_share };
                self.failure_overrides.add(handling, covers(helps));
            }
        }
    }

    fn slot(&mut self, attribute: &Attribute, limit: &Limit) -> Slot {
        match attribute {
            Attribute::ApiKey => NO_SLOT,
            Attribute::Route if limit.routes.is_some() => NO_SLOT,
            _ => self.slots.iter().position(|known| known == attribute).unwrap_or_else(|| {
                self.slots.push(attribute.clone());
                self.slots.len() - 1
            }),
        }
    }

    fn note_use<'a>(&mut self, attributes: impl IntoIterator<Item = &'a Attribute>) {
        for attribute in attributes {
            self.used.insert(attribute.clone());
            if *attribute == Attribute::Network {
                self.used.insert(Attribute::Ip);
            }
        }
    }
}

/// The policy's limits and the temporary ones, narrowest first.
fn limits_in_order(policy: &Policy, overrides: &[&Override]) -> Vec<Labelled> {
    let mut labels = HashSet::default();
    let newest_first = overrides.iter().rev().filter_map(|change| {
        let (limit, label) = (change.temporary_limit()?, label_of(change));
        labels.insert(label.clone()).then_some((label, limit, Origin::Override))
    });
    let own =
        policy.limits().iter().map(|limit| (limit.name.clone(), limit.clone(), Origin::Policy));
    let mut limits: Vec<_> = own.chain(newest_first).collect();
    limits
        .sort_by_cached_key(|(_, limit, _)| limit.per.iter().map(breadth).min().unwrap_or(u8::MAX));
    limits
}

/// Leaves out the name and the rate, so that a newer override takes an older one's buckets over.
fn label_of(change: &Override) -> String {
    let per = change.per.as_deref().unwrap_or_default();
    serde_json::json!([change.matching, change.routes, per]).to_string()
}

/// Roughly how many callers share one value.
fn breadth(attribute: &Attribute) -> u8 {
    match attribute {
        Attribute::ApiKey | Attribute::User | Attribute::Ip | Attribute::Custom(_) => 0,
        Attribute::Tenant | Attribute::Network => 1,
        Attribute::Plan | Attribute::Route | Attribute::Method => 2,
    }
}

fn is_supplied_by_the_app(attribute: &Attribute) -> bool {
    !matches!(attribute, Attribute::Ip | Attribute::Network | Attribute::Method | Attribute::Route)
}

/// The policy's limit that a temporary one goes with when layers split the limits between them.
///
/// Exactly one layer must charge it, and one that knows its attributes. That is the layer of a
/// limit that needs them too, else of any limit that stands behind authentication.
fn host(policy: &Policy, temporary: &Limit) -> Option<String> {
    fn needs(limit: &Limit) -> impl Iterator<Item = &Attribute> {
        let named = limit.when.attributes();
        limit.per.iter().chain(named).filter(|attribute| is_supplied_by_the_app(attribute))
    }
    let mut hosts = (policy.limits().iter())
        .filter(|limit| limit.routes.as_ref().is_none_or(|routes| !routes.is_empty()));
    let knows_all = |host: &&Limit| needs(temporary).all(|need| needs(host).any(|has| has == need));
    let signed_in = |host: &&Limit| needs(host).any(|need| *need != Attribute::ApiKey);
    let host = (hosts.clone().find(knows_all))
        .or_else(|| hosts.clone().find(signed_in))
        .or_else(|| hosts.next_back());
    host.map(|host| host.name.clone())
}

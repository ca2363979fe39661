//! A [`Match`], compiled so that trying it on a request is quick.

use super::{
    request::Request,
    routes::{self, RouteId, Routes},
};
use crate::{
    Attribute, Digest,
    policy::{Cidr, Match, Method, Value},
};

/// Whether meeting a condition helps or hinders the caller. An odd spelling of a path never helps.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Restricts,
    Privileges,
}

/// What a request must have: something from each clause.
pub(super) struct Condition(pub(super) Vec<Clause>);

impl Condition {
    /// Requests that match and, if there are `on_routes`, meet one of them.
    pub(super) fn new(
        matching: &Match,
        on_routes: Option<&[String]>,
        effect: Effect,
        routes: &mut Routes,
    ) -> Self {
        let mut clauses: Vec<_> = (matching.clauses())
            .map(|(attribute, values)| Clause::new(attribute, values, effect, routes))
            .collect();
        if let Some(texts) = on_routes {
            clauses.push(Clause::Routes(routes.add_all(texts.iter().map(String::as_str)), effect));
        }
        Self(clauses)
    }

    #[inline]
    pub(super) fn holds(&self, request: &Request<'_>) -> bool {
        self.0.iter().all(|clause| clause.holds(request))
    }
}

/// A request has one of these values. Each list is sorted.
pub(super) enum Clause {
    Keys(Vec<Digest>),
    Texts(Attribute, Vec<Box<[u8]>>),
    /// No two overlap.
    Ranges(Vec<Cidr>),
    Routes(Box<[RouteId]>, Effect),
    Methods(Vec<Method>),
}

impl Clause {
    fn new(attribute: &Attribute, values: &[Value], effect: Effect, routes: &mut Routes) -> Self {
        let texts = values.iter().filter_map(Value::as_text);
        match attribute {
            Attribute::ApiKey => Self::Keys(sorted(values.iter().filter_map(Value::as_key))),
            Attribute::Ip | Attribute::Network => {
                let mut ranges = values.iter().filter_map(Value::as_range).collect();
                Cidr::make_disjoint(&mut ranges);
                Self::Ranges(ranges)
            }
            Attribute::Route => Self::Routes(routes.add_all(texts), effect),
            Attribute::Method => Self::Methods(sorted(texts.filter_map(|text| text.parse().ok()))),
            _ => Self::Texts(attribute.clone(), sorted(texts.map(|text| text.as_bytes().into()))),
        }
    }

    fn holds(&self, request: &Request<'_>) -> bool {
        let identity = request.identity;
        match self {
            Self::Keys(keys) => (identity.digest(&Attribute::ApiKey))
                .is_some_and(|key| keys.binary_search(&key).is_ok()),
            Self::Texts(attribute, texts) => (identity.value(attribute))
                .is_some_and(|value| texts.binary_search_by(|text| (**text).cmp(value)).is_ok()),
            Self::Ranges(ranges) => {
                identity.client_ip().is_some_and(|ip| Cidr::any_contains(ranges, ip))
            }
            Self::Routes(ids, Effect::Restricts) => {
                routes::among(request.hits, ids).next().is_some()
            }
            Self::Routes(ids, Effect::Privileges) => routes::surely_meets(request.hits, ids),
            Self::Methods(methods) => (identity.value(&Attribute::Method).and_then(Method::of))
                .is_some_and(|method| methods.contains(&method)),
        }
    }
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

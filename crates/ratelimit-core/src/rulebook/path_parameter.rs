//! Reads a `path:NAME` source where no router has matched the request.

use std::fmt;

use percent_encoding::percent_decode;

use super::routes::{RouteId, Routes};
use crate::policy::{Pattern, Policy};

/// One parameter of a policy's own route patterns, such as `org` in `/orgs/{org}/{*rest}`.
pub struct PathParameter {
    routes: Routes,
    places: foldhash::HashMap<RouteId, Vec<Place>>,
}

/// Where a pattern has the parameter.
#[derive(PartialEq)]
struct Place {
    segment: usize,
    prefix_bytes: usize,
    catch_all: bool,
}

impl PathParameter {
    /// The parameter called `name` in any `routes`, `except` or `[[route]]` of `policy`.
    pub fn new(policy: &Policy, name: &str) -> Self {
        let limits = policy.limits().iter();
        let texts = (limits.flat_map(|limit| limit.routes.iter().flatten().chain(&limit.except)))
            .chain(policy.routes().iter().flat_map(|rule| &rule.routes));
        let mut this = Self { routes: Routes::default(), places: Default::default() };
        for pattern in texts.filter_map(|text| text.parse::<Pattern>().ok()) {
            for (at, segment) in pattern.segments.iter().enumerate() {
                let Some(parameter) = segment.parameter.as_ref().filter(|it| it.name == name)
                else {
                    continue;
                };
                let prefix_bytes = percent_decode(segment.text.as_bytes()).count();
                let place = Place { segment: at, prefix_bytes, catch_all: parameter.catch_all };
                let places = this.places.entry(this.routes.add(&pattern)).or_default();
                if !places.contains(&place) {
                    places.push(place);
                }
            }
        }
        this
    }

    /// Whether no pattern has the parameter, so that only a router can supply it.
    pub fn is_absent(&self) -> bool {
        self.places.is_empty()
    }

    /// Its distinct decoded values in `path`. Two or more mean that routers would disagree.
    pub fn values(&self, path: &str) -> Vec<Vec<u8>> {
        let mut values = Vec::new();
        self.routes.for_each_match(path.as_bytes(), |read, hit, _| {
            for place in self.places.get(&hit.route).into_iter().flatten() {
                let pieces = place.segment + if place.catch_all { 2 } else { 3 };
                let text = read.splitn(pieces, |byte| *byte == b'/').nth(place.segment + 1);
                let value: Vec<_> =
                    percent_decode(text.unwrap_or_default()).skip(place.prefix_bytes).collect();
                if !value.is_empty() && !values.contains(&value) {
                    values.push(value);
                }
            }
        });
        values
    }
}

impl fmt::Debug for PathParameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PathParameter").finish_non_exhaustive()
    }
}

//! Finds every pattern that a path meets, in time that does not grow with their number.
//!
//! A router picks one winner and refuses patterns that overlap. Limits overlap on purpose, so this
//! tree follows every branch that fits.

use foldhash::HashMap;
use percent_encoding::{CONTROLS, utf8_percent_encode};
use smallvec::SmallVec;

use super::spelling::{self, AS_SENT, EVERY, Readings};
use crate::{
    Digest,
    policy::{Method, Pattern, pattern::Segment},
};

/// A pattern's place in [`Routes`]. Patterns that differ only in parameter names share one.
pub(super) type RouteId = u32;

/// A pattern that a request meets, and under which readings of its path.
#[derive(Debug, Clone, Copy)]
pub(super) struct Hit {
    pub(super) route: RouteId,
    pub(super) readings: Readings,
}

/// The patterns that a request meets, most specific first.
pub(super) type Hits = SmallVec<[Hit; 8]>;

pub(super) struct Route {
    pub(super) text: String,
    /// The value of the `route` attribute.
    pub(super) digest: Digest,
    /// Sorts the more specific of two patterns first.
    precedence: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Routes {
    root: Node,
    routes: Vec<Route>,
    by_shape: HashMap<String, RouteId>,
}

#[derive(Default)]
struct Node {
    literals: HashMap<Text, Node>,
    wildcards: Vec<Wildcard>,
    ends: SmallVec<[End; 2]>,
}

/// Held inline, so that a large tree costs fewer cache misses.
type Text = SmallVec<[u8; 16]>;

/// A pattern that ends at a node, and the method that it asks for.
type End = (Hit, Option<Method>);

struct Wildcard {
    prefix: Text,
    catch_all: bool,
    next: Node,
}

impl Routes {
    /// Adds each pattern that is new, and gives the ids of all, sorted.
    pub(super) fn add_all<'a>(
        &mut self,
        texts: impl IntoIterator<Item = &'a str>,
    ) -> Box<[RouteId]> {
        let patterns = texts.into_iter().filter_map(|text| text.parse().ok());
        let mut ids: Vec<_> = patterns.map(|pattern| self.add(&pattern)).collect();
        ids.sort_unstable();
        ids.dedup();
        ids.into()
    }

    pub(super) fn add(&mut self, pattern: &Pattern) -> RouteId {
        let shape = pattern.shape();
        if let Some(known) = self.by_shape.get(&shape) {
            return *known;
        }
        let route = self.routes.len() as RouteId;
        let as_sent = |text: &str| utf8_percent_encode(text, CONTROLS).to_string().into_bytes();
        self.root.descend(&pattern.segments, as_sent).end(route, AS_SENT, pattern.method);
        let tidied = match pattern.segments.as_slice() {
            [rest @ .., last] if !rest.is_empty() && *last == Segment::default() => rest,
            all => all,
        };
        let decoded = |text: &str| spelling::decode(text.as_bytes(), false).to_vec();
        self.root.descend(tidied, decoded).end(route, !AS_SENT, pattern.method);

        let mut precedence: Vec<_> = pattern.segments.iter().flat_map(vagueness).collect();
        precedence.extend([0, pattern.method.is_none().into()]);
        precedence.extend(shape.bytes());
        let (text, digest) = (pattern.to_string(), Digest::of(shape.as_bytes()));
        self.routes.push(Route { text, digest, precedence });
        self.by_shape.insert(shape, route);
        route
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.routes.is_empty()
    }

    #[inline]
    pub(super) fn get(&self, id: RouteId) -> &Route {
        &self.routes[id as usize]
    }

    /// Puts the patterns that this request meets in `hits`.
    pub(super) fn find(&self, method: Option<&[u8]>, path: &[u8], hits: &mut Hits) {
        self.for_each_match(path, |_, hit, wanted| {
            if wanted.is_some() && wanted != method.and_then(Method::of) {
                return;
            }
            match hits.iter_mut().find(|known| known.route == hit.route) {
                Some(known) => known.readings |= hit.readings,
                None => hits.push(hit),
            }
        });
        if hits.len() > 1 {
            hits.sort_unstable_by_key(|hit| &self.get(hit.route).precedence);
        }
    }

    /// Calls `visit` with each reading of `path` and each pattern that it meets, with its method.
    #[inline]
    pub(super) fn for_each_match(
        &self,
        path: &[u8],
        mut visit: impl FnMut(&[u8], Hit, Option<Method>),
    ) {
        spelling::for_each_reading(path, |read, readings| {
            self.root.walk(read, &mut |(end, method): End| {
                if end.readings & readings != 0 {
                    visit(read, Hit { readings: end.readings & readings, ..end }, method);
                }
            });
        });
    }
}

/// Whether, among `hits`, one of `routes` is met however the path is read.
#[inline]
pub(super) fn surely_meets(hits: &[Hit], routes: &[RouteId]) -> bool {
    among(hits, routes).fold(0, |readings, hit| readings | hit.readings) == EVERY
}

/// The hits on any of `routes`, which are sorted.
#[inline]
pub(super) fn among<'a>(hits: &'a [Hit], routes: &'a [RouteId]) -> impl Iterator<Item = &'a Hit> {
    hits.iter().filter(|hit| routes.binary_search(&hit.route).is_ok())
}

/// Text is more specific than a parameter, that than a catch-all, and a long prefix than a short.
fn vagueness(segment: &Segment) -> [u8; 2] {
    match &segment.parameter {
        None => [1, 0],
        Some(parameter) => {
            [2 + u8::from(parameter.catch_all), !(segment.text.len().min(255) as u8)]
        }
    }
}

impl Node {
    fn descend(&mut self, segments: &[Segment], spell: impl Fn(&str) -> Vec<u8>) -> &mut Self {
        segments.iter().fold(self, |node, segment| {
            let text = Text::from_slice(&spell(&segment.text));
            let Some(parameter) = &segment.parameter else {
                return node.literals.entry(text).or_default();
            };
            let catch_all = parameter.catch_all;
            let same = |known: &Wildcard| known.prefix == text && known.catch_all == catch_all;
            let at = node.wildcards.iter().position(same).unwrap_or_else(|| {
                node.wildcards.push(Wildcard { prefix: text, catch_all, next: Self::default() });
                node.wildcards.len() - 1
            });
            &mut node.wildcards[at].next
        })
    }

    fn end(&mut self, route: RouteId, readings: Readings, method: Option<Method>) {
        match self.ends.last_mut() {
            Some((last, _)) if last.route == route => last.readings |= readings,
            _ => self.ends.push((Hit { route, readings }, method)),
        }
    }

    /// Follows `path`, which is empty or starts at a slash.
    fn walk(&self, path: &[u8], visit: &mut impl FnMut(End)) {
        let [b'/', rest @ ..] = path else {
            return self.ends.iter().filter(|_| path.is_empty()).copied().for_each(visit);
        };
        let end = rest.iter().position(|byte| *byte == b'/').unwrap_or(rest.len());
        let (segment, after) = rest.split_at(end);
        if let Some(next) = self.literals.get(segment) {
            next.walk(after, visit);
        }
        for Wildcard { prefix, catch_all, next } in &self.wildcards {
            // As in axum, a parameter can be empty only in the middle of a path.
            if rest.len() > prefix.len() && (prefix.is_empty() || segment.starts_with(prefix)) {
                next.walk(if *catch_all { b"" } else { after }, visit);
            }
        }
    }
}

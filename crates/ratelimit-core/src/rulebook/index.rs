//! Finds the conditions that a request meets without trying each in turn.
//!
//! A condition is filed under the values of one of its clauses. A request looks its own values up,
//! and only the conditions found there have their other clauses tried.

use foldhash::HashMap;
use ipnet::IpNet;
use prefix_trie::joint::JointPrefixMap;
use smallvec::SmallVec;

use super::{
    condition::{Clause, Condition, Effect},
    request::Request,
    routes::RouteId,
};
use crate::{Attribute, Digest};

/// Places in [`Index::entries`], oldest first.
type Filed = SmallVec<[u32; 2]>;

type ByText = HashMap<Box<[u8]>, Filed>;

/// Values, each under a condition.
pub(super) struct Index<T> {
    /// Each value, with the clauses that finding it here does not prove.
    entries: Vec<(T, Condition)>,
    unfiled: Filed,
    keys: HashMap<Digest, Filed>,
    texts: Vec<(Attribute, ByText)>,
    ranges: JointPrefixMap<IpNet, Filed>,
    routes: HashMap<RouteId, Filed>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            unfiled: Filed::new(),
            keys: HashMap::default(),
            texts: Vec::new(),
            ranges: JointPrefixMap::new(),
            routes: HashMap::default(),
        }
    }
}

impl<T> Index<T> {
    pub(super) fn add(&mut self, value: T, Condition(mut clauses): Condition) {
        let entry = self.entries.len() as u32;
        let crowds = clauses.iter().enumerate().filter_map(|(at, it)| Some((self.crowd(it)?, at)));
        match crowds.min() {
            Some((_, at)) => {
                let clause = clauses.swap_remove(at);
                clauses.extend(self.file(clause, entry));
            }
            None => self.unfiled.push(entry),
        }
        clauses.shrink_to_fit();
        self.entries.push((value, Condition(clauses)));
    }

    /// The most entries that a request with one of the clause's values finds already, and how
    /// common such requests are likely to be. Methods are too few to file under.
    fn crowd(&self, clause: &Clause) -> Option<(usize, u8)> {
        fn most<'a>(lists: impl Iterator<Item = &'a Filed>) -> usize {
            lists.map(Filed::len).max().unwrap_or(0)
        }
        Some(match clause {
            Clause::Keys(keys) => (most(keys.iter().filter_map(|key| self.keys.get(key))), 0),
            Clause::Texts(attribute, texts) => {
                let table = self.texts.iter().find(|(known, _)| known == attribute);
                let commonness = if *attribute == Attribute::Plan { 4 } else { 1 };
                (most(texts.iter().filter_map(|text| table?.1.get(text))), commonness)
            }
            Clause::Ranges(ranges) => {
                (most(ranges.iter().filter_map(|it| self.ranges.get(&it.0))), 2)
            }
            Clause::Routes(ids, _) => (most(ids.iter().filter_map(|id| self.routes.get(id))), 3),
            Clause::Methods(_) => return None,
        })
    }

    /// Files `entry` under the clause's values. Gives the clause back if it must still be tried.
    fn file(&mut self, clause: Clause, entry: u32) -> Option<Clause> {
        match clause {
            Clause::Keys(keys) => {
                keys.into_iter().for_each(|key| self.keys.entry(key).or_default().push(entry));
            }
            Clause::Texts(attribute, texts) => {
                let known = self.texts.iter().position(|(known, _)| *known == attribute);
                let at = known.unwrap_or_else(|| {
                    self.texts.push((attribute, HashMap::default()));
                    self.texts.len() - 1
                });
                let table = &mut self.texts[at].1;
                texts.into_iter().for_each(|text| table.entry(text).or_default().push(entry));
            }
            Clause::Ranges(ranges) => {
                ranges.into_iter().for_each(|it| self.ranges.entry(it.0).or_default().push(entry));
            }
            Clause::Routes(ref ids, effect) => {
                ids.iter().for_each(|id| self.routes.entry(*id).or_default().push(entry));
                return (effect == Effect::Privileges).then_some(clause);
            }
            Clause::Methods(_) => return Some(clause),
        }
        None
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The value added last, of those whose condition `request` meets.
    #[inline]
    pub(super) fn newest(&self, request: &Request<'_>) -> Option<&T> {
        if self.is_empty() { None } else { self.newest_such(request, |_| true) }
    }

    /// The same, among the values that are `wanted`.
    pub(super) fn newest_such(
        &self,
        request: &Request<'_>,
        wanted: impl Fn(&T) -> bool,
    ) -> Option<&T> {
        let mut newest = None;
        self.for_each_list(request, |list| {
            let mut newer = list.iter().rev().take_while(|entry| Some(**entry) > newest);
            let found = newer.find(|entry| self.met(**entry, request).is_some_and(&wanted));
            newest = found.copied().or(newest);
        });
        newest.map(|entry| &self.entries[entry as usize].0)
    }

    /// Calls `visit` with each value whose condition `request` meets, perhaps more than once.
    #[inline]
    pub(super) fn for_each(&self, request: &Request<'_>, mut visit: impl FnMut(&T)) {
        self.for_each_list(request, |list| {
            list.iter().filter_map(|entry| self.met(*entry, request)).for_each(&mut visit);
        });
    }

    #[inline]
    fn met(&self, entry: u32, request: &Request<'_>) -> Option<&T> {
        let (value, rest) = &self.entries[entry as usize];
        rest.holds(request).then_some(value)
    }

    #[inline]
    fn for_each_list(&self, request: &Request<'_>, mut visit: impl FnMut(&Filed)) {
        let identity = request.identity;
        visit(&self.unfiled);
        if let Some(list) = identity.digest(&Attribute::ApiKey).and_then(|key| self.keys.get(&key))
        {
            visit(list);
        }
        (self.texts.iter())
            .filter_map(|(attribute, table)| table.get(identity.value(attribute)?))
            .for_each(&mut visit);
        // Most addresses are in no range, and that is quicker to learn than which ones they are in.
        if !self.ranges.is_empty()
            && let Some(ip) = identity.client_ip().map(IpNet::from)
            && self.ranges.is_covered(&ip)
        {
            self.ranges.cover_values(&ip).for_each(&mut visit);
        }
        request.hits.iter().filter_map(|hit| self.routes.get(&hit.route)).for_each(visit);
    }
}

//! A set of records, and which of them are obsolete.
//!
//! Every instance drops records by the same rules, so two that have seen the same ones hold the
//! same ones, in whatever order they came.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    Id, LiveRule, MAX_RULES, MAX_VERSIONS, Time,
    record::{Key, Kind, Record, Revision},
};

const MAX_RESETS: usize = 1000;
/// For each kind of record.
const MAX_BYTES: usize = 32 << 20;

#[derive(Debug, Default)]
pub(super) struct Records {
    shelves: [Shelf; Kind::ALL.len()],
    expiries: BTreeSet<(Time, Key)>,
    /// Each ended rule, with the record that ends it.
    ended: BTreeSet<(Id, Id)>,
    /// Counts the changes to what must be in force.
    generation: u64,
}

/// The records of one kind, each with its stored size.
#[derive(Debug, Default)]
struct Shelf {
    by_id: BTreeMap<Id, (Arc<Record>, usize)>,
    bytes: usize,
}

impl Records {
    pub(super) fn get(&self, Key(kind, id): Key) -> Option<&Arc<Record>> {
        self.shelf(kind).by_id.get(&id).map(|(record, _)| record)
    }

    pub(super) fn size_of(&self, Key(kind, id): Key) -> usize {
        self.shelf(kind).by_id.get(&id).map_or(0, |(_, bytes)| *bytes)
    }

    /// Oldest first.
    pub(super) fn of_kind(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Arc<Record>> {
        self.shelf(kind).by_id.values().map(|(record, _)| record)
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Key> {
        Kind::ALL.into_iter().flat_map(|kind| self.of_kind(kind)).map(|record| record.key())
    }

    /// Oldest first.
    pub(super) fn rules(&self) -> impl DoubleEndedIterator<Item = &LiveRule> {
        self.of_kind(Kind::Rule).filter_map(|record| record.as_rule())
    }

    /// Oldest first, each with its version: its own number, unless a merge has taken that.
    pub(super) fn history(&self) -> Vec<(u64, &Revision)> {
        let revisions = self.of_kind(Kind::Policy).filter_map(|record| record.as_revision());
        let numbered = revisions.scan(0_u64, |version, revision| {
            *version = revision.number.max(version.saturating_add(1));
            Some((*version, revision))
        });
        numbered.collect()
    }

    pub(super) fn count(&self, kind: Kind) -> usize {
        self.shelf(kind).by_id.len()
    }

    pub(super) fn bytes(&self, kind: Kind) -> usize {
        self.shelf(kind).bytes
    }

    pub(super) fn has_room_for_a_rule(&self, bytes: usize) -> bool {
        self.count(Kind::Rule) < MAX_RULES && self.bytes(Kind::Rule) + bytes <= MAX_BYTES
    }

    pub(super) fn generation(&self) -> u64 {
        self.generation
    }

    pub(super) fn next_expiry(&self) -> Option<Time> {
        self.expiries.first().map(|(time, _)| *time)
    }

    /// An id that is newer than all others of its kind, whatever their writers' clocks said.
    pub(super) fn new_id(&self, kind: Kind, now: Time) -> Id {
        let newest = self.shelf(kind).by_id.last_key_value().map_or(0, |(id, _)| id.at + 1);
        Id::new(now.as_micros().max(newest))
    }

    /// Adds a record that is not here yet. Returns those that are now obsolete, perhaps itself.
    pub(super) fn add(&mut self, record: Arc<Record>, bytes: usize, now: Time) -> Vec<Key> {
        let key @ Key(kind, id) = record.key();
        let is_ended = self.ended.range((id, Id::FIRST)..).next().is_some_and(|end| end.0 == id);
        if is_ended || record.expires_at().is_some_and(|time| time <= now) {
            return vec![key];
        }
        let mut obsolete = Vec::new();
        if let Record::End { rule, .. } = *record {
            self.ended.insert((rule, id));
            obsolete.extend(self.remove(Key(Kind::Rule, rule)));
        }
        self.expiries.extend(record.expires_at().map(|time| (time, key)));
        self.generation += u64::from(matches!(kind, Kind::Rule | Kind::Policy));
        let shelf = &mut self.shelves[kind as usize];
        shelf.by_id.insert(id, (record, bytes));
        shelf.bytes += bytes;
        while let Some(surplus) = self.surplus(kind) {
            obsolete.extend(self.remove(Key(kind, surplus)));
        }
        obsolete
    }

    /// Drops and returns the records whose time is up.
    pub(super) fn expire(&mut self, now: Time) -> Vec<Key> {
        let due = self.expiries.iter().take_while(|(time, _)| *time <= now);
        let due: Vec<_> = due.map(|(_, key)| *key).collect();
        due.into_iter().filter_map(|key| self.remove(key)).collect()
    }

    /// The next record to go, of a kind that has too many. No rule goes: new ones are refused.
    fn surplus(&self, kind: Kind) -> Option<Id> {
        let shelf = self.shelf(kind);
        let exceeds = |most| shelf.by_id.len() > most || shelf.bytes > MAX_BYTES;
        let oldest = shelf.by_id.keys().next().copied();
        match kind {
            Kind::End => oldest.filter(|_| exceeds(MAX_RULES)),
            Kind::Reset => oldest.filter(|_| exceeds(MAX_RESETS)),
            Kind::Rule => None,
            Kind::Policy => {
                let history: Vec<_> = self.history().into_iter().map(|(_, r)| r).collect();
                // An instance that found the store empty by mischance must not replace the policy.
                let late_seed = history.iter().skip(1).find(|revision| revision.number == 1);
                let stable = history.iter().rfind(|revision| revision.canary.is_none());
                let unused = history.split_last()?.1.iter().find(|revision| {
                    exceeds(MAX_VERSIONS) && stable.is_none_or(|stable| stable.id != revision.id)
                });
                late_seed.or(unused).map(|revision| revision.id)
            }
        }
    }

    fn remove(&mut self, key @ Key(kind, id): Key) -> Option<Key> {
        let shelf = &mut self.shelves[kind as usize];
        let (record, bytes) = shelf.by_id.remove(&id)?;
        shelf.bytes -= bytes;
        if let Some(time) = record.expires_at() {
            self.expiries.remove(&(time, key));
        }
        if let Record::End { rule, .. } = *record {
            self.ended.remove(&(rule, id));
        }
        self.generation += u64::from(matches!(kind, Kind::Rule | Kind::Policy));
        Some(key)
    }

    fn shelf(&self, kind: Kind) -> &Shelf {
        &self.shelves[kind as usize]
    }
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

    use super::*;
    use crate::{
        Digest,
        control::{Why, record::Canary},
        policy::Match,
        rules::Rule,
    };

    fn id(at: u64) -> Id {
        Id { at, chance: 0 }
    }

    fn rule(at: u64, expires_at: Option<u64>) -> Record {
        let (rule, why) = (Rule::Block(Match::new()), Why::new("ops", "test"));
        Record::Rule(LiveRule { id: id(at), rule, why, expires_at: expires_at.map(Time::new) })
    }

    fn revision(at: u64, number: u64, is_canary: bool) -> Record {
        Record::Policy(Revision {
            id: id(at),
            number,
            why: Why::new("ops", "test"),
            canary: is_canary.then_some(Canary { percent: 10, up_to: 0 }),
            digest: Digest::of(b""),
            toml: String::new(),
        })
    }

    fn merged(records: &[Record]) -> Records {
        let mut set = Records::default();
        records.iter().for_each(|record| drop(set.add(record.clone().into(), 1, Time::new(100))));
        set
    }

    #[test]
    fn the_order_of_arrival_changes_nothing() {
        let end = Record::End { id: id(9), rule: id(2), until: Time::new(500) };
        let mut records = vec![rule(1, None), rule(2, None), end, rule(3, Some(100))];
        // Two writers both made version 2, and an instance seeded a store that had lost its data.
        let versions = [(10, 1), (11, 2), (12, 2), (13, 1), (14, 4)];
        records.extend(versions.map(|(at, number)| revision(at, number, false)));
        for seed in 0..200 {
            records.shuffle(&mut StdRng::seed_from_u64(seed));
            let set = merged(&records);
            assert_eq!(set.rules().map(|rule| rule.id.at).collect::<Vec<_>>(), [1]);
            let history: Vec<_> = set.history().iter().map(|(n, r)| (*n, r.id.at)).collect();
            assert_eq!(history, [(1, 10), (2, 11), (3, 12), (4, 14)]);
        }
    }

    #[test]
    fn the_history_is_capped_but_keeps_the_version_behind_the_canaries() {
        let records: Vec<_> = (1..200).map(|n| revision(n, n, n > 3)).collect();
        let set = merged(&records);
        let versions: Vec<_> = set.history().iter().map(|(version, _)| *version).collect();
        assert_eq!((versions.len(), versions[0], versions.last()), (MAX_VERSIONS, 3, Some(&199)));
    }

    #[test]
    fn ends_are_capped_by_their_own_age() {
        let end = |at, rule| Record::End { id: id(at), rule: id(rule), until: Time::new(500) };
        let mut records: Vec<_> =
            (10..10 + MAX_RULES as u64).map(|n| end(2 * n, 2 * n - 1)).collect();
        records.extend([end(1 << 40, 1), rule(1, None)]);
        let set = merged(&records);
        assert_eq!((set.count(Kind::End), set.count(Kind::Rule)), (MAX_RULES, 0));
    }
}

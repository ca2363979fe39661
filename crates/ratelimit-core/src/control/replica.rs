//! An instance's own copy of a document, and how each of the store's copies differs from it.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    MAX_RULES, Time,
    coordination::{Changes, FETCH_BYTES, KeyChange, MAX_COPIES},
    record::{Key, Record},
    records::Records,
    stored::{self, Unreadable},
};

/// Records to a call: few enough not to hold up the checks on the same connection.
pub(super) const PAGE: usize = 200;

#[derive(Debug, Default)]
pub(super) struct Replica {
    records: Records,
    /// None until a copy has answered.
    mirrors: [Option<Mirror>; MAX_COPIES],
}

#[derive(Debug, Default)]
struct Mirror {
    version: u64,
    /// Here and not there.
    lacks: BTreeSet<Key>,
    /// There and not yet here.
    unread: BTreeSet<Key>,
    /// Perhaps there, and obsolete.
    garbage: BTreeSet<Key>,
    /// There, and neither copied nor removed: it may be a newer release's.
    unreadable: BTreeSet<String>,
}

/// What to send to a copy.
#[derive(Debug)]
pub(super) struct Repair {
    pub(super) add: Vec<Arc<Record>>,
    pub(super) remove: Vec<Key>,
}

impl Replica {
    pub(super) fn records(&self) -> &Records {
        &self.records
    }

    /// Takes in a record of this stored size. False if it was known, or is obsolete.
    pub(super) fn admit(&mut self, record: Arc<Record>, bytes: usize, now: Time) -> bool {
        let key = record.key();
        if self.records.get(key).is_some() {
            return false;
        }
        for mirror in self.mirrors.iter_mut().flatten() {
            if !mirror.unread.remove(&key) {
                mirror.lacks.insert(key);
            }
        }
        let obsolete = self.records.add(record, bytes, now);
        self.discard(&obsolete);
        !obsolete.contains(&key)
    }

    /// Takes in a record that this instance has made.
    pub(super) fn write(&mut self, record: Record, now: Time) {
        let bytes = stored::encode(&record).len();
        self.admit(Arc::new(record), bytes, now);
    }

    pub(super) fn expire(&mut self, now: Time) {
        let expired = self.records.expire(now);
        self.discard(&expired);
    }

    fn discard(&mut self, keys: &[Key]) {
        for mirror in self.mirrors.iter_mut().flatten() {
            for key in keys {
                mirror.lacks.remove(key);
                mirror.garbage.insert(*key);
            }
        }
    }

    /// The version of a copy, as far as its changes were taken in.
    pub(super) fn version_of(&self, copy: usize) -> Option<u64> {
        self.mirrors[copy].as_ref().map(|mirror| mirror.version)
    }

    /// Takes in a copy's changes since [`version_of`](Self::version_of).
    pub(super) fn note_changes(&mut self, copy: usize, changes: Changes) {
        let mirror = self.mirrors[copy].get_or_insert_default();
        if changes.from_scratch {
            *mirror = Mirror { lacks: self.records.keys().collect(), ..Mirror::default() };
        }
        mirror.version = changes.version;
        for change in changes.keys {
            let (KeyChange::Added(name) | KeyChange::Removed(name)) = &change;
            let key = name.parse().ok().map(|key| (key, self.records.get(key).is_some()));
            match (change, key) {
                (KeyChange::Added(_), Some((key, true))) => mirror.lacks.remove(&key),
                (KeyChange::Added(_), Some((key, false))) => mirror.unread.insert(key),
                (KeyChange::Added(name), None) => mirror.leave_alone(name, Unreadable::Unknown),
                (KeyChange::Removed(_), Some((key, true))) => mirror.lacks.insert(key),
                (KeyChange::Removed(name), key) => {
                    if let Some((key, _)) = key {
                        mirror.unread.remove(&key);
                        mirror.garbage.remove(&key);
                    }
                    mirror.unreadable.remove(&name)
                }
            };
        }
    }

    /// The next keys to fetch from a copy.
    pub(super) fn unread(&self, copy: usize) -> Vec<Key> {
        self.mirrors[copy].iter().flat_map(|mirror| &mirror.unread).take(PAGE).copied().collect()
    }

    /// Notes that a fetch brought no record to admit.
    pub(super) fn skip(&mut self, copy: usize, key: Key, cause: Option<Unreadable>) {
        if let Some(mirror) = &mut self.mirrors[copy] {
            mirror.unread.remove(&key);
            if let Some(cause) = cause {
                mirror.leave_alone(key.to_string(), cause);
            }
        }
    }

    /// The next part of what a copy needs in order to equal this one, newest rules first.
    pub(super) fn repair(&self, copy: usize) -> Option<Repair> {
        let mirror = self.mirrors[copy].as_ref()?;
        let mut bytes = 0;
        let add = mirror.lacks.iter().rev().take(PAGE).map_while(|key| {
            let record = self.records.get(*key).filter(|_| bytes <= FETCH_BYTES)?;
            bytes += self.records.size_of(*key);
            Some(Arc::clone(record))
        });
        let add: Vec<_> = add.collect();
        // Were a rule removed before its end is there, another instance would put it back.
        let removals = if add.len() == mirror.lacks.len() { PAGE } else { 0 };
        let remove: Vec<_> = mirror.garbage.iter().take(removals).copied().collect();
        (!add.is_empty() || !remove.is_empty()).then_some(Repair { add, remove })
    }

    pub(super) fn repaired(&mut self, copy: usize, repair: &Repair) {
        if let Some(mirror) = &mut self.mirrors[copy] {
            repair.add.iter().for_each(|record| _ = mirror.lacks.remove(&record.key()));
            repair.remove.iter().for_each(|key| _ = mirror.garbage.remove(key));
        }
    }

    /// Stops keeping track of a copy that is gone, or has been away for so long that what it must
    /// remove is piling up. It is listed afresh when it returns.
    pub(super) fn lose_sight_of(&mut self, copy: usize, is_gone: bool) {
        self.mirrors[copy].take_if(|mirror| is_gone || mirror.garbage.len() > MAX_RULES);
    }

    /// Whether any copy has the record, or needs it no longer.
    pub(super) fn is_stored(&self, key: Key) -> bool {
        self.mirrors.iter().flatten().any(|mirror| !mirror.lacks.contains(&key))
    }

    pub(super) fn unreadable(&self) -> usize {
        self.mirrors.iter().flatten().map(|mirror| mirror.unreadable.len()).max().unwrap_or(0)
    }
}

impl Mirror {
    fn leave_alone(&mut self, key: String, cause: Unreadable) -> bool {
        if self.unreadable.is_empty() {
            tracing::warn!(?key, %cause, "a record in the store is left alone, and has no effect");
        }
        self.unreadable.insert(key)
    }
}

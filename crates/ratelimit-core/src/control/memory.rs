//! [`Coordination`] for limiters that share a [`MemoryStore`].

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::coordination::{
    BoxStream, Call, Changes, Coordination, Document, Edit, FETCH_BYTES, JOURNAL_CAPACITY,
    KeyChange, LOG_CAPACITY, PRESENCE, Roster,
};
use crate::{
    Clock,
    clock::{Micros, micros},
    store::MemoryStore,
};

/// The one copy that a [`MemoryStore`] keeps.
#[derive(Debug)]
pub(crate) struct Board {
    contents: Mutex<Contents>,
    hints: watch::Sender<()>,
    clock: Clock,
}

#[derive(Debug, Default)]
struct Contents {
    members: BTreeMap<String, Member>,
    documents: HashMap<Document, Records>,
    log: BTreeSet<(Micros, String)>,
}

#[derive(Debug, Default)]
struct Member {
    seen: Micros,
    report: Option<String>,
}

#[derive(Debug, Default)]
struct Records {
    version: u64,
    by_key: BTreeMap<String, String>,
    /// The last edits, newest last.
    journal: VecDeque<Vec<KeyChange>>,
}

impl Board {
    pub(crate) fn new(clock: Clock) -> Self {
        Self { contents: Mutex::default(), hints: watch::Sender::new(()), clock }
    }

    fn call<'a, T>(&'a self, act: impl FnOnce(&mut Contents) -> T + Send + 'a) -> Call<'a, T> {
        Box::pin(async { Ok(act(&mut self.contents.lock())) })
    }

    fn hint(&self) {
        self.hints.send_replace(());
    }
}

impl Contents {
    fn drop_absent(&mut self, now: Micros) {
        self.members.retain(|_, member| member.seen + micros(PRESENCE) > now);
    }

    fn records(&mut self, document: Document) -> &mut Records {
        self.documents.entry(document).or_default()
    }
}

impl Records {
    fn changes(&self, since: Option<u64>) -> Changes {
        let behind = since.and_then(|since| self.version.checked_sub(since));
        let known = behind.and_then(|behind| self.journal.len().checked_sub(behind as usize));
        let keys = match known {
            Some(known) => self.journal.range(known..).flatten().cloned().collect(),
            None => self.by_key.keys().cloned().map(KeyChange::Added).collect(),
        };
        Changes { version: self.version, from_scratch: known.is_none(), keys }
    }

    /// Whether that changed anything.
    fn apply(&mut self, edit: &Edit) -> bool {
        let mut changes = Vec::new();
        for (key, record) in &edit.add {
            if !self.by_key.contains_key(key) {
                self.by_key.insert(key.clone(), record.clone());
                changes.push(KeyChange::Added(key.clone()));
            }
        }
        let removed = edit.remove.iter().filter_map(|key| self.by_key.remove_entry(key));
        changes.extend(removed.map(|(key, _)| KeyChange::Removed(key)));
        if changes.is_empty() {
            return false;
        }
        self.version += 1;
        self.journal.push_back(changes);
        self.journal.drain(..self.journal.len().saturating_sub(JOURNAL_CAPACITY));
        true
    }
}

impl Coordination for MemoryStore {
    fn copies(&self) -> usize {
        1
    }

    fn beat<'a>(&'a self, _: usize, instance: &'a str) -> Call<'a, Roster> {
        self.board.call(|contents| {
            let now = self.board.clock.now();
            contents.drop_absent(now);
            let members = &mut contents.members;
            let joined = !members.contains_key(instance);
            members.entry(instance.to_owned()).or_default().seen = now;
            if joined {
                self.board.hint();
            }
            let all_seen_since = members.values().map(|member| member.seen).min().unwrap_or(now);
            Roster { now, instances: members.len() as u32, joined, all_seen_since }
        })
    }

    fn leave<'a>(&'a self, _: usize, instance: &'a str) -> Call<'a, ()> {
        self.board.call(move |contents| {
            contents.members.remove(instance);
            self.board.hint();
        })
    }

    fn report<'a>(&'a self, _: usize, instance: &'a str, report: &'a str) -> Call<'a, ()> {
        self.board.call(move |contents| {
            if let Some(member) = contents.members.get_mut(instance) {
                member.report = Some(report.to_owned());
            }
        })
    }

    fn reports(&self, _: usize) -> Call<'_, Vec<String>> {
        self.board.call(|contents| {
            contents.drop_absent(self.board.clock.now());
            contents.members.values().filter_map(|member| member.report.clone()).collect()
        })
    }

    fn changes(&self, _: usize, document: Document, since: Option<u64>) -> Call<'_, Changes> {
        self.board.call(move |contents| contents.records(document).changes(since))
    }

    fn fetch<'a>(
        &'a self,
        _: usize,
        document: Document,
        keys: &'a [String],
    ) -> Call<'a, Vec<Option<String>>> {
        self.board.call(move |contents| {
            let (records, mut bytes) = (contents.records(document), 0);
            let found = keys.iter().map_while(|key| {
                let record = (bytes <= FETCH_BYTES).then(|| records.by_key.get(key).cloned())?;
                bytes += record.as_ref().map_or(0, String::len);
                Some(record)
            });
            found.collect()
        })
    }

    fn edit<'a>(&'a self, _: usize, document: Document, edit: &'a Edit) -> Call<'a, bool> {
        self.board.call(move |contents| {
            let records = contents.records(document);
            let is_current = edit.if_version.is_none_or(|version| version == records.version);
            if is_current && records.apply(edit) {
                self.board.hint();
            }
            is_current
        })
    }

    fn append<'a>(&'a self, _: usize, entries: &'a [(Micros, String)]) -> Call<'a, ()> {
        self.board.call(|contents| {
            contents.log.extend(entries.iter().cloned());
            while contents.log.len() > LOG_CAPACITY {
                contents.log.pop_first();
            }
        })
    }

    fn log(&self, _: usize, skip: usize, count: usize) -> Call<'_, Vec<String>> {
        self.board.call(move |contents| {
            contents.log.iter().rev().skip(skip).take(count).map(|(_, e)| e.clone()).collect()
        })
    }

    fn hints(&self) -> BoxStream<'static, ()> {
        let next = |mut hints: watch::Receiver<()>| async {
            hints.changed().await.ok()?;
            Some(((), hints))
        };
        stream::unfold(self.board.hints.subscribe(), next).boxed()
    }
}

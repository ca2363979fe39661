//! The degraded ledger: each outage of a shard, and every request that passed without it.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use smallvec::SmallVec;

use super::{
    Outage, Passed, SubjectKind,
    subject::{Subject, Subjects},
    tally::Tally,
};
use crate::{
    DecidedBy, Decision, Identity,
    clock::Micros,
    store::{Store, StoreError, Tag},
};

const KINDS: [SubjectKind; 3] = [SubjectKind::Tenant, SubjectKind::Route, SubjectKind::Network];
const MOST_OUTAGES: usize = 50;
/// Rows of one kind in one outage. So many subjects are counted exactly.
const MOST_ROWS: usize = 512;
/// Rows of one kind that every outage keeps. Only these show a request id.
const LEAST_ROWS: usize = 10;
/// Further rows for all outages together, which go to those that let most through.
const SPARE_ROWS: usize = 2_000;

/// An outage that may still gain requests.
#[derive(Debug)]
struct Entry {
    outage: Outage,
    is_breaker_open: bool,
    /// The last degraded decision, or change of the breaker.
    latest: Micros,
    /// Each row notes the first request id seen.
    passed: [Tally<Option<Arc<str>>, MOST_ROWS>; KINDS.len()],
}

impl Entry {
    fn is_over(&self, now: Micros) -> bool {
        !self.is_breaker_open && now.abs_diff(self.latest) > Outage::GAP
    }

    fn outage(&self) -> Outage {
        let mut outage = self.outage.clone();
        outage.ended = (!self.is_breaker_open).then_some(self.latest);
        for (kind, tally) in KINDS.into_iter().zip(&self.passed) {
            let mut rows: Vec<_> = tally.rows().collect();
            rows.sort_unstable_by_key(|row| Reverse(row.count));
            let rows = rows.into_iter().take(MOST_ROWS).enumerate().map(|(rank, row)| Passed {
                subject: Arc::clone(&row.subject),
                requests: row.count,
                request_id: row.note.as_ref().filter(|_| rank < LEAST_ROWS).cloned(),
            });
            outage.passed.insert(kind, rows.collect());
        }
        outage
    }
}

#[derive(Debug, Default)]
pub(super) struct Ledger {
    open: BTreeMap<Tag, Entry>,
    closed: Vec<Outage>,
    /// Each shard's last error and its time, for trouble that never opens the breaker.
    errors: BTreeMap<Tag, (StoreError, Micros)>,
    /// Closed outages that are still to be logged.
    unlogged: Vec<Outage>,
}

impl Ledger {
    /// Enters a degraded decision under each shard that failed it, whether or not its breaker is open.
    pub(super) fn record(
        &mut self,
        store: &dyn Store,
        subjects: &Subjects<'_>,
        identity: &Identity,
        decision: &Decision,
        now: Micros,
    ) {
        let mut entered = SmallVec::<[Tag; 8]>::new();
        for check in decision.checks.iter().filter(|it| it.decided_by == DecidedBy::Degraded) {
            let shard = store.shard_of(check.id.tag());
            if entered.contains(&shard) {
                continue;
            }
            entered.push(shard);
            let entry = self.entry(shard, || store.shard_name(shard), now);
            if !decision.is_allowed() {
                entry.outage.refused += 1;
                continue;
            }
            entry.outage.admitted += 1;
            for (kind, tally) in KINDS.into_iter().zip(&mut entry.passed) {
                if let Some(id @ None) = subjects.get(kind).and_then(|it| tally.add(it, 1)) {
                    *id = identity.request_id().map(|id| Subject::Text(id).text());
                }
            }
        }
    }

    pub(super) fn note_error(&mut self, shard: Tag, error: &StoreError, now: Micros) {
        self.errors.insert(shard, (error.clone(), now));
    }

    pub(super) fn breaker_opened(&mut self, shard: Tag, name: &str, cause: &str, now: Micros) {
        let entry = self.entry(shard, || name.to_owned(), now);
        if !entry.outage.breaker_opened {
            entry.outage.cause = cause.to_owned();
        }
        (entry.outage.breaker_opened, entry.is_breaker_open) = (true, true);
    }

    pub(super) fn breaker_closed(&mut self, shard: Tag, now: Micros) {
        if let Some(entry) = self.open.get_mut(&shard) {
            (entry.is_breaker_open, entry.latest) = (false, now);
        }
    }

    /// The shard's outage, begun now unless one has only just been going on.
    fn entry(&mut self, shard: Tag, name: impl FnOnce() -> String, now: Micros) -> &mut Entry {
        self.close_those_over(now);
        let entry = self.open.entry(shard).or_insert_with(|| {
            let error = self.errors.get(&shard).filter(|(_, at)| now.abs_diff(*at) < Outage::GAP);
            let cause = error.map_or("no reply in time".to_owned(), |(error, _)| error.to_string());
            let outage = Outage { shard, name: name(), cause, began: now, ..Outage::default() };
            Entry { outage, is_breaker_open: false, latest: now, passed: Default::default() }
        });
        entry.latest = now;
        entry
    }

    fn close_those_over(&mut self, now: Micros) {
        for (_, entry) in self.open.extract_if(.., |_, entry| entry.is_over(now)) {
            let outage = entry.outage();
            if outage.breaker_opened && self.unlogged.len() < MOST_OUTAGES {
                self.unlogged.push(outage.clone());
            }
            self.closed.push(outage);
            if self.closed.len() > MOST_OUTAGES {
                // Hiccups go first, so that a run of them cannot push a real outage out.
                let hiccup = self.closed[..MOST_OUTAGES].iter().position(|it| !it.breaker_opened);
                self.closed.remove(hiccup.unwrap_or(0));
            }
        }
    }

    /// The outages that have ended since the last call.
    pub(super) fn take_unlogged(&mut self, now: Micros) -> Vec<Outage> {
        self.close_those_over(now);
        std::mem::take(&mut self.unlogged)
    }

    /// Every outage, with only so many rows in all.
    pub(super) fn outages(&mut self, now: Micros) -> Vec<Outage> {
        self.close_those_over(now);
        share_rows(&mut self.closed);
        let mut outages = self.closed.clone();
        outages.extend(self.open.values().map(Entry::outage));
        share_rows(&mut outages);
        outages
    }
}

fn share_rows(outages: &mut [Outage]) {
    let mut largest_first: Vec<_> = outages.iter_mut().collect();
    largest_first.sort_by_key(|outage| Reverse(outage.admitted));
    let mut spare = SPARE_ROWS;
    for rows in largest_first.into_iter().flat_map(|outage| outage.passed.values_mut()) {
        rows.truncate(LEAST_ROWS + spare);
        spare -= rows.len().saturating_sub(LEAST_ROWS);
    }
}

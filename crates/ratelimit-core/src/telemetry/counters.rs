//! One thread's exact counts. Only that thread writes them, so adding takes no atomic operation.

use std::{
    collections::BTreeMap,
    iter,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;

use super::{
    ShardCalls,
    sampling::Countdown,
    series::MOST_LIMITS,
    totals::{DECIDERS, Mark, OUTCOMES, Totals, outcome_index},
};
use crate::{DecidedBy, Decision, clock::micros, gauge::Verdict, store::Tag};

#[derive(Debug, Default)]
struct Count(AtomicU64);

impl Count {
    #[inline]
    fn increment(&self) {
        self.0.store(self.0.load(Relaxed).wrapping_add(1), Relaxed);
    }
}

#[derive(Debug)]
#[repr(align(128))] // Keeps neighbouring threads off each other's cache lines.
pub(super) struct Counters {
    /// For admissions, and for refusals.
    pub(super) countdowns: [Countdown; 2],
    requests: [[Count; DECIDERS.len()]; OUTCOMES.len()],
    limits: Box<[[Count; Mark::COUNT]]>,
    shards: Mutex<BTreeMap<Tag, ShardCalls>>,
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            countdowns: Default::default(),
            requests: Default::default(),
            limits: iter::repeat_with(Default::default).take(MOST_LIMITS).collect(),
            shards: Mutex::default(),
        }
    }
}

impl Counters {
    /// Counts the request once, and once for each limit that had a say. Tells where it was decided.
    #[inline]
    pub(super) fn count(&self, decision: &Decision) -> DecidedBy {
        let series = decision.current.series();
        let unobjected = if decision.is_allowed() { Mark::Admitted } else { Mark::Bystander };
        let (mut decided_by, mut mark) = (DecidedBy::Memory, unobjected);
        // Backwards, so that all of a limit's buckets have been seen on reaching its first.
        for check in decision.checks.iter().rev() {
            decided_by = decided_by.max(check.decided_by);
            if check.verdict != Verdict::Charged {
                mark = mark.max(Mark::of(check.verdict));
            }
            let place = series.of(check);
            if let Some(counts) = self.limits.get(usize::from(place.slot))
                && place.is_first
            {
                counts[mark as usize].increment();
                if check.is_fallback {
                    counts[Mark::Fallback as usize].increment();
                }
                mark = unobjected;
            }
        }
        self.requests[outcome_index(&decision.outcome)][decided_by as usize].increment();
        decided_by
    }

    pub(super) fn count_call(&self, shard: Tag, took: Duration, has_failed: bool) {
        let mut shards = self.shards.lock();
        let calls = shards.entry(shard).or_default();
        calls.latency.record(micros(took), 1);
        calls.errors += u64::from(has_failed);
    }

    pub(super) fn count_timeout(&self, shard: Tag) {
        self.shards.lock().entry(shard).or_default().timeouts += 1;
    }

    pub(super) fn add_to(&self, totals: &mut Totals) {
        let own = self.requests.as_flattened().iter().chain(self.limits.as_flattened());
        for (total, count) in totals.counts_mut().zip(own) {
            *total += count.0.load(Relaxed);
        }
        for (shard, calls) in self.shards.lock().iter() {
            totals.shards.entry(*shard).or_default().add(calls);
        }
    }
}

//! A circuit breaker for each shard, so that a failed one costs no waiting.

use std::{
    fmt::Display,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::{Instant, sleep, timeout};

use super::{fleet::Fleet, view::Due};
use crate::{
    clock::{MILLISECOND, Micros, micros},
    store::{Batch, BucketId, Entry, Meter, Settlement, Store, StoreError, Tag},
};

const FAILURES_TO_OPEN: u32 = 3;
/// When this process stalls, all its waits run out together. That is one failure, not many.
const DISTINCT_EXPIRIES: Micros = 2 * MILLISECOND;
const FIRST_PROBE: Duration = Duration::from_millis(20);
const LONGEST_PROBE_GAP: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
struct Breaker {
    is_open: AtomicBool,
    failures: AtomicU32,
    last_expiry: AtomicU64,
    last_success: AtomicU64,
}

/// The breakers, by each shard's lowest tag.
#[derive(Debug)]
pub(super) struct Breakers {
    shards: Box<[Breaker]>,
    open: AtomicU32,
    max_wait: AtomicU64,
}

impl Default for Breakers {
    fn default() -> Self {
        let shards = Tag::all().map(|_| Breaker::default()).collect();
        Self { shards, open: 0.into(), max_wait: 0.into() }
    }
}

impl Breakers {
    #[inline]
    pub(super) fn any_open(&self) -> bool {
        self.open.load(Relaxed) > 0
    }

    #[inline]
    pub(super) fn is_open(&self, store: &dyn Store, tag: Tag) -> bool {
        self.any_open() && self.shards[store.shard_of(tag).index()].is_open.load(Relaxed)
    }

    pub(super) fn set_max_wait(&self, max_wait: Duration) {
        self.max_wait.store(micros(max_wait), Relaxed);
    }

    pub(super) fn max_wait(&self) -> Duration {
        Duration::from_micros(self.max_wait.load(Relaxed))
    }
}

impl Fleet {
    /// Notes how a call ended. A reply that came too late to use is no sign of health.
    pub(super) fn note_call(
        self: &Arc<Self>,
        tag: Tag,
        took: Duration,
        error: Option<&StoreError>,
    ) {
        let shard = self.store.shard_of(tag);
        self.telemetry.store_called(shard, took, error);
        match error {
            Some(error) => self.note_failure(tag, error),
            None if took > self.breakers.max_wait() => {}
            None => {
                let breaker = &self.breakers.shards[shard.index()];
                breaker.failures.store(0, Relaxed);
                let sent_at = self.clock.now().saturating_sub(micros(took));
                breaker.last_success.store(sent_at, Relaxed);
            }
        }
    }

    /// Notes that a request has waited `max_wait` in vain, from the time `began`.
    pub(super) fn note_expiry(self: &Arc<Self>, tag: Tag, began: Micros) {
        let (shard, now) = (self.store.shard_of(tag), self.clock.now());
        self.telemetry.store_timed_out(shard);
        let Breaker { last_expiry, last_success, .. } = &self.breakers.shards[shard.index()];
        // If a later call was answered in time, the queue was on this side.
        let was_overtaken = (began + 1..=now).contains(&last_success.load(Relaxed));
        if !was_overtaken && now.abs_diff(last_expiry.load(Relaxed)) >= DISTINCT_EXPIRIES {
            last_expiry.store(now, Relaxed);
            self.note_failure(tag, format_args!("no reply within {:?}", self.breakers.max_wait()));
        }
    }

    fn note_failure(self: &Arc<Self>, tag: Tag, cause: impl Display) {
        let shard = self.store.shard_of(tag);
        let breaker = &self.breakers.shards[shard.index()];
        if breaker.failures.fetch_add(1, Relaxed).saturating_add(1) < FAILURES_TO_OPEN
            || breaker.is_open.swap(true, Relaxed)
        {
            return;
        }
        self.breakers.open.fetch_add(1, Relaxed);
        let (name, cause) = (self.store.shard_name(tag), cause.to_string());
        tracing::warn!(shard = name, cause, "the store failed: `on_failure` decides its buckets");
        self.telemetry.outage_began(shard, &name, &cause, self.clock.now());
        self.lanes.wake_all();
        self.spawn(Arc::clone(self).recover(shard, tag));
    }

    /// Probes until the shard is well, closes its breaker, and sends what it is owed.
    async fn recover(self: Arc<Self>, shard: Tag, tag: Tag) {
        let (began, mut gap) = (Instant::now(), FIRST_PROBE);
        loop {
            sleep(gap).await;
            gap = LONGEST_PROBE_GAP.min(gap * 2);
            if self.is_closed() {
                return;
            }
            // The tag that failed may have moved since, and the shard's own may be a healthy node's.
            let is_here = self.store.shard_of(tag) == shard;
            if self.probe(if is_here { tag } else { shard }).await {
                break;
            }
        }
        let breaker = &self.breakers.shards[shard.index()];
        breaker.failures.store(0, Relaxed);
        self.telemetry.outage_ended(shard, self.clock.now());
        breaker.is_open.store(false, Relaxed);
        self.breakers.open.fetch_sub(1, Relaxed);
        let name = self.store.shard_name(shard);
        tracing::info!(shard = name, after = ?began.elapsed(), "the store is back");

        for views in self.views.shards() {
            let now = self.clock.now();
            for view in views.lock().iter_mut().filter(|view| view.owes()) {
                self.schedule(view, Some(Due::Within(10 * MILLISECOND)), now);
            }
            if views.lock().len() > 100 {
                tokio::task::yield_now().await;
            }
        }
    }

    /// A write, since a full or read-only server still answers reads.
    async fn probe(&self, tag: Tag) -> bool {
        let mut name = [0; 12];
        name[0] = tag.0;
        let meter = Meter::token_bucket(1, 1, Duration::from_millis(10));
        let mut entry = Entry::read(BucketId::from_bytes(name), meter);
        entry.settlements.push(Settlement { amount: 1.0, dated: Micros::MAX, capped: true });
        let batch = Batch { instance: self.instance, entries: vec![entry], asks: Vec::new() };
        let patience = self.breakers.max_wait().min(Duration::from_secs(1));
        matches!(timeout(patience, self.store.execute(&batch)).await, Ok(Ok(_)))
    }
}

//! A sharded store at the end of a network that can fail.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use ratelimit_core::store::{Batch, BoxFuture, MemoryStore, Reply, Store, StoreError, Tag};
use tokio::time::sleep;

/// One tick of the paused clock, which a healthy call takes.
const ROUND_TRIP: Duration = Duration::from_millis(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    None,
    /// Connections are refused.
    Dead,
    /// Calls are taken, and never run.
    Frozen,
    /// Calls run, and their replies come this late.
    Slow(Duration),
    /// Calls run, and their replies are lost.
    Cut,
}

#[derive(Debug, Clone)]
pub(crate) struct Network {
    pub(crate) buckets: MemoryStore,
    shards: Arc<Mutex<Vec<Fault>>>,
    calls: Arc<AtomicUsize>,
}

impl Network {
    /// `shards` must divide the number of tags.
    pub(crate) fn new(buckets: MemoryStore, shards: usize) -> Self {
        Self {
            buckets,
            shards: Arc::new(Mutex::new(vec![Fault::None; shards])),
            calls: Arc::default(),
        }
    }

    fn tags_a_shard(&self) -> usize {
        Tag::COUNT / self.shards.lock().len()
    }

    pub(crate) fn set(&self, shard: usize, fault: Fault) {
        self.shards.lock()[shard] = fault;
    }

    pub(crate) fn set_all(&self, fault: Fault) {
        self.shards.lock().fill(fault);
    }

    pub(crate) fn calls(&self) -> usize {
        self.calls.load(Relaxed)
    }
}

impl Store for Network {
    fn execute<'a>(&'a self, batch: &'a Batch) -> BoxFuture<'a, Result<Reply, StoreError>> {
        let tag = batch.entries[0].id.tag();
        assert!(!self.is_partitioned() || batch.entries.iter().all(|entry| entry.id.tag() == tag));
        self.calls.fetch_add(1, Relaxed);
        let shard = tag.index() / self.tags_a_shard();
        let fault = self.shards.lock()[shard];
        Box::pin(async move {
            match fault {
                Fault::Dead => return Err(StoreError::not_applied("connection refused")),
                Fault::Frozen => std::future::pending().await,
                _ => {}
            }
            let reply = self.buckets.execute(batch).await;
            sleep(if let Fault::Slow(delay) = fault { delay } else { ROUND_TRIP }).await;
            if fault == Fault::Cut { Err(StoreError::in_doubt("connection reset")) } else { reply }
        })
    }

    fn is_partitioned(&self) -> bool {
        self.tags_a_shard() < Tag::COUNT
    }

    fn shard_of(&self, tag: Tag) -> Tag {
        Tag((tag.index() - tag.index() % self.tags_a_shard()) as u8)
    }

    fn shard_name(&self, tag: Tag) -> String {
        format!("shard {}", tag.index() / self.tags_a_shard())
    }
}

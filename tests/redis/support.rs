//! Buckets that never refill, so that their use counts the calls that ran.

use std::time::Duration;

use anyhow::Result;
use ratelimit_core::store::{Ask, Batch, BucketId, Claim, Entry, Meter, Store, StoreError, Tag};
use ratelimit_redis::RedisStore;
use ratelimit_testbed::fixture::{Node, wait_until};

pub const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);

/// A tag on each shard of a three-shard cluster.
pub const TAGS: [u8; 3] = [10, 128, 250];

pub async fn connect(url: impl AsRef<str>) -> Result<RedisStore> {
    Ok(RedisStore::builder(url).connect().await?)
}

/// Why `url` is refused.
pub async fn refusal(url: impl AsRef<str>) -> String {
    RedisStore::builder(&url).connect().await.expect_err(url.as_ref()).to_string()
}

pub fn bucket(tag: u8, number: u8) -> BucketId {
    BucketId::from_bytes([tag, number, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0])
}

pub fn entry(id: BucketId, size: u64) -> Entry {
    Entry::read(id, Meter::fixed_window(size, CENTURY))
}

pub fn ask(claims: &[(u16, u32)]) -> Ask {
    claims.iter().map(|&(entry, cost)| Claim { entry, cost: cost.into(), shadow: false }).collect()
}

/// Charges a bucket, and returns its use.
pub async fn charge(store: &RedisStore, id: BucketId, cost: u32) -> Result<u64, StoreError> {
    let entries = vec![entry(id, 1_000_000_000)];
    let batch = Batch { instance: 1, entries, asks: vec![ask(&[(0, cost)])] };
    Ok(store.execute(&batch).await?.standings[0].counter.used as u64)
}

/// Waits until the bucket's shard answers, and returns its use.
pub async fn used(store: &RedisStore, id: BucketId) -> Result<u64> {
    let read = || async {
        Ok(tokio::time::timeout(Duration::from_millis(500), charge(store, id, 0)).await??
            < u64::MAX)
    };
    wait_until("the store answers", read).await?;
    Ok(charge(store, id, 0).await?)
}

/// Waits until the store sends `tag` to `node`.
pub async fn wait_for_route(store: &RedisStore, tag: u8, node: &Node) -> Result<()> {
    let routed = || async { Ok(store.shard_name(Tag(tag)) == node.addr().to_string()) };
    wait_until("the store has found the new primary", routed).await
}

/// Waits until `replica` has all that `primary` has now.
pub async fn replicated(primary: &Node, replica: &Node) -> Result<()> {
    let offset = primary.stat("master_repl_offset").await?;
    let caught_up = || async { Ok(replica.stat("master_repl_offset").await? >= offset) };
    wait_until("the replica has caught up", caught_up).await
}

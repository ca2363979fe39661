//! Both stores keep the contract of `Coordination`.

use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use ratelimit_core::{
    control::coordination::{
        Coordination,
        Document::{Policies, Rules},
        Edit, FETCH_BYTES, JOURNAL_CAPACITY,
        KeyChange::{Added, Removed},
        LOG_CAPACITY,
    },
    store::MemoryStore,
};
use ratelimit_redis::RedisStore;
use ratelimit_testbed::fixture::Redis;

fn add(key: &str, record: &str) -> Edit {
    Edit { add: vec![(key.into(), record.into())], ..Edit::default() }
}

async fn members(store: &impl Coordination, copy: usize) -> Result<()> {
    let first = store.beat(copy, "a").await?;
    assert_eq!((first.instances, first.joined, first.all_seen_since), (1, true, first.now));
    let second = store.beat(copy, "b").await?;
    assert_eq!((second.instances, second.all_seen_since), (2, first.now));
    assert!(!store.beat(copy, "a").await?.joined);

    assert!(store.reports(copy).await?.is_empty());
    store.report(copy, "b", "old").await?;
    store.report(copy, "b", "new").await?;
    store.report(copy, "absent", "never kept").await?;
    assert_eq!(store.reports(copy).await?, ["new"]);
    store.leave(copy, "b").await?;
    assert!(store.reports(copy).await?.is_empty());
    assert_eq!(store.beat(copy, "a").await?.instances, 1);
    Ok(())
}

async fn documents(store: &impl Coordination, copy: usize) -> Result<()> {
    let empty = store.changes(copy, Rules, None).await?;
    assert_eq!((empty.version, empty.from_scratch, empty.keys), (0, true, vec![]));
    store.edit(copy, Rules, &add("a", "first")).await?;
    store.edit(copy, Rules, &add("a", "ignored")).await?;
    let one = store.changes(copy, Rules, None).await?;
    assert_eq!(one.keys, [Added("a".into())]);
    let keys = ["none".into(), "a".into()];
    assert_eq!(store.fetch(copy, Rules, &keys).await?, [None, Some("first".into())]);
    assert_eq!(store.fetch(copy, Policies, &keys).await?, [None, None]);

    let large = "x".repeat(FETCH_BYTES + 1);
    let swap = Edit { if_version: Some(one.version), remove: vec!["a".into()], ..add("b", &large) };
    assert!(store.edit(copy, Rules, &swap).await?);
    assert!(!store.edit(copy, Rules, &swap).await?);
    let two = store.changes(copy, Rules, Some(one.version)).await?;
    assert_eq!((two.from_scratch, two.keys), (false, vec![Added("b".into()), Removed("a".into())]));
    assert_eq!(store.fetch(copy, Rules, &["b".into(), "b".into()]).await?.len(), 1);
    assert!(store.changes(copy, Rules, Some(two.version)).await?.keys.is_empty());
    assert!(store.changes(copy, Rules, Some(two.version + 1)).await?.from_scratch);

    for n in 0..=JOURNAL_CAPACITY {
        store.edit(copy, Rules, &add(&format!("k{n}"), "")).await?;
    }
    let late = store.changes(copy, Rules, Some(two.version)).await?;
    assert_eq!((late.from_scratch, late.keys.len()), (true, JOURNAL_CAPACITY + 2));
    Ok(())
}

async fn log(store: &impl Coordination, copy: usize) -> Result<()> {
    let entries: Vec<_> = (0..LOG_CAPACITY as u64 + 5).map(|n| (n, n.to_string())).collect();
    for page in entries.chunks(500).rev() {
        store.append(copy, page).await?;
    }
    store.append(copy, &entries[LOG_CAPACITY..]).await?;
    assert_eq!(store.log(copy, 1, 2).await?, ["10003", "10002"]);
    assert_eq!(store.log(copy, LOG_CAPACITY - 1, 9).await?, ["5"]);
    Ok(())
}

async fn contract(store: impl Coordination, copies: usize) -> Result<()> {
    assert_eq!(store.copies(), copies);
    let mut hints = store.hints();
    let hinted = tokio::spawn(async move { hints.next().await });
    for copy in 0..copies {
        members(&store, copy).await?;
        documents(&store, copy).await?;
        log(&store, copy).await?;
    }
    assert_eq!(tokio::time::timeout(Duration::from_secs(10), hinted).await??, Some(()));
    Ok(())
}

#[tokio::test]
async fn in_memory() -> Result<()> {
    contract(MemoryStore::default(), 1).await
}

#[tokio::test]
async fn on_a_cluster_with_each_copy_apart() -> Result<()> {
    let redis = Redis::cluster(4).await?;
    contract(RedisStore::builder(redis.url()).connect().await?, 3).await
}

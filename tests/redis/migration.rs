//! Calls on a slot that is moving.

use anyhow::Result;
use futures_util::future::try_join_all;
use ratelimit_core::store::{Batch, Entry, MemoryStore, Micros, Reply, Settlement, Store, Tag};
use ratelimit_redis::slot;
use ratelimit_testbed::fixture::Redis;

use crate::support::{ask, bucket, charge, connect, entry, wait_for_route};

#[tokio::test]
async fn every_caller_gets_its_own_reply_among_redirects() -> Result<()> {
    let redis = Redis::cluster(3).await?;
    let store = connect(redis.url()).await?;

    // Each bucket has its own cost, so its use tells whose reply it is and how often it was charged.
    let round = async |round: u64| {
        let calls = (1..=60).map(|n| charge(&store, bucket([0, 1, 128][n % 3], n as u8), n as u32));
        assert_eq!(try_join_all(calls).await?, Vec::from_iter((1..=60).map(|n| n * round)));
        anyhow::Ok(())
    };
    round(1).await?;
    let migration = redis.begin_migration(slot(Tag(0)), 1).await?;
    for step in 2..=5 {
        migration.move_keys(5).await?;
        redis.node(1).run::<()>("SCRIPT FLUSH").await?;
        round(step).await?;
    }
    migration.finish().await?;
    round(6).await?;
    assert!(redis.node(0).run::<String>("INFO errorstats").await?.contains("ASK"));
    wait_for_route(&store, 0, redis.node(1)).await
}

#[tokio::test]
async fn a_batch_whose_keys_are_scattered_or_new_is_decided_as_a_whole_one_is() -> Result<()> {
    let redis = Redis::cluster(3).await?;
    let (store, model) = (connect(redis.url()).await?, MemoryStore::default());
    let outcome = |reply: Reply| {
        let standings = reply.standings.iter().map(|s| (s.counter.used, s.prepaid));
        (standings.collect::<Vec<_>>(), reply.answers)
    };
    let agree = async |first: u8| {
        let sizes = [30, 7, 12, 40];
        let mut entries = Vec::from_iter((first..).zip(sizes).map(|(n, s)| entry(bucket(0, n), s)));
        entries[0].settlements.push(Settlement { amount: 2.0, dated: Micros::MAX, capped: false });
        entries[3] = Entry { prepay: 3.0, reset: true, ..entries[3].clone() };
        let mut asks = vec![ask(&[(0, 2), (1, 2)]), ask(&[(2, 1)]), ask(&[(2, 3), (1, 3)])];
        asks.push(ask(&[(3, 1), (1, 4)]));
        asks[3][1].shadow = true;
        let batch = Batch { instance: 1, entries, asks };
        assert_eq!(outcome(store.execute(&batch).await?), outcome(model.execute(&batch).await?));
        anyhow::Ok(())
    };

    agree(0).await?;
    let migration = redis.begin_migration(slot(Tag(0)), 2).await?;
    for first in [2, 10, 0] {
        agree(first).await?;
    }
    while migration.move_keys(1).await? > 0 {
        agree(0).await?;
    }
    migration.finish().await?;
    agree(2).await
}

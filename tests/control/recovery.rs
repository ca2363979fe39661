//! A store that has lost some or all of its data is refilled.

use anyhow::Result;
use futures_util::future::try_join_all;
use ratelimit_core::control::Rollout;
use ratelimit_testbed::fixture::{Redis, wait_until};

use crate::{outage::records_on, support::*};

#[tokio::test]
async fn policy_rules_versions_and_audit_come_back_after_a_flush() -> Result<()> {
    let redis = Redis::cluster(3).await?;
    let (fleet, why) = (fleet(&redis.url(), 2).await?, why());
    let added = try_join_all((0..=255).map(|n| fleet[0].add_rule(block(n), None, &why))).await?;
    fleet[0].end_rule(added[0].value.id, &why).await?;
    fleet[0].publish_policy(policy("5/hour"), Rollout::default(), &why).await?;
    let versions = fleet[0].policy_versions();

    try_join_all(redis.nodes().iter().map(|node| node.run::<()>("FLUSHALL"))).await?;
    // This one may well find the store empty, and seed it.
    let early = join(&redis.url()).await?;
    for node in redis.nodes() {
        wait_until("it is refilled", async || Ok(records_on(node, "rule:").await? == 255)).await?;
    }
    wait_until("so is the audit", async || Ok(early.audit_log(999).await.len() == 258)).await?;
    for limiter in fleet.iter().chain([&early]) {
        wait_until("the history is whole", async || Ok(limiter.policy_versions() == versions))
            .await?;
        limiter.shutdown().await;
    }

    let late = join(&redis.url()).await?;
    assert!((1..=255).all(|range| blocks(&late, range)) && !blocks(&late, 0));
    assert_eq!((late.policy_versions(), &*late.policy()), (versions, &policy("5/hour")));
    Ok(())
}

#[tokio::test]
async fn an_old_snapshot_neither_loses_a_rule_nor_brings_one_back() -> Result<()> {
    let redis = Redis::standalone().await?;
    let (node, limiter) = (redis.node(0), join(&redis.url()).await?);
    let ended = limiter.add_rule(block(1), None, &why()).await?.value.id;
    node.run::<()>("SAVE").await?;
    limiter.end_rule(ended, &why()).await?;
    limiter.add_rule(block(2), None, &why()).await?;

    node.restart().await?;
    let counts =
        async || Ok([records_on(node, "rule:").await?, records_on(node, "end:").await?] == [1, 1]);
    wait_until("the store is mended", counts).await?;
    for limiter in [limiter, join(&redis.url()).await?] {
        assert!(blocks(&limiter, 2) && !blocks(&limiter, 1));
    }
    Ok(())
}

#[tokio::test]
async fn a_copy_follows_its_shard_through_resharding() -> Result<()> {
    let redis = Redis::cluster(3).await?;
    let fleet = fleet(&redis.url(), 2).await?;
    fleet[0].add_rule(block(1), None, &why()).await?;
    wait_until("all have it", async || Ok(records_on(redis.node(0), "rule:").await? == 1)).await?;

    let keys: Vec<String> = redis.node(0).run("KEYS *}rules").await?;
    redis.reshard(fred::util::redis_keyslot(keys[0].as_bytes()), 1).await?;
    fleet[1].add_rule(block(2), None, &why()).await?;
    everywhere(&fleet, "both have spread", |l| blocks(l, 1) && blocks(l, 2)).await?;
    wait_until("the shard has a new copy", async || {
        Ok(records_on(redis.node(0), "rule:").await? == 2)
    })
    .await
}

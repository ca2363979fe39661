//! Following the primary when it changes.

use anyhow::Result;
use ratelimit_core::store::{Store, Tag};
use ratelimit_testbed::fixture::{Logs, Proxy, Setup, wait_until};
use tracing::Level;

use crate::support::{TAGS, bucket, charge, connect, replicated, used, wait_for_route};

#[tokio::test]
async fn the_successor_of_a_killed_seed_is_found() -> Result<()> {
    let redis = Setup::cluster(3).replicas().start().await?;
    let store = connect(redis.url()).await?;
    charge(&store, bucket(TAGS[0], 0), 5).await?;
    replicated(redis.node(0), redis.partner(0)).await?;

    redis.node(0).kill().await?;
    assert_eq!(charge(&store, bucket(TAGS[1], 0), 1).await?, 1);
    wait_for_route(&store, TAGS[0], redis.partner(0)).await?;
    assert_eq!(used(&store, bucket(TAGS[0], 0)).await?, 5);
    assert_eq!(store.shard_of(Tag(TAGS[0])), Tag(0));
    Ok(())
}

#[tokio::test]
async fn a_frozen_seed_stalls_no_other_shard_and_its_successor_is_found() -> Result<()> {
    let redis = Setup::cluster(3).replicas().manual_failover().start().await?;
    let store = connect(redis.url()).await?;
    redis.node(0).freeze().await?;
    tokio::select! {
        _ = charge(&store, bucket(TAGS[0], 1), 1) => panic!("the frozen node's call ended first"),
        healthy = charge(&store, bucket(TAGS[1], 0), 1) => assert_eq!(healthy?, 1),
    }
    redis.promote(redis.partner(0)).await?;
    wait_for_route(&store, TAGS[0], redis.partner(0)).await?;
    assert_eq!(used(&store, bucket(TAGS[0], 0)).await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_replica_is_asked_when_no_primary_or_seed_is_left() -> Result<()> {
    let redis = Setup::cluster(1).replicas().start().await?;
    // A cluster lists a replica only once it has taken some data.
    charge(&connect(redis.url()).await?, bucket(0, 0), 5).await?;
    let listed = || async {
        let slots: fred::types::Value = redis.node(0).run("CLUSTER SLOTS").await?;
        Ok(format!("{slots:?}").contains(&redis.node(1).addr().port().to_string()))
    };
    wait_until("the replica is listed", listed).await?;
    let store = connect(redis.url()).await?;

    redis.node(0).kill().await?;
    redis.promote(redis.node(1)).await?;
    assert_eq!(used(&store, bucket(0, 0)).await?, 5);
    Ok(())
}

#[tokio::test]
async fn a_cluster_that_is_down_as_a_whole_causes_no_storm() -> Result<()> {
    let redis = Setup::cluster(3).replicas().manual_failover().full_coverage().start().await?;
    let store = connect(redis.url()).await?;
    redis.node(0).kill().await?;
    redis.node(1).wait_for("CLUSTER INFO", "cluster_state:fail").await?;

    let logs = Logs::capture(Level::WARN);
    for _ in 0..40 {
        let error = charge(&store, bucket(TAGS[1], 0), 1).await.unwrap_err();
        assert!(error.to_string().contains("CLUSTERDOWN"), "{error}");
        tokio::time::sleep(std::time::Duration::from_millis(25)).await;
    }
    assert!(logs.count("CLUSTERDOWN") <= 1, "{}", logs.text());
    redis.promote(redis.partner(0)).await?;
    for tag in TAGS {
        assert_eq!(used(&store, bucket(tag, 0)).await?, 0);
    }
    Ok(())
}

#[tokio::test]
async fn sentinels_lead_to_the_new_primary_while_one_of_them_is_frozen() -> Result<()> {
    let redis = Setup::sentinel().tls().user("app", "hunter2", "~* &* +@all").start().await?;
    redis.sentinels()[0].freeze().await?;
    let store = connect(redis.url()).await?;
    assert!(!store.is_partitioned());
    charge(&store, bucket(0, 0), 5).await?;
    replicated(redis.node(0), redis.node(1)).await?;

    redis.node(0).kill().await?;
    wait_for_route(&store, 0, redis.node(1)).await?;
    assert_eq!(used(&store, bucket(0, 0)).await?, 5);
    Ok(())
}

#[tokio::test]
async fn a_name_that_has_moved_to_the_new_primary_is_followed() -> Result<()> {
    let redis = Setup::standalone().replicas().start().await?;
    let name = Proxy::start(redis.node(0)).await?;
    let store = connect(name.url()).await?;
    redis.promote(redis.node(1)).await?;
    redis.node(0).follow(redis.node(1)).await?;
    name.redirect(redis.node(1));

    let error = charge(&store, bucket(0, 0), 1).await.unwrap_err();
    assert!(!error.is_in_doubt() && error.to_string().contains("READONLY"), "{error}");
    wait_until("a write works", || async { Ok(charge(&store, bucket(0, 0), 1).await? == 1) }).await
}

#[tokio::test]
async fn of_several_plain_servers_the_primary_is_used() -> Result<()> {
    let redis = Setup::standalone().replicas().start().await?;
    let store =
        connect(format!("redis://{},{}", redis.node(1).addr(), redis.node(0).addr())).await?;
    assert_eq!(charge(&store, bucket(0, 0), 1).await?, 1);
    redis.promote(redis.node(1)).await?;
    redis.node(0).follow(redis.node(1)).await?;
    wait_for_route(&store, 0, redis.node(1)).await
}

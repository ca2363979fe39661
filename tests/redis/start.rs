//! From a URL to a working store.

use anyhow::Result;
use ratelimit_core::store::{Store, Tag};
use ratelimit_redis::{ConnectError, RedisStore};
use ratelimit_testbed::fixture::{Logs, Redis, Setup};
use tracing::Level;

use crate::support::{TAGS, bucket, charge, connect, refusal, used};

#[tokio::test]
async fn one_server_takes_any_mix_of_tags_under_its_prefix_and_database() -> Result<()> {
    let redis = Redis::standalone().await?;
    let store = RedisStore::builder(redis.url()).prefix("shop").connect().await?;
    assert!(!store.is_partitioned());
    assert!(Tag::all().all(|tag| store.shard_of(tag) == Tag(0)));
    assert_eq!(charge(&store, bucket(7, 0), 2).await?, 2);
    assert!(redis.node(0).run::<String>("RANDOMKEY").await?.starts_with("shop:1:{"));

    let other_prefix = connect(redis.url()).await?;
    assert_eq!(charge(&other_prefix, bucket(7, 0), 1).await?, 1);
    let other_database = connect(format!("{}/3", redis.url())).await?;
    assert_eq!(charge(&other_database, bucket(7, 0), 1).await?, 1);
    assert!(refusal(format!("{}/200", redis.url())).await.contains("DB index is out of range"));
    Ok(())
}

#[tokio::test]
async fn a_cluster_is_found_from_one_node_and_its_shards_get_equal_shares() -> Result<()> {
    let redis = Setup::cluster(4).ipv6().start().await?;
    let store = connect(redis.url()).await?;
    assert!(store.is_partitioned());
    for tag in Tag::all() {
        assert_eq!(charge(&store, bucket(tag.0, 0), 1).await?, 1);
        assert_eq!(store.shard_of(tag), Tag(tag.0 / 64 * 64));
        assert_eq!(store.shard_name(tag), redis.node(tag.index() / 64).addr().to_string());
    }
    for node in redis.nodes() {
        assert_eq!(node.run::<u64>("DBSIZE").await?, 64);
        assert!(node.run::<String>("RANDOMKEY").await?.len() <= 30);
        let errors: String = node.run("INFO errorstats").await?;
        assert!(!errors.contains("MOVED") && !errors.contains("NOSCRIPT"), "{errors}");
    }
    let refusal = refusal(format!("{}/1", redis.url())).await;
    assert!(refusal.contains("cluster mode") || refusal.contains("DB index"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn a_cluster_that_is_down_at_the_start_is_logged_and_found_later() -> Result<()> {
    let redis = Redis::cluster(3).await?;
    for node in redis.nodes() {
        node.kill().await?;
    }
    let logs = Logs::capture(Level::WARN);
    let store = connect(redis.url()).await?;
    let error = charge(&store, bucket(0, 0), 1).await.unwrap_err();
    assert!(!error.is_in_doubt() && error.to_string().ends_with("Connection refused"), "{error}");
    assert!(store.is_partitioned());

    for node in redis.nodes() {
        node.restart().await?;
    }
    for tag in TAGS {
        assert_eq!(used(&store, bucket(tag, 0)).await?, 0);
    }
    assert_ne!(store.shard_of(Tag(0)), store.shard_of(Tag(255)));
    assert_eq!(logs.count("cannot reach Redis"), 1, "{}", logs.text());
    Ok(())
}

#[tokio::test]
async fn dead_and_frozen_seeds_are_passed_over() -> Result<()> {
    let redis = Setup::cluster(3).replicas().start().await?;
    redis.node(3).kill().await?;
    redis.node(4).freeze().await?;
    let [dead, frozen, replica] = [3, 4, 5].map(|index| redis.node(index).addr());
    let store = connect(format!("redis://{dead},{frozen},{replica}")).await?;
    for tag in TAGS {
        assert_eq!(charge(&store, bucket(tag, 0), 1).await?, 1);
    }
    Ok(())
}

#[tokio::test]
async fn a_frozen_server_does_not_keep_the_app_from_starting() -> Result<()> {
    let redis = Redis::standalone().await?;
    redis.node(0).freeze().await?;
    let store = connect(redis.url()).await?;
    assert!(!charge(&store, bucket(0, 0), 1).await.unwrap_err().is_in_doubt());
    redis.node(0).thaw().await?;
    assert_eq!(used(&store, bucket(0, 0)).await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_sentinel_mix_up_is_named() -> Result<()> {
    let redis = Setup::sentinel().start().await?;
    let (sentinel, primary) = (redis.sentinels()[0].addr(), redis.node(0).addr());
    for (url, cause) in [
        (format!("redis://{sentinel}"), "it is a Sentinel"),
        (format!("redis+sentinel://{primary}/limits"), "it is not a Sentinel"),
        (format!("redis+sentinel://{sentinel}/other"), "no primary called \"other\""),
    ] {
        let refusal = refusal(url).await;
        assert!(refusal.contains(cause), "{refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn bad_settings_are_errors() -> Result<()> {
    let redis = Redis::standalone().await?;
    let addr = redis.node(0).addr();
    assert!(refusal(format!("http://{addr}")).await.contains("must start with redis://"));
    assert!(refusal(format!("redis://secret@{addr}")).await.contains("no password"));
    assert!(refusal(format!("redis://{addr}?ca=ca.pem")).await.contains("need a rediss://"));
    let braces = RedisStore::builder(redis.url()).prefix("{app}").connect().await;
    assert_eq!(braces.unwrap_err(), ConnectError::Prefix);
    Ok(())
}

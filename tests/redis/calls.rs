//! A call runs at most once, and says truly whether it may have run.

use std::time::Duration;

use anyhow::Result;
use futures_util::{FutureExt, future::join_all};
use ratelimit_testbed::fixture::{Proxy, Redis, wait_until};
use tokio::{runtime::Handle, time::sleep};

use crate::support::{TAGS, bucket, charge, connect, used};

#[tokio::test]
async fn a_call_whose_reply_is_lost_is_in_doubt_and_not_repeated() -> Result<()> {
    let redis = Redis::standalone().await?;
    let proxy = Proxy::start(redis.node(0)).await?;
    let store = connect(proxy.url()).await?;
    proxy.cut_after("EVALSHA");
    assert!(charge(&store, bucket(0, 0), 1).await.unwrap_err().is_in_doubt());
    assert_eq!(used(&store, bucket(0, 0)).await?, 1);
    Ok(())
}

#[tokio::test]
async fn calls_made_during_an_outage_fail_at_once_and_never_run() -> Result<()> {
    let redis = Redis::standalone().await?;
    let store = connect(redis.url()).await?;
    redis.node(0).kill().await?;
    let fails_at_once = || async {
        let outcome = charge(&store, bucket(0, 1), 0).now_or_never();
        Ok(outcome.is_some_and(|outcome| outcome.is_err()))
    };
    wait_until("the store has noticed", fails_at_once).await?;
    for _ in 0..1000 {
        let outcome = charge(&store, bucket(0, 0), 1).now_or_never().expect("the call waited");
        assert!(!outcome.unwrap_err().is_in_doubt());
    }
    redis.node(0).restart().await?;
    assert_eq!(used(&store, bucket(0, 0)).await?, 0);
    Ok(())
}

#[tokio::test]
async fn abandoned_calls_are_bounded_and_run_at_most_once() -> Result<()> {
    let redis = Redis::standalone().await?;
    let store = connect(redis.url()).await?;
    let mut sent = 0;
    // Nothing else runs on this thread meanwhile, so no reply can arrive.
    let refusal = loop {
        match tokio::task::unconstrained(charge(&store, bucket(0, 0), 1)).now_or_never() {
            None if sent < 100_000 => sent += 1,
            outcome => break outcome.expect("calls queue without bound").unwrap_err(),
        }
    };
    assert!(!refusal.is_in_doubt() && refusal.to_string().contains("too many calls"), "{refusal}");
    // On a busy machine the backlog may outlast the connection.
    assert!((1..=sent).contains(&used(&store, bucket(0, 0)).await?));
    Ok(())
}

#[tokio::test]
async fn a_connection_that_falls_silent_under_steady_traffic_is_replaced() -> Result<()> {
    let redis = Redis::standalone().await?;
    let proxy = Proxy::start(redis.node(0)).await?;
    let store = connect(proxy.url()).await?;
    proxy.abandon_connections();
    let (lost, _) = tokio::join!(charge(&store, bucket(0, 0), 1), used(&store, bucket(0, 1)));
    assert!(lost.unwrap_err().is_in_doubt());
    assert_eq!(used(&store, bucket(0, 0)).await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_connection_that_redis_closes_costs_no_call() -> Result<()> {
    let redis = Redis::standalone().await?;
    let store = connect(redis.url()).await?;
    for round in 1..=3 {
        sleep(Duration::from_millis(300)).await;
        assert!(redis.node(0).run::<u64>("CLIENT KILL TYPE normal").await? >= 1);
        sleep(Duration::from_millis(1)).await;
        assert_eq!(charge(&store, bucket(0, 0), 1).await?, round);
    }
    Ok(())
}

#[tokio::test]
async fn flushed_scripts_are_loaded_again_and_each_call_counts_once() -> Result<()> {
    let redis = Redis::standalone().await?;
    let store = connect(redis.url()).await?;
    redis.node(0).run::<()>("SCRIPT FLUSH").await?;
    let replies = join_all((0..20).map(|_| charge(&store, bucket(0, 0), 1))).await;
    let mut uses = replies.into_iter().collect::<Result<Vec<_>, _>>()?;
    uses.sort();
    assert_eq!(uses, Vec::from_iter(1..=20));
    Ok(())
}

#[tokio::test]
async fn a_full_server_refuses_for_certain() -> Result<()> {
    let redis = Redis::standalone().await?;
    let store = connect(redis.url()).await?;
    redis.node(0).run::<()>("CONFIG SET maxmemory 1").await?;
    let error = charge(&store, bucket(0, 0), 1).await.unwrap_err();
    assert!(!error.is_in_doubt() && error.to_string().contains("OOM"), "{error}");
    redis.node(0).run::<()>("CONFIG SET maxmemory 0").await?;
    assert_eq!(used(&store, bucket(0, 0)).await?, 0);
    Ok(())
}

#[tokio::test]
async fn tasks_and_connections_end_with_the_store_even_on_a_frozen_node() -> Result<()> {
    let redis = Redis::cluster(3).await?;
    let store = connect(redis.url()).await?;
    for tag in TAGS {
        charge(&store, bucket(tag, 0), 1).await?;
    }
    assert!(redis.node(0).stat("connected_clients").await? >= 2.0);
    redis.node(1).freeze().await?;
    drop(store);
    let idle = || async { Ok(Handle::current().metrics().num_alive_tasks() == 0) };
    wait_until("no task is left", idle).await?;
    redis.node(1).thaw().await?;
    for node in redis.nodes() {
        node.wait_for("INFO clients", "connected_clients:1\r").await?;
    }
    Ok(())
}

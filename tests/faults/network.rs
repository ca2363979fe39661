//! A slow or broken network between the fleet and a sound server.

use std::time::Duration;

use anyhow::Result;
use futures_util::FutureExt;
use ratelimit_core::DecidedBy;
use ratelimit_testbed::{
    drill::Fleet,
    fixture::{Logs, Proxy, Redis, wait_until},
};
use tracing::Level;

use crate::{key, policy, used};

#[tokio::test]
async fn replies_200_ms_late_open_the_breaker_and_then_cost_no_wait() -> Result<()> {
    let redis = Redis::standalone().await?;
    let proxy = Proxy::start(redis.node(0)).await?;
    let fleet = Fleet::start(&proxy.url(), 1, &policy("100ms")).await?;
    let logs = Logs::capture(Level::WARN);
    proxy.delay_replies(Duration::from_millis(200));

    let (limiter, metered) = (fleet.limiter(0), key("metered"));
    for _ in 0..3 {
        let decision = limiter.check_limit("meter", &metered, 1).await;
        assert!(decision.is_allowed() && decision.decided_by() == DecidedBy::Degraded);
    }
    // Late replies to its probes must not close it.
    for nth in 0..20 {
        let decision = limiter.check_limit("small", &key(nth), 1).now_or_never();
        assert!(decision.expect("the check waited").is_allowed());
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    assert_eq!(logs.count("the store failed"), 1, "{}", logs.text());

    proxy.delay_replies(Duration::ZERO);
    fleet.wait_until_well().await?;
    assert_eq!(used(limiter, "meter", &metered).await?, 3);
    Ok(())
}

#[tokio::test]
async fn replies_5_ms_late_leave_small_limits_exact() -> Result<()> {
    let redis = Redis::standalone().await?;
    let proxy = Proxy::start(redis.node(0)).await?;
    let fleet = Fleet::start(&proxy.url(), 4, &policy("2s")).await?;
    proxy.delay_replies(Duration::from_millis(5));
    for nth in 0..10 {
        let race = fleet.race("small", &key(nth), 40).await;
        assert_eq!((race.admitted(), race.degraded()), (12, 0));
    }
    Ok(())
}

#[tokio::test]
async fn a_connection_cut_before_the_reply_charges_once() -> Result<()> {
    let redis = Redis::standalone().await?;
    let proxy = Proxy::start(redis.node(0)).await?;
    let fleet = Fleet::start(&proxy.url(), 1, &policy("2s")).await?;
    let (limiter, metered) = (fleet.limiter(0), key("metered"));
    assert!(limiter.check_limit("meter", &metered, 1).await.is_allowed());

    proxy.cut_after(&redis.node(0).buckets().await?[0]);
    let decision = limiter.check_limit("meter", &metered, 10).await;
    assert!(decision.is_allowed() && decision.decided_by() == DecidedBy::Degraded);
    assert_eq!(proxy.cuts(), 1);
    wait_until("it reconnects", || async { Ok(used(limiter, "meter", &metered).await? > 0) })
        .await?;
    limiter.shutdown().await;
    assert_eq!(used(limiter, "meter", &metered).await?, 11);
    Ok(())
}

//! The whole store is gone, or refuses to work.

use std::time::Duration;

use anyhow::Result;
use ratelimit_core::{DecidedBy, Identity, Limiter, Outcome, Policy};
use ratelimit_redis::RedisStore;
use ratelimit_testbed::{
    drill::Fleet,
    fixture::{Logs, Redis, Setup, wait_until},
};
use tracing::Level;

use crate::{key, policy, used};

/// Checks that the failure which `begin` causes is one outage, logged once with its `cause`.
async fn is_one_outage(
    redis: &Redis,
    cause: &str,
    begin: impl Future<Output = Result<()>>,
    end: impl Future<Output = Result<()>>,
) -> Result<()> {
    let fleet = Fleet::start(&redis.url(), 1, &policy("2s")).await?;
    let logs = Logs::capture(Level::WARN);
    begin.await?;
    let record = fleet.drive(100.0, Duration::from_secs(2), key).await;
    assert_eq!(record.refused(), 0);
    assert_eq!(fleet.degraded_shards(), 1);
    let race = fleet.race("small", &key("small"), 20).await;
    assert_eq!((race.admitted(), race.degraded()), (12, 20));

    end.await?;
    fleet.wait_until_well().await?;
    let charged = || async { Ok(used(fleet.limiter(0), "small", &key("small")).await? == 12) };
    wait_until("the use during the outage is charged", charged).await?;
    let text = logs.text();
    let failures: Vec<_> = text.lines().filter(|line| line.contains("the store failed")).collect();
    assert!(matches!(failures[..], [line] if line.contains(cause)), "{text}");
    assert!(text.lines().count() <= 8, "{text}");
    Ok(())
}

#[tokio::test]
async fn out_of_memory() -> Result<()> {
    let redis = Redis::standalone().await?;
    let node = redis.node(0);
    let (fill, free) = (node.run("CONFIG SET maxmemory 1"), node.run("CONFIG SET maxmemory 0"));
    is_one_outage(&redis, "OOM", fill, free).await
}

#[tokio::test]
async fn read_only() -> Result<()> {
    let (redis, other) = tokio::try_join!(Redis::standalone(), Redis::standalone())?;
    let node = redis.node(0);
    is_one_outage(&redis, "READONLY", node.follow(other.node(0)), redis.promote(node)).await
}

#[tokio::test]
async fn loading() -> Result<()> {
    // Each key takes 200 ms to load. Redis answers clients after every 2 MB.
    let setup = Setup::standalone().config("key-load-delay 200000").config("rdbcompression no");
    let redis = setup.start().await?;
    let node = redis.node(0);
    let reload = async {
        let fill = "for n = 1, 30 do redis.call('SETRANGE', n, 2100000, 'x') end";
        node.call::<()>("EVAL", vec![fill.into(), 0.into()]).await?;
        node.run::<()>("SAVE").await?;
        node.restart().await?;
        tokio::time::sleep(Duration::from_millis(500)).await;
        Ok(())
    };
    is_one_outage(&redis, "LOADING", reload, node.wait_for("PING", "PONG")).await
}

#[tokio::test]
async fn ever_new_keys_fill_neither_memory_nor_the_log() -> Result<()> {
    let redis = Redis::standalone().await?;
    let policy = Policy::from_toml(&policy("2s"))?;
    let build = |store| Limiter::builder(policy.clone()).store(store).capacity(2000).build();
    let fleet = Fleet::start_with(&redis.url(), 1, build).await?;
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let (logs, tasks_before) = (Logs::capture(Level::INFO), tasks());
    redis.node(0).kill().await?;

    let record = fleet.drive(10_000.0, Duration::from_secs(3), key).await;
    assert_eq!(record.refused(), 0);
    let health = fleet.limiter(0).health();
    assert!(health.buckets <= health.capacity && health.capacity < 5000, "{health:?}");
    assert!(tasks() <= tasks_before + 5, "{} tasks, from {tasks_before}", tasks());
    assert!(logs.text().lines().count() <= 5, "{}", logs.text());
    Ok(())
}

#[tokio::test]
async fn an_app_that_starts_without_redis_serves_a_tenth_and_then_all() -> Result<()> {
    let redis = Redis::standalone().await?;
    redis.node(0).kill().await?;
    let store = RedisStore::builder(redis.url()).connect().await?;
    let policy =
        "store.max_wait = '2s'\n[[limit]]\nname = 'key'\nper = ['api_key']\nrate = '100/day'";
    let limiter = Limiter::builder(Policy::from_toml(policy)?).store(store).build();
    let admitted = async || {
        let mut admitted = 0;
        for _ in 0..150 {
            admitted += u32::from(limiter.check(&key("a"), 1).await.is_allowed());
        }
        admitted
    };
    assert_eq!(admitted().await, 10);

    redis.node(0).restart().await?;
    let is_back = || async { Ok(!limiter.health().shards[0].degraded) };
    wait_until("the breaker closes", is_back).await?;
    assert_eq!(admitted().await, 90);
    Ok(())
}

#[tokio::test]
async fn each_limit_fails_in_its_own_way() -> Result<()> {
    let redis = Redis::standalone().await?;
    let limit = |way| {
        let name = str::replace(way, " 80%", "-some");
        format!("[[limit]]\nname = '{name}'\nper = []\nrate = '10/day'\non_failure = '{way}'\n")
    };
    let policy = ["degrade", "allow", "deny", "allow 80%"].map(limit).concat();
    let fleet = Fleet::start(&redis.url(), 1, &policy).await?;
    redis.node(0).kill().await?;

    let anyone = Identity::new();
    assert_eq!(fleet.race("degrade", &anyone, 100).await.admitted(), 10);
    assert_eq!(fleet.race("allow", &anyone, 100).await.admitted(), 100);
    assert!((1450..1750).contains(&fleet.race("allow-some", &anyone, 2000).await.admitted()));
    let denied = fleet.limiter(0).check_limit("deny", &anyone, 1).await;
    assert_eq!(
        (denied.outcome(), denied.decided_by()),
        (&Outcome::Unavailable, DecidedBy::Degraded)
    );
    Ok(())
}

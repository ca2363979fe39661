//! Limits through a `Limiter`, where Redis's clock, slots or keys could get in the way.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use fred::types::Value;
use ratelimit_core::{
    Clock, Identity, Limiter, Policy,
    store::{Batch, Entry, Meter, Tag},
};
use ratelimit_redis::{slot, wire};
use ratelimit_testbed::{
    drill::{Fleet, tag_of},
    fixture::{Logs, Redis, Setup},
};
use tokio::time::sleep;
use tracing::Level;

use crate::support::{ask, bucket};

fn policy(limits: &[(&str, &str)]) -> String {
    let limit = |(name, rest): &(&str, &str)| format!("[[limit]]\nname = '{name}'\n{rest}\n");
    format!(
        "identity.tenant = 'code'\nstore.max_wait = '2s'\n{}",
        limits.iter().map(limit).collect::<String>()
    )
}

fn per_key(rate: &str) -> String {
    policy(&[("key", &format!("per = ['api_key']\nrate = '{rate}'"))])
}

fn key(name: impl AsRef<[u8]>) -> Identity {
    Identity::new().api_key(name)
}

#[tokio::test]
async fn instances_whose_clocks_differ_act_as_one() -> Result<()> {
    let redis = Redis::standalone().await?;
    let (policy, now) =
        (Policy::from_toml(&per_key("3/s"))?, SystemTime::now().duration_since(UNIX_EPOCH)?);
    let mut starts = [now - Duration::from_secs(40), now + Duration::from_secs(7)].into_iter();
    let fleet = Fleet::start_with(&redis.url(), 2, |store| {
        let clock = Clock::tokio(starts.next().unwrap());
        Limiter::builder(policy.clone()).clock(clock).store(store).build()
    })
    .await?;
    let record = fleet.drive(10.0, Duration::from_secs(3), |_| key("a")).await;
    let most = 3.0 + 3.0 * record.seconds();
    assert!((9.0..=most).contains(&(record.admitted() as f64)), "{}", record.admitted());
    Ok(())
}

#[tokio::test]
async fn a_bucket_written_by_a_clock_an_hour_ahead_locks_nobody_out() -> Result<()> {
    let redis = Redis::standalone().await?;
    let fleet = Fleet::start(&redis.url(), 1, &per_key("2/s")).await?;
    assert!(fleet.limiter(0).check(&key("a"), 2).await.is_allowed());
    let name = redis.node(0).buckets().await?.remove(0);

    // What a primary with such a clock would have left to its replica: the bucket, spent.
    let ahead = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() + 3600;
    let script = ratelimit_lua::BUCKETS.replace("redis.call('TIME')", &format!("{{{ahead}, 0}}"));
    assert_ne!(script, ratelimit_lua::BUCKETS);
    let entry = Entry::read(bucket(0, 0), Meter::token_bucket(2, 2, Duration::from_secs(1)));
    let batch = Batch { instance: 1, entries: vec![entry], asks: vec![ask(&[(0, 2)])] };
    let work = Value::Bytes(wire::encode(&batch).into());
    redis
        .node(0)
        .call::<Value>("EVAL", vec![script.into(), 1.into(), (&name).into(), work])
        .await?;
    redis.node(0).run::<()>(&format!("EXPIRE {name} 3600")).await?;

    // The instance refuses by itself until its own view has refilled.
    sleep(Duration::from_millis(1100)).await;
    let refused = fleet.limiter(0).check(&key("a"), 2).await;
    let wait = refused.retry_after().expect("the bucket is spent");
    assert!(wait <= Duration::from_secs(1), "{wait:?}");
    sleep(wait + Duration::from_millis(5)).await;
    assert!(fleet.limiter(0).check(&key("a"), 2).await.is_allowed());
    Ok(())
}

#[tokio::test]
async fn a_request_whose_buckets_lie_on_several_slots_meets_them_all() -> Result<()> {
    let redis = Redis::cluster(3).await?;
    let policy = policy(&[
        ("key", "per = ['api_key']\nrate = '2/hour'"),
        ("tenant", "per = ['tenant']\nrate = '5/hour'"),
        ("all", "per = []\nrate = '8/hour'"),
    ]);
    let fleet = Fleet::start(&redis.url(), 1, &policy).await?;
    let mut admitted = Vec::new();
    for (tenant, name) in [("a", "1"), ("a", "2"), ("a", "3"), ("b", "4"), ("b", "5"), ("c", "6")] {
        let record =
            fleet.drive(30.0, Duration::from_millis(100), |_| key(name).tenant(tenant)).await;
        assert_eq!((record.0.len(), record.degraded()), (3, 0));
        admitted.push(record.admitted());
    }
    assert_eq!(admitted, [2, 2, 1, 2, 1, 0]);
    for node in redis.nodes() {
        assert!(!node.run::<String>("INFO errorstats").await?.contains("CROSSSLOT"));
    }
    Ok(())
}

#[tokio::test]
async fn every_bucket_expires_whatever_the_algorithm_and_the_outcome() -> Result<()> {
    let redis = Redis::standalone().await?;
    let rated = ["token_bucket", "fixed_window", "sliding_window", "sliding_log", "leaky_bucket"];
    let mut limits: Vec<_> =
        rated.map(|name| (name, format!("rate = '2/year'\nalgorithm = '{name}'"))).into();
    limits.push(("burst", "rate = '1/hour'\nburst = '2x for 10h'".into()));
    limits.push(("slots", "concurrent = 2".into()));
    let penalty = "rate = '1/hour'\npenalty = { after = 2, rate = '1/day', for = '1h' }";
    limits.push(("penalty", penalty.into()));
    limits.iter_mut().for_each(|(_, rest)| *rest += "\nper = ['api_key']");
    let limits: Vec<_> = limits.iter().map(|(name, rest)| (*name, rest.as_str())).collect();
    let fleet = Fleet::start(&redis.url(), 1, &policy(&limits)).await?;

    let (limiter, mut held) = (fleet.limiter(0), Vec::new());
    for (name, _) in &limits {
        for _ in 0..5 {
            held.push(limiter.check_limit(name, &key("spent"), 1).await);
        }
        limiter.check_limit(name, &key("refunded"), 1).await.refund();
        drop(limiter.check_limit(name, &key("too dear"), 1000).await);
        drop(limiter.check_limit(name, &key("free"), 0).await);
    }
    limiter.shutdown().await;
    let buckets = redis.node(0).buckets().await?;
    assert!(buckets.len() >= limits.len(), "{buckets:?}");
    for name in buckets {
        assert_ne!(redis.node(0).run::<i64>(&format!("PTTL {name}")).await?, -1, "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn a_huge_api_key_is_stored_like_a_short_one_and_cannot_be_read() -> Result<()> {
    let redis = Redis::standalone().await?;
    let fleet = Fleet::start(&redis.url(), 1, &per_key("10/hour")).await?;
    for api_key in ["secret".to_owned(), "secret {}\r\n".repeat(750)] {
        assert!(fleet.limiter(0).check(&key(api_key), 1).await.is_allowed());
    }
    let mut sizes = Vec::new();
    for name in redis.node(0).buckets().await? {
        sizes.push(redis.node(0).run::<u64>(&format!("STRLEN {name}")).await?);
    }
    assert!(matches!(sizes[..], [short, huge] if short == huge), "{sizes:?}");
    redis.node(0).run::<()>("CONFIG SET rdbcompression no").await?;
    for name in redis.node(0).run::<Vec<String>>("KEYS *").await? {
        let stored: Value = redis.node(0).run(&format!("DUMP {name}")).await?;
        let stored = String::from_utf8_lossy(stored.as_bytes().unwrap_or_default());
        assert!(!name.contains("secret") && !stored.contains("secret"), "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn the_rights_that_the_manual_lists_are_enough() -> Result<()> {
    let manual = include_str!("../../docs/failure.md");
    let rules =
        manual.lines().find_map(|line| line.strip_prefix("ACL SETUSER ratelimit on >PASSWORD "));
    let setup =
        Setup::cluster(3).user("ratelimit", "hunter2", rules.expect("the manual lists them"));
    let redis = setup.start().await?;
    let logs = Logs::capture(Level::WARN);
    let fleet = Fleet::start(&redis.url(), 2, &per_key("10/hour")).await?;
    let migration = redis.begin_migration(slot(Tag(0)), 1).await?;
    let moving = (0..).map(|n| n.to_string()).find(|key| tag_of(key) == Tag(0));
    let race = fleet.race("key", &key(moving.unwrap()), 20).await;
    assert_eq!((race.admitted(), race.degraded()), (10, 0));
    migration.finish().await?;
    // Long enough for each kind of background work to have run.
    sleep(Duration::from_secs(3)).await;
    for limiter in fleet.limiters() {
        limiter.shutdown().await;
    }
    for node in redis.nodes() {
        let denials: Value = node.run("ACL LOG").await?;
        assert_eq!(denials.array_len().unwrap_or(0), 0, "{denials:?}");
    }
    assert_eq!(logs.text(), "");
    Ok(())
}

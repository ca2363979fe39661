//! Today's code reads all of the fixture as it was meant.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use fred::prelude::{Client, LuaInterface};
use ratelimit_core::{
    Clock, Limiter, Limits, Policy, Quota,
    control::Action,
    store::{Batch, BoxFuture, BucketId, MemoryStore, Reply, Store, StoreError, Tag},
};
use ratelimit_redis::{RedisStore, wire};
use ratelimit_testbed::fixture::Redis;

use crate::{
    activity::{self, POLICY, customer},
    dump::{Contents, Dump},
};

/// The real script on the fixture's keys, at the time that they were written.
#[derive(Debug)]
struct Then(Client, Dump);

/// Format 1 writes all but the first byte of an id in URL-safe base 64.
fn name_of(id: BucketId) -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let bits = id.to_bytes()[1..].iter().fold(0, |bits, byte| bits << 8 | u128::from(*byte)) << 2;
    (0..15).rev().map(|place| char::from(DIGITS[(bits >> (6 * place)) as usize % 64])).collect()
}

impl Store for Then {
    fn execute<'a>(&'a self, batch: &'a Batch) -> BoxFuture<'a, Result<Reply, StoreError>> {
        Box::pin(async {
            let Self(client, dump @ Dump { time: (seconds, micros), .. }) = self;
            let then = format!("{{{seconds}, {micros}}}");
            let script = ratelimit_lua::BUCKETS.replace("redis.call('TIME')", &then);
            let keys = batch.entries.iter().map(|entry| {
                let name = name_of(entry.id);
                dump.key(&name).cloned().unwrap_or(name)
            });
            let (keys, work) = (keys.collect::<Vec<_>>(), Bytes::from(wire::encode(batch)));
            let reply: Bytes =
                client.eval(script, keys, work).await.map_err(StoreError::in_doubt)?;
            wire::decode(&reply, batch)
        })
    }

    fn is_partitioned(&self) -> bool {
        false
    }

    fn shard_of(&self, _: Tag) -> Tag {
        Tag(0)
    }

    fn shard_name(&self, _: Tag) -> String {
        "fixture".to_owned()
    }
}

#[tokio::test]
async fn the_same_work_uses_the_same_keys() -> Result<()> {
    let redis = Redis::standalone().await?;
    let _alive = activity::run(&redis).await?;
    let names = |dump: Dump| dump.keys.into_keys().collect::<Vec<_>>();
    assert_eq!(names(Dump::of(redis.node(0)).await?), names(Dump::format_1()?));
    Ok(())
}

#[tokio::test]
async fn the_buckets_of_every_algorithm_keep_their_use() -> Result<()> {
    let (redis, dump) = (Redis::standalone().await?, Dump::format_1()?);
    dump.load(redis.node(0)).await?;
    let clock = Clock::manual(Duration::from_secs(dump.time.0));
    let store = Then(redis.node(0).client().await?, dump);
    let builder = Limiter::builder(POLICY.parse()?).clock(clock.clone());
    let limiter = builder.store_with(store, MemoryStore::new(1, clock)).build();

    for (name, quota, remaining) in [
        ("token", 10, 7),
        ("burst", 22, 19),
        ("yearly", 12, 9),
        ("fixed", 13, 10),
        ("monthly", 14, 11),
        ("sliding", 15, 12),
        ("log", 16, 13),
        ("leaky", 17, 15),
        ("slots", 18, 17),
        ("login", 1, 1),
    ] {
        let usage = limiter.usage(&customer(), Limits::Named(name)).await?;
        let found: Vec<_> = usage.limits().map(|limit| (limit.quota, limit.remaining)).collect();
        assert_eq!(found, [(quota, remaining)], "{name}");
    }
    Ok(())
}

#[tokio::test]
async fn rules_versions_audit_and_reports_open() -> Result<()> {
    let (redis, mut dump) = (Redis::standalone().await?, Dump::format_1()?);
    let members = dump.key("fleet").cloned().and_then(|key| dump.keys.get_mut(&key));
    let Some(Contents::SortedSet(members)) = members else { panic!("the fixture has no fleet") };
    // Its one instance must still count as present.
    members.values_mut().for_each(|last_heartbeat| *last_heartbeat *= 4.0);
    dump.load(redis.node(0)).await?;

    let store = RedisStore::builder(redis.url()).connect().await?;
    let builder = Limiter::builder(Policy::per_ip(Quota::per_second(1))).managed(true);
    let limiter = builder.store(store).build();
    limiter.ready().await;

    let rules = limiter.rules().into_iter().rev();
    assert_eq!(rules.map(|live| live.rule).collect::<Vec<_>>(), activity::rules()?);
    assert_eq!((limiter.policy_version(), limiter.policy().to_toml()), (4, POLICY));
    let versions = limiter.policy_versions().into_iter().map(|v| (v.version, v.canary));
    assert_eq!(versions.collect::<Vec<_>>(), [(4, None), (3, None), (2, Some(10)), (1, None)]);

    let audit = limiter.audit_log(99).await;
    assert_eq!((audit.len(), audit[0].action, &*audit[0].operator), (19, Action::Reset, "ops"));
    let instances = limiter.instances().await;
    assert_eq!((instances.len(), instances[0].rules), (2, 5));
    assert!(format!("{:?}", instances[0].telemetry).contains("acme"));
    assert_eq!(instances[1].unreadable_records, 0);
    Ok(())
}

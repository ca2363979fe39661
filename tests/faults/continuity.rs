//! Redis changes under traffic: no reply goes to the wrong caller, and nothing is charged twice.

use std::{cell::Cell, time::Duration};

use anyhow::Result;
use futures_util::future::join_all;
use ratelimit_core::{DecidedBy, Identity, Limiter, store::Tag};
use ratelimit_testbed::{
    drill::{Fleet, tag_of},
    fixture::{Logs, Redis, Setup, wait_until},
};
use tokio::time::sleep;
use tracing::Level;

use crate::{key, policy, used};

/// Each caller has its own, so that a bucket's use tells whose it is.
const COSTS: [u64; 8] = [1009, 1013, 1019, 1021, 1031, 1033, 1039, 1049];

#[derive(Debug)]
struct Caller {
    identity: Identity,
    /// What it was admitted for.
    spent: u64,
    degraded: usize,
}

/// Has eight callers charge buckets of the tags 0 and 1 for as long as `upheaval` lasts.
async fn call_during(
    fleet: &Fleet,
    upheaval: impl Future<Output = Result<()>>,
) -> Result<Vec<Caller>> {
    let is_over = Cell::new(false);
    let call = async |(name, cost): (String, u64)| {
        let mut caller = Caller { identity: key(name), spent: 0, degraded: 0 };
        for nth in (0..).take_while(|_| !is_over.get()) {
            let decision = fleet.limiter(nth).check_limit("meter", &caller.identity, cost).await;
            assert!(decision.is_allowed(), "{decision:?}");
            caller.spent += cost;
            if decision.decided_by() == DecidedBy::Store {
                let used: u64 = decision.limits().map(|limit| limit.quota - limit.remaining).sum();
                assert!(used.is_multiple_of(cost), "{used} is another caller's use");
                assert!(used <= caller.spent, "{used} charged for {}", caller.spent);
            } else {
                caller.degraded += 1;
            }
            sleep(Duration::from_millis(2)).await;
        }
        caller
    };
    let keys = (0..).map(|n| format!("key-{n}")).filter(|key| tag_of(key).0 < 2);
    let (callers, outcome) = tokio::join!(join_all(keys.zip(COSTS).map(call)), async {
        sleep(Duration::from_millis(200)).await;
        let outcome = upheaval.await;
        sleep(Duration::from_millis(200)).await;
        is_over.set(true);
        outcome
    });
    outcome.map(|()| callers)
}

async fn assert_exact(fleet: &Fleet, callers: &[Caller]) -> Result<()> {
    for caller in callers {
        assert_eq!(caller.degraded, 0);
        assert_eq!(used(fleet.limiter(0), "meter", &caller.identity).await?, caller.spent);
    }
    Ok(())
}

async fn assert_charged_at_most_once(fleet: &Fleet, callers: &[Caller]) -> Result<()> {
    join_all(fleet.limiters().iter().map(|limiter| limiter.shutdown())).await;
    for caller in callers {
        let used = used(fleet.limiter(0), "meter", &caller.identity).await?;
        assert!((1..=caller.spent).contains(&used), "{used} charged to {caller:?}");
    }
    Ok(())
}

/// Waits until every instance's checks are decided by `redis`'s second node.
async fn wait_for_second_node(fleet: &Fleet, redis: &Redis) -> Result<()> {
    let name = redis.node(1).addr().to_string();
    let has_moved = |limiter: &Limiter| limiter.health().shards[0].name == name;
    wait_until("all have moved", || async { Ok(fleet.limiters().iter().all(has_moved)) }).await?;
    fleet.wait_until_exact("meter", &key("probe")).await
}

#[tokio::test]
async fn slots_migrate() -> Result<()> {
    let redis = Redis::cluster(3).await?;
    let fleet = Fleet::start(&redis.url(), 2, &policy("2s")).await?;
    let reshard = async {
        let slots = [Tag(0), Tag(1)].map(ratelimit_redis::slot);
        for (slot, to) in [1, 2, 0].into_iter().flat_map(|to| slots.map(|slot| (slot, to))) {
            let migration = redis.begin_migration(slot, to).await?;
            while migration.move_keys(1).await? > 0 {
                sleep(Duration::from_millis(30)).await;
            }
            migration.finish().await?;
        }
        Ok(())
    };
    let callers = call_during(&fleet, reshard).await?;
    assert!(redis.node(0).run::<String>("INFO errorstats").await?.contains("ASK"));
    assert_exact(&fleet, &callers).await
}

#[tokio::test]
async fn scripts_are_flushed() -> Result<()> {
    let redis = Redis::standalone().await?;
    let fleet = Fleet::start(&redis.url(), 2, &policy("2s")).await?;
    let flush = async {
        for _ in 0..20 {
            redis.node(0).run::<()>("SCRIPT FLUSH").await?;
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    };
    assert_exact(&fleet, &call_during(&fleet, flush).await?).await
}

#[tokio::test]
async fn redis_restarts_with_no_data() -> Result<()> {
    let redis = Redis::standalone().await?;
    let fleet = Fleet::start(&redis.url(), 2, &policy("2s")).await?;
    let restart = async {
        redis.node(0).restart().await?;
        fleet.wait_until_exact("meter", &key("probe")).await
    };
    assert_charged_at_most_once(&fleet, &call_during(&fleet, restart).await?).await
}

#[tokio::test]
async fn calls_written_to_a_frozen_server_count_once_when_it_thaws() -> Result<()> {
    let redis = Redis::standalone().await?;
    let fleet = Fleet::start(&redis.url(), 2, &policy("200ms")).await?;
    let pause = async {
        // One freeze ends while the calls are awaited, and one after they were given up.
        for millis in [500, 3000] {
            redis.node(0).freeze().await?;
            sleep(Duration::from_millis(millis)).await;
            redis.node(0).thaw().await?;
            fleet.wait_until_exact("meter", &key("probe")).await?;
        }
        Ok(())
    };
    assert_charged_at_most_once(&fleet, &call_during(&fleet, pause).await?).await
}

#[tokio::test]
async fn sentinel_fails_over() -> Result<()> {
    let redis = Setup::sentinel().start().await?;
    let fleet = Fleet::start(&redis.url(), 2, &policy("2s")).await?;
    let fail_over = async {
        redis.promote(redis.node(1)).await?;
        wait_for_second_node(&fleet, &redis).await
    };
    assert_charged_at_most_once(&fleet, &call_during(&fleet, fail_over).await?).await
}

#[tokio::test]
async fn one_tenants_flood_spares_the_store_and_its_neighbours() -> Result<()> {
    let redis = Redis::standalone().await?;
    let fleet = Fleet::start(&redis.url(), 2, &policy("10s")).await?;
    let (span, logs) = (Duration::from_secs(2), Logs::capture(Level::WARN));
    let (flood, neighbours) = tokio::join!(
        fleet.drive(1500.0, span, |_| key("flood")),
        fleet.drive(100.0, span, |nth| key(format!("calm-{}", nth % 9))),
    );
    assert_eq!((neighbours.refused(), neighbours.degraded()), (0, 0), "{}", logs.text());
    assert!(flood.admitted() as f64 <= 1.05 * 40.0 * (1.0 + flood.seconds()));
    let (calls, requests) = (redis.node(0).calls("evalsha").await?, flood.0.len());
    assert!((1..requests / 4).contains(&calls), "{calls} calls for {requests} requests");
    Ok(())
}

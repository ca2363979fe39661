//! One primary of three is lost, and then replaced or back.

use std::time::Duration;

use anyhow::Result;
use ratelimit_core::Identity;
use ratelimit_testbed::{
    drill::Fleet,
    fixture::{Logs, Setup, wait_until},
};
use tracing::Level;

use crate::{policy, used};

#[derive(Clone, Copy, PartialEq)]
enum Loss {
    Killed,
    Frozen,
}

#[derive(Clone, Copy, PartialEq)]
enum Coverage {
    Partial,
    Full,
}

#[derive(Clone, Copy)]
enum Recovery {
    Promoted,
    Returns,
}

async fn lose_a_shard(loss: Loss, coverage: Coverage, recovery: Recovery) -> Result<()> {
    let setup = Setup::cluster(3).replicas().manual_failover();
    let redis = if coverage == Coverage::Full { setup.full_coverage() } else { setup };
    let redis = redis.start().await?;
    let max_wait = if loss == Loss::Frozen { "1500ms" } else { "10s" };
    let fleet = Fleet::start(&redis.url(), 4, &policy(max_wait)).await?;
    let (lost, healthy) = (redis.node(0), redis.node(1));
    let [attacker, spent, newcomer, probe, later] =
        ["attacker", "spent", "newcomer", "probe", "later"].map(|name| fleet.key_on(lost, name));
    let good: Vec<_> =
        redis.nodes()[..3].iter().flat_map(|n| fleet.keys_on(n, "good", 3)).collect();
    assert_eq!(fleet.race("small", &spent, 20).await.admitted(), 12);
    // Now every instance has seen that it is spent.
    assert_eq!(fleet.race("small", &spent, 20).await.admitted(), 0);

    let logs = Logs::capture(Level::WARN);
    match loss {
        Loss::Killed => lost.kill().await?,
        Loss::Frozen => lost.freeze().await?,
    }
    // Long enough for the cluster to notice, and with full coverage to stop as a whole.
    let span = Duration::from_secs(5);
    let (customers, attack) = tokio::join!(
        fleet.drive(90.0, span, |nth| Identity::new().api_key(&good[nth % good.len()])),
        fleet.drive(200.0, span, |_| attacker.clone()),
    );
    assert_eq!(customers.refused(), 0);
    // What waited for a frozen node was decided all at once, at the end of its wait.
    let (least, most) = (
        40.0 * if loss == Loss::Frozen { 4.0 } else { 5.0 },
        3.0 * 40.0 * (1.0 + attack.seconds()),
    );
    assert!((least..=most).contains(&(attack.admitted() as f64)), "{}", attack.admitted());
    assert_eq!(fleet.race("small", &spent, 20).await.admitted(), 0);
    assert_eq!(fleet.race("small", &newcomer, 40).await.admitted(), 12);

    let neighbour = fleet.key_on(healthy, "neighbour");
    if coverage == Coverage::Partial {
        let elsewhere = customers.only(|request| request.nth % good.len() >= 3);
        assert_eq!(elsewhere.degraded(), 0, "{}", logs.text());
        assert_eq!(fleet.degraded_shards(), 1);
        let race = fleet.race("small", &neighbour, 40).await;
        assert_eq!((race.admitted(), race.degraded()), (12, 0));
    } else {
        healthy.wait_for("CLUSTER INFO", "cluster_state:fail").await?;
        let race = fleet.race("small", &neighbour, 40).await;
        assert_eq!((race.admitted(), race.degraded()), (12, 40));
    }

    match (recovery, loss) {
        (Recovery::Promoted, _) => redis.promote(redis.partner(0)).await?,
        (Recovery::Returns, Loss::Killed) => lost.restart().await?,
        (Recovery::Returns, Loss::Frozen) => lost.thaw().await?,
    }
    fleet.wait_until_exact("meter", &probe).await?;
    fleet.wait_until_well().await?;
    let race = fleet.race("small", &later, 40).await;
    assert_eq!((race.admitted(), race.degraded()), (12, 0));
    let charged = || async { Ok(used(fleet.limiter(0), "small", &newcomer).await? == 12) };
    wait_until("the use during the outage is charged", charged).await
}

#[tokio::test]
async fn killed_and_replaced() -> Result<()> {
    lose_a_shard(Loss::Killed, Coverage::Partial, Recovery::Promoted).await
}

#[tokio::test]
async fn frozen_and_replaced() -> Result<()> {
    lose_a_shard(Loss::Frozen, Coverage::Partial, Recovery::Promoted).await
}

#[tokio::test]
async fn killed_and_restarted_with_full_coverage() -> Result<()> {
    lose_a_shard(Loss::Killed, Coverage::Full, Recovery::Returns).await
}

#[tokio::test]
async fn frozen_and_thawed_with_full_coverage() -> Result<()> {
    lose_a_shard(Loss::Frozen, Coverage::Full, Recovery::Returns).await
}

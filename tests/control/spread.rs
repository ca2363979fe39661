//! Changes, while the store is well.

use anyhow::Result;
use futures_util::future::{join_all, try_join_all};
use ratelimit_core::{
    Identity,
    control::{ControlError, Rollout},
};
use ratelimit_testbed::fixture::{Logs, Redis, Setup, wait_until};

use crate::support::*;

#[tokio::test]
async fn a_change_reaches_thirty_instances_and_one_that_starts_later() -> Result<()> {
    let redis = Redis::cluster(3).await?;
    let fleet = fleet(&redis.url(), 30).await?;
    fleet[7].add_rule(block(1), None, &why()).await?;
    fleet[8].publish_policy(policy("5/hour"), Rollout::default(), &why()).await?;
    everywhere(&fleet, "both have spread", |l| blocks(l, 1) && l.policy_version() == 2).await?;
    wait_until("all report the version", || async {
        let instances = fleet[0].instances().await;
        Ok(instances.iter().filter(|i| (i.policy_version, i.rules) == (2, 1)).count() == 30)
    })
    .await?;

    join_all(fleet.iter().map(|limiter| limiter.shutdown())).await;
    drop(fleet);
    let late = join(&redis.url()).await?;
    assert!(blocks(&late, 1));
    assert_eq!(*late.policy(), policy("5/hour"));
    assert_eq!((late.policy_versions().len(), late.audit_log(9).await.len()), (2, 2));
    Ok(())
}

#[tokio::test]
async fn an_instance_that_hears_no_message_catches_up() -> Result<()> {
    let redis = Setup::standalone().user("app", "secret", "~* resetchannels +@all").start().await?;
    let fleet = fleet(&redis.url(), 2).await?;
    fleet[0].add_rule(block(1), None, &why()).await?;
    everywhere(&fleet, "the poll has found it", |limiter| blocks(limiter, 1)).await?;
    assert_eq!(redis.node(0).stat("pubsub_channels").await?, 0.0);
    Ok(())
}

#[tokio::test]
async fn operators_who_write_at_once_lose_nothing() -> Result<()> {
    let redis = Redis::cluster(3).await?;
    let (fleet, why) = (fleet(&redis.url(), 4).await?, why());
    let add = |range: u8| fleet[usize::from(range) % 4].add_rule(block(range), None, &why);
    try_join_all((0..=255).map(add)).await?;
    everywhere(&fleet, "all have all", |l| (0..=255).all(|range| blocks(l, range))).await?;
    wait_until("all are audited", || async { Ok(fleet[0].audit_log(999).await.len() == 256) })
        .await?;

    for version in 1..=10 {
        let rollout = Rollout { if_version: Some(version), canary: None };
        let rates = [1, 2, 3, 4].map(|nth| format!("{version}{nth}/s"));
        let rivals =
            fleet.iter().zip(&rates).map(|(l, r)| l.publish_policy(policy(r), rollout, &why));
        let results = join_all(rivals).await;
        let stale = Err(ControlError::Stale { current: version + 1 });
        assert_eq!(results.iter().filter(|result| **result == stale).count(), 3, "{results:?}");
        let winner = policy(&rates[results.iter().position(Result::is_ok).unwrap()]);
        everywhere(&fleet, "the winner's is in force", |l| *l.policy() == winner).await?;
    }
    Ok(())
}

#[tokio::test]
async fn counters_outlast_changes_and_a_reset_reaches_every_view() -> Result<()> {
    let redis = Redis::cluster(3).await?;
    let fleet = fleet(&redis.url(), 2).await?;
    assert_eq!(admitted(&fleet[1], "k").await, 3);

    fleet[0].add_rule(block(1), None, &why()).await?;
    everywhere(&fleet, "the block has spread", |limiter| blocks(limiter, 1)).await?;
    assert_eq!(admitted(&fleet[1], "k").await, 0);
    fleet[0].publish_policy(policy("5/hour"), Rollout::default(), &why()).await?;
    everywhere(&fleet, "the policy has spread", |limiter| limiter.policy_version() == 2).await?;
    assert_eq!(admitted(&fleet[1], "k").await, 2);

    fleet[0].reset(&Identity::new().api_key("k"), None, &why()).await?;
    fleet[0].add_rule(block(2), None, &why()).await?;
    everywhere(&fleet, "what came after the reset has spread", |l| blocks(l, 2)).await?;
    assert_eq!(admitted(&fleet[1], "k").await, 5);
    Ok(())
}

#[tokio::test]
async fn a_change_is_logged_whole_on_one_line() -> Result<()> {
    let (redis, logs) = (Redis::standalone().await?, Logs::capture(tracing::Level::INFO));
    let why = ratelimit_core::control::Why::new("oncall", "first\nsecond");
    join(&redis.url()).await?.add_rule(block(1), None, &why).await?;
    let text = logs.text();
    let line = text.lines().find(|line| line.contains("ratelimit::audit")).unwrap();
    for part in ["add_block", "oncall", r"first\nsecond", "before=null", "10.1.0.0/16"] {
        assert!(line.contains(part), "{line}");
    }
    Ok(())
}

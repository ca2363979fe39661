//! Changes, while a shard or all of Redis is down.

use anyhow::Result;
use ratelimit_core::{Limiter, control::Rollout};
use ratelimit_redis::RedisStore;
use ratelimit_testbed::fixture::{Node, Redis, wait_until};

use crate::support::*;

/// How many rules and ends a node's own copy holds, asked of the node itself.
pub async fn records_on(node: &Node, kind: &str) -> Result<usize> {
    let keys: Vec<String> = node.run("KEYS *}rules").await?;
    let Some(key) = keys.first() else { return Ok(0) };
    let fields: Vec<String> = node.run(&format!("HKEYS {key}")).await?;
    Ok(fields.iter().filter(|field| field.starts_with(kind)).count())
}

async fn change_things_without_each_shard(frozen: bool) -> Result<()> {
    let redis = Redis::cluster(3).await?;
    for (range, node) in (0..).zip(redis.nodes()) {
        let store = format!("redis://{}", node.addr());
        let fleet = fleet(&store, 3).await?;
        let doomed = fleet[0].add_rule(block(99), None, &why()).await?.value.id;
        let held = async || Ok(records_on(node, "rule:").await? == fleet[0].rules().len());
        wait_until("the shard has all rules", held).await?;
        if frozen {
            node.freeze().await?
        } else {
            node.kill().await?
        }

        let rate = format!("1{range}/hour");
        assert!(fleet[0].add_rule(block(range), None, &why()).await?.spread);
        let closed = fleet[1].add_rule(close_coupons(), None, &why()).await?;
        assert!(closed.spread && fleet[1].end_rule(doomed, &why()).await?.spread);
        assert!(fleet[2].publish_policy(policy(&rate), Rollout::default(), &why()).await?.spread);
        let has_all = |limiter: &_| {
            blocks(limiter, range)
                && !blocks(limiter, 99)
                && refuses_coupons(limiter)
                && *limiter.policy() == policy(&rate)
        };
        everywhere(&fleet, "the changes have spread", has_all).await?;
        wait_until("all are listed", || async { Ok(fleet[0].instances().await.len() == 3) })
            .await?;

        if frozen {
            node.thaw().await?
        } else {
            node.restart().await?
        }
        redis.wait_until_whole().await?;
        let ends = 2 * usize::from(range) + 1;
        let is_mended = async || Ok(held().await? && records_on(node, "end:").await? == ends);
        wait_until("the shard has caught up", is_mended).await?;
        assert!(fleet.iter().all(has_all));
        let late = join(&store).await?;
        assert!(has_all(&late));

        late.end_rule(closed.value.id, &why()).await?;
        for limiter in fleet.iter().chain([&late]) {
            limiter.shutdown().await;
        }
    }
    Ok(())
}

#[tokio::test]
async fn any_one_shard_can_be_dead() -> Result<()> {
    change_things_without_each_shard(false).await
}

#[tokio::test]
async fn any_one_shard_can_be_frozen() -> Result<()> {
    change_things_without_each_shard(true).await
}

#[tokio::test]
async fn with_all_of_redis_down_changes_apply_here_and_spread_later() -> Result<()> {
    let redis = Redis::standalone().await?;
    let fleet = fleet(&redis.url(), 2).await?;
    redis.node(0).kill().await?;

    let rollout = Rollout { if_version: Some(1), canary: None };
    for (range, limiter) in (0..).zip(&fleet) {
        let own = policy(&format!("1{range}/hour"));
        assert!(!limiter.add_rule(block(range), None, &why()).await?.spread);
        assert!(!limiter.publish_policy(own.clone(), rollout, &why()).await?.spread);
        assert!(blocks(limiter, range) && !blocks(limiter, 1 - range));
        assert_eq!((&*limiter.policy(), limiter.audit_log(9).await.len()), (&own, 2));
        assert_eq!(limiter.health().instances, Some(2));
    }

    redis.node(0).restart().await?;
    everywhere(&fleet, "the two have merged", |limiter| {
        blocks(limiter, 0) && blocks(limiter, 1) && limiter.policy_version() == 3
    })
    .await?;
    assert!(fleet.iter().all(|limiter| *limiter.policy() == policy("11/hour")));
    assert_eq!(fleet[1].policy_text(Some(2)), Some((2, toml("10/hour"))));
    wait_until("so has the audit", || async { Ok(fleet[0].audit_log(9).await.len() == 4) }).await
}

#[tokio::test]
async fn an_instance_that_starts_without_redis_does_not_replace_the_policy() -> Result<()> {
    let redis = Redis::standalone().await?;
    let first = join(&redis.url()).await?;
    first.publish_policy(policy("5/hour"), Rollout::default(), &why()).await?;
    first.shutdown().await;
    redis.node(0).run::<()>("SAVE").await?;
    redis.node(0).kill().await?;

    let second = [join(&redis.url()).await?];
    assert_eq!((second[0].policy_version(), &*second[0].policy()), (0, &policy("3/hour")));
    redis.node(0).restart().await?;
    everywhere(&second, "it has the stored policy", |limiter| limiter.policy_version() == 2)
        .await?;
    assert_eq!(*second[0].policy(), policy("5/hour"));
    Ok(())
}

#[tokio::test]
async fn a_hiccup_at_the_start_does_not_let_blocked_callers_in() -> Result<()> {
    let redis = Redis::standalone().await?;
    join(&redis.url()).await?.add_rule(block(1), None, &why()).await?;
    let store = RedisStore::builder(redis.url()).connect().await?;
    redis.node(0).run::<()>("CLIENT PAUSE 1400").await?;
    let limiter = Limiter::builder(policy("3/hour")).store(store).build();
    limiter.ready().await;
    assert!(blocks(&limiter, 1));
    Ok(())
}

#[tokio::test]
async fn a_full_redis_still_hands_out_its_rules() -> Result<()> {
    let redis = Redis::standalone().await?;
    let first = join(&redis.url()).await?;
    first.add_rule(block(1), None, &why()).await?;
    // Having seen the store empty, it lists the rules once more; this has it do so now.
    first.add_rule(block(0), None, &why()).await?;
    redis.node(0).run::<()>("CONFIG SET maxmemory 1").await?;

    let fleet = [first, join(&redis.url()).await?];
    assert!(blocks(&fleet[1], 1));
    assert!(!fleet[1].add_rule(block(2), None, &why()).await?.spread);
    // Retrying the write must not mean listing every rule again.
    redis.node(0).run::<()>("CONFIG RESETSTAT").await?;
    for nth in 3..23 {
        assert!(!fleet[1].add_rule(block(nth), None, &why()).await?.spread);
    }
    assert_eq!(redis.node(0).calls("hkeys").await?, 0);
    redis.node(0).run::<()>("CONFIG SET maxmemory 0").await?;
    everywhere(&fleet, "it has spread", |limiter| blocks(limiter, 2)).await
}

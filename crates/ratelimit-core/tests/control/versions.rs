//! A policy that the store owns.

use futures_util::future::join_all;
use ratelimit_core::{
    Limiter,
    control::{ControlError, PolicyOwner, Rollout},
};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_first_policy_seeds_the_store_and_later_ones_give_way() {
    let fleet = Fleet::new();
    let (_first, second) = (fleet.join("3/hour").await, fleet.join("7/hour").await);
    assert_eq!((second.policy_version(), admitted(&second, "acme", 9).await), (1, 3));
}

#[tokio::test(start_paused = true)]
async fn of_two_writers_with_one_version_one_is_refused() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.join("3/hour").await, fleet.join("3/hour").await);
    let (rollout, why) = (Rollout { if_version: Some(1), canary: None }, why());
    let (first, second) = tokio::join!(
        biased;
        a.publish_policy(policy("4/hour"), rollout, &why),
        b.publish_policy(policy("5/hour"), rollout, &why),
    );
    assert_eq!(first.unwrap().value.version, 2);
    assert_eq!(second, Err(ControlError::Stale { current: 2 }));
    a_moment().await;
    assert_eq!(admitted(&b, "acme", 9).await, 4);
}

#[tokio::test(start_paused = true)]
async fn a_canary_reaches_its_share_and_is_then_promoted_or_undone() {
    let fleet = Fleet::new();
    let limiters = join_all((0..30).map(|_| fleet.join("3/hour"))).await;
    let enforcing = async |rate| {
        a_moment().await;
        limiters.iter().filter(|limiter| *limiter.policy() == policy(rate)).count()
    };
    assert_eq!(enforcing("3/hour").await, 30);
    assert_eq!(limiters[0].promote_policy(&why()).await, Err(ControlError::NoCanary));

    let canary = Rollout { if_version: None, canary: Some(10) };
    limiters[0].publish_policy(policy("4/hour"), canary, &why()).await.unwrap();
    assert_eq!((enforcing("4/hour").await, enforcing("3/hour").await), (3, 27));
    assert_eq!(limiters[1].instances().await.iter().filter(|i| i.canary).count(), 3);
    limiters[2].promote_policy(&why()).await.unwrap();
    assert_eq!(enforcing("4/hour").await, 30);

    assert_eq!(limiters[3].roll_back_policy(9, &why()).await, Err(ControlError::NoSuchVersion(9)));
    limiters[3].roll_back_policy(1, &why()).await.unwrap();
    assert_eq!(enforcing("3/hour").await, 30);
    assert!(limiters[4].instances().await.iter().all(|i| i.policy_version == 4 && !i.canary));
}

#[tokio::test]
async fn only_a_managed_policy_can_be_published() {
    let publish = async |limiter: Limiter| {
        limiter.publish_policy(policy("4/hour"), Rollout::default(), &why()).await?;
        Ok(admitted(&limiter, "acme", 9).await)
    };
    let refusal = ControlError::NotManaged(PolicyOwner::Code);
    assert_eq!(publish(Limiter::in_memory(policy("3/hour"))).await, Err(refusal));
    assert_eq!(publish(Limiter::builder(policy("3/hour")).managed(true).build()).await, Ok(4));
}

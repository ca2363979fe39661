//! Blocks, overrides, resets and their audit.

use std::{
    pin::pin,
    task::{Context, Poll, Waker},
    time::Duration,
};

use futures_util::future::join_all;
use ratelimit_core::{
    Clock, Digest, Identity, Limiter,
    control::{
        Action, ControlError, MAX_RULES, Why,
        coordination::{Coordination, Document},
    },
    policy::Match,
    rules::Rule,
};
use tokio::time::sleep;

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test(start_paused = true)]
async fn a_block_spreads_and_expires_at_once_whatever_the_clocks_say() {
    let fleet = Fleet::new();
    let (a, slow) = (fleet.join("9/s").await, Clock::tokio(Duration::from_secs(1_700_000_000)));
    let b = fleet.join_on("9/s", slow).await;
    assert!(b.add_rule(block("acme"), Some(MINUTE), &why()).await.unwrap().spread);
    assert_eq!(admitted(&b, "acme", 1).await, 0);
    sleep(MINUTE - Duration::from_millis(100)).await;
    assert_eq!((admitted(&a, "acme", 1).await, admitted(&a, "other", 1).await), (0, 1));
    a_moment().await;
    assert_eq!((admitted(&a, "acme", 1).await, admitted(&b, "acme", 1).await), (1, 1));

    sleep(MINUTE).await;
    assert!(fleet.store.changes(0, Document::Rules, None).await.unwrap().keys.is_empty());
}

#[tokio::test(start_paused = true)]
async fn any_instance_can_end_a_rule_straight_away() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.join("9/s").await, fleet.join("9/s").await);
    let id = a.add_rule(block("acme"), None, &why()).await.unwrap().value.id;
    b.end_rule(id, &why()).await.unwrap();
    assert_eq!(b.end_rule(id, &why()).await, Err(ControlError::NoSuchRule));
    a_moment().await;
    assert_eq!(admitted(&a, "acme", 1).await, 1);
    assert!(fleet.join("9/s").await.rules().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_raised_limit_keeps_what_was_used_and_the_audit_tells_of_it() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.join("3/hour").await, fleet.join("3/hour").await);
    assert_eq!(admitted(&b, "acme", 9).await, 3);
    for (rate, gain) in [("5/hour", 2), ("9/hour", 4)] {
        a.add_rule(new_rate("acme", rate), Some(MINUTE), &why()).await.unwrap();
        a_moment().await;
        assert_eq!(admitted(&b, "acme", 20).await, gain);
    }
    let log = b.audit_log(10).await;
    let rates = log.iter().map(|e| [&e.before, &e.after].map(|v| v["rate"].as_str().unwrap()));
    assert_eq!(rates.collect::<Vec<_>>(), [["5/hour", "9/hour"], ["3/hour", "5/hour"]]);
    assert_eq!((log[0].action, log[0].instance), (Action::AddOverride, a.instance_id()));
    assert_eq!((&*log[0].operator, &*log[0].reason), ("ops", "a test"));
}

#[tokio::test(start_paused = true)]
async fn a_reset_reaches_an_instance_that_knew_the_bucket_as_empty() {
    let fleet = Fleet::new();
    let (a, b) = (fleet.join("3/hour").await, fleet.join("3/hour").await);
    assert_eq!((admitted(&b, "acme", 9).await, admitted(&b, "other", 9).await), (3, 3));
    a.reset(&Identity::new().tenant("acme"), None, &why()).await.unwrap();
    a_moment().await;
    assert_eq!((admitted(&b, "acme", 9).await, admitted(&b, "other", 9).await), (3, 0));
    let entry = &b.audit_log(1).await[0];
    assert_eq!(entry.before["limits"][0]["remaining"], 0);
    assert_eq!(entry.after["limits"][0]["remaining"], 3);
}

#[tokio::test(start_paused = true)]
async fn an_api_key_is_stored_only_as_its_digest() {
    let fleet = Fleet::new();
    let rule = Rule::Block(Match::new().with("api_key", ["sk_live_1"]));
    let (limiter, why) = (fleet.join("9/s").await, Why::new("ops", "sk_live_1 has leaked"));
    let id = limiter.add_rule(rule, None, &why).await.unwrap().value.id;
    let rules = fleet.store.fetch(0, Document::Rules, &[format!("rule:{id}")]).await.unwrap();
    limiter.end_rule(id, &why).await.unwrap();
    let log = fleet.store.log(0, 0, 9).await.unwrap();
    assert_eq!(log.len(), 2);
    for text in log.iter().chain([rules[0].as_ref().unwrap()]) {
        assert!(text.contains(&Digest::of_api_key("sk_live_1").to_string()));
        assert!(!text.contains("sk_live"), "{text}");
    }
}

#[tokio::test]
async fn a_rule_beyond_the_cap_is_refused() {
    let (limiter, why) = (Limiter::in_memory(policy("9/s")), why());
    let add = |n: usize| limiter.add_rule(block(&n.to_string()), None, &why);
    assert!(join_all((0..MAX_RULES).map(add)).await.iter().all(Result::is_ok));
    assert_eq!(add(MAX_RULES).await, Err(ControlError::Full));
    assert_eq!(limiter.rules().len(), MAX_RULES);
}

#[test]
fn rules_work_and_expire_without_a_runtime() {
    fn wait<T>(future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        loop {
            if let Poll::Ready(value) =
                future.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                return value;
            }
        }
    }
    let clock = Clock::manual(Duration::from_secs(1000));
    let limiter = Limiter::builder(policy("9/s")).clock(clock.clone()).build();
    wait(limiter.add_rule(block("acme"), Some(MINUTE), &why())).unwrap();
    assert_eq!(wait(admitted(&limiter, "acme", 1)), 0);
    clock.advance(MINUTE);
    assert!((0..1000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        wait(admitted(&limiter, "acme", 1)) == 1
    }));
}

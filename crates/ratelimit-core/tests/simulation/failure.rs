//! What holds while shards fail, and after they return.

use std::{net::Ipv4Addr, time::Duration};

use rand::Rng;
use ratelimit_core::{DecidedBy, Identity, Outcome};
use tokio::time::sleep;

use crate::{
    fleet::{Fleet, Log, per_tenant, seconds, tenant},
    store::Fault,
};

fn is_degraded(request: &crate::fleet::Request) -> bool {
    request.decided_by == DecidedBy::Degraded
}

const SHOP: &str = "
[identity]
tenant = 'code'
[[limit]]
name = 'tenant'
per = ['tenant']
rate = '50/s'
[[limit]]
name = 'network'
per = ['network']
rate = '100/s'
[[limit]]
name = 'coupons'
per = ['route']
rate = '30/s'
routes = ['POST /v1/coupons/apply']
[[limit]]
name = 'all'
per = []
rate = '5000/s'
";

fn shopper(who: Identity, network: u32) -> Identity {
    who.ip(Ipv4Addr::from(network << 8)).method("GET").path("/v1/products")
}

/// Thirty instances and sixteen shards. One shard is lost from second 5 to second 35.
async fn lose_a_shard(fault: Fault) {
    let fleet = Fleet::start(SHOP, 30, 16).await;
    let named = |prefix: &'static str| (0..).map(move |nth| tenant(format!("{prefix}{nth}")));
    let on_it = fleet.find(3, true, named("lost")).await;
    let elsewhere = fleet.find(3, false, named("well")).await;
    sleep(seconds(1.0)).await;
    let outage = async {
        sleep(seconds(5.0)).await;
        fleet.network.set(3, fault);
        sleep(seconds(30.0)).await;
        fleet.network.set(3, Fault::None);
    };
    let range = |rng: &mut rand::rngs::SmallRng| 0xc6_1200 + rng.random_range(0..256);
    let ((), good, lost, well, coupons) = tokio::join!(
        outage,
        fleet.send(1, 600.0, 48.0, |rng| {
            let nth = rng.random_range(0..120);
            shopper(tenant(nth), 0x0b_0000 + nth)
        }),
        // 240 times a usual five a second, from all over a /16.
        fleet.send(2, 1_200.0, 48.0, |rng| shopper(on_it.clone(), range(rng))),
        fleet.send(3, 300.0, 48.0, |rng| shopper(elsewhere.clone(), range(rng))),
        fleet.send(4, 400.0, 48.0, |rng| {
            let who = tenant(format!("guest{}", rng.random_range(0..200)));
            shopper(who, range(rng)).method("POST").path("/v1/coupons/apply")
        }),
    );

    assert_eq!(good.refused(), 0);
    assert!(good.count(is_degraded) > 500, "some good customers must be on the lost shard");
    assert!(good.part(|request| request.took >= Duration::from_millis(5)) < 0.01);
    assert!(good.longest_wait() <= Duration::from_millis(52));
    let times_the_limit =
        |log: &Log, limit: f64| log.during(5.0..35.0).admitted() as f64 / (limit * 30.0);
    assert!(
        (1.0..=3.1).contains(&times_the_limit(&lost, 50.0)),
        "{}",
        times_the_limit(&lost, 50.0)
    );
    assert!((0.95..=3.1).contains(&times_the_limit(&coupons, 30.0)));
    assert!(well.worst_excess(50.0, 50.0) <= 1.05);
    assert_eq!(good.during(37.0..48.0).count(is_degraded), 0);
    assert!(lost.during(37.0..48.0).worst_excess(50.0, 50.0) <= 1.05);
}

#[tokio::test(start_paused = true)]
async fn the_incident_with_a_dead_shard() {
    lose_a_shard(Fault::Dead).await;
}

#[tokio::test(start_paused = true)]
async fn the_incident_with_a_frozen_shard() {
    lose_a_shard(Fault::Frozen).await;
}

#[tokio::test(start_paused = true)]
async fn an_outage_gives_one_to_three_times_the_limit_at_any_size() {
    for instances in [1, 4, 30, 100] {
        let fleet = Fleet::start(&per_tenant("rate = '20/s'"), instances, 1).await;
        fleet.network.set_all(Fault::Dead);
        let log = fleet.send(1, 600.0, 20.0, |_| tenant("a")).await.during(5.0..20.0);
        let times = log.admitted() as f64 / 300.0;
        assert!((0.97..=3.05).contains(&times), "{instances}: {times}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_spent_subject_stays_spent_and_a_fresh_one_gets_in() {
    for algorithm in ["token_bucket", "fixed_window", "sliding_window", "sliding_log"] {
        let policy = per_tenant(&format!("rate = '5/year'\nalgorithm = '{algorithm}'"));
        let fleet = Fleet::start(&policy, 12, 1).await;
        assert_eq!(fleet.race(&tenant("spent"), 1).await, 5);
        assert_eq!(fleet.race(&tenant("spent"), 1).await, 0);
        fleet.network.set_all(Fault::Dead);
        sleep(seconds(100.0)).await;
        assert_eq!(fleet.race(&tenant("spent"), 3).await, 0, "{algorithm}");
        assert_eq!(fleet.race(&tenant("fresh"), 3).await, 12, "{algorithm}");
    }
}

#[tokio::test(start_paused = true)]
async fn use_during_an_outage_is_charged_afterwards_up_to_one_bucket() {
    for algorithm in ["token_bucket", "fixed_window", "sliding_window", "sliding_log"] {
        let policy = per_tenant(&format!("rate = '100/year'\nalgorithm = '{algorithm}'"));
        let fleet = Fleet::start(&policy, 30, 1).await;
        fleet.network.set_all(Fault::Dead);
        assert_eq!(
            fleet.race(&tenant("light"), 1).await + fleet.race(&tenant("light"), 1).await,
            60
        );
        assert_eq!(fleet.race(&tenant("heavy"), 20).await, 300);
        fleet.network.set_all(Fault::None);
        assert_eq!(fleet.remaining(&tenant("light")).await, 40, "{algorithm}");
        assert_eq!(fleet.remaining(&tenant("heavy")).await, 0, "{algorithm}");
        let wait = fleet.limiters[0].check(&tenant("heavy"), 1).await.retry_after().unwrap();
        assert!(algorithm != "token_bucket" || wait < seconds(4.0 * 86_400.0), "debt of {wait:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn on_failure_decides() {
    for (on_failure, least, most) in
        [("allow", 1_000, 1_000), ("deny", 0, 0), ("allow 80%", 720, 880)]
    {
        let second = "[[limit]]\nname = 'all'\nper = []\nrate = '1/hour'";
        let policy =
            per_tenant(&format!("rate = '1/hour'\n{second}\n[store]\non_failure = '{on_failure}'"));
        let fleet = Fleet::start(&policy, 1, 16).await;
        fleet.network.set_all(Fault::Dead);
        let admitted = fleet.send(1, 1_000.0, 1.0, |_| tenant("a")).await.admitted();
        assert!((least..=most).contains(&admitted), "{on_failure}: {admitted}");
        let outcome = fleet.limiters[0].check(&tenant("a"), 1).await.outcome().clone();
        assert!(on_failure != "deny" || outcome == Outcome::Unavailable);
    }
}

#[tokio::test(start_paused = true)]
async fn a_little_lateness_keeps_small_limits_exact() {
    let fleet = Fleet::start(&per_tenant("rate = '10/hour'"), 4, 16).await;
    fleet.network.set_all(Fault::Slow(Duration::from_millis(5)));
    let log = fleet.send(1, 500.0, 1.0, |_| tenant("a")).await;
    assert_eq!((log.admitted(), log.count(is_degraded)), (10, 0));
}

#[tokio::test(start_paused = true)]
async fn great_lateness_opens_the_breaker_and_keeps_it_open() {
    let fleet = Fleet::start(&per_tenant("rate = '10/hour'"), 2, 1).await;
    fleet.network.set_all(Fault::Slow(Duration::from_millis(200)));
    let log = fleet.send(1, 200.0, 10.0, |rng| tenant(rng.random::<u32>())).await;
    assert!(log.longest_wait() <= Duration::from_millis(52));
    assert_eq!((log.during(0.3..10.0).longest_wait(), log.refused()), (Duration::ZERO, 0));
}

#[tokio::test(start_paused = true)]
async fn a_late_or_lost_reply_charges_once() {
    let late = |millis| Fault::Slow(Duration::from_millis(millis));
    for fault in [late(10), late(200), late(2_000), Fault::Cut] {
        for exact in [false, true] {
            let fleet =
                Fleet::start(&per_tenant(&format!("rate = '1000/year'\nexact = {exact}")), 2, 1)
                    .await;
            fleet.network.set_all(fault);
            let log = fleet.send(1, 100.0, 2.0, |_| tenant("a")).await;
            fleet.network.set_all(Fault::None);
            sleep(seconds(2.0)).await;
            assert_eq!(
                (log.admitted(), fleet.remaining(&tenant("a")).await),
                (200, 800),
                "{fault:?}, {exact}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_refused_for_lateness_is_not_charged() {
    let fleet = Fleet::start(&per_tenant("rate = '10/year'\non_failure = 'deny'"), 1, 1).await;
    fleet.network.set_all(Fault::Slow(Duration::from_millis(200)));
    assert_eq!(fleet.race(&tenant("a"), 4).await, 0);
    fleet.network.set_all(Fault::None);
    assert_eq!(fleet.remaining(&tenant("a")).await, 10);
}

#[tokio::test(start_paused = true)]
async fn a_new_subject_waits_only_for_the_short_timeout() {
    let fleet = Fleet::start(&per_tenant("rate = '100/s'"), 2, 16).await;
    fleet.network.set_all(Fault::Slow(Duration::from_millis(30)));
    let log = fleet.send(1, 20.0, 1.0, |rng| tenant(rng.random::<u32>())).await;
    assert_eq!((log.refused(), log.longest_wait()), (0, Duration::from_millis(3)));
}

#[tokio::test(start_paused = true)]
async fn slots_are_shared_out_during_an_outage_and_none_leaks() {
    let (fleet, who) = (Fleet::start(&per_tenant("concurrent = 20"), 4, 1).await, tenant("a"));
    for fault in [Fault::Dead, Fault::Cut, Fault::Slow(Duration::from_millis(200))] {
        fleet.network.set_all(fault);
        drop(fleet.send(1, 100.0, 2.0, |_| tenant("a")).await);
        assert_eq!(fleet.race(&who, 9).await, 20, "{fault:?}");
        fleet.network.set_all(Fault::None);
        assert_eq!(fleet.remaining(&who).await, 20, "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn ten_minutes_of_new_subjects_without_a_store_stay_within_the_table() {
    let fleet = Fleet::with_capacity(&per_tenant("rate = '3/hour'"), 1, 16, 500).await;
    assert_eq!(fleet.race(&tenant("spent"), 4).await, 3);
    fleet.network.set_all(Fault::Dead);
    let log = fleet.send(1, 30.0, 600.0, |rng| tenant(rng.random::<u64>())).await;
    assert_eq!(log.refused(), 0);
    assert!(fleet.limiters[0].health().buckets <= 500);
    assert_eq!(fleet.race(&tenant("spent"), 1).await, 0);
}

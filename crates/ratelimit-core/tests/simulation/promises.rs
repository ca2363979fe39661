//! What holds at any fleet size while the store is healthy.

use std::time::Duration;

use rand::Rng;
use ratelimit_core::{Clock, DecidedBy, Identity, Limiter, Policy};
use tokio::time::sleep;

use crate::fleet::{Fleet, per_tenant, seconds, tenant};

const SIZES: [usize; 5] = [1, 2, 7, 30, 100];

#[tokio::test(start_paused = true)]
async fn a_subject_over_its_limit_gets_the_limit_within_five_percent() {
    for (instances, demand) in SIZES.into_iter().flat_map(|size| [(size, 130.0), (size, 600.0)]) {
        let fleet = Fleet::start(&per_tenant("rate = '100/s'"), instances, 16).await;
        let log = fleet.send(1, demand, 12.0, |_| tenant("a")).await;
        assert!(log.worst_excess(100.0, 100.0) <= 1.05, "{instances} at {demand}");
        assert!(log.admitted() >= 1_235, "{instances} at {demand}: {}", log.admitted());
        assert!(log.longest_wait() < Duration::from_millis(5));
    }
}

#[tokio::test(start_paused = true)]
async fn stale_views_cannot_be_exploited_beyond_five_percent() {
    for algorithm in ["token_bucket", "fixed_window", "sliding_window"] {
        for instances in SIZES {
            let policy = per_tenant(&format!("rate = '2000/year'\nalgorithm = '{algorithm}'"));
            let (fleet, attacker) = (Fleet::start(&policy, instances, 16).await, tenant("a"));
            // Every instance sees a full bucket; one then drains it; then all spend their credit.
            let mut admitted = fleet.race(&attacker, 1).await;
            while fleet.limiters[0].check(&attacker, 1).await.is_allowed() {
                admitted += 1;
            }
            admitted += fleet.race(&attacker, 60).await;
            sleep(seconds(2.0)).await;
            admitted += fleet.race(&attacker, 5).await;
            let most = if instances == 1 { 2_000 } else { 2_100 };
            assert!((2_000..=most).contains(&admitted), "{algorithm}, {instances}: {admitted}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn use_beyond_the_limit_is_debt() {
    let (fleet, attacker) =
        (Fleet::start(&per_tenant("rate = '100/s'"), 30, 16).await, tenant("a"));
    let mut admitted = 0;
    // The same trick again and again must not add up.
    for _ in 0..20 {
        admitted += fleet.race(&attacker, 1).await;
        while fleet.limiters[0].check(&attacker, 1).await.is_allowed() {
            admitted += 1;
        }
        admitted += fleet.race(&attacker, 2).await;
        sleep(seconds(0.9)).await;
    }
    assert!((1_700..=2_200).contains(&admitted), "{admitted}");
}

#[tokio::test(start_paused = true)]
async fn small_and_exact_limits_are_exact() {
    for instances in SIZES {
        for (fields, count) in [
            ("rate = '10/hour'", 10),
            ("rate = '150/hour'\nexact = true", 150),
            ("rate = '150/hour'\nalgorithm = 'sliding_log'", 150),
        ] {
            let fleet = Fleet::start(&per_tenant(fields), instances, 16).await;
            let admitted = fleet.race(&tenant("a"), 1).await
                + fleet.race(&tenant("a"), 1 + 300 / instances).await;
            assert_eq!(admitted, count, "{fields} on {instances}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_subject_within_its_limit_is_never_refused() {
    for instances in SIZES {
        for (algorithm, rate) in
            [("token_bucket", 100.0), ("fixed_window", 90.0), ("sliding_window", 90.0)]
        {
            let fields = format!("rate = '100/s'\nalgorithm = '{algorithm}'");
            let fleet = Fleet::start(&per_tenant(&fields), instances, 16).await;
            let log = fleet.send(2, rate, 12.0, |_| tenant("a")).await;
            assert_eq!(log.refused(), 0, "{algorithm} on {instances}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_whole_burst_fits_after_a_quiet_spell() {
    for instances in SIZES {
        let fleet = Fleet::start(&per_tenant("rate = '100/s'"), instances, 16).await;
        for seed in 0..8 {
            assert_eq!(fleet.send(seed, 20.0, 3.0, |_| tenant("a")).await.refused(), 0);
            sleep(seconds(0.05)).await;
            assert_eq!(
                fleet.send(seed, 1e6, 1e-4, |_| tenant("a")).await.refused(),
                0,
                "{instances}"
            );
            sleep(seconds(1.1)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_instance_decides_as_the_in_memory_store_does() {
    let policy = per_tenant("rate = '200/10s'");
    let fleet = Fleet::start(&policy, 1, 16).await;
    let clock = Clock::tokio(seconds(1e9));
    let alone = Limiter::builder(Policy::from_toml(&policy).unwrap()).clock(clock).build();
    let mut rng = <rand::rngs::SmallRng as rand::SeedableRng>::seed_from_u64(3);
    let mut refused = 0;
    for step in 0..3_000 {
        sleep(Duration::from_millis(if step % 500 == 0 {
            9_000
        } else {
            rng.random_range(1..120)
        }))
        .await;
        let cost = rng.random_range(1..4);
        let expected = alone.check(&tenant("a"), cost).await.is_allowed();
        assert_eq!(
            fleet.limiters[0].check(&tenant("a"), cost).await.is_allowed(),
            expected,
            "{step}"
        );
        refused += usize::from(!expected);
    }
    assert!(refused > 50, "{refused}");
}

#[tokio::test(start_paused = true)]
async fn a_client_that_waits_retry_after_is_admitted_anywhere() {
    for (rate, requests) in [("3/10s", 20), ("100/s", 500), ("40/10s", 80)] {
        let (fleet, client) =
            (Fleet::start(&per_tenant(&format!("rate = '{rate}'")), 7, 16).await, tenant("a"));
        let mut waits = 0;
        for mut limiter in (0..requests).map(|nth| nth % 7) {
            if let Some(wait) = fleet.limiters[limiter].check(&client, 1).await.retry_after() {
                sleep(Duration::from_secs(wait.as_secs_f64().ceil() as u64)).await;
                (limiter, waits) = ((limiter + waits) % 7, waits + 1);
                assert!(fleet.limiters[limiter].check(&client, 1).await.is_allowed(), "{rate}");
            }
        }
        assert!(waits >= 3, "{rate}");
    }
}

#[tokio::test(start_paused = true)]
async fn few_requests_wait_on_the_store() {
    let policy = per_tenant("rate = '100/s'\n[[limit]]\nname = 'all'\nper = []\nrate = '100000/s'");
    for is_skewed in [false, true] {
        let fleet = Fleet::start(&policy, 30, 16).await;
        let log = fleet.send(4, 500.0, 40.0, |rng| {
            // Log-uniform ranks follow Zipf's law.
            let rank =
                if is_skewed { 51_f64.powf(rng.random()) as u32 } else { rng.random_range(0..50) };
            tenant(rank)
        });
        let log = log.await.during(20.0..40.0);
        let waited = log.part(|request| !request.took.is_zero());
        assert!(waited < if is_skewed { 0.15 } else { 0.02 }, "{waited}");
        assert!(is_skewed || log.refused() == 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_gets_its_limit_and_costs_the_store_little() {
    for (instances, limit) in [(1, 100), (4, 100), (8, 200)] {
        let fleet = Fleet::start(&per_tenant(&format!("rate = '{limit}/s'")), instances, 16).await;
        let flood = fleet.send(5, f64::from(limit) * 100.0, 4.0, |_| tenant("flood")).await;
        let served = flood.admitted() as f64 / f64::from(limit * 5);
        assert!((0.95..=1.05).contains(&served), "{instances}: {served}");
        assert!(
            fleet.network.calls() * 100 <= flood.0.len(),
            "{instances}: {}",
            fleet.network.calls()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_does_not_slow_or_drain_others() {
    let policy = per_tenant("rate = '100/s'\n[[limit]]\nname = 'all'\nper = []\nrate = '400/s'");
    let fleet = Fleet::start(&policy, 7, 1).await;
    let (_, others) = tokio::join!(
        fleet.send(6, 10_000.0, 4.0, |_| tenant("flood")),
        fleet.send(7, 250.0, 4.0, |rng| tenant(rng.random_range(0..20))),
    );
    assert_eq!(others.refused(), 0);
    assert!(others.longest_wait() < Duration::from_millis(5), "{:?}", others.longest_wait());
}

#[tokio::test(start_paused = true)]
async fn a_saturated_global_limit_holds_and_refusals_cost_subjects_nothing() {
    let policy =
        per_tenant("rate = '1000/year'\n[[limit]]\nname = 'all'\nper = []\nrate = '200/s'");
    for instances in SIZES {
        let fleet = Fleet::start(&policy, instances, 16).await;
        let (crowd, one) = tokio::join!(
            fleet.send(8, 700.0, 12.0, |rng| tenant(rng.random_range(0..200))),
            fleet.send(9, 50.0, 12.0, |_| tenant("one")),
        );
        let served = (crowd.admitted() + one.admitted()) as f64 / 2_600.0;
        assert!((0.95..=1.05).contains(&served), "{instances}: {served}");
        assert_eq!(
            fleet.remaining(&tenant("one")).await,
            1_000 - one.admitted() as u64,
            "{instances}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_limit_keeps_credit_within_its_new_size() {
    let plans = "plans = { large = '2000/year', small = '3/year' }";
    let policy = per_tenant(&format!("rate = '1000/year'\n{plans}"));
    let fleet =
        Fleet::start(&policy.replace("[identity]", "[identity]\nplan = 'code'"), 2, 1).await;
    assert_eq!(fleet.race(&tenant("a"), 1).await, 2);
    let raised = fleet.limiters[0].check(&tenant("a").plan("large"), 1).await;
    assert_eq!(raised.decided_by(), DecidedBy::Credit);
    sleep(seconds(1.1)).await;
    assert_eq!(fleet.race(&tenant("a").plan("small"), 9).await, 0);
    assert_eq!(fleet.race(&tenant("a"), 9).await, 18);
}

#[tokio::test(start_paused = true)]
async fn eviction_and_shutdown_settle_first() {
    let fleet = Fleet::with_capacity(&per_tenant("rate = '1000/year'"), 2, 1, 32).await;
    let limiter = &fleet.limiters[1];
    let on_credit = async |who: &Identity| {
        drop(limiter.check(who, 1).await);
        assert_eq!(limiter.check(who, 3).await.decided_by(), DecidedBy::Credit);
    };
    for nth in 0..100 {
        on_credit(&tenant(nth)).await;
    }
    assert!(limiter.health().buckets <= 32);
    limiter.shutdown().await;
    for nth in 0..100 {
        let usage = fleet.limiters[0].usage(&tenant(nth), Default::default()).await.unwrap();
        assert_eq!(usage.limits().next().unwrap().remaining, 996, "{nth}");
    }
}

#[tokio::test(start_paused = true)]
async fn slots_are_shared_and_a_dead_instance_loses_its_own() {
    let (mut fleet, who) = (Fleet::start(&per_tenant("concurrent = 3"), 3, 1).await, tenant("a"));
    let held = [fleet.limiters[2].check(&who, 1).await, fleet.limiters[2].check(&who, 1).await];
    sleep(seconds(30.0)).await;
    assert_eq!(fleet.race(&who, 2).await, 1);
    // A cancelled request must not keep a slot either.
    let cancelled = tokio::time::timeout(Duration::ZERO, fleet.limiters[0].check(&who, 1)).await;
    assert!(cancelled.is_err());
    std::mem::forget(held);
    fleet.limiters.pop();
    sleep(seconds(12.0)).await;
    assert_eq!(fleet.race(&who, 3).await, 3);
}

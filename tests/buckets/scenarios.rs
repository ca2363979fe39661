//! One suite of behaviour, run against each store.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use anyhow::Result;
use futures_util::future::join_all;
use ratelimit_core::{Clock, Decision, Identity, Limiter, Limits, Outcome, Policy};
use ratelimit_redis::RedisStore;
use ratelimit_testbed::fixture::Redis;

enum World {
    Memory,
    Redis(Box<Redis>),
}

/// A limiter with counters of its own, and the clock that it runs on.
struct Scene {
    limiter: Limiter,
    fake_clock: Option<Clock>,
}

impl World {
    /// `fields` complete a limit called `it`, per tenant; more tables may follow.
    async fn scene(&self, fields: &str) -> Scene {
        static SCENES: AtomicU32 = AtomicU32::new(0);
        let head = "[identity]\ntenant = 'code'\nplan = 'code'\n[store]\ntimeout = '5s'\nmax_wait = '5s'\n";
        let policy = format!("{head}[[limit]]\nname = 'it'\nper = ['tenant']\n{fields}");
        let builder = Limiter::builder(Policy::from_toml(&policy).unwrap());
        match self {
            Self::Memory => {
                let clock = Clock::manual(Duration::from_secs(1_800_000_000));
                Scene { limiter: builder.clock(clock.clone()).build(), fake_clock: Some(clock) }
            }
            Self::Redis(redis) => {
                let prefix = format!("s{}", SCENES.fetch_add(1, Ordering::Relaxed));
                let store =
                    RedisStore::builder(redis.url()).prefix(prefix).connect().await.unwrap();
                Scene { limiter: builder.store(store).build(), fake_clock: None }
            }
        }
    }
}

fn tenant(name: &str) -> Identity {
    Identity::new().tenant(name)
}

impl Scene {
    async fn check(&self, cost: u64) -> Decision {
        self.limiter.check(&tenant("a"), cost).await
    }

    /// How many of `count` requests, sent at once, are admitted.
    async fn admitted_of(&self, identity: &Identity, count: usize) -> usize {
        let decisions = join_all((0..count).map(|_| self.limiter.check(identity, 1))).await;
        decisions.iter().filter(|decision| decision.is_allowed()).count()
    }

    async fn admitted(&self, count: usize) -> usize {
        self.admitted_of(&tenant("a"), count).await
    }

    async fn pass(&self, time: Duration) {
        match &self.fake_clock {
            Some(clock) => clock.advance(time),
            None => tokio::time::sleep(time).await,
        }
    }

    /// Goes to just after the start of a window of `seconds`.
    async fn start_of_window(&self, seconds: u64) {
        let now = self.fake_clock.clone().unwrap_or_default().now();
        self.pass(Duration::from_micros(seconds * 1_000_000 - now % (seconds * 1_000_000) + 5_000))
            .await;
    }
}

fn remaining(decision: &Decision) -> u64 {
    decision.limits().next().unwrap().remaining
}

const RATED: [&str; 4] = ["token_bucket", "fixed_window", "sliding_window", "sliding_log"];

async fn every_algorithm_admits_its_count_at_once(world: &World) {
    for algorithm in RATED {
        let scene = world.scene(&format!("rate = '5/year'\nalgorithm = '{algorithm}'")).await;
        assert_eq!(remaining(&scene.check(1).await), 4, "{algorithm}");
        assert_eq!(scene.admitted(10).await, 4, "{algorithm}");
        assert_eq!(scene.admitted_of(&tenant("b"), 10).await, 5, "{algorithm}");
    }
}

async fn waiting_retry_after_is_enough(world: &World) {
    join_all(RATED.map(async |algorithm| {
        let scene = world.scene(&format!("rate = '4/3s'\nalgorithm = '{algorithm}'")).await;
        scene.start_of_window(3).await;
        assert!(scene.check(3).await.is_allowed(), "{algorithm}");
        let wait = scene.check(4).await.retry_after().expect(algorithm);
        assert!(wait <= Duration::from_secs(6), "{algorithm}: {wait:?}");
        if scene.fake_clock.is_some() {
            scene.pass(wait - Duration::from_millis(1)).await;
            assert!(!scene.check(4).await.is_allowed(), "{algorithm} asked for too long a wait");
            scene.pass(Duration::from_millis(1)).await;
        } else {
            scene.pass(wait + Duration::from_millis(5)).await;
        }
        assert!(scene.check(4).await.is_allowed(), "{algorithm}");
    }))
    .await;
}

async fn a_refused_request_is_charged_to_no_limit_of_any_mix(world: &World) {
    let mut policy = "rate = '2/year'\n".to_owned();
    for algorithm in RATED {
        policy += &format!(
            "[[limit]]\nname = '{algorithm}'\nper = []\nrate = '5/year'\nalgorithm = '{algorithm}'\n"
        );
    }
    let scene =
        world.scene(&(policy + "[[limit]]\nname = 'slots'\nper = []\nconcurrent = 50")).await;
    assert_eq!(scene.admitted_of(&tenant("a"), 10).await, 2);
    assert_eq!(scene.admitted_of(&tenant("b"), 10).await, 2);
    for expected in [1, 0, 0] {
        assert_eq!(scene.admitted_of(&tenant("c"), 1).await, expected);
    }
    // The shared limits refused two of these three, which must have cost the tenant nothing.
    let usage = scene.limiter.usage(&tenant("c"), Limits::Named("it")).await.unwrap();
    assert_eq!(remaining(&usage), 1);
}

async fn costs_of_nothing_and_of_too_much(world: &World) {
    for algorithm in RATED {
        let scene = world.scene(&format!("rate = '20/year'\nalgorithm = '{algorithm}'")).await;
        let huge = scene.check(21).await;
        assert_eq!((huge.outcome(), huge.retry_after()), (&Outcome::TooCostly, None));
        assert_eq!(scene.check(u64::MAX).await.outcome(), &Outcome::TooCostly);
        assert!(scene.check(0).await.is_allowed());
        assert!(scene.check(20).await.is_allowed(), "{algorithm}");
        assert!(scene.check(0).await.is_allowed());
    }
    let closed = world.scene("rate = '0/s'").await.check(0).await;
    assert_eq!((closed.outcome(), closed.retry_after()), (&Outcome::Limited, None));
}

async fn a_changed_rate_keeps_what_was_used(world: &World) {
    for algorithm in RATED {
        let fields =
            format!("rate = '5/year'\nalgorithm = '{algorithm}'\nplans = {{ pro = '50/year' }}");
        let scene = world.scene(&fields).await;
        assert_eq!(scene.admitted(9).await, 5, "{algorithm}");
        assert_eq!(scene.admitted_of(&tenant("a").plan("pro"), 60).await, 45, "{algorithm}");
        assert_eq!(scene.admitted(1).await, 0, "{algorithm}");
    }
}

async fn a_refund_gives_back_once(world: &World) {
    for algorithm in RATED {
        let scene =
            world.scene(&format!("rate = '3/year'\nalgorithm = '{algorithm}'\nroutes = []")).await;
        let attempt = async || scene.limiter.check_limit("it", &tenant("a"), 1).await;
        assert!(attempt().await.is_allowed());
        for _ in 0..10 {
            let mut success = attempt().await;
            assert!(success.is_allowed(), "{algorithm}");
            success.clone().refund();
            success.refund();
            success.refund();
        }
        let rest = [attempt().await, attempt().await, attempt().await];
        assert_eq!(rest.map(|it| it.is_allowed()), [true, true, false], "{algorithm}");
    }
}

async fn a_late_refund_adds_no_capacity(world: &World) {
    join_all(RATED.map(async |algorithm| {
        let scene = world.scene(&format!("rate = '1/2s'\nalgorithm = '{algorithm}'")).await;
        let mut old = scene.check(1).await;
        scene.pass(Duration::from_secs(2)).await;
        scene.start_of_window(2).await;
        assert!(scene.check(1).await.is_allowed(), "{algorithm}");
        old.refund();
        assert!(!scene.check(1).await.is_allowed(), "{algorithm}");
    }))
    .await;
}

async fn the_true_cost_replaces_the_estimate(world: &World) {
    for algorithm in RATED {
        let scene = world.scene(&format!("rate = '100/year'\nalgorithm = '{algorithm}'")).await;
        scene.check(60).await.set_cost(10);
        let mut second = scene.check(80).await;
        assert_eq!((second.is_allowed(), remaining(&second)), (true, 10), "{algorithm}");
        second.set_cost(95);
        assert!(!scene.check(1).await.is_allowed(), "{algorithm}");
    }
}

async fn only_listed_statuses_stay_charged(world: &World) {
    let scene = world.scene("rate = '2/hour'\ncount = [401]").await;
    for status in [200, 401, 200, 200, 401] {
        let mut attempt = scene.check(1).await;
        assert!(attempt.is_allowed());
        let before = remaining(&attempt);
        scene.pass(Duration::from_millis(2)).await;
        attempt.complete(status);
        assert_eq!(remaining(&attempt), before + u64::from(status == 200));
    }
    assert!(!scene.check(1).await.is_allowed());
}

async fn slots_are_held_until_the_decision_is_dropped(world: &World) {
    let scene = world.scene("concurrent = 2").await;
    let (first, second) = (scene.check(7).await, scene.check(1).await);
    assert!(first.is_allowed() && second.is_allowed() && first.holds_slots());
    // Longer than a lease, which a live instance renews.
    scene.pass(Duration::from_secs(11)).await;
    drop(first.clone());
    assert_eq!(scene.admitted(3).await, 0);
    drop(first);
    assert_eq!(scene.admitted(3).await, 1);
    drop(second);
    assert_eq!(scene.admitted(3).await, 2);
}

async fn a_leaky_bucket_paces_and_bounds_the_wait(world: &World) {
    let scene = world.scene("rate = '1/2s'\nalgorithm = 'leaky_bucket'\nmax_delay = '4s'").await;
    let decisions = join_all((0..5).map(|_| scene.check(1))).await;
    let admitted = decisions.iter().filter(|decision| decision.is_allowed());
    let mut delays: Vec<_> = admitted.map(|it| it.delay().as_secs_f64().round() as u64).collect();
    delays.sort_unstable();
    assert_eq!(delays, [0, 2, 4]);
}

async fn a_penalty_starts_after_refusals_and_ends_on_time(world: &World) {
    let scene =
        world.scene("rate = '3/s'\npenalty = { after = 5, rate = '1/hour', for = '4s' }").await;
    assert_eq!(scene.admitted(7).await, 3);
    scene.pass(Duration::from_secs(1)).await;
    assert_eq!(scene.admitted(4).await, 3, "four refusals were not yet enough");
    scene.pass(Duration::from_secs(1)).await;
    assert_eq!(scene.admitted(9).await, 1);
    scene.pass(Duration::from_secs(1)).await;
    assert_eq!(scene.admitted(9).await, 0);
    scene.pass(Duration::from_millis(2_200)).await;
    assert_eq!(scene.admitted(3).await, 3, "knocking must not lengthen it");
}

async fn a_shadow_limit_counts_and_never_refuses(world: &World) {
    let scene = world.scene("rate = '2/hour'\nshadow = true").await;
    for expected in [false, false, true, true] {
        let decision = scene.check(1).await;
        assert!(decision.is_allowed());
        assert_eq!(decision.limits().next().unwrap().exceeded, expected);
    }
    assert!(scene.check(3).await.is_allowed());
}

async fn run_all(world: World) {
    tokio::join!(
        every_algorithm_admits_its_count_at_once(&world),
        a_refused_request_is_charged_to_no_limit_of_any_mix(&world),
        costs_of_nothing_and_of_too_much(&world),
        a_changed_rate_keeps_what_was_used(&world),
        a_refund_gives_back_once(&world),
        the_true_cost_replaces_the_estimate(&world),
        only_listed_statuses_stay_charged(&world),
        a_shadow_limit_counts_and_never_refuses(&world),
    );
    tokio::join!(
        waiting_retry_after_is_enough(&world),
        a_late_refund_adds_no_capacity(&world),
        slots_are_held_until_the_decision_is_dropped(&world),
        a_leaky_bucket_paces_and_bounds_the_wait(&world),
        a_penalty_starts_after_refusals_and_ends_on_time(&world),
    );
}

#[tokio::test]
async fn in_memory() {
    Box::pin(run_all(World::Memory)).await;
}

#[tokio::test]
async fn on_one_redis() -> Result<()> {
    Box::pin(run_all(World::Redis(Redis::standalone().await?.into()))).await;
    Ok(())
}

#[tokio::test]
async fn on_a_cluster() -> Result<()> {
    Box::pin(run_all(World::Redis(Redis::cluster(3).await?.into()))).await;
    Ok(())
}

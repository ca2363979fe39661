use std::time::Duration;

use ratelimit_core::{
    Clock, Identity, Limiter, Policy,
    control::Why,
    policy::Match,
    rules::{Override, Rule},
    store::MemoryStore,
};

/// Makes limiters that share a store, on Tokio's clock.
pub(crate) struct Fleet {
    pub(crate) store: MemoryStore,
    clock: Clock,
}

impl Fleet {
    pub(crate) fn new() -> Self {
        let clock = Clock::tokio(Duration::from_secs(1_800_000_000));
        Self { store: MemoryStore::new(1000, clock.clone()), clock }
    }

    pub(crate) async fn join(&self, rate: &str) -> Limiter {
        self.join_on(rate, self.clock.clone()).await
    }

    pub(crate) async fn join_on(&self, rate: &str, clock: Clock) -> Limiter {
        let builder = Limiter::builder(policy(rate)).capacity(1000).managed(true).telemetry(false);
        let limiter = builder.store(self.store.clone()).clock(clock).build();
        limiter.ready().await;
        limiter
    }
}

pub(crate) fn toml(rate: &str) -> String {
    let limit = format!("[[limit]]\nname = \"tenant\"\nper = [\"tenant\"]\nrate = \"{rate}\"\n");
    format!("[identity]\ntenant = \"code\"\n{limit}")
}

pub(crate) fn policy(rate: &str) -> Policy {
    toml(rate).parse().unwrap()
}

pub(crate) fn why() -> Why {
    Why::new("ops", "a test")
}

pub(crate) fn block(tenant: &str) -> Rule {
    Rule::Block(Match::new().with("tenant", [tenant]))
}

pub(crate) fn new_rate(tenant: &str, rate: &str) -> Rule {
    Rule::Override(Override {
        matching: Match::new().with("tenant", [tenant]),
        limit: Some("tenant".into()),
        rate: Some(rate.parse().unwrap()),
        ..Override::default()
    })
}

/// How many of `tries` requests are admitted.
pub(crate) async fn admitted(limiter: &Limiter, tenant: &str, tries: usize) -> usize {
    let mut admitted = 0;
    for _ in 0..tries {
        admitted +=
            usize::from(limiter.check(&Identity::new().tenant(tenant), 1).await.is_allowed());
    }
    admitted
}

pub(crate) async fn a_moment() {
    tokio::time::sleep(Duration::from_millis(200)).await;
}

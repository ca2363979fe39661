use anyhow::Result;
use futures_util::future::try_join_all;
use ratelimit_core::{
    Identity, Limiter, Policy,
    control::Why,
    policy::Match,
    rules::{Override, Rule},
};
use ratelimit_redis::RedisStore;
use ratelimit_testbed::fixture::wait_until;

pub fn toml(rate: &str) -> String {
    let limit = format!("[[limit]]\nname = 'key'\nper = ['api_key']\nrate = '{rate}'\n");
    format!("[store]\ntimeout = '2s'\nmax_wait = '2s'\n{limit}")
}

pub fn policy(rate: &str) -> Policy {
    toml(rate).parse().unwrap()
}

pub fn why() -> Why {
    Why::new("ops", "a test")
}

/// A managed instance with connections of its own.
pub async fn join(url: &str) -> Result<Limiter> {
    let store = RedisStore::builder(url).connect().await?;
    let builder = Limiter::builder(policy("3/hour")).capacity(1000).managed(true);
    let limiter = builder.store(store).build();
    limiter.ready().await;
    Ok(limiter)
}

pub async fn fleet(url: &str, size: usize) -> Result<Vec<Limiter>> {
    let fleet = try_join_all((0..size).map(|_| join(url))).await?;
    everywhere(&fleet, "the fleet has formed", |limiter| {
        limiter.health().instances == Some(size as u32) && limiter.policy_version() > 0
    })
    .await?;
    Ok(fleet)
}

pub async fn everywhere(
    fleet: &[Limiter],
    what: &str,
    holds: impl Fn(&Limiter) -> bool,
) -> Result<()> {
    wait_until(what, || async { Ok(fleet.iter().all(&holds)) }).await
}

/// A block of 10.`range`.0.0/16.
pub fn block(range: u8) -> Rule {
    Rule::Block(Match::new().with("ip", [format!("10.{range}.0.0/16")]))
}

pub fn blocks(limiter: &Limiter, range: u8) -> bool {
    limiter.screen(&Identity::new().ip([10, range, 7, 7])) == ratelimit_core::Outcome::Blocked
}

pub fn close_coupons() -> Rule {
    let routes = Some(vec!["POST /v1/coupons/apply".into()]);
    Rule::Override(Override { routes, rate: "0/s".parse().ok(), ..Override::default() })
}

pub fn refuses_coupons(limiter: &Limiter) -> bool {
    let request = Identity::new().api_key("k").method("POST").path("/v1/coupons/apply");
    let checking = limiter.current().begin(&request, Default::default());
    matches!(checking, ratelimit_core::Checking::Ready(decision)
        if decision.limits().any(|limit| limit.exceeded && limit.name == "temporary"))
}

/// How many of ten requests are admitted.
pub async fn admitted(limiter: &Limiter, key: &str) -> usize {
    let mut admitted = 0;
    for _ in 0..10 {
        admitted += usize::from(limiter.check(&Identity::new().api_key(key), 1).await.is_allowed());
    }
    admitted
}

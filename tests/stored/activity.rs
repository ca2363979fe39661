//! Work that leaves something of every kind in the store.

use std::time::Duration;

use anyhow::Result;
use ratelimit_core::{
    Decision, Identity, Limiter, Limits, Policy,
    control::{Rollout, Why},
    rules::Rule,
};
use ratelimit_redis::RedisStore;
use ratelimit_testbed::fixture::{Redis, wait_until};
use serde_json::json;

use crate::dump::Dump;

pub const POLICY: &str = include_str!("format-1/policy.toml");

pub fn customer() -> Identity {
    let caller = Identity::new().ip([203, 0, 113, 7]).api_key("sk_1").tenant("acme").plan("free");
    caller.method("POST").path("/v1/carts/7/checkout")
}

/// The rules that it leaves live, oldest first.
pub fn rules() -> Result<Vec<Rule>> {
    Ok(serde_json::from_value(json!([
        { "block": { "ip": "192.0.2.0/24", "api_key": "sk_2" } },
        { "allow": { "tenant": ["partner", "staff"] } },
        { "override": { "match": { "tenant": "big" }, "limit": "token", "rate": "99/s" } },
        { "override": { "name": "coupons", "routes": ["/coupons"], "per": ["ip"], "rate": "5/min" } },
        { "override": { "on_failure": "degrade", "degraded_share": "5%" } },
    ]))?)
}

/// Returns what must live for its report and its concurrency slot to stay in the store.
pub async fn run(redis: &Redis) -> Result<(Limiter, Decision)> {
    let store = RedisStore::builder(redis.url()).connect().await?;
    let builder = Limiter::builder(Policy::from_toml(POLICY)?);
    let (limiter, why) = (builder.store(store).managed(true).build(), Why::new("ops", "a fixture"));
    limiter.ready().await;
    wait_until("it has joined", async || Ok(limiter.health().takes_credit)).await?;

    for (nth, rule) in rules()?.into_iter().enumerate() {
        let ended = limiter.add_rule(rule.clone(), None, &why).await?.value.id;
        limiter.end_rule(ended, &why).await?;
        limiter.add_rule(rule, (nth > 1).then_some(Duration::from_secs(3600)), &why).await?;
    }
    let canary = Rollout { if_version: Some(1), canary: Some(10) };
    limiter.publish_policy(format!("{POLICY}# A canary.\n").parse()?, canary, &why).await?;
    limiter.promote_policy(&why).await?;
    limiter.roll_back_policy(1, &why).await?;
    limiter.reset(&Identity::new().tenant("other"), None, &why).await?;

    let in_flight = limiter.check(&customer(), 3).await;
    assert!(in_flight.is_allowed());
    let in_penalty = async || {
        drop(limiter.check_limit("login", &customer(), 6).await);
        let usage = limiter.usage(&customer(), Limits::Named("login")).await?;
        Ok(usage.limits().any(|limit| limit.quota == 1))
    };
    wait_until("the penalty has begun", in_penalty).await?;
    let has_report = async || Ok(Dump::of(redis.node(0)).await?.contains("acme", "fleet:reports"));
    wait_until("a report tells of the traffic", has_report).await?;
    Ok((limiter, in_flight))
}

#[tokio::test]
#[ignore = "writes the fixture, which is for a format that has not been released"]
async fn record() -> Result<()> {
    let redis = Redis::standalone().await?;
    let _alive = run(&redis).await?;
    let text = serde_json::to_string_pretty(&Dump::of(redis.node(0)).await?)?;
    // Nothing in it may expire while the test is in use.
    let text = ["expires_at", "until"].iter().fold(text, |text, field| {
        text.replace(&format!(r#"\"{field}\":\"2"#), &format!(r#"\"{field}\":\"9"#))
    });
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/format-1/redis.json");
    Ok(std::fs::write(path, text + "\n")?)
}

//! `/top` and `/traffic`, across a fleet.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ratelimit_core::{Clock, Digest, Identity, Limiter, Policy};
use ratelimit_testbed::{
    drill::Fleet,
    fixture::{Redis, wait_until},
};
use serde_json::{Value, json};

use crate::{POLICY, get, send};

/// The chosen fields of each item of a list.
pub(crate) fn columns(list: &Value, fields: &[&str]) -> Value {
    let row = |item: &Value| fields.iter().map(|field| item[field].clone()).collect::<Value>();
    list.as_array().into_iter().flatten().map(row).collect()
}

#[tokio::test]
async fn any_instance_shows_the_sum_of_all() -> Result<()> {
    let redis = Redis::cluster(3).await?;
    let fleet = Fleet::start(&redis.url(), 3, POLICY).await?;
    let shopper = Identity::new().method("HEAD").route("/items/{id}").path("/items/7");
    let hog = shopper.clone().api_key("hog").tenant("acme");
    for (nth, limiter) in fleet.limiters().iter().enumerate() {
        send(limiter, &hog.clone().ip([192, 0, 2, nth as u8]), 8).await;
    }
    // The busiest on its own instance, and second in the fleet.
    send(fleet.limiter(2), &shopper.api_key("local").tenant("globex"), 9).await;

    let digest = |key| Digest::of_api_key(key).to_string();
    let expected = json!([
        ["tenant", "acme", 24, 14, "key"],
        ["tenant", "globex", 9, 0, null],
        ["route", "GET /items/{id}", 33, 14, "key"],
        ["network", "192.0.2.0/24", 24, 14, "key"],
        ["api_key", digest("hog"), 24, 14, "key"],
        ["api_key", digest("local"), 9, 0, null],
        ["ip", "192.0.2.0", 8, 0, null],
        ["ip", "192.0.2.1", 8, 6, "key"],
        ["ip", "192.0.2.2", 8, 8, "key"],
    ]);
    for limiter in fleet.limiters() {
        wait_until("every report has arrived", || async {
            let top = get(limiter, "/top").await?.json();
            let top = columns(&top, &["kind", "subject", "requests", "refused", "limit"]);
            ensure!(top == expected, "{top}");
            let traffic = get(limiter, "/traffic").await?.json();
            let seconds = traffic["seconds"].as_array().context("no seconds")?;
            let sum = |field| seconds.iter().filter_map(|it| it[field].as_u64()).sum::<u64>();
            ensure!((sum("admitted"), sum("refused")) == (19, 14));
            ensure!(columns(&traffic["shards"], &["degraded_on"]) == json!([[0], [0], [0]]));
            Ok(true)
        })
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_tenant_at_five_times_its_usual_rate_is_flagged() -> Result<()> {
    let clock = Clock::manual(Duration::from_secs(1_800_000_000));
    let limiter = Limiter::builder(Policy::from_toml(POLICY)?).clock(clock.clone()).build();
    for second in 0..360 {
        send(&limiter, &Identity::new().tenant("steady"), 20).await;
        send(&limiter, &Identity::new().tenant("spiking"), if second < 300 { 2 } else { 10 }).await;
        clock.advance(Duration::from_secs(1));
    }
    let top = get(&limiter, "/top?window=1m&kind=tenant").await?.json();
    assert_eq!(
        columns(&top, &["subject", "rate", "usual_rate", "anomalous"]),
        json!([["steady", 20.0, 20.0, false], ["spiking", 10.0, 2.0, true]])
    );
    Ok(())
}

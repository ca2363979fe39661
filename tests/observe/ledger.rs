//! The degraded ledger, on real servers that die.

use anyhow::{Result, ensure};
use ratelimit_core::Identity;
use ratelimit_testbed::{
    drill::Fleet,
    fixture::{Redis, wait_until},
};
use serde_json::json;

use crate::{POLICY, get, send, top::columns};

#[tokio::test]
async fn it_holds_exactly_what_passed_without_a_killed_shard() -> Result<()> {
    let redis = Redis::cluster(3).await?;
    let policy = format!("{POLICY}on_failure = 'allow'");
    let fleet = Fleet::start(&redis.url(), 2, &policy).await?;
    let (lost, reader) = (redis.node(1), fleet.limiter(0));
    let request = |identity: Identity, tenant: &str, network| {
        let mut identity = identity.tenant(tenant).ip([198, 18, network, 1]).route("/coupons");
        identity.set_request_id(format!("id-of-{tenant}").as_bytes());
        identity
    };
    let acme = request(fleet.key_on(lost, "a"), "acme", 1);
    let formula = request(fleet.key_on(lost, "b"), "=1+1,\"x\"", 2);
    let anonymous = fleet.key_on(lost, "c");
    let unaffected = request(fleet.key_on(redis.node(0), "d"), "unaffected", 3);
    send(reader, &acme, 2).await;
    assert_eq!(get(reader, "/degraded").await?.json(), json!([]));

    lost.kill().await?;
    for limiter in fleet.limiters() {
        // The first of these are decided before the breaker opens.
        for (identity, count) in [(&acme, 500), (&formula, 20), (&anonymous, 3), (&unaffected, 4)] {
            assert_eq!(send(limiter, identity, count).await, count);
        }
    }
    let summary = ["address", "instances", "admitted", "refused", "breaker_opened"];
    let expected = json!([[lost.addr().to_string(), 2, 1046, 0, true]]);
    let ledger_is = async |has_ended: bool| {
        let ledger = get(reader, "/degraded").await?.json();
        ensure!(columns(&ledger, &summary) == expected, "{ledger}");
        ensure!(ledger[0]["end"].is_string() == has_ended, "{ledger}");
        Ok(true)
    };
    wait_until("both instances report the outage", || ledger_is(false)).await?;
    let degraded = format!("address=\"{}\"}} 1\n", lost.addr());
    assert!(get(reader, "/metrics").await?.body.contains(&degraded));

    lost.restart().await?;
    wait_until("the outage has ended", || ledger_is(true)).await?;
    let outage = get(reader, "/degraded").await?.json()[0].take();
    let rows = |kind: &str| columns(&outage[kind], &["subject", "requests"]);
    assert_eq!(rows("tenants"), json!([["acme", 1000], ["=1+1,\"x\"", 40], [null, 6]]));
    assert_eq!(rows("routes"), json!([["/coupons", 1040], [null, 6]]));
    assert_eq!(
        rows("networks"),
        json!([["198.18.1.0/24", 1000], ["198.18.2.0/24", 40], [null, 6]])
    );
    assert_eq!(outage["tenants"][0]["request_ids"][0], "id-of-acme");
    assert!(!get(reader, "/metrics").await?.body.contains(&degraded));

    let sheet = get(reader, "/degraded?format=csv").await?.body;
    assert!(sheet.contains(",total,,1046,0,\r\n"), "{sheet}");
    assert!(sheet.contains(r#",tenant,"'=1+1,""x""",40,,"#), "{sheet}");
    Ok(())
}

#[tokio::test]
async fn a_hiccup_that_opens_no_breaker_is_entered_too() -> Result<()> {
    let redis = Redis::standalone().await?;
    let fleet = Fleet::start(&redis.url(), 1, &POLICY.replace("2s", "200ms")).await?;
    redis.node(0).freeze().await?;
    assert_eq!(send(fleet.limiter(0), &Identity::new().api_key("k").tenant("acme"), 1).await, 1);
    redis.node(0).thaw().await?;
    let ledger = get(fleet.limiter(0), "/degraded").await?.json();
    assert_eq!(columns(&ledger, &["admitted", "breaker_opened"]), json!([[1, false]]));
    assert_eq!(ledger[0]["tenants"][0]["subject"], "acme");
    let timeout = r#"ratelimit_store_timeouts_total{shard="0"} 1"#;
    assert!(crate::has_metric(fleet.limiter(0), timeout).await?);
    Ok(())
}

#[tokio::test]
async fn it_stays_bounded_and_adds_up_under_ever_new_tenants() -> Result<()> {
    let redis = Redis::standalone().await?;
    let fleet = Fleet::start(&redis.url(), 1, &format!("{POLICY}on_failure = 'allow'")).await?;
    redis.node(0).kill().await?;
    for nth in 0..20_000 {
        let tenant = if nth > 10_000 && nth % 5 == 0 { "late".to_owned() } else { nth.to_string() };
        send(fleet.limiter(0), &Identity::new().api_key("k").tenant(tenant), 1).await;
    }
    let tenants = get(fleet.limiter(0), "/degraded").await?.json()[0]["tenants"].take();
    let requests =
        tenants.as_array().into_iter().flatten().filter_map(|row| row["requests"].as_u64());
    let requests: Vec<_> = requests.collect();
    assert_eq!((requests.len(), requests.iter().sum()), (513, 20_000));
    assert!(
        tenants[0]["subject"] == "late" && (1_950..2_000).contains(&requests[0]),
        "{}",
        tenants[0]
    );
    Ok(())
}

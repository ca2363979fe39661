//! How `serve` starts, shares its counters and stops.

use std::time::Duration;

use anyhow::Result;
use ratelimit_core::{Identity, Limiter, Limits, Policy};
use ratelimit_testbed::{
    fixture::{Redis, wait_until},
    http::{Client, Demo, request},
};
use serde_json::json;
use tower_ratelimit::RedisStore;

use crate::support::{PROGRAM, ask, serve, twice_an_hour};

#[tokio::test]
async fn it_shares_counters_with_an_app_and_settles_on_sigterm() -> Result<()> {
    let policy = "[store]\nmax_wait = '10s'\n[[limit]]\nname = 'day'\nper = ['api_key']\n\
                  rate = '1/year'\nburst = 100000";
    let redis = Redis::standalone().await?;
    let mut command = tokio::process::Command::new(PROGRAM);
    command.arg("serve").env("RATELIMIT_REDIS", redis.url()).env("RATELIMIT_PREFIX", "shop");
    let mut server = Demo::start_command(command, policy, &[]).await?;
    for _ in 0..50 {
        assert_eq!(ask(&server, json!({ "identity": { "api_key": "a" } })).await?.status, 200);
    }
    assert!(server.stop("TERM").await?.success());

    let store = RedisStore::builder(redis.url()).prefix("shop").connect().await?;
    let app = Limiter::builder(Policy::from_toml(policy)?).store(store).build();
    let usage = app.usage(&Identity::new().api_key("a"), Limits::Matching).await?;
    assert_eq!(usage.limits().next().unwrap().remaining, 100_000 - 50);
    Ok(())
}

#[tokio::test]
async fn a_request_in_flight_is_answered_after_sigterm() -> Result<()> {
    let policy = "[[limit]]\nname = 'paced'\nper = []\nrate = '1/2s'\nalgorithm = 'leaky_bucket'\nmax_delay = '2s'";
    let mut server = serve(policy, &[]).await?;
    let call = |client: Client| async move {
        client
            .send_request(request("POST /v1/check", &[]).map(|_| r#"{"identity":{}}"#.into()))
            .await
    };
    let mut calls: Vec<_> = (0..3).map(|_| tokio::spawn(call(server.client().clone()))).collect();
    // One passes, one is held back, and one finds no room: so the second has arrived.
    let answered =
        || std::future::ready(Ok(calls.iter().filter(|it| it.is_finished()).count() >= 2));
    wait_until("two are answered", answered).await?;
    assert!(server.stop("TERM").await?.success());
    let mut statuses = Vec::new();
    while let Some(call) = calls.pop() {
        statuses.push(tokio::time::timeout(Duration::from_secs(30), call).await???.status);
    }
    assert!(statuses.iter().filter(|status| **status == 200).count() >= 2, "{statuses:?}");
    Ok(())
}

#[tokio::test]
async fn a_block_in_the_admin_api_reaches_the_check_api() -> Result<()> {
    let server = serve(&twice_an_hour("", "per = ['ip']"), &[]).await?;
    let token = format!("authorization: Bearer {}", Demo::TOKEN);
    let block = json!({ "match": { "ip": "198.18.0.0/16" }, "reason": "a flood" }).to_string();
    let call = request("POST /rate-limit/blocks", &[&token, "content-type: application/json"]);
    let reply =
        Client::new(server.admin_address()).send_request(call.map(|_| block.into())).await?;
    assert!(reply.status < 300, "{reply:?}");
    assert_eq!(ask(&server, json!({ "identity": { "ip": "198.18.0.1" } })).await?.status, 429);
    Ok(())
}

#[tokio::test]
async fn a_bad_start_names_its_cause() -> Result<()> {
    let good = twice_an_hour("", "per = ['ip']");
    let running = serve(&good, &[]).await?;
    for (policy, flags, cause) in [
        (&*good.replace("hour", "huor"), &[][..], "huor"),
        (&good, &["--redis", "http://:hunter2@localhost"], "Redis URL"),
        (&good, &["--grpc-listen", &running.address().to_string()], "--grpc-listen"),
    ] {
        let error = serve(policy, flags).await.expect_err(cause).to_string();
        assert!(error.contains("exit status: 1") && error.contains(cause), "{error}");
        assert!(!error.contains("hunter2"));
    }
    Ok(())
}

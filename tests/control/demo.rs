//! Two processes of the demo, driven over HTTP.

use anyhow::Result;
use ratelimit_testbed::{
    fixture::{Redis, wait_until},
    http::{Client, Demo, Reply, request},
};

use crate::support::toml;

async fn admin(demo: &Demo, line: &str, body: &str) -> Result<Reply> {
    let token = format!("authorization: Bearer {}", Demo::TOKEN);
    let request = request(&line.replacen(' ', " /rate-limit", 1), &[&token, "if-match: \"1\""]);
    Client::new(demo.admin_address()).send_request(request.map(|_| body.to_owned().into())).await
}

async fn wait_for_limit(demo: &Demo, limit: &str) -> Result<()> {
    let reply = || demo.client().send("GET /", &["x-api-key: k"]);
    wait_until(limit, async || Ok(reply().await?.header("x-ratelimit-limit") == Some(limit))).await
}

#[tokio::test]
async fn a_managed_fleet_takes_a_policy_and_a_block_from_either_instance() -> Result<()> {
    let redis = Redis::standalone().await?;
    let flags = ["--redis", &redis.url(), "--managed"];
    let first = Demo::start(&toml("3/hour"), &flags).await?;
    assert_eq!(admin(&first, "PUT /policy?reason=more", &toml("5/hour")).await?.status, 200);
    let block = r#"{"match": {"api_key": "sk_leaked"}, "reason": "it leaked"}"#;
    assert_eq!(admin(&first, "POST /blocks", block).await?.json()["spread"], true);

    let second = Demo::start(&toml("9/hour"), &flags).await?;
    assert_eq!(second.client().send("GET /", &["x-api-key: sk_leaked"]).await?.status, 429);
    wait_for_limit(&second, "5").await?;
    assert_eq!(admin(&second, "PUT /policy?reason=late", &toml("7/hour")).await?.status, 412);

    redis.node(0).kill().await?;
    let reply = admin(&second, "POST /blocks", block).await?.json();
    assert!(reply["spread"] == false && reply["warning"].is_string(), "{reply}");
    let log = first.log()? + &second.log()?;
    assert!(log.contains("it leaked") && !log.contains("sk_leaked") && !log.contains(Demo::TOKEN));
    Ok(())
}

#[tokio::test]
async fn a_file_is_reloaded_and_refuses_a_put() -> Result<()> {
    let demo = Demo::start(&toml("3/hour"), &[]).await?;
    assert_eq!(admin(&demo, "PUT /policy?reason=more", &toml("5/hour")).await?.status, 409);
    std::fs::write(demo.policy_file(), toml("4/hour"))?;
    wait_for_limit(&demo, "4").await?;
    assert_eq!(admin(&demo, "GET /audit", "").await?.json()[0]["action"], "reload_policy");

    std::fs::write(demo.policy_file(), toml("4/huor"))?;
    wait_until("the log says why", async || Ok(demo.log()?.contains("huor"))).await?;
    wait_for_limit(&demo, "4").await
}

//! The demo as a program: its start, its output and its logs.

use std::fs;

use ratelimit_testbed::{
    fixture::wait_until,
    http::{Client, Demo},
};

use crate::app::limit;

#[tokio::test]
async fn its_own_policy_refuses_the_eleventh_coupon() {
    let demo = Demo::start(include_str!("../../examples/limits.toml"), &[]).await.unwrap();
    let mut statuses = Vec::new();
    for _ in 0..11 {
        statuses.push(demo.client().send("POST /v1/coupons/apply", &[]).await.unwrap().status);
    }
    assert_eq!(statuses, [[200; 10].as_slice(), &[429]].concat());
    for (line, status) in
        [("DELETE /v1/products", 200), ("GET /else", 200), ("PUT /status/418", 418)]
    {
        assert_eq!(demo.client().send(line, &[]).await.unwrap().status, status, "{line}");
    }
}

#[tokio::test]
async fn a_bad_policy_or_url_ends_it_with_the_cause() {
    let error =
        Demo::start(&limit("ip", "'ip'", "5/fortnight", ""), &[]).await.unwrap_err().to_string();
    assert!(error.contains("exit status: 1") && error.contains("fortnight"), "{error}");
    let flags = ["--redis", "http://:hunter2@127.0.0.1:1"];
    let error = Demo::start("version = 1", &flags).await.unwrap_err().to_string();
    assert!(error.contains("exit status: 1") && !error.contains("hunter2"), "{error}");
}

#[tokio::test]
async fn a_proxy_that_is_not_trusted_is_logged_once_with_the_remedy() {
    let demo = Demo::start(&limit("ip", "'ip'", "9/hour", ""), &[]).await.unwrap();
    let mentions = || demo.log().unwrap().matches("trusted_proxies = [\"127.0.0.1\"]").count();
    demo.client().send("GET /", &[]).await.unwrap();
    assert_eq!(mentions(), 0);
    for _ in 0..3 {
        demo.client().send("GET /", &["x-forwarded-for: 198.51.100.4"]).await.unwrap();
    }
    assert_eq!(mentions(), 1);
}

#[tokio::test]
async fn a_reload_changes_how_requests_are_read() {
    let key_from = |header| {
        format!(
            "[identity]\napi_key = 'header:{header}'\n{}",
            limit("key", "'api_key'", "1/hour", "if_missing = 'skip'")
        )
    };
    let demo = Demo::start(&key_from("old"), &[]).await.unwrap();
    let status = async |header| anyhow::Ok(demo.client().send("GET /", &[header]).await?.status);
    assert_eq!((status("old: k").await.unwrap(), status("new: k").await.unwrap()), (200, 200));
    fs::write(demo.policy_file(), key_from("new")).unwrap();
    wait_until("the key is found in its new place", async || Ok(status("new: k").await? == 429))
        .await
        .unwrap();
}

#[tokio::test]
async fn it_serves_the_admin_api_to_those_with_a_token() {
    let demo = Demo::start("version = 1", &[]).await.unwrap();
    let (admin, token) =
        (Client::new(demo.admin_address()), format!("authorization: Bearer {}", Demo::TOKEN));
    assert_eq!(admin.send("GET /rate-limit/policy", &[]).await.unwrap().status, 401);
    assert_eq!(admin.send("GET /rate-limit/policy", &[&token]).await.unwrap().body, "version = 1");
}

//! What clients send stays text, and their keys stay secret.

use anyhow::Result;
use axum::Router;
use ratelimit_core::{Digest, Identity};
use ratelimit_testbed::{
    drill::Fleet,
    fixture::{Logs, Redis},
    http::{Reply, request},
};
use tower::ServiceExt;
use tracing::Level;

use crate::{POLICY, get, in_memory, send};

#[tokio::test]
async fn no_api_key_is_shown_or_logged() -> Result<()> {
    const KEY: &str = "sk_live_do_not_show";
    let (logs, redis) = (Logs::capture(Level::DEBUG), Redis::standalone().await?);
    let fleet = Fleet::start(&redis.url(), 1, POLICY).await?;
    let in_path =
        |key: &str| Identity::new().api_key(key).method("GET").path(format!("/keys/{key}"));
    send(fleet.limiter(0), &in_path(KEY), 20).await;
    redis.node(0).kill().await?;
    assert!(send(fleet.limiter(0), &in_path(&format!("{KEY}_2")), 20).await > 0);

    let mut shown = logs.text();
    for path in ["/metrics", "/top", "/traffic", "/degraded", "/degraded?format=csv"] {
        shown += &get(fleet.limiter(0), path).await?.body;
    }
    assert!(shown.contains(&Digest::of_api_key(KEY).to_string()) && shown.contains("unmatched"));
    assert!(!shown.contains(KEY));
    Ok(())
}

#[tokio::test]
async fn a_tenant_cannot_write_a_log_line_or_a_metric() -> Result<()> {
    let (logs, limiter) = (Logs::capture(Level::DEBUG), in_memory()?);
    let text = "x\"} 1\nforged \u{1b}[31m";
    let mut identity = Identity::new().api_key("k").tenant(text);
    identity.set_request_id(text.as_bytes());
    send(&limiter, &identity, 11).await;
    let log = logs.text();
    assert!(
        log.contains("forged") && !log.contains("\nforged") && !log.contains('\u{1b}'),
        "{log}"
    );
    assert!(!get(&limiter, "/metrics").await?.body.contains("forged"));
    assert_eq!(get(&limiter, "/top?kind=tenant").await?.json()[0]["subject"], text);
    Ok(())
}

#[tokio::test]
async fn the_dashboard_finds_its_files_wherever_it_is_mounted() -> Result<()> {
    let admin = ratelimit_admin::router(in_memory()?, "ops:a-token-for-tests".parse()?);
    let app = Router::new().nest("/a/nested", admin.clone()).nest_service("/served", admin.clone());
    let app = app.nest("/by/{name}", admin.clone()).merge(admin);
    for (path, root) in [
        ("/", "."),
        ("/a/nested", "./nested"),
        ("/served", "./served"),
        ("/served/", "."),
        ("/by/\"x", "."),
    ] {
        let page = app.clone().oneshot(request(&format!("GET {path}"), &[])).await?;
        let page = Reply::read(page).await?;
        assert!(page.body.contains(&format!("src=\"{root}/assets/main.js\"")), "{path}");
        let policy = page.header("content-security-policy").unwrap_or_default();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
    }
    Ok(())
}

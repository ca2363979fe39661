//! What a request is charged, and what it gets back.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use ratelimit_testbed::{fixture::wait_until, http::request};

use crate::app::{App, Store, limit};

on_both_stores!(
    of_requests_at_once_only_the_limit_passes,
    a_refusal_takes_nothing_from_wider_limits,
    a_refusal_takes_nothing_from_narrower_limits,
    costs_of_zero_and_beyond_the_bucket_take_nothing,
    waiting_for_retry_after_is_enough,
    refusals_do_not_delay_the_refill,
    the_refusing_limit_is_the_one_described,
    only_the_counted_statuses_stay_charged,
    a_slot_is_held_until_the_response_is_gone,
);

async fn of_requests_at_once_only_the_limit_passes(store: Store) {
    let app = store.app(&limit("ip", "'ip'", "7/hour", "")).await;
    let replies = join_all((0..30).map(|_| app.get(&[]))).await;
    assert_eq!(replies.iter().filter(|reply| reply.status == 200).count(), 7);
}

async fn a_refusal_takes_nothing_from_wider_limits(store: Store) {
    let policy = limit("key", "'api_key'", "1/hour", "") + &limit("all", "", "3/hour", "");
    let app = store.app(&policy).await;
    app.expect_headers(&[("x-api-key: greedy", 200)]).await;
    app.expect_headers(&[("x-api-key: greedy", 429); 20]).await;
    app.expect_headers(&[("x-api-key: b", 200), ("x-api-key: c", 200), ("x-api-key: d", 429)])
        .await;
}

async fn a_refusal_takes_nothing_from_narrower_limits(store: Store) {
    let policy =
        limit("key", "'api_key'", "3/hour", "") + &limit("all", "", "1/hour", "routes = ['/busy']");
    let app = store.app(&policy).await;
    app.expect_lines(&[("GET /busy", 200)]).await;
    app.expect_lines(&[("GET /busy", 429); 5]).await;
    app.expect_lines(&[("GET /", 200), ("GET /", 200), ("GET /", 429)]).await;
}

async fn costs_of_zero_and_beyond_the_bucket_take_nothing(store: Store) {
    let cost = |path, cost| format!("[[route]]\nmatch = '{path}'\ncost = {cost}\n");
    let costs = [cost("/ping", 0), cost("/export", 6), cost("/search", 5)].concat();
    let app = store.app(&(limit("ip", "'ip'", "5/hour", "") + &costs)).await;
    app.expect_lines(&[("GET /ping", 200); 8]).await;
    let reply = app.send("GET /export", &[]).await;
    assert_eq!((reply.status, reply.header("retry-after")), (429, None));
    assert!(reply.body.contains("waiting will not help"), "{}", reply.body);
    app.expect_lines(&[("GET /search", 200), ("GET /", 429)]).await;
}

async fn waiting_for_retry_after_is_enough(store: Store) {
    let app = store.app(&limit("ip", "'ip'", "3/2s", "burst = 1")).await;
    let mut reply = app.get(&[]).await;
    while reply.status == 200 {
        reply = app.get(&[]).await;
    }
    assert_eq!((reply.status, reply.header("retry-after")), (429, Some("1")));
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(app.get(&[]).await.status, 200);
}

async fn refusals_do_not_delay_the_refill(store: Store) {
    let app = store.app(&limit("ip", "'ip'", "1/s", "")).await;
    let began = Instant::now();
    assert_eq!(app.get(&[]).await.status, 200);
    admitted_in_the_end(&app, "GET /").await;
    assert!(began.elapsed() > Duration::from_millis(990), "{:?}", began.elapsed());
}

async fn admitted_in_the_end(app: &App, line: &str) {
    let attempt = async || anyhow::Ok(app.send(line, &[]).await.status == 200);
    wait_until("the request is admitted", attempt).await.unwrap();
}

async fn the_refusing_limit_is_the_one_described(store: Store) {
    let policy = limit("roomy", "'ip'", "900/hour", "") + &limit("tight", "'ip'", "1/10min", "");
    let app = store.app(&policy).await;
    assert_eq!(app.get(&[]).await.status, 200);
    let reply = app.get(&[]).await;
    assert_eq!((reply.status, reply.header("x-ratelimit-limit")), (429, Some("1")));
    assert_eq!(reply.json()["violated-policies"], serde_json::json!(["tight"]));
}

async fn only_the_counted_statuses_stay_charged(store: Store) {
    let app = store.app(&limit("login", "'ip'", "3/hour", "count = [401, 403]")).await;
    app.expect_lines(&[("GET /status/200", 200); 5]).await;
    app.expect_lines(&[
        ("GET /status/401", 401),
        ("GET /status/500", 500),
        ("GET /status/403", 403),
    ])
    .await;
    assert_eq!(app.get(&[]).await.header("x-ratelimit-remaining"), Some("1"));

    let hung_up = tokio::time::timeout(Duration::from_secs(1), app.send("GET /slow/600000", &[]));
    assert!(hung_up.await.is_err());
    assert_eq!(app.get(&[]).await.status, 429, "a cancelled attempt stays charged");
}

async fn a_slot_is_held_until_the_response_is_gone(store: Store) {
    let app = store.app("[[limit]]\nname = 'busy'\nper = ['ip']\nconcurrent = 2").await;
    let first = app.call(request("GET /", &[])).await;
    let second = app.call(request("GET /", &[])).await;
    assert_eq!([first.status(), second.status()], [200, 200]);
    assert_eq!(app.get(&[]).await.status, 429);
    drop(first);
    admitted_in_the_end(&app, "GET /").await;
}

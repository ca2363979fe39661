//! Which limits a method and path meet.

use axum::{Router, routing::get};

use crate::app::{App, Store, layer, limit};

on_both_stores!(
    a_route_has_one_bucket_whatever_its_parameters,
    every_spelling_of_a_path_meets_its_limit,
    head_is_a_get,
    only_the_plain_spelling_is_exempt,
);

async fn a_route_has_one_bucket_whatever_its_parameters(store: Store) {
    let app = store.app(&limit("each", "'route'", "1/hour", "")).await;
    app.expect_lines(&[
        ("GET /status/200", 200),
        ("GET /status/201", 429),
        ("GET /slow/0", 200),
        ("GET /no/such/page", 200),
        ("GET /nor/this", 429),
    ])
    .await;
}

async fn every_spelling_of_a_path_meets_its_limit(store: Store) {
    let app =
        store.app(&limit("reset", "'ip'", "1/hour", "routes = ['post /account/reset']")).await;
    app.expect_lines(&[
        ("POST /account/reset", 200),
        ("POST /account/reset?again", 429),
        ("POST ///account//reset/", 429),
        ("POST /account/./x/../%72eset", 429),
        ("POST http://example.com/account/reset", 429),
        ("PUT /account/reset", 200),
        ("POST /account/resets", 200),
    ])
    .await;
}

async fn head_is_a_get(store: Store) {
    let app =
        store.app(&limit("view", "'method'", "3/hour", "routes = ['GET /v1/products/{id}']")).await;
    for (method, left) in [("HEAD", "2"), ("GET", "1"), ("HEAD", "0")] {
        let reply = app.send(&format!("{method} /v1/products/7"), &[]).await;
        assert_eq!(reply.header("x-ratelimit-remaining"), Some(left), "{method}");
    }
}

async fn only_the_plain_spelling_is_exempt(store: Store) {
    let policy = limit("ip", "'ip'", "1/hour", "") + "[[route]]\nmatch = '/health'\nexempt = true";
    let app = store.app(&policy).await;
    app.expect_lines(&[
        ("GET /", 200),
        ("GET /health", 200),
        ("GET /slow/../health", 429),
        ("GET /health/../slow/0", 429),
    ])
    .await;
}

#[tokio::test]
async fn patterns_see_the_whole_path_under_nest() {
    let policy = limit("items", "'ip'", "1/hour", "routes = ['/api/v2/items/{id}']");
    let items = || Router::new().route("/items/{id}", get(async || "ok")).layer(layer(&policy));
    let nested = Router::new().nest("/v2", items()).nest("/v3", items());
    let as_a_service = Router::new().nest_service("/v2", items()).nest_service("/v3", items());
    for versions in [nested, as_a_service] {
        App::new(Router::new().nest("/api", versions))
            .expect_lines(&[
                ("GET /api/v2/items/1", 200),
                ("GET /api/v2/items/2", 429),
                ("GET /api/v3/items/1", 200),
                ("GET /api/v3/items/1", 200),
            ])
            .await;
    }
}

//! What an app can add to the layer.

use axum::{Extension, Router, routing::get};
use http::request::Parts;
use ratelimit_testbed::{fixture::Logs, http::request};
use tower_ratelimit::{Decision, Identity, RateLimitLayer};

use crate::{
    app::{App, Store, layer, limit},
    shop,
};

on_both_stores!(a_look_up_supplies_the_tenant_and_plan, two_layers_share_out_one_policy);

fn per_tenant(source: &str) -> String {
    let limit = limit("tenant", "'tenant'", "1/hour", "plans = { pro = '2/hour' }");
    format!("[identity]\ntenant = '{source}'\nplan = 'code'\n{limit}")
}

#[derive(Clone)]
struct Org(&'static str);

#[tokio::test]
async fn what_the_app_knows_beats_what_the_request_says() {
    let limits =
        layer(&per_tenant("header:t")).identify_from(|org: &Org| Identity::new().tenant(org.0));
    let anonymous = shop::routes().layer(limits);
    let signed_in = App::new(anonymous.clone().layer(Extension(Org("acme"))));
    signed_in.expect_headers(&[("t: one", 200), ("t: two", 429)]).await;
    App::new(anonymous).expect_headers(&[("t: one", 200), ("t: acme", 429)]).await;
}

#[tokio::test]
async fn identifiers_add_up() {
    let tenant = |request: &Parts| Identity::new().tenant(request.uri.path()).plan("free");
    let at_once = layer(&per_tenant("code"))
        .identify_with(tenant)
        .identify_with(|_| Identity::new().plan("pro"));
    let awaited = layer(&per_tenant("code"))
        .identify_async(move |request| std::future::ready(tenant(request)))
        .identify_async(|_| async { Identity::new().plan("pro") });
    let steps = [("GET /a", 200), ("GET /a", 200), ("GET /a", 429), ("GET /b", 200)];
    for limits in [at_once, awaited] {
        App::behind(limits).expect_lines(&steps).await;
    }
}

async fn a_look_up_supplies_the_tenant_and_plan(store: Store) {
    let limits =
        RateLimitLayer::new(store.limiter(&per_tenant("code")).await).identify_async(|request| {
            let is_acme = request.headers["x-api-key"].as_bytes().starts_with(b"acme");
            async move {
                tokio::task::yield_now().await;
                if is_acme { Identity::new().tenant("acme").plan("pro") } else { Identity::new() }
            }
        });
    App::behind(limits)
        .expect_headers(&[
            ("x-api-key: acme-1", 200),
            ("x-api-key: acme-2", 200),
            ("x-api-key: acme-3", 429),
            ("x-api-key: unknown-1", 200),
            ("x-api-key: unknown-2", 429),
        ])
        .await;
}

async fn two_layers_share_out_one_policy(store: Store) {
    let limiter =
        store.limiter(&(per_tenant("header:t") + &limit("ip", "'ip'", "3/hour", ""))).await;
    let only = |name| RateLimitLayer::new(limiter.clone()).only([name]);
    let app = App::new(shop::routes().layer(only("tenant")).layer(only("ip")));
    app.expect_headers(&[("t: a", 200), ("t: a", 429), ("t: b", 200)]).await;
    let reply = app.get(&["t: c"]).await;
    assert_eq!(reply.json()["violated-policies"], serde_json::json!(["ip"]));
}

#[tokio::test]
async fn a_name_that_the_policy_lacks_is_logged_once() {
    let logs = Logs::capture(tracing::Level::ERROR);
    let app = App::behind(layer(&limit("ip", "'ip'", "1/hour", "")).only(["ip", "tennant"]));
    app.expect_lines(&[("GET /", 200), ("GET /", 429)]).await;
    assert_eq!((logs.count("tennant"), logs.count("ERROR")), (1, 1));
}

#[tokio::test]
async fn the_app_can_compute_a_cost() {
    let policy = limit("rows", "'ip'", "100/hour", "") + "[[route]]\nmatch = '/'\ncost = 7";
    let app = App::behind(layer(&policy).cost_with(|request| request.uri.query()?.parse().ok()));
    for (line, left) in [
        ("GET /?40", "60"),
        ("GET /", "53"),
        ("GET /?18446744073709551615", "0"),
        ("GET /?3", "50"),
    ] {
        assert_eq!(app.send(line, &[]).await.header("x-ratelimit-remaining"), Some(left), "{line}");
    }
}

#[tokio::test]
async fn on_reject_replaces_the_body_and_nothing_else() {
    let app =
        App::behind(layer(&limit("ip", "'ip'", "1/min", "")).on_reject(|rejection, request| {
            let limits: Vec<_> = rejection.violated_limits().collect();
            ("text/html", format!("{} {limits:?}", request.uri))
        }));
    app.get(&[]).await;
    let reply = app.send("GET /page", &[]).await;
    assert_eq!((reply.status, reply.body.as_str()), (429, "/page [\"ip\"]"));
    let headers = ["content-type", "retry-after", "ratelimit"].map(|name| reply.header(name));
    assert_eq!(headers, [Some("text/html"), Some("60"), Some("ip;a=0;w=60")]);
}

#[tokio::test]
async fn a_handler_sees_the_decision_only_if_asked() {
    let left = async |decision: Option<Extension<Decision>>| {
        format!("{:?}", decision.and_then(|it| it.limits().next().map(|limit| limit.remaining)))
    };
    let limits = layer(&limit("ip", "'ip'", "9/hour", ""));
    for (limits, body) in [(limits.clone().expose_decision(), "Some(8)"), (limits, "None")] {
        let app = App::new(Router::new().route("/", get(left)).layer(limits));
        assert_eq!(app.get(&[]).await.body, body);
    }
}

#[tokio::test]
async fn the_request_id_and_path_reach_the_limiter() {
    let limiter = Store::Memory.limiter(&limit("ip", "'ip'", "9/hour", "routes = ['/a']")).await;
    let (mut head, _) = request("GET /a?secret", &["x-request-id: r-17"]).into_parts();
    let identity = tower_ratelimit::steps::identify(&limiter.current(), &mut head, None).unwrap();
    assert_eq!(identity.request_id(), Some(&b"r-17"[..]));
    assert_eq!(identity.raw_path(), Some(&b"/a"[..]));
}

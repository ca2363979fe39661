//! The headers and bodies, to the byte.

use ratelimit_testbed::{fixture::Redis, http::Reply};
use serde_json::json;
use tower_ratelimit::{Limiter, RateLimitLayer, RedisStore};

use crate::{
    app::{App, NOW, layer, limit, parse},
    shop,
};

const TYPES: &str = "https://iana.org/assignments/http-problem-types";

/// The two lists: the policy, and the standing.
fn ietf(reply: &Reply) -> [Option<&str>; 2] {
    ["ratelimit-policy", "ratelimit"].map(|name| reply.header(name))
}

/// The limit, what remains, and the reset in seconds from the whole second before [`NOW`].
fn legacy(reply: &Reply) -> Option<[u64; 3]> {
    let number = |name| reply.header(&format!("x-ratelimit-{name}"))?.parse::<u64>().ok();
    Some([number("limit")?, number("remaining")?, number("reset")? - NOW.as_secs()])
}

#[tokio::test]
async fn an_admitted_request_learns_of_every_limit_and_the_tightest() {
    let policy = limit("fast", "'ip'", "100/s", "") + &limit("slow", "'ip'", "10/min", "");
    let reply = App::with_policy(&policy).get(&[]).await;
    assert_eq!(
        ietf(&reply),
        [Some("fast;q=100;w=1, slow;q=10;w=60"), Some("fast;a=99;w=1, slow;a=9;w=6")]
    );
    assert_eq!(legacy(&reply), Some([10, 9, 7]));
    assert_eq!((reply.header("retry-after"), reply.header("cache-control")), (None, None));
}

#[tokio::test]
async fn a_refusal_gives_the_longest_wait_and_every_violated_limit() {
    let limits = [("a", "1/10s"), ("b", "1/min"), ("c", "2/hour")];
    let app = App::with_policy(&limits.map(|(name, rate)| limit(name, "'ip'", rate, "")).concat());
    app.get(&[]).await;
    let reply = app.get(&[]).await;
    assert_eq!((reply.status, reply.header("retry-after")), (429, Some("60")));
    assert_eq!(reply.header("ratelimit"), Some("a;a=0;w=10, b;a=0;w=60, c;a=1;w=60"));
    assert_eq!(legacy(&reply), Some([1, 0, 61]));
    assert_eq!(reply.header("cache-control"), Some("no-store"));
    assert_eq!(reply.header("content-type"), Some("application/problem+json"));
    let problem = json!({
        "type": format!("{TYPES}#quota-exceeded"),
        "title": "Quota Exceeded",
        "status": 429,
        "detail": "Too many requests. Try again in 60 s.",
        "violated-policies": ["a", "b"],
    });
    assert_eq!(reply.json(), problem);
}

#[tokio::test]
async fn the_policy_chooses_the_headers() {
    for (choice, has_ietf, has_legacy) in [
        ("ietf", true, false),
        ("legacy", false, true),
        ("both", true, true),
        ("none", false, false),
    ] {
        let app = App::with_policy(&format!(
            "headers = '{choice}'\n{}",
            limit("ip", "'ip'", "1/min", "")
        ));
        for wait in [None, Some("60")] {
            let reply = app.get(&[]).await;
            assert_eq!(ietf(&reply).map(|list| list.is_some()), [has_ietf; 2], "{choice}");
            assert_eq!(legacy(&reply).is_some(), has_legacy, "{choice}");
            assert_eq!(reply.header("retry-after"), wait, "{choice}");
        }
    }
}

#[tokio::test]
async fn a_global_limit_shows_only_when_it_refuses_and_a_shadow_never() {
    let policy = limit("site", "", "2/min", "") + &limit("trial", "'ip'", "1/min", "shadow = true");
    let app = App::with_policy(&policy);
    for _ in 0..2 {
        let reply = app.get(&[]).await;
        assert_eq!((reply.status, ietf(&reply), legacy(&reply)), (200, [None; 2], None));
    }
    let reply = app.get(&[]).await;
    assert_eq!(ietf(&reply), [Some("site;q=2;w=60"), Some("site;a=0;w=30")]);
    assert_eq!(reply.json()["violated-policies"], json!(["site"]));
}

#[tokio::test]
async fn each_kind_of_limit_is_stated_in_the_drafts_terms() {
    for (fields, policy, standing) in [
        ("concurrent = 3", "x;q=3;qu=\"concurrent-requests\"", "x;a=2"),
        ("rate = '10/100ms'", "x;q=100;w=1", "x;a=9;w=1"),
        ("rate = '5/hour'\nalgorithm = 'fixed_window'", "x;q=5;w=3600", "x;a=4;w=3600"),
        ("rate = '0/s'", "x;q=0;w=1", "x;a=0"),
    ] {
        let app = App::with_policy(&format!("[[limit]]\nname = 'x'\nper = ['ip']\n{fields}"));
        let reply = app.get(&[]).await;
        assert_eq!(ietf(&reply), [Some(policy), Some(standing)], "{fields}");
        assert_eq!(reply.header("retry-after"), None, "{fields}");
        assert!(legacy(&reply).is_some_and(|[.., reset]| reset <= 3600), "{fields}");
    }
}

#[tokio::test]
async fn blocked_and_allowed_callers_learn_nothing_of_the_limits() {
    let rules = "[[block]]\nip = '198.18.0.0/16'\n[[allow]]\napi_key = 'friend'";
    let app = App::with_policy(&(limit("ip", "'ip'", "0/s", "") + rules));
    let allowed = app.get(&["x-api-key: friend"]).await;
    let blocked = app.called_by("198.18.3.4").get(&["x-api-key: friend"]).await;
    assert_eq!((allowed.status, ietf(&allowed)), (200, [None; 2]));
    assert_eq!((blocked.status, ietf(&blocked)), (429, [None; 2]));
    assert_eq!(blocked.json()["type"], format!("{TYPES}#abnormal-usage-detected"));
}

#[tokio::test]
async fn a_failed_store_is_a_503_where_the_policy_denies() {
    let redis = Redis::standalone().await.unwrap();
    let store = RedisStore::builder(redis.url()).connect().await.unwrap();
    redis.node(0).kill().await.unwrap();
    let policy = parse(&limit("ip", "'ip'", "5/min", "on_failure = 'deny'"));
    let app = App::behind(RateLimitLayer::new(Limiter::builder(policy).store(store).build()));
    let reply = app.get(&[]).await;
    assert_eq!((reply.status, reply.header("retry-after")), (503, Some("1")));
    assert_eq!(reply.json()["type"], format!("{TYPES}#temporary-reduced-capacity"));
}

fn stacked(outer: &str, inner: &str) -> App {
    let [outer, inner] =
        [("outer", outer), ("inner", inner)].map(|(name, rate)| limit(name, "'ip'", rate, ""));
    App::new(shop::routes().layer(layer(&inner)).layer(layer(&outer)))
}

#[tokio::test]
async fn stacked_layers_join_their_lists_and_show_the_tighter_limit() {
    let reply = stacked("2/min", "10/min").get(&[]).await;
    assert_eq!(
        ietf(&reply),
        [Some("inner;q=10;w=60, outer;q=2;w=60"), Some("inner;a=9;w=6, outer;a=1;w=30")]
    );
    assert_eq!(legacy(&reply), Some([2, 1, 31]));
    assert_eq!(legacy(&stacked("10/min", "2/min").get(&[]).await), Some([2, 1, 31]));
}

#[tokio::test]
async fn an_inner_layers_refusal_keeps_its_wait() {
    let app = stacked("2/hour", "1/10s");
    app.get(&[]).await;
    let reply = app.get(&[]).await;
    assert_eq!((reply.status, reply.header("retry-after")), (429, Some("10")));
    assert_eq!(reply.header("ratelimit"), Some("inner;a=0;w=10, outer;a=0;w=10"));
    assert_eq!(legacy(&reply), Some([1, 0, 11]));
}

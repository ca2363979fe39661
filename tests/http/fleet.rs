//! Several demo processes on one Redis Cluster.

use futures_util::future::{join_all, try_join_all};
use ratelimit_testbed::{fixture::Redis, http::Demo};

use crate::app::{PATIENT, limit};

async fn start(redis: &Redis, prefix: &str, policy: &str, count: usize) -> Vec<Demo> {
    let (policy, url) = (format!("{policy}\n{PATIENT}"), redis.url());
    let flags = ["--redis", &url, "--prefix", prefix];
    try_join_all((0..count).map(|_| Demo::start(&policy, &flags))).await.unwrap()
}

/// How many pass when four connections to each demo each send `times` requests.
async fn race(fleet: &[Demo], times: usize, line: &str, headers: &[&str]) -> usize {
    let connection = async |demo: &Demo| {
        let mut admitted = 0;
        for _ in 0..times {
            let status = demo.client().send(line, headers).await.unwrap().status;
            assert!([200, 429].contains(&status), "{status}");
            admitted += usize::from(status == 200);
        }
        admitted
    };
    join_all(fleet.iter().flat_map(|demo| [demo; 4]).map(connection)).await.iter().sum()
}

/// Buckets that refill too slowly to matter, and that no midnight resets during a test.
fn slow(name: &str, per: &str, size: usize, rest: &str) -> String {
    limit(name, per, &format!("{size}/day"), &format!("algorithm = 'token_bucket'\n{rest}"))
}

#[tokio::test]
async fn four_instances_racing_hold_a_small_limit_exactly_and_a_large_one_within_5_percent() {
    let redis = Redis::cluster(3).await.unwrap();
    let policy = limit("small", "'api_key'", "10/hour", "routes = ['/small']")
        + &slow("large", "'api_key'", 1000, "routes = ['/large']");
    let fleet = start(&redis, "race", &policy, 4).await;
    for key in ["x-api-key: a", "x-api-key: b", "x-api-key: c"] {
        assert_eq!(race(&fleet, 5, "GET /small", &[key]).await, 10);
    }
    let admitted = race(&fleet, 100, "GET /large", &["x-api-key: a"]).await;
    assert!((1000..=1050).contains(&admitted), "{admitted}");
}

#[tokio::test]
async fn limits_by_key_by_tenant_and_route_and_for_all_hold_together() {
    let redis = Redis::cluster(3).await.unwrap();
    let policy = "[identity]\ntenant = 'header:t'\n".to_owned()
        + &slow("key", "'api_key'", 200, "")
        + &slow("tenant", "'tenant', 'route'", 300, "")
        + &slow("site", "", 800, "");
    let fleet = start(&redis, "tiers", &policy, 4).await;
    let send = async |line, key, tenant| race(&fleet, 25, line, &[key, tenant]).await;
    let holds = |admitted: usize, limit: usize| {
        assert!((limit..=limit * 105 / 100).contains(&admitted), "{admitted} of {limit}");
    };

    let first_key = send("GET /v1/products", "x-api-key: 1", "t: acme").await;
    holds(first_key, 200);
    let tenant = first_key + send("GET /v1/products", "x-api-key: 2", "t: acme").await;
    holds(tenant, 300);
    let other_route = send("GET /v1/products/7", "x-api-key: 3", "t: acme").await;
    holds(other_route, 200);
    let other_tenant = send("GET /v1/products", "x-api-key: 4", "t: umbra").await;
    holds(other_tenant, 200);
    let last = send("GET /v1/products", "x-api-key: 5", "t: zenith").await;
    holds(tenant + other_route + other_tenant + last, 800);
}

#[tokio::test]
async fn use_on_credit_outlives_an_instance_that_is_told_to_stop() {
    let redis = Redis::standalone().await.unwrap();
    let policy = limit("ip", "'ip'", "2000/year", "algorithm = 'token_bucket'");
    let first_remaining = async |prefix| {
        let fleet = start(&redis, prefix, &policy, 1).await;
        let reply = fleet[0].client().send("GET /", &[]).await.unwrap();
        reply.header("x-ratelimit-remaining").map(str::to_owned)
    };
    for signal in ["TERM", "INT"] {
        let mut fleet = start(&redis, signal, &policy, 1).await;
        assert_eq!(race(&fleet, 5, "GET /", &[]).await, 20);
        assert!(fleet[0].stop(signal).await.unwrap().success());
        assert_eq!(first_remaining(signal).await.as_deref(), Some("1979"), "{signal}");
    }
    assert_eq!(first_remaining("another-prefix").await.as_deref(), Some("1999"));
}

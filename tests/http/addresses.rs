//! Whose address a request is counted under.

use std::net::SocketAddr;

use axum::{Extension, extract::connect_info::MockConnectInfo};
use ratelimit_testbed::http::request;

use crate::{
    app::{App, Store, layer, limit},
    shop,
};

on_both_stores!(
    ports_and_brackets_are_no_part_of_an_address,
    only_what_trusted_proxies_wrote_is_believed,
    a_peer_that_is_no_proxy_cannot_name_a_client,
    a_mapped_address_is_its_ipv4_address,
    an_ipv6_prefix_is_one_client,
);

fn behind_proxies(settings: &str) -> String {
    let limit = limit("ip", "'ip'", "1/day", "algorithm = 'token_bucket'");
    format!("[identity]\ntrusted_proxies = ['127.0.0.1', '172.16.0.0/12']\n{settings}\n{limit}")
}

async fn ports_and_brackets_are_no_part_of_an_address(store: Store) {
    let app = store.app(&behind_proxies("")).await;
    app.expect_headers(&[
        ("x-forwarded-for: 198.51.100.4", 200),
        ("x-forwarded-for: 198.51.100.4:40001", 429),
        ("x-forwarded-for: 198.51.100.5:40001", 200),
        ("x-forwarded-for: [2001:db8::4]:40001", 200),
        ("x-forwarded-for: [2001:DB8:0::4]", 429),
        ("x-forwarded-for: 2001:db8:0:0:0:0:0:4:40002", 429),
        ("", 200),
    ])
    .await;
}

async fn only_what_trusted_proxies_wrote_is_believed(store: Store) {
    let app = store.app(&behind_proxies("")).await;
    app.expect_headers(&[
        ("x-forwarded-for: 198.51.100.4, 172.16.0.9", 200),
        ("x-forwarded-for: 1.1.1.1,198.51.100.4,172.17.0.1:80,172.16.0.8", 429),
        (
            "x-forwarded-for: 1.1.1.2\nx-forwarded-for: 198.51.100.4\nx-forwarded-for: 172.16.0.9",
            429,
        ),
        ("x-forwarded-for: 172.16.0.1, 198.51.100.4", 429),
        ("x-forwarded-for: \"é, 198.51.100.4", 429),
        ("x-forwarded-for: 198.51.100.4\nx-real-ip: 1.1.1.3\nforwarded: for=1.1.1.4", 429),
        ("x-forwarded-for: 198.51.100.4, 198.51.100.5", 200),
    ])
    .await;
}

async fn a_peer_that_is_no_proxy_cannot_name_a_client(store: Store) {
    for policy in [behind_proxies(""), limit("ip", "'ip'", "1/hour", "")] {
        let app = store.app(&policy).await.called_by("192.168.1.1");
        app.expect_headers(&[
            ("x-forwarded-for: 198.51.100.4", 200),
            ("x-forwarded-for: 198.51.100.5", 429),
            ("x-real-ip: 198.51.100.6\nforwarded: for=198.51.100.7", 429),
        ])
        .await;
        assert_eq!(app.called_by("192.168.1.2").get(&[]).await.status, 200);
    }
}

async fn a_mapped_address_is_its_ipv4_address(store: Store) {
    let app = store.app(&behind_proxies("")).await;
    assert_eq!(app.called_by("::ffff:198.51.100.4").get(&[]).await.status, 200);
    (app.called_by("::ffff:127.0.0.1"))
        .expect_headers(&[
            ("x-forwarded-for: 198.51.100.4", 429),
            ("x-forwarded-for: ::ffff:c633:6404, ::ffff:172.16.0.1", 429),
            ("x-forwarded-for: ::ffff:198.51.100.5", 200),
        ])
        .await;
}

async fn an_ipv6_prefix_is_one_client(store: Store) {
    for (settings, next_subnet) in [("", 429), ("ipv6_prefix = 64", 200)] {
        let app = store.app(&behind_proxies(settings)).await;
        app.expect_headers(&[
            ("x-forwarded-for: 2001:db8:0:100::1", 200),
            ("x-forwarded-for: 2001:db8:0:100:ffff::2", 429),
            ("x-forwarded-for: 2001:db8:0:1ff::1", next_subnet),
            ("x-forwarded-for: 2001:db8:0:200::1", 200),
        ])
        .await;
    }
}

#[tokio::test]
async fn an_entry_that_is_no_address_counts_as_the_proxy() {
    App::with_policy(&behind_proxies(""))
        .expect_headers(&[
            ("", 200),
            ("x-forwarded-for: unknown", 429),
            ("x-forwarded-for: 198.51.100.4, junk", 429),
            ("x-forwarded-for: 198.51.100.4,", 429),
            ("x-forwarded-for: 198.51.100.4, junk, 172.16.0.9", 429),
        ])
        .await;
}

#[tokio::test]
async fn clients_inside_the_trusted_range_keep_their_own_buckets() {
    App::with_policy(&behind_proxies(""))
        .expect_headers(&[
            ("x-forwarded-for: 172.16.5.5, 172.16.0.1", 200),
            ("x-forwarded-for: 172.16.5.6, 172.16.0.1", 200),
            ("x-forwarded-for: 172.16.5.5", 429),
        ])
        .await;
}

#[tokio::test]
async fn forwarded_is_read_from_the_right() {
    App::with_policy(&behind_proxies("client_ip_header = 'Forwarded'"))
        .expect_headers(&[
            ("forwarded: for=198.51.100.4;proto=https", 200),
            ("forwarded: proto=http; For=\"198.51.100.4:80\", for=172.16.0.1", 429),
            ("forwarded: for=1.1.1.1\nforwarded: for=198.51.100.4", 429),
            // The client leaves a quote open, to swallow the proxy's element.
            ("forwarded: for=1.1.1.2;x=\", for=198.51.100.4", 429),
            // The client hides an element in the Host that the proxy quotes.
            ("forwarded: for=198.51.100.4;host=\"a,for=1.1.1.3\"", 429),
            ("forwarded: for=198.51.100.4;host=\"a\\\";for=1.1.1.4;b=\\\\\"", 429),
            ("forwarded: for=\"[2001:db8::4]:80\"", 200),
            ("forwarded: for=\"[2001:db8::5]\"", 429),
            ("x-forwarded-for: 1.1.1.5", 200),
            ("forwarded: for=_hidden", 429),
            ("forwarded: for=1.1.1.6;for=1.1.1.7", 429),
            ("forwarded: for=1.1.1.8, proto=https", 429),
        ])
        .await;
}

#[tokio::test]
async fn a_one_address_header_is_the_only_one_read() {
    App::with_policy(&behind_proxies("client_ip_header = 'CF-Connecting-IP'"))
        .expect_headers(&[
            ("cf-connecting-ip: 198.51.100.4", 200),
            ("cf-connecting-ip: 198.51.100.4\nx-forwarded-for: 1.1.1.1", 429),
            ("cf-connecting-ip: 1.1.1.2\ncf-connecting-ip: 198.51.100.4", 429),
            ("cf-connecting-ip: 198.51.100.5", 200),
        ])
        .await;
}

#[tokio::test]
async fn a_network_is_a_24_or_a_48() {
    let app = App::with_policy(&limit("net", "'network'", "1/hour", ""));
    for (peer, status) in [
        ("198.51.100.1", 200),
        ("198.51.100.254", 429),
        ("198.51.101.1", 200),
        ("2001:db8:1:1::1", 200),
        ("2001:db8:1:ffff::1", 429),
    ] {
        assert_eq!(app.called_by(peer).get(&[]).await.status, status, "{peer}");
    }
}

#[tokio::test]
async fn the_peer_can_be_mocked_or_given_as_a_plain_address() {
    let limits = layer(&limit("ip", "'ip'", "1/hour", ""));
    let peer: SocketAddr = "198.51.100.4:1".parse().unwrap();
    let routes = shop::routes().layer(limits);
    let mocked = App::new(routes.clone().layer(MockConnectInfo(peer))).without_peer();
    let plain = App::new(routes.layer(Extension(peer))).without_peer();
    assert_eq!(mocked.get(&[]).await.status, 200);
    assert_eq!(plain.call(request("GET /", &[])).await.status(), 429);
}

#[tokio::test]
async fn with_no_peer_a_limit_by_address_names_the_fix() {
    let app = App::with_policy(&limit("ip", "'ip'", "9/hour", "")).without_peer();
    let reply = app.get(&["x-forwarded-for: 198.51.100.4"]).await;
    assert_eq!(reply.status, 500);
    assert!(reply.body.contains("into_make_service_with_connect_info"), "{}", reply.body);
}

#[tokio::test]
async fn with_no_peer_requests_without_a_key_share_a_bucket() {
    let app = App::with_policy(&limit("key", "'api_key'", "1/hour", "")).without_peer();
    app.expect_headers(&[("", 200), ("", 429), ("x-api-key: k", 200)]).await;
}

//! Where attributes come from, and what happens when they are missing or ambiguous.

use axum::{Router, routing::get};

use crate::app::{App, Store, layer, limit};

on_both_stores!(
    a_missing_key_is_counted_by_address,
    values_never_run_into_each_other,
    a_second_key_is_refused_and_charges_nothing,
    a_huge_key_is_a_key_like_any_other,
);

fn key_from(sources: &str) -> String {
    format!("[identity]\napi_key = [{sources}]\n{}", limit("key", "'api_key'", "1/hour", ""))
}

async fn a_missing_key_is_counted_by_address(store: Store) {
    let app = store.app(&key_from("'header:x-api-key'")).await;
    app.expect_headers(&[("", 200), ("x-api-key: ", 429), ("x-api-key: 127.0.0.1", 200)]).await;
    assert_eq!(app.called_by("198.51.100.4").get(&[]).await.status, 200);
}

async fn values_never_run_into_each_other(store: Store) {
    let identity = "[identity]\ntenant = 'header:t'\nuser = 'header:u'\n";
    let app =
        store.app(&(identity.to_owned() + &limit("pair", "'tenant', 'user'", "1/hour", ""))).await;
    for separator in ["", ":", "|", "}{", "/", "\t"] {
        let (left, right) = (format!("t: x{separator}y\nu: z"), format!("t: x\nu: y{separator}z"));
        app.expect_headers(&[(&left, 200), (&right, 200), (&left, 429), (&right, 429)]).await;
    }
}

async fn a_second_key_is_refused_and_charges_nothing(store: Store) {
    let app = store.app(&key_from("'header:x-api-key', 'bearer'")).await;
    app.expect_headers(&[
        ("x-api-key: mine\nx-api-key: decoy", 400),
        ("x-api-key: decoy\nauthorization: Bearer mine", 400),
        ("x-api-key: mine\nauthorization: Bearer mine", 200),
        ("x-api-key: mine\nx-api-key: mine", 429),
        ("x-api-key: \nx-api-key: mine", 429),
    ])
    .await;
}

async fn a_huge_key_is_a_key_like_any_other(store: Store) {
    let [one, other] = ["a", "b"].map(|end| format!("x-api-key: {}{end}", "é".repeat(30_000)));
    let app = store.app(&key_from("'header:x-api-key'")).await;
    app.expect_headers(&[(&one, 200), (&other, 200), (&one, 429)]).await;
}

#[tokio::test]
async fn a_conflict_names_its_sources_and_not_its_values() {
    let app = App::with_policy(&key_from("'header:x-api-key', 'query:key'"));
    let reply = app.send("GET /?key=secret-one", &["x-api-key: secret-two"]).await;
    assert_eq!(reply.status, 400);
    assert!(reply.body.contains("`header:x-api-key` and `query:key`"), "{}", reply.body);
    assert!(!reply.body.contains("secret"));
}

#[tokio::test]
async fn two_values_for_an_attribute_that_nothing_uses_do_no_harm() {
    let policy = format!("[identity]\ntenant = 'header:t'\n{}", limit("ip", "'ip'", "9/hour", ""));
    App::with_policy(&policy)
        .expect_headers(&[("t: a\nt: b\nx-api-key: a\nx-api-key: b", 200)])
        .await;
}

#[tokio::test]
async fn a_bearer_token_is_one_key_however_its_scheme_is_written() {
    App::with_policy(&key_from("'bearer'"))
        .expect_headers(&[
            ("authorization: Bearer k", 200),
            ("authorization: bEARER   k ", 429),
            ("authorization: Bearer\tk", 429),
            ("authorization: Bearer K", 200),
            ("authorization: Basic k1", 200),
            ("authorization: Basic k2", 429),
            ("authorization: Bearer", 429),
        ])
        .await;
}

#[tokio::test]
async fn the_authorization_header_is_read_without_its_scheme() {
    App::with_policy(&key_from("'header:Authorization'"))
        .expect_headers(&[
            ("authorization: Token k", 200),
            ("authorization: tOKEN  k", 429),
            ("authorization: k", 429),
            ("authorization: Token other", 200),
        ])
        .await;
}

#[tokio::test]
async fn a_host_is_one_name_wherever_and_however_it_is_given() {
    let identity = "[identity]\ntenant = 'header:host'\n".to_owned();
    let app = App::with_policy(&(identity + &limit("site", "'tenant'", "1/hour", "")));
    app.expect_headers(&[
        ("host: acme.example", 200),
        ("host: ACME.example.:8443", 429),
        ("host: [::1]", 200),
        ("host: [::1]:80", 429),
    ])
    .await;
    app.expect_lines(&[("GET https://Acme.example:443/", 429), ("GET https://b.example/", 200)])
        .await;
    assert_eq!(app.send("GET https://acme.example/", &["host: decoy.example"]).await.status, 400);
}

#[tokio::test]
async fn a_query_parameter_is_decoded() {
    App::with_policy(&key_from("'query:key'"))
        .expect_lines(&[
            ("GET /?key=a+b", 200),
            ("GET /?x=1&key=%61%20b", 429),
            ("GET /?%6bey=a+b&key=", 429),
            ("GET /?key=a+b&k%65y=c", 400),
            ("GET /?monkey=a+b&key=c", 200),
        ])
        .await;
}

#[tokio::test]
async fn a_cookie_is_found_among_others_and_decoded() {
    App::with_policy(&key_from("'cookie:sid'"))
        .expect_headers(&[
            ("cookie: sid=ab==", 200),
            ("cookie: theme=é; junk;sid = ab== ; x=1", 429),
            ("cookie: theme=dark\ncookie: sid=\"ab==\"", 429),
            ("cookie: %73id=%61b%3D=", 429),
            ("cookie: sid=ab==; sid=decoy", 400),
            ("cookie: xsid=ab==; sid=other", 200),
        ])
        .await;
}

fn per_org(rest: &str) -> String {
    format!("[identity]\ntenant = 'path:org'\n{}", limit("org", "'tenant'", "1/hour", rest))
}

#[tokio::test]
async fn a_path_parameter_comes_from_the_router_even_under_nest() {
    let inner = Router::new().route("/repos/{repo}", get(async || "ok")).layer(layer(&per_org("")));
    App::new(Router::new().nest("/orgs/{org}", inner))
        .expect_lines(&[
            ("GET /orgs/acme/repos/1", 200),
            ("GET /orgs/%61cme/repos/2", 429),
            ("GET /orgs/other/repos/1", 200),
        ])
        .await;
}

#[tokio::test]
async fn a_path_parameter_comes_from_the_policy_where_no_router_has_it() {
    App::with_policy(&per_org("routes = ['/orgs/{org}/{*rest}']"))
        .expect_lines(&[
            ("GET /orgs/acme/a", 200),
            ("GET //orgs/%61cme/b/", 429),
            ("GET /orgs/decoy/../acme/a", 400),
            ("GET /orgs/other/a", 200),
        ])
        .await;
}

#[tokio::test]
async fn only_a_trusted_proxy_can_name_the_plan() {
    let identity = "[identity]\nplan = 'header:x-plan'\ntrusted_proxies = '10.0.0.1'\n";
    let limit = limit("key", "'api_key'", "1/hour", "plans = { pro = '50/hour' }");
    let app = App::with_policy(&(identity.to_owned() + &limit));
    for (peer, quota) in [("10.0.0.1", "50"), ("10.0.0.2", "1")] {
        let reply = app.called_by(peer).get(&["x-plan: pro"]).await;
        assert_eq!(reply.header("x-ratelimit-limit"), Some(quota), "{peer}");
    }
}

#[tokio::test]
async fn if_missing_can_skip_or_reject() {
    let app = |choice: &str| {
        let limit = limit("key", "'api_key'", "1/hour", &format!("if_missing = '{choice}'"));
        App::with_policy(&format!("[identity]\napi_key = ['header:x-api-key', 'bearer']\n{limit}"))
    };
    app("skip").expect_headers(&[("", 200), ("", 200)]).await;
    let reply = app("reject").get(&[]).await;
    assert_eq!((reply.status, reply.header("www-authenticate")), (401, Some("Bearer")));
    assert!(reply.body.contains("`header:x-api-key` or `bearer`"), "{}", reply.body);
}

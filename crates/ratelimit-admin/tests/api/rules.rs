//! Blocks, allows, overrides, usage and reset.

use ratelimit_core::{Digest, Identity};
use serde_json::{Value, json};

use crate::support::*;

fn key(key: &str) -> Identity {
    Identity::new().api_key(key)
}

#[tokio::test]
async fn a_block_beats_an_allow_until_it_is_ended() {
    let (admin, digest) = (Admin::managed(POLICY), Digest::of_api_key("sk_1"));
    let allow = admin.post("/allows", json!({"match": {"api_key": digest}, "reason": "x"})).await;
    assert_eq!(
        (allow.ok()["spread"].as_bool(), admin.admitted(&key("sk_1")).await),
        (Some(true), 20)
    );
    let block = json!({"match": {"api_key": "sk_1"}, "duration": "1h", "reason": "leaked"});
    let block = admin.post("/blocks", block).await.ok();
    assert_eq!((admin.admitted(&key("sk_1")).await, admin.admitted(&key("sk_2")).await), (0, 3));
    assert_eq!(admin.get("/blocks").await.ok()[0]["match"], json!({"api_key": digest}));

    let id = block["id"].as_str().unwrap();
    let delete = async |path: String| admin.send(&format!("DELETE {path}"), &[WRITER], "").await;
    assert_eq!(delete(format!("/blocks/{id}")).await.problem(), (400, "reason".into()));
    assert_eq!(delete(format!("/allows/{id}?reason=x")).await.problem(), (404, "id".into()));
    delete(format!("/blocks/{id}?reason=all+clear")).await.ok();
    assert_eq!(admin.admitted(&key("sk_1")).await, 20);

    let audit = admin.get("/audit").await;
    let newest = &audit.ok()[0];
    assert_eq!(
        [&newest["operator"], &newest["reason"], &newest["action"]],
        ["ops", "all clear", "end_block"]
    );
    assert_eq!((&newest["before"]["id"], &newest["after"]), (&block["id"], &Value::Null));
    assert!(!audit.text.contains("sk_1"));
}

#[tokio::test]
async fn a_customers_override_changes_or_adds_the_tenant_limit() {
    let (path, acme) = ("/customer/a%2Fb/temporary-override", Identity::new().tenant("a/b"));
    let body = |rate| json!({"new_limit": rate, "duration": "30m", "reason": "launch"});
    for (policy, others_get) in [(POLICY.to_owned(), 20), (POLICY.to_owned() + TENANT_LIMIT, 5)] {
        let admin = Admin::managed(&policy);
        for (rate, gain) in [("2/hour", 2), ("9/hour", 7)] {
            admin.post(path, body(rate)).await.ok();
            assert_eq!(admin.admitted(&acme).await, gain);
        }
        assert_eq!(admin.admitted(&Identity::new().tenant("b")).await, others_get);
    }

    let second = TENANT_LIMIT.replace("name = \"tenant\"", "name = \"daily\"");
    let admin = Admin::managed(&format!("{POLICY}{TENANT_LIMIT}{second}"));
    let mut body = body("1/hour");
    assert_eq!(admin.post(path, body.clone()).await.problem(), (400, "limit".into()));
    body["limit"] = "daily".into();
    admin.post(path, body).await.ok();
    assert_eq!(admin.admitted(&acme).await, 1);
}

#[tokio::test]
async fn an_override_can_tighten_one_route() {
    let admin = Admin::managed(POLICY);
    let routes = ["POST /v1/coupons/apply"];
    let body =
        json!({"routes": routes, "per": ["ip"], "rate": "1/min", "duration": "1h", "reason": "x"});
    admin.post("/overrides", body).await.ok();
    let from = |host, path| Identity::new().ip([192, 0, 2, host]).method("POST").path(path);
    for (host, path, admitted) in
        [(1, "/v1/coupons/apply", 1), (2, "/v1/coupons/apply", 1), (1, "/", 20)]
    {
        assert_eq!(admin.admitted(&from(host, path)).await, admitted);
    }
}

#[tokio::test]
async fn usage_charges_nothing_and_a_reset_refills() {
    let admin = Admin::managed(POLICY);
    assert!(admin.limiter.check(&key("sk_1"), 2).await.is_allowed());
    for named in [json!("sk_1"), json!(Digest::of_api_key("sk_1"))] {
        let usage = admin.post("/usage", json!({"identity": {"api_key": named}})).await.ok();
        assert_eq!(
            (&usage["limits"][0]["remaining"], &usage["blocked"]),
            (&json!(1), &json!(false))
        );
    }
    admin.post("/reset", json!({"identity": {"api_key": "sk_1"}, "reason": "x"})).await.ok();
    assert_eq!(admin.admitted(&key("sk_1")).await, 3);
    assert!(!admin.get("/audit").await.text.contains("sk_1"));
}

#[tokio::test]
async fn a_bad_request_names_its_field_and_changes_nothing() {
    let admin = Admin::managed(POLICY);
    let valid = |path: &str| match path {
        "/blocks" => json!({"match": {"ip": "192.0.2.1"}, "reason": "x"}),
        "/overrides" => json!({"limit": "key", "rate": "9/s", "duration": "1m", "reason": "x"}),
        "/reset" => json!({"identity": {"api_key": "k"}, "reason": "x"}),
        _ => json!({"new_limit": "9/s", "duration": "1m", "reason": "x"}),
    };
    let customer = "/customer/acme/temporary-override";
    for (path, name, value, field) in [
        ("/blocks", "reason", Value::Null, "reason"),
        ("/blocks", "reason", json!(" "), "reason"),
        ("/blocks", "reason", json!("x".repeat(1001)), "reason"),
        ("/blocks", "match", json!({}), "match"),
        ("/blocks", "match", json!({"ip": "192.0.2.0/33"}), "match.ip[0]"),
        ("/blocks", "match", json!({"tennant": "acme"}), "match.tennant"),
        ("/blocks", "duration", json!("0s"), "duration"),
        ("/blocks", "duration", json!(30), "duration"),
        ("/blocks", "durations", json!("1h"), "durations"),
        ("/overrides", "duration", Value::Null, "duration"),
        ("/overrides", "duration", json!("9999999999999years"), "duration"),
        ("/overrides", "rate", json!("9/fortnight"), "rate"),
        ("/overrides", "limit", json!("kye"), "limit"),
        ("/overrides", "on_failure", json!("panic"), "on_failure"),
        ("/reset", "limit", json!("kye"), "limit"),
        ("/reset", "identity", json!({}), "identity"),
        ("/reset", "identity", json!({"tennant": "acme"}), "identity.tennant"),
        ("/reset", "identity", json!({"ip": "nowhere"}), "identity.ip"),
        (customer, "new_limit", json!("fast"), "new_limit"),
        (customer, "new_limit", json!("unlimited"), "new_limit"),
    ] {
        let mut body = valid(path);
        body[name] = value;
        body.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        assert_eq!(admin.post(path, body.clone()).await.problem(), (400, field.into()), "{body}");
    }
    for (body, status) in
        [("", 400), ("{", 400), ("[{}, null, \"x\"]", 400), (&" ".repeat(3 << 20), 413)]
    {
        let reply = admin.send("POST /blocks", &[WRITER], body).await;
        assert_eq!(reply.problem(), (status, "body".into()));
    }
    assert_eq!((admin.get("/audit").await.ok(), admin.limiter.rules()), (json!([]), vec![]));
}

#[tokio::test]
async fn lists_come_in_pages() {
    let admin = Admin::managed(POLICY);
    for n in 0..5 {
        admin
            .post("/blocks", json!({"match": {"tenant": "t"}, "reason": n.to_string()}))
            .await
            .ok();
    }
    for list in ["/blocks", "/audit"] {
        let (mut next, mut reasons) = (Some("?limit=2".to_owned()), String::new());
        while let Some(query) = next {
            let page = admin.get(&format!("{list}{query}")).await;
            reasons.extend(
                page.ok().as_array().unwrap().iter().map(|i| i["reason"].as_str().unwrap()),
            );
            reasons += "|";
            let link = page.headers.get("link").map(|link| link.to_str().unwrap());
            next = link.map(|link| link[1..link.find('>').unwrap()].to_owned());
        }
        assert_eq!(reasons, "43|21|0|");
    }
    assert_eq!(admin.get("/blocks?limit=1").await.headers["x-total-count"], "5");
    assert_eq!(admin.get("/blocks?limit=10001").await.problem(), (400, "limit".into()));
}

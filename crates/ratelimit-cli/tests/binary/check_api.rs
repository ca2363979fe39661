//! `POST /v1/check`.

use anyhow::Result;
use serde_json::json;

use crate::support::{ask, serve, twice_an_hour};

#[tokio::test]
async fn it_admits_then_refuses_with_the_usual_headers() -> Result<()> {
    let server = serve(&twice_an_hour("", "per = ['api_key']"), &[]).await?;
    let call = json!({ "identity": { "api_key": "a" } });
    let first = ask(&server, &call).await?;
    assert_eq!((first.status, first.json()), (200, json!({ "allowed": true })));
    assert_eq!(first.header("x-ratelimit-remaining"), Some("1"));
    assert_eq!(ask(&server, &call).await?.status, 200);
    let refused = ask(&server, &call).await?;
    assert_eq!((refused.status, &refused.json()["violated-policies"]), (429, &json!(["twice"])));
    assert!(refused.header("retry-after").unwrap().parse::<u32>()? > 1_700);

    let costly = ask(&server, json!({ "identity": { "api_key": "b" }, "cost": 2 })).await?;
    assert_eq!((costly.status, costly.header("x-ratelimit-remaining")), (200, Some("0")));
    Ok(())
}

#[tokio::test]
async fn every_way_to_name_a_subject_meets_one_bucket() -> Result<()> {
    let sources = "[identity]\nuser = ['bearer', 'query:user', 'path:user']";
    let server =
        serve(&twice_an_hour(sources, "per = ['user']\nroutes = ['GET /u/{user}']"), &[]).await?;
    let spend = json!({ "identity": { "user": "42" }, "path": "/u/42", "cost": 2 });
    assert_eq!(ask(&server, spend).await?.status, 200);
    for (identity, path, status) in [
        (json!({ "user": 42, "tenant": null, "unused": "x" }), "/u/7", 429),
        (json!({ "user": " 42" }), "https://shop.example/u/7/", 429),
        (json!({ "header:Authorization": "bearer 42" }), "/u/42", 429),
        (json!({}), "/u/%34%32?user=42", 429),
        (json!({}), "/u/42?user=43", 400),
        (json!({}), "/u/43", 200),
        (json!({ "user": 42 }), "/other", 200),
    ] {
        let reply = ask(&server, json!({ "identity": identity, "path": path })).await?;
        assert_eq!(reply.status, status, "{identity} {path} {}", reply.body);
    }
    Ok(())
}

#[tokio::test]
async fn a_bad_call_is_told_its_cause_and_charged_nothing() -> Result<()> {
    let server = serve(&twice_an_hour("", "per = ['ip']"), &[]).await?;
    let with = |rest: &str| format!(r#"{{"identity": {{"ip": "203.0.113.7"{rest}}}"#);
    for (body, status, cause) in [
        (String::new(), 400, "EOF"),
        ("{}".to_owned(), 400, "identity"),
        (r#"{"identity": "sk_secret"}"#.to_owned(), 400, "object"),
        (r#"{"identity": {}}"#.to_owned(), 400, "needs `ip`"),
        (r#"{"identity": {"ip": "sk_secret"}}"#.to_owned(), 400, "IPv4"),
        (with(r#", "ip": "203.0.113.8"}"#), 400, "twice"),
        (with(r#", "apiKey": "sk_secret"}"#), 400, "did you mean `api_key`"),
        (with(r#", "tenant": ["a"]}"#), 400, "text"),
        (with(r#"}, "cost": -1"#), 400, "`cost`"),
        (with(r#"}, "cost": 1.5"#), 400, "`cost`"),
        (with(r#"}, "cots": 1"#), 400, "cots"),
        (with(r#"}, "path": "login""#), 400, "slash"),
        (with(r#"}, "method": "GET /""#), 400, "`method`"),
        (with(&format!(r#", "user": "{}"}}"#, "x".repeat(66_000))), 413, "64 KiB"),
    ] {
        let reply = ask(&server, &body).await?;
        assert_eq!(reply.header("content-type"), Some("application/problem+json"));
        assert!(reply.status == status && reply.body.contains(cause), "{body:.99}: {}", reply.body);
        assert!(!reply.body.contains("sk_secret"));
    }
    assert_eq!(ask(&server, with("}")).await?.header("x-ratelimit-remaining"), Some("1"));
    assert_eq!(server.client().send("GET /v1/check", &[]).await?.status, 405);
    Ok(())
}

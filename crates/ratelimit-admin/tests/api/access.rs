//! Tokens, and the description of the paths that they guard.

use axum::Router;
use ratelimit_admin::Tokens;
use serde_json::json;

use crate::support::*;

/// Every operation in the description, as a method and a path.
async fn operations(admin: &Admin) -> Vec<String> {
    let description = admin.get("/openapi.json").await.ok();
    assert_eq!(description["servers"][0]["url"], "/rate-limit");
    let paths = description["paths"].as_object().unwrap().iter();
    let lines = paths.flat_map(|(path, methods)| {
        let path = path.replace(['{', '}'], "");
        methods.as_object().unwrap().keys().map(move |m| format!("{} {path}", m.to_uppercase()))
    });
    lines.collect()
}

#[tokio::test]
async fn nothing_but_liveness_answers_without_a_token() {
    let admin = Admin::managed(POLICY);
    let mut lines = operations(&admin).await;
    assert!(lines.len() > 20);
    lines.retain(|line| line != "GET /healthz");
    lines.extend(["GET /unknown".into(), "PATCH /blocks".into()]);
    for line in &lines {
        for header in ["", "Bearer", "Bearer ", "Bearer s3cre", "Basic s3cret", "s3cret"] {
            let headers = [("authorization", header)];
            let reply = admin.send(line, &headers[..header.len().min(1)], "{}").await;
            assert_eq!(reply.problem().0, 401, "{line} with {header:?}");
            assert_eq!(reply.headers["www-authenticate"], "Bearer");
        }
    }
    assert_eq!(admin.send("GET /healthz", &[], "").await.status, 200);
}

#[tokio::test]
async fn a_read_token_sees_everything_and_changes_nothing() {
    let admin = Admin::managed(POLICY);
    for line in operations(&admin).await {
        let reply = admin.send(&line, &[READER], r#"{"identity": {}}"#).await;
        let only_reads = line.starts_with("GET") || line == "POST /usage";
        assert_eq!(reply.status, if only_reads { 200 } else { 403 }, "{line}");
    }
    assert_eq!(admin.get("/audit").await.ok(), json!([]));
    assert_eq!(
        admin.get("/whoami").await.ok(),
        json!({"operator": "prometheus", "read_only": true})
    );
}

#[tokio::test]
async fn unknown_paths_and_methods_get_problems() {
    let admin = Admin::managed(POLICY);
    assert_eq!(admin.get("/block").await.problem().0, 404);
    let reply = admin.send("PUT /blocks", &[WRITER], "").await;
    assert_eq!(reply.problem().0, 405);
    assert_eq!(reply.headers["allow"], "GET,HEAD,POST");
}

#[tokio::test]
async fn a_generated_token_works_under_a_nested_service() {
    let (tokens, token) = Tokens::generate("ops").unwrap();
    assert_ne!(token, Tokens::generate("ops").unwrap().1);
    let mut admin = Admin::managed(POLICY);
    let router = ratelimit_admin::router(admin.limiter.clone(), tokens);
    admin.app = Router::new().nest_service("/rate-limit", router);
    let bearer = format!("Bearer {token}");
    let reply = admin.send("GET /instances", &[("authorization", &bearer)], "").await;
    assert_eq!(
        (&reply.ok()[0]["this"], &reply.ok()[0]["policy_version"]),
        (&json!(true), &json!(1))
    );
}

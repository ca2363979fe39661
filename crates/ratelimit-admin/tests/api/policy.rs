//! The policy and its versions.

use ratelimit_core::{Identity, Limiter, Policy};
use serde_json::json;

use crate::support::*;

impl Admin {
    async fn put(&self, query: &str, tag: &str, toml: &str) -> Reply {
        let headers = [WRITER, ("if-match", tag)];
        let count = if tag.is_empty() { 1 } else { 2 };
        self.send(&format!("PUT /policy?{query}"), &headers[..count], toml).await
    }
}

#[tokio::test]
async fn a_put_needs_the_newest_tag_and_can_be_rolled_back() {
    let (admin, key) = (Admin::managed(POLICY), Identity::new().api_key("k"));
    assert_eq!(admin.admitted(&key).await, 3);
    let first = admin.get("/policy").await;
    assert_eq!((&*first.text, first.headers["etag"].to_str().unwrap()), (POLICY, "\"1\""));

    let raised = POLICY.replace("3/hour", "5/hour");
    assert_eq!(admin.put("reason=x", "", &raised).await.problem(), (428, "If-Match".into()));
    assert_eq!(admin.put("reason=x", "\"1\"", &raised).await.headers["etag"], "\"2\"");
    assert_eq!(admin.admitted(&key).await, 2);
    for stale in ["\"1\"", "\"0\"", "nonsense"] {
        assert_eq!(admin.put("reason=x", stale, POLICY).await.problem(), (412, "If-Match".into()));
    }

    admin.post("/policy/rollback", json!({"version": 1, "reason": "undo"})).await.ok();
    assert_eq!(admin.get("/policy").await.text, POLICY);
    assert_eq!(admin.get("/policy?version=2").await.text, raised);
    let versions = admin.get("/policy/versions").await.ok();
    assert_eq!(
        (&versions[0]["version"], &versions[0]["digest"]),
        (&json!(3), &versions[2]["digest"])
    );
}

#[tokio::test]
async fn a_broken_put_says_why_and_changes_nothing() {
    let admin = Admin::managed(POLICY);
    let broken = admin.put("reason=x", "*", &POLICY.replace("3/hour", "3/huor")).await;
    assert_eq!((broken.problem().0, &broken.json()["line"]), (400, &json!(8)));
    assert_eq!(admin.put("reason=x", "*", "").await.problem().0, 400);
    assert_eq!(
        admin.put("reason=x", "*", &" ".repeat(Policy::MAX_BYTES + 1)).await.problem().0,
        413
    );
    for (query, field) in
        [("", "reason"), ("reason=x&dryrun=true", "dryrun"), ("reason=x&canary=0", "canary")]
    {
        assert_eq!(admin.put(query, "*", POLICY).await.problem(), (400, field.into()));
    }
    assert_eq!(admin.post("/policy/promote", json!({"reason": "x"})).await.problem().0, 409);
    assert_eq!((admin.limiter.policy_version(), admin.get("/audit").await.ok()), (1, json!([])));
}

#[tokio::test]
async fn a_file_owned_policy_can_only_be_tried() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, POLICY).unwrap();
    let admin = Admin::new(Limiter::in_memory(Policy::from_file(&file).unwrap()));
    let refusal = admin.put("reason=x", "\"1\"", POLICY).await;
    assert!(refusal.problem().0 == 409 && refusal.text.contains("file"));

    let body = json!({"limit": "key", "rate": "9/s", "duration": "1m", "reason": "x"});
    let id = admin.post("/overrides", body).await.ok()["id"].take();
    let tried = admin.put("dry_run=true", "", &POLICY.replace("\"key\"", "\"keys\"")).await.ok();
    assert_eq!(
        tried,
        json!({"dry_run": true, "added": ["keys"], "changed": [], "removed": ["key"], "dormant_rules": [id]})
    );
    assert_eq!(admin.get("/policy").await.text, POLICY);
}

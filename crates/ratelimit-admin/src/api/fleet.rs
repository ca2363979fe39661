//! The instances, and the audit log.

use axum::{extract::State, response::Response};
use ratelimit_core::{
    Digest, Health, Limiter,
    control::{Action, AuditEntry, Id, Instance, Time},
};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::page::Page;

#[derive(Serialize, ToSchema)]
#[schema(as = AuditEntry)]
struct Entry {
    #[schema(value_type = String)]
    id: Id,
    #[schema(value_type = String, format = DateTime)]
    time: Time,
    operator: String,
    reason: String,
    #[schema(value_type = String, example = "add_block")]
    action: Action,
    /// The instance that took the change.
    #[schema(value_type = String)]
    instance: Id,
    /// What it replaced; null for nothing.
    before: Value,
    /// What it left; null for nothing.
    after: Value,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Instance)]
struct Member {
    #[schema(value_type = String)]
    id: Id,
    /// Its host and process.
    name: String,
    /// Whether it is the one that answers.
    this: bool,
    #[schema(value_type = String, format = DateTime)]
    started_at: Time,
    #[schema(value_type = String, format = DateTime)]
    reported_at: Time,
    policy_version: u64,
    /// The same on all instances that enforce the same text.
    #[schema(value_type = String)]
    policy_digest: Digest,
    /// Why it does not enforce a newer policy.
    policy_error: Option<String>,
    canary: bool,
    /// How many blocks, allows and overrides it holds.
    rules: usize,
    /// Records in the store that it leaves alone, being damaged or of a newer format.
    unreadable_records: usize,
    /// Its tables, and its view of the store's shards.
    #[schema(value_type = Object)]
    health: Health,
}

/// Who changed what and why, newest first.
#[utoipa::path(get, path = "/audit", tag = "fleet", params(Page), responses(
    (status = OK, description = "A page of the log", body = [Entry]),
))]
pub(super) async fn audit(State(limiter): State<Limiter>, page: Page) -> Response {
    page.of_the_start(limiter.audit_log(page.end().saturating_add(1)).await, |entry| {
        let AuditEntry { id, time, operator, reason, action, instance, before, after, .. } = entry;
        Entry { id, time, operator, reason, action, instance, before, after }
    })
}

/// The live instances, oldest first.
#[utoipa::path(get, path = "/instances", tag = "fleet", params(Page), responses(
    (status = OK, description = "A page of them", body = [Member]),
))]
pub(super) async fn instances(State(limiter): State<Limiter>, page: Page) -> Response {
    page.of(limiter.instances().await, |instance: Instance| Member {
        id: instance.id,
        name: instance.name,
        this: instance.id == limiter.instance_id(),
        started_at: instance.started_at,
        reported_at: instance.reported_at,
        policy_version: instance.policy_version,
        policy_digest: instance.policy_digest,
        policy_error: instance.policy_error,
        canary: instance.canary,
        rules: instance.rules,
        unreadable_records: instance.unreadable_records,
        health: instance.health,
    })
}

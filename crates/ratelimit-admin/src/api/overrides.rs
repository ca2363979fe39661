//! Temporary changes of limits.

use axum::{extract::State, response::Response};
use ratelimit_core::{
    Attribute, Limiter, Policy,
    policy::{Allowance, Match, OnFailure, Share},
    rules::{Override, Rule},
};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{
    Reason,
    rule::{self, Changed, List, RuleChange, RuleView},
};
use crate::{
    auth::Writer,
    extract::{Json, Query, Segment},
    page::Page,
    problem::Problem,
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({
    "routes": ["POST /v1/coupons/apply"], "per": ["ip"], "rate": "5/min",
    "duration": "1h", "reason": "coupon guessing",
}))]
pub(super) struct NewOverride {
    /// Whom it is for: attributes, each with a value or a list of them. Default: everybody.
    #[serde(rename = "match")]
    #[schema(value_type = Option<Object>)]
    matching: Option<Match>,
    /// The policy's limit to change. Without one, a `rate` adds a temporary limit.
    limit: Option<String>,
    /// The routes that it is for. Default: all.
    routes: Option<Vec<String>>,
    /// What a temporary limit counts by. Default: one bucket for all who match.
    #[schema(value_type = Option<Vec<String>>)]
    per: Option<Vec<Attribute>>,
    /// What headers and metrics call a temporary limit. Default: `temporary`.
    name: Option<String>,
    /// Such as `"500/s"` or `"unlimited"`; for a concurrency limit, a number.
    #[schema(value_type = Option<Value>)]
    rate: Option<Allowance>,
    /// `degrade`, `allow`, `deny` or such as `allow 80%`.
    #[schema(value_type = Option<String>)]
    on_failure: Option<OnFailure>,
    /// The part of a limit that one degraded instance admits, such as `10%`.
    #[schema(value_type = Option<String>)]
    degraded_share: Option<Share>,
    duration: String,
    #[schema(min_length = 1, max_length = 1000)]
    reason: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"new_limit": "500/s", "duration": "30m", "reason": "a product launch"}))]
pub(super) struct CustomerOverride {
    /// Such as `"500/s"`.
    #[schema(value_type = Value)]
    new_limit: Allowance,
    /// Which limit, if several count by tenant.
    limit: Option<String>,
    duration: String,
    #[schema(min_length = 1, max_length = 1000)]
    reason: String,
}

/// The live overrides, newest first.
#[utoipa::path(get, path = "/overrides", tag = "overrides", params(Page), responses(
    (status = OK, description = "A page of them", body = [RuleView]),
))]
pub(super) async fn list_overrides(
    State(limiter): State<Limiter>,
    page: Page,
) -> Result<Response, Problem> {
    List::Overrides.show(limiter, page).await
}

/// Changes a limit, adds one, or changes failure handling, for a while.
#[utoipa::path(post, path = "/overrides", tag = "overrides", request_body = NewOverride, responses(
    (status = OK, description = "The new override", body = RuleChange),
))]
pub(super) async fn add_override(
    writer: Writer,
    State(limiter): State<Limiter>,
    Json(new): Json<NewOverride>,
) -> Changed {
    let NewOverride { limit, routes, per, rate, on_failure, degraded_share, .. } = new;
    let (name, matching) = (new.name.unwrap_or_default(), new.matching.unwrap_or_default());
    let change = Override { name, matching, limit, routes, per, rate, on_failure, degraded_share };
    let why = writer.because(new.reason);
    rule::add(&limiter, Rule::Override(change), Some(&new.duration), &why).await
}

/// Ends an override.
#[utoipa::path(delete, path = "/overrides/{id}", tag = "overrides", params(("id" = String, Path), Reason),
    responses((status = OK, description = "The override that was ended", body = RuleChange)),
)]
pub(super) async fn end_override(
    writer: Writer,
    State(limiter): State<Limiter>,
    Segment(id): Segment,
    Query(Reason { reason }): Query<Reason>,
) -> Changed {
    List::Overrides.end(&limiter, &id, &writer.because(reason)).await
}

/// Changes one tenant's limit for a while, or adds one if the policy has none.
#[utoipa::path(post, path = "/customer/{tenant}/temporary-override", tag = "overrides",
    params(("tenant" = String, Path, example = "acme")), request_body = CustomerOverride,
    responses((status = OK, description = "The new override", body = RuleChange)),
)]
pub(super) async fn override_customer(
    writer: Writer,
    State(limiter): State<Limiter>,
    Segment(tenant): Segment,
    Json(new): Json<CustomerOverride>,
) -> Changed {
    let limit = if new.limit.is_some() { new.limit } else { tenant_limit(&limiter.policy())? };
    let change = Override {
        matching: Match::new().with(Attribute::Tenant, [tenant]),
        per: limit.is_none().then(|| vec![Attribute::Tenant]),
        limit,
        rate: Some(new.new_limit),
        ..Override::default()
    };
    let why = writer.because(new.reason);
    let added = rule::add(&limiter, Rule::Override(change), Some(&new.duration), &why).await;
    added
        .map_err(|problem| problem.renaming("rate", "new_limit").renaming("match.tenant", "tenant"))
}

fn tenant_limit(policy: &Policy) -> Result<Option<String>, Problem> {
    let limits = policy.limits().iter().filter(|limit| limit.per == [Attribute::Tenant]);
    let mut names: Vec<_> = limits.map(|limit| limit.name.clone()).collect();
    if names.len() > 1 {
        let cause = format!("several limits count by tenant; name one of: {}", names.join(", "));
        return Err(Problem::invalid("limit", cause));
    }
    Ok(names.pop())
}

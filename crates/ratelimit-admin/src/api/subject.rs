//! Reading and refilling one subject's buckets.

use axum::extract::State;
use ratelimit_core::{
    Attribute, Decision, Identity, Limiter, Limits, Outcome, control::ControlError, policy::Match,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Reach;
use crate::{auth::Writer, extract::Json, problem::Problem};

/// What every request has, with no entry in the policy's `[identity]`.
const BUILT_IN: [&str; 5] = ["ip", "network", "method", "route", "path"];

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Subject {
    /// Attributes with one value each; `method` and `path` narrow it to one route's limits.
    #[schema(value_type = Object, example = json!({"api_key": "sk_test_1"}))]
    identity: Match,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Reset {
    /// As for `/usage`.
    #[schema(value_type = Object, example = json!({"api_key": "sk_test_1"}))]
    identity: Match,
    /// Only this limit. A global limit is refilled only when it is named.
    limit: Option<String>,
    #[schema(min_length = 1, max_length = 1000, example = "locked out by mistake")]
    reason: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Usage {
    /// Whether a block refuses the subject, whatever is left.
    blocked: bool,
    /// Whether an allow or an exempt route lets it skip its limits.
    exempt: bool,
    /// One for each of its buckets, narrowest first.
    limits: Vec<Bucket>,
}

#[derive(Serialize, ToSchema)]
struct Bucket {
    /// The limit's name.
    name: String,
    /// What it admits in each window, or at a time.
    quota: u64,
    /// None for a concurrency limit.
    window_seconds: Option<f64>,
    remaining: u64,
    /// Until it has refilled.
    reset_seconds: f64,
    shadow: bool,
    /// Whether all callers share it.
    global: bool,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Refilled {
    #[serde(flatten)]
    usage: Usage,
    #[serde(flatten)]
    reach: Reach,
}

impl Usage {
    fn new(limiter: &Limiter, identity: &Identity, read: &Decision) -> Self {
        let limits = read.limits().map(|limit| Bucket {
            name: limit.name.to_owned(),
            quota: limit.quota,
            window_seconds: limit.window.map(|window| window.as_secs_f64()),
            remaining: limit.remaining,
            reset_seconds: limit.reset_after.as_secs_f64(),
            shadow: limit.shadow,
            global: limit.global,
        });
        let outcome = limiter.screen(identity);
        let (blocked, exempt) = (outcome == Outcome::Blocked, outcome == Outcome::Exempt);
        Self { blocked, exempt, limits: limits.collect() }
    }
}

/// A mistyped attribute must not look like a subject that has used nothing.
fn identity_of(limiter: &Limiter, subject: &Match) -> Result<Identity, Problem> {
    let policy = limiter.policy();
    let declared = policy.identity().attributes().map(|(attribute, _)| Attribute::name(attribute));
    let known: Vec<_> = declared.chain(BUILT_IN).collect();
    if let Some(name) = subject.attributes().find(|attribute| !known.contains(&attribute.name())) {
        let cause = format!("unknown attribute; use one of: {}", known.join(", "));
        return Err(Problem::invalid(&format!("identity.{name}"), cause));
    }
    subject.to_identity().map_err(|error| Problem::from(error).within("identity"))
}

/// How a subject stands with its limits. Nothing is charged, and a read token will do.
#[utoipa::path(post, path = "/usage", tag = "subjects", request_body = Subject, responses(
    (status = OK, description = "Its buckets", body = Usage),
))]
pub(super) async fn usage(
    State(limiter): State<Limiter>,
    Json(subject): Json<Subject>,
) -> Result<Json<Usage>, Problem> {
    let identity = identity_of(&limiter, &subject.identity)?;
    let read = limiter.usage(&identity, Limits::Matching).await.map_err(ControlError::from)?;
    Ok(Json(Usage::new(&limiter, &identity, &read)))
}

/// Refills a subject's buckets on the whole fleet.
#[utoipa::path(post, path = "/reset", tag = "subjects", request_body = Reset, responses(
    (status = OK, description = "The buckets that were refilled", body = Refilled),
))]
pub(super) async fn reset(
    writer: Writer,
    State(limiter): State<Limiter>,
    Json(reset): Json<Reset>,
) -> Result<Json<Refilled>, Problem> {
    let (identity, why) = (identity_of(&limiter, &reset.identity)?, writer.because(reset.reason));
    let applied = limiter.reset(&identity, reset.limit.as_deref(), &why).await?;
    let usage = Usage::new(&limiter, &identity, &applied.value);
    Ok(Json(Refilled { usage, reach: Reach::new(applied.spread) }))
}

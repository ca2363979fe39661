//! The paths that change limits, and those that show what was changed.

mod fleet;
mod listed;
mod overrides;
mod policy;
mod rule;
mod subject;
mod versions;

use axum::{
    Extension, Router,
    routing::{delete, get, post},
};
use ratelimit_core::Limiter;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, OpenApi, ToSchema};

use crate::{auth::Operator, extract::Json};

/// The description of [`routes`] and [`healthz`].
#[derive(OpenApi)]
#[openapi(paths(
    overrides::override_customer,
    overrides::list_overrides,
    overrides::add_override,
    overrides::end_override,
    listed::list_blocks,
    listed::add_block,
    listed::end_block,
    listed::list_allows,
    listed::add_allow,
    listed::end_allow,
    subject::usage,
    subject::reset,
    policy::get_policy,
    policy::put_policy,
    versions::list_versions,
    versions::roll_back,
    versions::promote,
    fleet::audit,
    fleet::instances,
    whoami,
    healthz,
))]
pub(crate) struct Api;

pub(crate) fn routes() -> Router<Limiter> {
    Router::new()
        .route("/customer/{tenant}/temporary-override", post(overrides::override_customer))
        .route("/overrides", get(overrides::list_overrides).post(overrides::add_override))
        .route("/overrides/{id}", delete(overrides::end_override))
        .route("/blocks", get(listed::list_blocks).post(listed::add_block))
        .route("/blocks/{id}", delete(listed::end_block))
        .route("/allows", get(listed::list_allows).post(listed::add_allow))
        .route("/allows/{id}", delete(listed::end_allow))
        .route("/usage", post(subject::usage))
        .route("/reset", post(subject::reset))
        .route("/policy", get(policy::get_policy).put(policy::put_policy))
        .route("/policy/versions", get(versions::list_versions))
        .route("/policy/rollback", post(versions::roll_back))
        .route("/policy/promote", post(versions::promote))
        .route("/audit", get(fleet::audit))
        .route("/instances", get(fleet::instances))
        .route("/whoami", get(whoami))
}

/// What every change comes with.
#[derive(Deserialize, ToSchema, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Reason {
    /// For the audit log.
    #[schema(min_length = 1, max_length = 1000, example = "incident 42")]
    #[param(min_length = 1, max_length = 1000, example = "incident 42")]
    reason: String,
}

/// How far a change has got.
#[derive(Serialize, ToSchema)]
struct Reach {
    /// Whether the store has it, and so the whole fleet within a second.
    spread: bool,
    /// Says so in words if it has not.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
}

impl Reach {
    fn new(spread: bool) -> Self {
        let warning = "the store is unreachable: this applies to this instance only, \
                       and will spread when the store is back";
        Self { spread, warning: (!spread).then_some(warning) }
    }
}

#[derive(Serialize, ToSchema)]
struct Holder {
    operator: String,
    read_only: bool,
}

/// Whose token this is.
#[utoipa::path(get, path = "/whoami", tag = "service", responses(
    (status = OK, description = "The token's holder", body = Holder),
))]
async fn whoami(Extension(operator): Extension<Operator>) -> Json<Holder> {
    Json(Holder { operator: operator.name.to_string(), read_only: operator.read_only })
}

/// Liveness. It holds while the store is down, since the limiter still serves.
#[utoipa::path(get, path = "/healthz", tag = "service", security(()), responses(
    (status = OK, description = "The process is up", body = String),
))]
pub(crate) async fn healthz() -> &'static str {
    "ok\n"
}

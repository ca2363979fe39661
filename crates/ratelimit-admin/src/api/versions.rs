//! The policy's history.

use axum::{
    extract::State,
    http::{HeaderName, header::ETAG},
    response::{IntoResponse, Response},
};
use ratelimit_core::{
    Digest, Limiter,
    control::{Applied, PolicyVersion, Time},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Reach, Reason};
use crate::{auth::Writer, extract::Json, page::Page, problem::Problem};

#[derive(Serialize, ToSchema)]
struct Version {
    version: u64,
    #[schema(value_type = String, format = DateTime)]
    time: Time,
    operator: String,
    reason: String,
    /// The same for the same text.
    #[schema(value_type = String)]
    digest: Digest,
    /// The percentage of instances that it was for, if not for all.
    #[serde(skip_serializing_if = "Option::is_none")]
    canary: Option<u8>,
}

impl From<PolicyVersion> for Version {
    fn from(
        PolicyVersion { version, time, operator, reason, digest, canary, .. }: PolicyVersion,
    ) -> Self {
        Self { version, time, operator, reason, digest, canary }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct Published {
    #[serde(flatten)]
    version: Version,
    #[serde(flatten)]
    reach: Reach,
}

impl Published {
    pub(super) fn new(applied: Applied<PolicyVersion>) -> Self {
        Self { version: applied.value.into(), reach: Reach::new(applied.spread) }
    }

    pub(super) fn headers(&self) -> [(HeaderName, String); 1] {
        [(ETAG, entity_tag(self.version.version))]
    }
}

impl IntoResponse for Published {
    fn into_response(self) -> Response {
        (self.headers(), Json(self)).into_response()
    }
}

pub(super) fn entity_tag(version: u64) -> String {
    format!("\"{version}\"")
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rollback {
    /// The version to go back to.
    #[schema(example = 1)]
    version: u64,
    #[schema(min_length = 1, max_length = 1000, example = "too strict")]
    reason: String,
}

/// The versions that are kept, newest first.
#[utoipa::path(get, path = "/policy/versions", tag = "policy", params(Page), responses(
    (status = OK, description = "A page of them", body = [Version]),
))]
pub(super) async fn list_versions(State(limiter): State<Limiter>, page: Page) -> Response {
    page.of(limiter.policy_versions(), Version::from)
}

/// Gives the text of an earlier version to every instance.
#[utoipa::path(post, path = "/policy/rollback", tag = "policy", request_body = Rollback, responses(
    (status = OK, description = "The new version", body = Published),
))]
pub(super) async fn roll_back(
    writer: Writer,
    State(limiter): State<Limiter>,
    Json(Rollback { version, reason }): Json<Rollback>,
) -> Result<Published, Problem> {
    Ok(Published::new(limiter.roll_back_policy(version, &writer.because(reason)).await?))
}

/// Gives the canary to every instance.
#[utoipa::path(post, path = "/policy/promote", tag = "policy", request_body = Reason, responses(
    (status = OK, description = "The new version", body = Published),
))]
pub(super) async fn promote(
    writer: Writer,
    State(limiter): State<Limiter>,
    Json(Reason { reason }): Json<Reason>,
) -> Result<Published, Problem> {
    Ok(Published::new(limiter.promote_policy(&writer.because(reason)).await?))
}

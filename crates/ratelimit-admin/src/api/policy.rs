//! Reading and replacing the policy.

use std::collections::HashMap;

use axum::{
    extract::{Request, State},
    http::{
        HeaderMap, StatusCode,
        header::{CONTENT_TYPE, ETAG, IF_MATCH},
    },
    response::{IntoResponse, Response},
};
use ratelimit_core::{
    Limiter, Policy,
    control::{ControlError, Id, PolicyOwner, Rollout},
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::versions::{Published, entity_tag};
use crate::{
    auth::Writer,
    extract::{self, Json, Query, off_the_runtime},
    problem::Problem,
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Which {
    /// Default: the newest, which may be a canary.
    version: Option<u64>,
}

/// A mistyped `dry_run` or `canary` must not send a policy to the whole fleet.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Options {
    /// For the audit log. Only a dry run needs none.
    #[param(max_length = 1000, example = "a higher limit for keys")]
    reason: Option<String>,
    /// Only to this percentage of the instances, rounded up, until it is promoted.
    #[param(minimum = 1, maximum = 100)]
    canary: Option<u8>,
    /// Check it and say what it would change, whoever owns the policy.
    #[serde(default)]
    dry_run: bool,
}

/// What a policy would change, beside the one that this instance enforces.
#[derive(Serialize, ToSchema)]
struct DryRun {
    dry_run: bool,
    /// The names of new limits.
    added: Vec<String>,
    /// The names of limits that would differ.
    changed: Vec<String>,
    /// The names of limits that would go.
    removed: Vec<String>,
    /// The live rules that would have no effect under it.
    #[schema(value_type = Vec<String>)]
    dormant_rules: Vec<Id>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum PutReply {
    Published(Published),
    DryRun(DryRun),
}

/// The policy as TOML, with digests for API keys.
#[utoipa::path(get, path = "/policy", tag = "policy", params(Which), responses(
    (status = OK, description = "Its text", body = String, content_type = "application/toml", headers(
        ("ETag" = String, description = "Its version, for `If-Match`"),
        ("Policy-Owner" = String, description = "`file`, `code` or `store`"),
    )),
))]
pub(super) async fn get_policy(
    State(limiter): State<Limiter>,
    Query(Which { version }): Query<Which>,
) -> Result<Response, Problem> {
    let missing = ControlError::NoSuchVersion(version.unwrap_or_default());
    let (version, toml) = limiter.policy_text(version).ok_or(missing)?;
    let owner = match limiter.policy_owner() {
        PolicyOwner::File(_) => "file",
        PolicyOwner::Code => "code",
        PolicyOwner::Store => "store",
    };
    let headers = [(CONTENT_TYPE.as_str(), "application/toml"), ("policy-owner", owner)];
    Ok((headers, [(ETAG, entity_tag(version))], toml).into_response())
}

/// Replaces a policy that the store owns. Counters and live rules stay.
#[utoipa::path(put, path = "/policy", tag = "policy",
    params(Options, ("If-Match" = Option<String>, Header, nullable = false, example = "*",
        description = "The `ETag` of the text that was edited. Only a dry run needs none")),
    request_body(description = "TOML, whatever `Content-Type` says", content(
        (String = "text/plain", example = "[[limit]]\nname = 'ip'\nper = ['ip']\nrate = '100/s'\n"),
    )),
    responses((status = OK, description = "The new version, or what it would change", body = PutReply)),
)]
pub(super) async fn put_policy(
    writer: Writer,
    State(limiter): State<Limiter>,
    Query(options): Query<Options>,
    request: Request,
) -> Result<Response, Problem> {
    let (owner, if_version) = (limiter.policy_owner(), if_match(request.headers()));
    let body = extract::body(request, Policy::MAX_BYTES).await?;
    if options.canary.is_some_and(|percent| !(1..=100).contains(&percent)) {
        return Err(Problem::invalid("canary", "it is a percentage from 1 to 100"));
    }
    if options.dry_run {
        let current = limiter.policy_versions().first().map_or(0, |newest| newest.version);
        if if_version.is_ok_and(|expected| expected.is_some_and(|expected| expected != current)) {
            return Err(ControlError::Stale { current }.into());
        }
        let dry_run = off_the_runtime(move || Ok(DryRun::new(&limiter, &parse(&body)?))).await?;
        return Ok(Json(PutReply::DryRun(dry_run)).into_response());
    }
    if *owner != PolicyOwner::Store {
        return Err(ControlError::NotManaged(owner.clone()).into());
    }
    let reason = options.reason.ok_or_else(|| Problem::invalid("reason", "add ?reason=…"))?;
    let rollout = Rollout { if_version: if_version?, canary: options.canary };
    let policy = off_the_runtime(move || parse(&body)).await?;
    let published =
        Published::new(limiter.publish_policy(policy, rollout, &writer.because(reason)).await?);
    Ok((published.headers(), Json(PutReply::Published(published))).into_response())
}

fn parse(body: &[u8]) -> Result<Policy, Problem> {
    let text = str::from_utf8(body).map_err(|_| Problem::invalid("body", "it is not UTF-8"))?;
    Ok(text.parse()?)
}

/// The version that the caller has edited; `None` for `*`.
fn if_match(headers: &HeaderMap) -> Result<Option<u64>, Problem> {
    let refuse = |status| {
        Problem::new(status, "send the ETag of GET /policy as If-Match, or `*`").at("If-Match")
    };
    let tag = headers.get(IF_MATCH).ok_or_else(|| refuse(StatusCode::PRECONDITION_REQUIRED))?;
    // A proxy that compresses marks tags as weak, and a shell takes their quotes away.
    match tag.to_str().unwrap_or_default().trim().trim_start_matches("W/") {
        "*" => Ok(None),
        tag => tag
            .trim_matches('"')
            .parse()
            .map(Some)
            .map_err(|_| refuse(StatusCode::PRECONDITION_FAILED)),
    }
}

impl DryRun {
    fn new(limiter: &Limiter, new: &Policy) -> Self {
        let old = limiter.policy();
        let mut left: HashMap<_, _> = old.limits().iter().map(|old| (&old.name, old)).collect();
        let (mut added, mut changed) = (Vec::new(), Vec::new());
        for limit in new.limits() {
            match left.remove(&limit.name) {
                None => added.push(limit.name.clone()),
                Some(old) if old != limit => changed.push(limit.name.clone()),
                Some(_) => {}
            }
        }
        let mut removed: Vec<_> = left.into_keys().cloned().collect();
        removed.sort_unstable();
        let dormant = limiter.rules().into_iter().filter(|live| live.rule.check(new).is_err());
        Self {
            dry_run: true,
            added,
            changed,
            removed,
            dormant_rules: dormant.map(|live| live.id).collect(),
        }
    }
}

//! Envoy's rate limit service, v3.
//!
//! By default Envoy lets a request through if this service answers with an error. So errors are
//! kept for mistakes in Envoy's configuration: whatever a client can cause is `OVER_LIMIT`.

mod descriptors;
mod reply;
mod wire;

use axum::{Router, extract::Request, routing::post};
use envoy_types::pb::envoy::service::ratelimit::v3::{RateLimitRequest, RateLimitResponse};
use ratelimit_core::{Current, Decision, Limiter, Limits, Outcome, Scope};
use tonic::{Status, server::Grpc, service::Routes};
use tonic_prost::ProstCodec;
use tower_ratelimit::Rejection;

use self::descriptors::Descriptors;
use crate::description::Fault;

const METHOD: &str = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit";

pub(super) fn routes(limiter: Limiter) -> Router {
    let service = tower::service_fn(move |call: tonic::Request<wire::Call>| {
        let current = limiter.current();
        async move { answer(current, call.into_inner().into()).await.map(tonic::Response::new) }
    });
    let unary =
        async move |call: Request| Grpc::new(ProstCodec::default()).unary(service, call).await;
    Routes::default().into_axum_router().route(METHOD, post(unary))
}

async fn answer(current: Current, call: RateLimitRequest) -> Result<RateLimitResponse, Status> {
    let descriptors = Descriptors::read(&call, current.policy())?;
    let mut checks = Vec::new();
    for charge in descriptors.charges() {
        match charge.description.identify(&current) {
            Ok(identity) => checks.push((identity, charge)),
            Err(Fault::Rejected(why)) => return Ok(reply::rejected(&descriptors, Some(&why))),
            Err(Fault::LongPath) => return Ok(reply::rejected(&descriptors, None)),
            Err(fault) => return Err(Status::invalid_argument(fault.to_string())),
        }
    }

    let mut decisions = Vec::new();
    for (identity, charge) in &checks {
        let limits = charge.limits.as_deref().map_or(Limits::Matching, Limits::Only);
        let checking = current.clone().begin(identity, Scope { cost: charge.cost, limits });
        decisions.push(checking.decision().await);
    }
    if !decisions.iter().all(Decision::is_allowed) {
        decisions.iter_mut().filter(|it| it.is_allowed()).for_each(Decision::refund);
    }
    if decisions.iter().any(|decision| *decision.outcome() == Outcome::NoClientAddress) {
        let remedy = "a limit counts by address, so a descriptor needs `remote_address`";
        return Err(Status::invalid_argument(remedy));
    }
    let refusal = decisions.iter().filter_map(Rejection::of).max_by_key(|rejection| {
        // Where waiting cannot help, no other refusal may promise that it will.
        (rejection.retry_after().is_none(), rejection.retry_after())
    });
    Ok(reply::decided(&descriptors, &decisions, refusal.as_ref()))
}

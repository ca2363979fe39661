//! Envoy's rate limit service, v3.
//!
//! By default Envoy lets a request through if this service answers with an error. So errors are
//! kept for mistakes in Envoy's configuration: whatever a client can cause is `OVER_LIMIT`.

mod descriptors;
mod reply;

use axum::Router;
use envoy_types::pb::envoy::service::ratelimit::v3::{
    RateLimitRequest, RateLimitResponse,
    rate_limit_service_server::{RateLimitService, RateLimitServiceServer},
};
use ratelimit_core::{Decision, Limiter, Limits, Outcome, Scope};
use tonic::{Request, Response, Status, service::Routes};
use tower_ratelimit::Rejection;

use self::descriptors::Descriptors;
use crate::description::Fault;

const MAX_MESSAGE_BYTES: usize = 1 << 20;

pub(super) fn routes(limiter: &Limiter) -> Router {
    let service = RateLimitServiceServer::new(Service(limiter.clone()));
    Routes::new(service.max_decoding_message_size(MAX_MESSAGE_BYTES)).into_axum_router()
}

struct Service(Limiter);

#[tonic::async_trait]
impl RateLimitService for Service {
    async fn should_rate_limit(
        &self,
        call: Request<RateLimitRequest>,
    ) -> Result<Response<RateLimitResponse>, Status> {
        let current = self.0.current();
        let descriptors = Descriptors::read(call.get_ref(), current.policy())?;
        let mut checks = Vec::new();
        for charge in descriptors.charges() {
            match charge.description.identify(&current) {
                Ok(identity) => checks.push((identity, charge)),
                Err(Fault::Rejected(why)) => {
                    return Ok(Response::new(reply::rejected(&descriptors, &why)));
                }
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
        Ok(Response::new(reply::decided(&descriptors, &decisions, refusal.as_ref())))
    }
}

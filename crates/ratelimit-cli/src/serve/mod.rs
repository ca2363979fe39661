//! `ratelimit serve`: the limiter for apps and proxies that cannot embed it.

mod check_api;
mod envoy;
mod forward_auth;

use anyhow::Result;
use axum::{
    Router,
    routing::{any, get, post},
};
use clap::Args;
use http::StatusCode;
use ratelimit_admin::Problem;
use ratelimit_core::Policy;

use crate::server::{Flags, Server};

const EXAMPLES: &str = "\
Examples:
  ratelimit serve --policy limits.toml
  curl -i 127.0.0.1:3000/v1/check -d '{\"identity\": {\"ip\": \"203.0.113.7\"}, \"path\": \"/login\"}'

RATELIMIT_ADMIN_TOKENS=ops:SECRET,prometheus:SECRET:read names the operators of the admin API.
Without it, one token is made up and printed.";

/// Answer a check API, a proxy's forward-auth calls and Envoy's rate limit calls
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Serve {
    #[command(flatten)]
    server: Flags,
    /// Also speak Envoy's rate limit service (v3) here, such as 127.0.0.1:8081
    #[arg(long, env = "RATELIMIT_GRPC_LISTEN", value_name = "ADDR")]
    grpc_listen: Option<String>,
}

impl Serve {
    pub(crate) async fn run(self) -> Result<()> {
        let mut server = Server::start(&self.server).await?;
        let limiter = server.limiter().clone();
        warn_of_limits_that_need_the_response(&limiter.policy());
        if let Some(address) = &self.grpc_listen {
            let address =
                server.add("--grpc-listen", address, envoy::routes(limiter.clone())).await?;
            server.announce(&format!("gRPC at http://{address}"));
        }
        let routes = Router::new()
            .route("/v1/check", post(check_api::answer))
            .route("/v1/auth", any(forward_auth::answer))
            .route("/healthz", get(async || "ok\n"))
            .method_not_allowed_fallback(async || wrong_call(StatusCode::METHOD_NOT_ALLOWED))
            .fallback(async || wrong_call(StatusCode::NOT_FOUND));
        server.serve(routes.with_state(limiter)).await
    }
}

fn bad_request(detail: impl ToString) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, detail.to_string())
}

fn wrong_call(status: StatusCode) -> Problem {
    Problem::new(status, "This address answers POST /v1/check, /v1/auth and GET /healthz.")
}

fn warn_of_limits_that_need_the_response(policy: &Policy) {
    for limit in policy.limits() {
        let effect = match (limit.concurrent, &limit.count) {
            (Some(_), _) => "frees its slot at once",
            (_, Some(_)) => "counts every request, whatever its status",
            _ => continue,
        };
        tracing::warn!("`serve` never sees a response, so the limit `{}` {effect}", limit.name);
    }
}

//! A server that takes the same calls and gives the same bodies, and limits nothing.

use std::process::ExitCode;

use axum::{
    body::Bytes,
    http::header::CONTENT_TYPE,
    routing::{any, post},
};
use clap::Parser;
use envoy_types::pb::envoy::service::ratelimit::v3::{
    RateLimitRequest, RateLimitResponse,
    rate_limit_response::Code,
    rate_limit_service_server::{RateLimitService, RateLimitServiceServer},
};
use ratelimit_cli::server::{self, Server};
use tonic::{Request, Response, Status, service::Routes};

pub const COMMAND: &str = "bare-server";

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    server: server::Flags,
}

struct AlwaysOk;

#[tonic::async_trait]
impl RateLimitService for AlwaysOk {
    async fn should_rate_limit(
        &self,
        _: Request<RateLimitRequest>,
    ) -> Result<Response<RateLimitResponse>, Status> {
        Ok(Response::new(RateLimitResponse { overall_code: Code::Ok.into(), ..Default::default() }))
    }
}

/// Answers gRPC on the same address.
pub fn serve() -> ExitCode {
    let flags = Flags::parse_from(std::env::args().skip(1));
    let check = async |_: Bytes| ([(CONTENT_TYPE, "application/json")], r#"{"allowed":true}"#);
    let grpc = Routes::new(RateLimitServiceServer::new(AlwaysOk)).into_axum_router();
    let app = grpc.route("/v1/check", post(check)).route("/v1/auth", any(async || ()));
    server::run(async { Server::start(&flags.server).await?.serve(app).await })
}

//! A server that takes the same calls and gives the same bodies, and limits nothing.

use std::process::ExitCode;

use axum::{
    Router,
    body::Bytes,
    http::{HeaderName, HeaderValue, header::CONTENT_TYPE},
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
use tower::util::MapResponseLayer;

#[path = "../../../../examples/demo/shop.rs"]
mod shop;

pub const COMMAND: &str = "bare-server";

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    server: server::Flags,
    #[arg(long)]
    shop: bool,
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

/// The demo's API behind a layer that only adds headers, as long as the limiter's.
fn shop_with_constant_headers() -> Router {
    let headers = [
        ("ratelimit-policy", "key;q=1000;w=1, tenant;q=100000;w=1"),
        ("ratelimit", "key;a=999;w=1, tenant;a=99999;w=1"),
        ("x-ratelimit-limit", "1000"),
        ("x-ratelimit-remaining", "999"),
        ("x-ratelimit-reset", "1800000000"),
    ];
    let headers =
        &*Box::leak(Box::new(headers.map(|(name, value)| {
            (HeaderName::from_static(name), HeaderValue::from_static(value))
        })));
    shop::routes().layer(MapResponseLayer::new(move |mut response: axum::response::Response| {
        response.headers_mut().extend(headers.iter().cloned());
        response
    }))
}

/// Answers gRPC on the same address.
pub fn serve() -> ExitCode {
    let flags = Flags::parse_from(std::env::args().skip(1));
    let check = async |_: Bytes| ([(CONTENT_TYPE, "application/json")], r#"{"allowed":true}"#);
    let grpc = Routes::new(RateLimitServiceServer::new(AlwaysOk)).into_axum_router();
    let app = grpc.route("/v1/check", post(check)).route("/v1/auth", any(async || ()));
    let app = if flags.shop { shop_with_constant_headers() } else { app };
    server::run(async { Server::start(&flags.server).await?.serve(app).await })
}

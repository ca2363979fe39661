//! The layer on a tonic server, which needs this crate's `tonic` feature, and a client that meets
//! the limit: `cargo run --example tonic_server`.

use tonic::transport::{Endpoint, Server, server::TcpIncoming};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower_ratelimit::{Limiter, Policy, RateLimitLayer};

/// A gRPC method is the route `POST /package.Service/Method`, and metadata are headers.
const POLICY: &str = r#"
    [[limit]]
    name = "checks"
    per = ["ip", "route"]
    rate = "3/min"
    routes = ["/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch"]
"#;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let limits = RateLimitLayer::new(Limiter::in_memory(Policy::from_toml(POLICY)?));
    let (_reporter, health) = tonic_health::server::health_reporter();
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse()?)?;
    let url = format!("http://{}", incoming.local_addr()?);
    tokio::spawn(Server::builder().layer(limits).add_service(health).serve_with_incoming(incoming));

    let mut client = HealthClient::new(Endpoint::new(url)?.connect().await?);
    for _ in 0..4 {
        match client.check(HealthCheckRequest::default()).await {
            Ok(reply) => println!("OK, {:?}", reply.metadata().get("ratelimit")),
            Err(status) => {
                let pushback = status.metadata().get("grpc-retry-pushback-ms");
                println!("{:?}, pushback {pushback:?}: {}", status.code(), status.message());
            }
        }
    }
    Ok(())
}

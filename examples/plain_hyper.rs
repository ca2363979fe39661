//! The layer on hyper, with no framework.
//!
//! ```text
//! cargo run --example plain_hyper
//! curl -i '127.0.0.1:3000/?n=[1-6]'
//! ```

use std::convert::Infallible;

use hyper::{Request, Response, body::Incoming, server::conn::http1};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tower::ServiceBuilder;
use tower_ratelimit::{Limiter, Policy, Quota, RateLimitLayer};

async fn hello(_: Request<Incoming>) -> Result<Response<String>, Infallible> {
    Ok(Response::new("Hello\n".into()))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let limits = RateLimitLayer::new(Limiter::in_memory(Policy::per_ip(Quota::per_minute(5))));

    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    loop {
        let (stream, peer) = listener.accept().await?;
        let service = ServiceBuilder::new()
            // hyper does not say who is calling. The layer looks for a `SocketAddr`.
            .map_request(move |mut request: Request<Incoming>| {
                request.extensions_mut().insert(peer);
                request
            })
            .layer(limits.clone())
            .service_fn(hello);
        let service = TowerToHyperService::new(service);
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

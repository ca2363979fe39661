//! CORS around the layer, so that a page on another origin can read a 429 and its headers.
//!
//! ```text
//! cargo run --example cors
//! curl -i -H 'origin: https://app.example.com' '127.0.0.1:3000/?n=[1-3]'
//! ```

use std::net::SocketAddr;

use axum::{
    Router,
    http::{HeaderName, HeaderValue},
    routing::get,
};
use tower_http::cors::CorsLayer;
use tower_ratelimit::{Limiter, Policy, Quota, RateLimitLayer};

/// Browsers hide these from scripts unless they are exposed.
const EXPOSED: [&str; 6] = [
    "retry-after",
    "ratelimit",
    "ratelimit-policy",
    "x-ratelimit-limit",
    "x-ratelimit-remaining",
    "x-ratelimit-reset",
];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let limits = RateLimitLayer::new(Limiter::in_memory(Policy::per_ip(Quota::per_minute(2))));
    let cors = CorsLayer::new()
        .allow_origin(HeaderValue::from_static("https://app.example.com"))
        .expose_headers(EXPOSED.map(HeaderName::from_static));
    // The last layer is the outermost: refusals get CORS headers, and preflights cost nothing.
    let app = Router::new().route("/", get(async || "Hello\n")).layer(limits).layer(cors);

    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

//! Rate limits for axum, hyper and tonic that hold across a fleet.
//!
//! ```no_run
//! use std::net::SocketAddr;
//!
//! use axum::{Router, routing::get};
//! use tower_ratelimit::{Limiter, Policy, Quota, RateLimitLayer};
//!
//! # #[tokio::main] async fn main() -> std::io::Result<()> {
//! let limiter = Limiter::in_memory(Policy::per_ip(Quota::per_minute(100)));
//! let app = Router::new().route("/", get(async || "Hello")).layer(RateLimitLayer::new(limiter));
//!
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
//! axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await
//! # }
//! ```
//!
//! A [`Policy`] says what the limits are, a [`Limiter`] keeps the counts, and [`RateLimitLayer`]
//! asks it about each request. [`Limiter::check`] applies the same limits to anything else.
//!
//! | Feature | Adds |
//! |---|---|
//! | `axum` (default) | The peer address, matched route and path parameters of an axum app |
//! | `redis` | `RedisStore`, through which instances share their counts |
//! | `tonic` | The peer address of a tonic server |

mod body;
mod future;
mod grpc;
mod layer;
mod service;
pub mod steps;

pub use ratelimit_core::{
    Attribute, Clock, DecidedBy, Decision, Identity, LimitStatus, Limiter, LimiterBuilder, Limits,
    Outcome, Policy, PolicyError, Quota, control, policy,
    policy::{Algorithm, Burst, Limit, Source},
    rules,
};
#[cfg(feature = "redis")]
pub use ratelimit_redis::{ConnectError, RedisStore, RedisStoreBuilder};

pub use self::{
    body::ResponseBody,
    future::ResponseFuture,
    layer::RateLimitLayer,
    service::RateLimit,
    steps::{RateLimitHeaders, Rejection},
};

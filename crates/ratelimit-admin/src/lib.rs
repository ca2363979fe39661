//! The admin API, metrics and dashboard of tower-ratelimit, as an axum [`Router`].
//!
//! ```no_run
//! use axum::Router;
//! use ratelimit_admin::Tokens;
//! use ratelimit_core::{Limiter, Policy};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let limiter = Limiter::in_memory(Policy::from_file("limits.toml")?);
//! let tokens = Tokens::from_env()?.ok_or("set RATELIMIT_ADMIN_TOKENS")?;
//! let admin = Router::new().nest_service("/rate-limit", ratelimit_admin::router(limiter, tokens));
//! axum::serve(tokio::net::TcpListener::bind("127.0.0.1:3001").await?, admin).await?;
//! # Ok(()) }
//! ```

mod api;
mod auth;
mod extract;
mod observe;
mod openapi;
mod page;
mod problem;
mod tokens;

use std::sync::Arc;

use axum::{Router, http::StatusCode, middleware, routing::get};
use ratelimit_core::Limiter;

#[doc(hidden)]
pub use self::problem::Problem;
pub use self::tokens::{TokenError, Tokens};

/// Every admin path of `limiter`. All but `/healthz` and the dashboard's files need one of `tokens`.
///
/// It can be mounted with `nest` or `nest_service`. The dashboard is at the prefix itself; only
/// `nest_service` also passes on the prefix with a slash after it.
pub fn router(limiter: Limiter, tokens: Tokens) -> Router {
    let wrong_method = async || {
        Problem::new(StatusCode::METHOD_NOT_ALLOWED, "see the Allow header for the methods")
    };
    let guarded = (api::routes().merge(observe::api()))
        .route("/openapi.json", get(openapi::openapi))
        .method_not_allowed_fallback(wrong_method)
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "/openapi.json lists the paths"))
        .layer(middleware::from_fn_with_state(Arc::new(tokens), auth::guard))
        .with_state(limiter);
    let open = Router::new().route("/healthz", get(api::healthz)).merge(observe::dashboard());
    open.method_not_allowed_fallback(wrong_method).merge(guarded)
}

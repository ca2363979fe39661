//! Seeing the limiter work: metrics, top talkers, the degraded ledger and the dashboard.

use axum::Router;
use ratelimit_core::Limiter;
use utoipa::OpenApi;

/// The description of [`api`].
#[derive(OpenApi)]
pub(crate) struct Api;

/// The paths that need a token.
pub(crate) fn api() -> Router<Limiter> {
    Router::new()
}

/// The paths that need none.
pub(crate) fn dashboard() -> Router {
    Router::new()
}

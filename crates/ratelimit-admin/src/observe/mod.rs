//! Seeing the limiter work: metrics, top talkers, the degraded ledger and the dashboard.

mod assets;
mod degraded;
mod metrics;
mod spreadsheet;
mod top;
mod traffic;

use axum::{Router, routing::get};
use ratelimit_core::Limiter;
use utoipa::OpenApi;

pub(crate) use self::assets::dashboard;

/// The description of [`api`].
#[derive(OpenApi)]
#[openapi(paths(metrics::metrics, top::top, degraded::degraded, traffic::traffic))]
pub(crate) struct Api;

/// The paths that need a token.
pub(crate) fn api() -> Router<Limiter> {
    Router::new()
        .route("/metrics", get(metrics::metrics))
        .route("/top", get(top::top))
        .route("/degraded", get(degraded::degraded))
        .route("/traffic", get(traffic::traffic))
}

/// Rounds a rate to what a person would read.
fn rounded(rate: f64) -> f64 {
    (rate * 1_000.0).round() / 1_000.0
}

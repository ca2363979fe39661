//! A small API to put limits on. It knows nothing about them.

use std::time::Duration;

use axum::{
    Json, Router,
    extract::Path,
    http::StatusCode,
    routing::{any, get, post},
};
use serde_json::{Value, json};

pub fn routes() -> Router {
    Router::new()
        .route("/v1/products", get(products))
        .route("/v1/products/{id}", get(product))
        .route("/v1/coupons/apply", post(async || Json(json!({ "discount": "10%" }))))
        .route("/status/{code}", any(status))
        .route("/slow/{ms}", any(slow))
        .method_not_allowed_fallback(async || "ok\n")
        .fallback(async || "ok\n")
}

async fn products() -> Json<Value> {
    Json(json!([{ "id": "1", "name": "Teapot" }, { "id": "2", "name": "Kettle" }]))
}

async fn product(Path(id): Path<String>) -> Json<Value> {
    Json(json!({ "id": id, "in_stock": true }))
}

async fn status(Path(code): Path<u16>) -> Result<StatusCode, (StatusCode, &'static str)> {
    let status = StatusCode::from_u16(code).ok().filter(|status| !status.is_informational());
    status.ok_or((StatusCode::BAD_REQUEST, "a final status is 200 to 999\n"))
}

async fn slow(Path(ms): Path<u32>) -> &'static str {
    tokio::time::sleep(Duration::from_millis(ms.into())).await;
    "ok\n"
}

//! Plans behind authentication: one layer shields the look-up, and a second applies the plan.
//!
//! ```text
//! cargo run --example saas_plans
//! curl -i -H 'x-api-key: free-key' '127.0.0.1:3000/reports?n=[1-4]'
//! curl -i -H 'x-api-key: pro-key' '127.0.0.1:3000/reports?n=[1-4]'
//! ```

use std::net::SocketAddr;

use axum::{
    Extension, Router, extract::Request, http::StatusCode, middleware::map_request, routing::get,
};
use tower::ServiceBuilder;
use tower_ratelimit::{Decision, Identity, Limiter, Policy, RateLimitLayer};

const POLICY: &str = r#"
    [identity]
    tenant = "code"
    plan = "code"

    [[limit]]
    name = "ip"
    per = ["ip"]
    rate = "100/s"

    [[limit]]
    name = "plan"
    per = ["tenant"]
    rate = "3/min"
    plans = { pro = "1000/min", internal = "unlimited" }
"#;

#[derive(Clone)]
struct Customer {
    org: &'static str,
    plan: &'static str,
}

async fn authenticate(mut request: Request) -> Result<Request, StatusCode> {
    let customer = match request.headers().get("x-api-key").map(|key| key.as_bytes()) {
        Some(b"free-key") => Customer { org: "hobby", plan: "free" },
        Some(b"pro-key") => Customer { org: "acme", plan: "pro" },
        _ => return Err(StatusCode::UNAUTHORIZED),
    };
    request.extensions_mut().insert(customer);
    Ok(request)
}

async fn reports(Extension(decision): Extension<Decision>) -> String {
    match decision.limits().next() {
        Some(plan) => format!("Your report. {} more are left for now.\n", plan.remaining),
        None => "Your report.\n".into(),
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let limiter = Limiter::in_memory(Policy::from_toml(POLICY)?);
    let by_address = RateLimitLayer::new(limiter.clone()).only(["ip"]);
    let by_plan = RateLimitLayer::new(limiter)
        .only(["plan"])
        .identify_from(|who: &Customer| Identity::new().tenant(who.org).plan(who.plan))
        .expose_decision();
    // A `ServiceBuilder` lists layers in the order that a request meets them.
    let layers = ServiceBuilder::new().layer(by_address).layer(map_request(authenticate));
    let app = Router::new().route("/reports", get(reports)).layer(layers.layer(by_plan));

    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

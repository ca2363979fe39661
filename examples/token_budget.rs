//! Token budgets for an LLM API: reserve the most that a call can use, then settle what it did.
//!
//! ```text
//! cargo run --example token_budget
//! curl -i -H 'authorization: Bearer sk-1' --json '{"prompt": "to be or not", "max_tokens": 990}' \
//!     '127.0.0.1:3000/v1/complete?n=[1-2]'
//! ```

use std::net::SocketAddr;

use axum::{Json, Router, extract::State, http::request::Parts, routing::post};
use serde::Deserialize;
use tower_ratelimit::{Limiter, Policy, RateLimitHeaders, RateLimitLayer, Rejection, steps};

const POLICY: &str = r#"
    [identity]
    api_key = "bearer"

    [[limit]]
    name = "calls"
    per = ["api_key"]
    concurrent = 4
    if_missing = "reject"

    [[limit]]
    name = "tokens"
    per = ["api_key"]
    rate = "1000/min"
    routes = []
"#;

#[derive(Deserialize)]
struct Completion {
    prompt: String,
    max_tokens: u32,
}

fn tokens(text: &str) -> u64 {
    text.split_whitespace().count() as u64
}

async fn complete(
    State(limiter): State<Limiter>,
    mut request: Parts,
    Json(call): Json<Completion>,
) -> Result<(RateLimitHeaders, String), Rejection> {
    let peer = steps::peer_address(&mut request.extensions);
    let caller = steps::identify(&limiter.current(), &mut request, peer)?;
    let at_most = tokens(&call.prompt) + u64::from(call.max_tokens);
    let mut budget = limiter.check_limit("tokens", &caller, at_most).await;
    if let Some(rejection) = Rejection::of(&budget) {
        return Err(rejection);
    }

    // The model goes here. This one answers with the prompt backwards.
    let words = call.prompt.split_whitespace().rev().take(call.max_tokens as usize);
    let answer = words.collect::<Vec<_>>().join(" ") + "\n";

    budget.set_cost(tokens(&call.prompt) + tokens(&answer));
    Ok((RateLimitHeaders::of(&budget), answer))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let limiter = Limiter::in_memory(Policy::from_toml(POLICY)?);
    let app = Router::new()
        .route("/v1/complete", post(complete))
        .layer(RateLimitLayer::new(limiter.clone()))
        .with_state(limiter);

    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

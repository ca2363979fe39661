//! Login protection: failed attempts are limited by address and by account, good ones are free.
//!
//! ```text
//! cargo run --example login
//! curl -d 'account=ann&password=guess' '127.0.0.1:3000/api/login?n=[1-6]'
//! curl -d 'account=bob&password=guess' '127.0.0.1:3000/form/login?n=[1-6]'
//! ```

use std::net::SocketAddr;

use axum::{
    Form, Router,
    extract::State,
    http::StatusCode,
    response::{Html, Response},
    routing::post,
};
use serde::Deserialize;
use tower_ratelimit::{Identity, Limiter, Policy, RateLimitLayer, Rejection};

const POLICY: &str = r#"
    [identity]
    account = "code"

    # Attempts are charged up front, so guessing in parallel gains nothing.
    # Any status but 401 gets its charge back.
    [[limit]]
    name = "address"
    per = ["ip"]
    rate = "20/hour"
    routes = ["POST /api/login", "POST /form/login"]
    count = [401]

    # Only the handler knows the account, so `routes = []` leaves this limit to it.
    [[limit]]
    name = "account"
    per = ["account"]
    rate = "5/15min"
    routes = []
    exact = true
"#;

#[derive(Deserialize)]
struct Login {
    account: String,
    password: String,
}

async fn log_in(
    State(limiter): State<Limiter>,
    Form(login): Form<Login>,
) -> Result<(StatusCode, &'static str), Rejection> {
    // Count the name as the user database reads it, or each spelling gets attempts of its own.
    let account = Identity::new().attribute("account", login.account.trim().to_lowercase());
    let mut attempt = limiter.check_limit("account", &account, 1).await;
    if let Some(rejection) = Rejection::of(&attempt) {
        return Err(rejection);
    }
    if login.password != "correct horse" {
        return Ok((StatusCode::UNAUTHORIZED, "Wrong account or password.\n"));
    }
    attempt.refund();
    Ok((StatusCode::OK, "Welcome.\n"))
}

/// A form answers a failure with 200 and the form again. The layer has counted the 401 by now.
async fn show_the_form_again(response: Response) -> Result<Response, Html<&'static str>> {
    match response.status() {
        StatusCode::UNAUTHORIZED => Err(Html("<form method=post>Please try again.</form>\n")),
        _ => Ok(response),
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let limiter = Limiter::in_memory(Policy::from_toml(POLICY)?);
    let login = post(log_in).layer(RateLimitLayer::new(limiter.clone()));
    let app = Router::new()
        .route("/api/login", login.clone())
        .route("/form/login", login.layer(axum::middleware::map_response(show_the_form_again)))
        .with_state(limiter);

    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}

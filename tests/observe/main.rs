//! What an operator sees through the admin API and in the log.

mod ledger;
mod metrics;
mod text;
mod top;

use anyhow::{Result, ensure};
use ratelimit_core::{Identity, Limiter, Policy};
use ratelimit_testbed::http::{Reply, request};
use tower::ServiceExt;

/// The wait is long so that a busy machine is not taken for a failed store.
const POLICY: &str = r#"
    identity.tenant = "code"
    store.max_wait = "2s"

    [[limit]]
    name = "key"
    per = ["api_key"]
    rate = "10/hour"
    exact = true
"#;

fn in_memory() -> Result<Limiter> {
    Ok(Limiter::in_memory(Policy::from_toml(POLICY)?))
}

/// A path of the limiter's admin API, read with a read token.
async fn get(limiter: &Limiter, path: &str) -> Result<Reply> {
    let admin = ratelimit_admin::router(limiter.clone(), "ops:a-token-for-tests:read".parse()?);
    let request = request(&format!("GET {path}"), &["authorization: Bearer a-token-for-tests"]);
    let reply = Reply::read(admin.oneshot(request).await?).await?;
    ensure!(reply.status == 200, "{path}: {}", reply.body);
    Ok(reply)
}

/// How many of `count` requests are admitted.
async fn send(limiter: &Limiter, identity: &Identity, count: usize) -> usize {
    let mut admitted = 0;
    for _ in 0..count {
        admitted += usize::from(limiter.check(identity, 1).await.is_allowed());
    }
    admitted
}

/// Whether the limiter's metrics have this very line.
async fn has_metric(limiter: &Limiter, line: &str) -> Result<bool> {
    Ok(get(limiter, "/metrics").await?.body.lines().any(|each| each == line))
}

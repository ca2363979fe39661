//! A fleet of limiters on real servers that fail. Outcomes only: the times are in `benches/`.

mod continuity;
mod lost_shard;
mod network;
mod outage;

use anyhow::Result;
use ratelimit_core::{Identity, Limiter, Limits};

/// `key` covers every request. The others are asked by name, and are too slow to refill in a test.
/// The wait is long so that a busy machine is not taken for a failed store.
fn policy(max_wait: &str) -> String {
    format!(
        r#"
        [store]
        max_wait = "{max_wait}"

        [[limit]]
        name = "key"
        per = ["api_key"]
        rate = "40/s"

        [[limit]]
        name = "small"
        per = ["api_key"]
        rate = "12/day"
        algorithm = "token_bucket"
        routes = []

        [[limit]]
        name = "meter"
        per = ["api_key"]
        rate = "1000000000/year"
        algorithm = "fixed_window"
        exact = true
        routes = []
        "#
    )
}

fn key(name: impl ToString) -> Identity {
    Identity::new().api_key(name.to_string())
}

/// How much the store holds against `identity` under the limit called `name`.
async fn used(limiter: &Limiter, name: &str, identity: &Identity) -> Result<u64> {
    let usage = limiter.usage(identity, Limits::Named(name)).await?;
    Ok(usage.limits().map(|limit| limit.quota - limit.remaining).sum())
}

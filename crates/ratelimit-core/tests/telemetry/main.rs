//! What one limiter counts and reports, with no runtime unless a test reads a report.

#![expect(clippy::unwrap_used, reason = "helpers of tests")]

mod counts;
mod facade;
mod talkers;

use std::time::Duration;

use futures_util::FutureExt;
use ratelimit_core::{Clock, Identity, Limiter, LimiterBuilder, Policy};

fn builder(limits: &str) -> LimiterBuilder {
    Limiter::builder(Policy::from_toml(&format!("identity.tenant = 'code'\n{limits}")).unwrap())
}

fn on_a_fake_clock(limits: &str) -> (Limiter, Clock) {
    let clock = Clock::manual(Duration::from_secs(1_800_000_000));
    (builder(limits).clock(clock.clone()).build(), clock)
}

/// How many of `count` requests are admitted.
fn send(limiter: &Limiter, identity: &Identity, count: usize) -> usize {
    (0..count).filter(|_| limiter.check(identity, 1).now_or_never().unwrap().is_allowed()).count()
}

fn tenant(name: impl AsRef<[u8]>) -> Identity {
    Identity::new().tenant(name)
}

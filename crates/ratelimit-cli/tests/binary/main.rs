//! The `ratelimit` binary, run as its users run it.
//!
//! Tests that need other programs are ignored unless `--include-ignored` is given.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "tests")]

mod check;
mod check_api;
mod envoy;
mod forward_auth;
mod lifecycle;
mod proxies;
mod replay;
mod support;

//! The admin API, as a client sees it, on an in-memory limiter.
#![allow(clippy::unwrap_used, reason = "all of this is tests")]

mod access;
mod policy;
mod rules;
mod support;

//! The control plane, on fleets that share a `MemoryStore`.
#![allow(clippy::unwrap_used, reason = "all of this is tests")]

mod heartbeats;
mod reload;
mod rules;
mod support;
mod versions;

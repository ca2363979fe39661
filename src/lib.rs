//! What the examples, the integration tests and the benchmarks share.

pub mod drill;
pub mod fixture;
pub mod http;
mod manual;
pub mod traffic;

//! An HTTP client for tests, and the demo as a process.

mod client;
mod demo;

pub use client::{Client, Reply, request};
pub use demo::Demo;

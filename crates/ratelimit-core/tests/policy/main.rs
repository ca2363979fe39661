//! The policy language, as people write it.

#![cfg(test)]

mod building;
mod explaining;
mod mistakes;
mod rates;
#[cfg(feature = "schema")]
mod schema;
mod secrets;

use proptest::test_runner::{Config, RngSeed};

/// A policy that uses every field.
const EVERYTHING: &str = include_str!("everything.toml");

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

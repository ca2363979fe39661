//! What the benchmarks share: taking turns, and printing ratios with their spread.

pub mod load;
pub mod report;

pub use report::{Samples, Target, rounds, section, take_turns, wanted};

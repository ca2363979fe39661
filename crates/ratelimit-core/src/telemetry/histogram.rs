//! Durations in fixed buckets, which add up across threads and instances.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::clock::Micros;

const BOUNDS: [Micros; 13] =
    [10, 100, 250, 500, 1_000, 2_000, 3_000, 5_000, 10_000, 25_000, 50_000, 100_000, 1_000_000];

/// How many durations fell into each of a fixed set of buckets, from 10 µs to 1 s.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Histogram {
    /// The last is for durations past every bound.
    counts: [u64; BOUNDS.len() + 1],
    sum: Micros,
}

impl Histogram {
    pub(super) fn record(&mut self, took: Micros, weight: u64) {
        self.counts[BOUNDS.partition_point(|bound| *bound < took)] += weight;
        self.sum = self.sum.saturating_add(took.saturating_mul(weight));
    }

    /// Takes in the durations of `other`.
    pub fn add(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }

    pub(super) fn subtract(&mut self, earlier: &Self) {
        self.combine(earlier, u64::saturating_sub);
    }

    fn combine(&mut self, other: &Self, combine: fn(u64, u64) -> u64) {
        for (count, other) in self.counts.iter_mut().zip(other.counts) {
            *count = combine(*count, other);
        }
        self.sum = combine(self.sum, other.sum);
    }

    /// How many durations there are.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// All durations together.
    pub fn sum(&self) -> Duration {
        Duration::from_micros(self.sum)
    }

    /// Each bound, with the number of durations that do not exceed it.
    pub fn cumulative(&self) -> impl Iterator<Item = (Duration, u64)> {
        BOUNDS.iter().zip(&self.counts).scan(0, |total, (bound, count)| {
            *total += count;
            Some((Duration::from_micros(*bound), *total))
        })
    }

    /// The lowest bound that `part` of the durations do not exceed, else the highest there is.
    pub fn quantile(&self, part: f64) -> Option<Duration> {
        let wanted = self.count() as f64 * part;
        let enough = self.cumulative().find(|(_, count)| *count as f64 >= wanted);
        let (bound, _) = enough.or_else(|| self.cumulative().last())?;
        (wanted > 0.0).then_some(bound)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_on_a_bound_is_within_it() {
        let mut histogram = Histogram::default();
        assert_eq!(histogram.quantile(0.99), None);
        histogram.record(5_000, 99);
        histogram.record(5_001, 1);
        assert_eq!(histogram.quantile(0.99), Some(Duration::from_millis(5)));
        assert_eq!(histogram.quantile(1.0), Some(Duration::from_millis(10)));
        assert_eq!((histogram.count(), histogram.sum().as_micros()), (100, 500_001));
    }
}

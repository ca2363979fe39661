//! Chooses the decisions that are looked at closely: all of them while they are few.
//!
//! Past that, each is chosen with a chance of one in `stride` and stands for that many, so sums of
//! samples are unbiased whatever the order of the traffic.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::clock::{MILLISECOND, Micros};

/// How long a stride is kept before the rate is measured again.
const PERIOD: Micros = 50 * MILLISECOND;
/// 50,000 a second, for all threads together.
const SAMPLES_A_PERIOD: u64 = 2_500;
const LONGEST_STRIDE: u64 = 1 << 16;

/// How many decisions one thread lets by before its next sample.
#[derive(Debug, Default)]
pub(super) struct Countdown {
    left: AtomicU64,
    stride: AtomicU64,
    /// After this it is drawn again, so that a lull is not sampled at the stride of a flood.
    until: AtomicU64,
}

impl Countdown {
    #[inline]
    pub(super) fn skips(&self, now: Micros) -> bool {
        let left = self.left.load(Relaxed);
        let skips = left > 0 && now < self.until.load(Relaxed);
        if skips {
            self.left.store(left - 1, Relaxed);
        }
        skips
    }
}

/// The stride that keeps all threads' samples within the budget.
#[derive(Debug, Default)]
pub(super) struct Pace {
    began: Micros,
    stride: u64,
    samples: u64,
    /// The decisions that those samples stand for.
    decisions: u64,
}

impl Pace {
    /// How many decisions one that `countdown` did not skip stands for; zero if it is no sample.
    pub(super) fn weigh(&mut self, countdown: &Countdown, began: Micros, now: Micros) -> u64 {
        self.adapt(now);
        let weight = if began < countdown.until.load(Relaxed) {
            countdown.stride.load(Relaxed)
        } else {
            self.stride * u64::from(fastrand::u64(..self.stride) == 0)
        };
        self.samples += u64::from(weight > 0);
        self.decisions += weight;
        countdown.left.store(failures_before_a_success(self.stride), Relaxed);
        countdown.stride.store(self.stride, Relaxed);
        countdown.until.store(self.began + PERIOD, Relaxed);
        weight
    }

    fn adapt(&mut self, now: Micros) {
        let elapsed = now.abs_diff(self.began);
        if self.stride == 0 || elapsed >= PERIOD || self.samples >= SAMPLES_A_PERIOD {
            // A clock that stands still gives no rate.
            let needed = match elapsed {
                0 => self.stride * 2,
                _ => (self.decisions * PERIOD / elapsed).div_ceil(SAMPLES_A_PERIOD),
            };
            let stride = needed.clamp(1, LONGEST_STRIDE);
            *self = Self { began: now, stride, samples: 0, decisions: 0 };
        }
    }
}

/// A draw from the geometric distribution, for a chance of one in `stride`.
fn failures_before_a_success(stride: u64) -> u64 {
    match stride {
        1 => 0,
        _ => ((1.0 - fastrand::f64()).ln() / (-1.0 / stride as f64).ln_1p()) as u64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::SECOND;

    #[derive(Default)]
    struct Sampler(Pace, Countdown);

    impl Sampler {
        /// The weight of each sample of `count` decisions, `a_second` of them from `start` on.
        fn run(&mut self, start: Micros, count: u64, a_second: u64) -> Vec<u64> {
            let times = (0..count).map(|nth| start + nth * SECOND / a_second);
            let chosen = times.filter(|now| !self.1.skips(*now));
            chosen.map(|now| self.0.weigh(&self.1, now, now)).filter(|it| *it > 0).collect()
        }
    }

    #[test]
    fn modest_traffic_is_taken_whole() {
        assert_eq!(Sampler::default().run(SECOND, 100_000, 49_000), vec![1; 100_000]);
    }

    #[test]
    fn a_flood_keeps_to_the_budget_and_still_adds_up() {
        fastrand::seed(1);
        let weights = Sampler::default().run(SECOND, 5_000_000, 5_000_000);
        assert!(weights.len() < 56_000, "{} samples in a second", weights.len());
        assert!(weights.iter().sum::<u64>().abs_diff(5_000_000) < 75_000);
    }

    #[test]
    fn a_trickle_after_a_flood_is_taken_whole() {
        let mut sampler = Sampler::default();
        sampler.run(SECOND, 500_000, 5_000_000);
        sampler.run(2 * SECOND, 1, 1);
        assert_eq!(sampler.run(3 * SECOND, 10, 20), vec![1; 10]);
    }
}

//! How much of a bucket one instance of a fleet may hand out by itself.

use crate::{clock::SECOND, store::Meter};

/// The most that all instances together may over-serve, as a part of the limit.
const TOLERANCE: f64 = 0.05;

/// The part of a limit that one instance enforces alone, where the fleet's size allows.
const DEGRADED_SHARE: f64 = 0.1;

/// What an instance knows of its fleet.
#[derive(Debug, Clone, Copy)]
pub(super) struct FleetSize {
    /// Zero until it is learned.
    pub(super) instances: u32,
    /// The others divide their credit by a number that includes this instance.
    pub(super) counted: bool,
}

impl FleetSize {
    pub(super) fn is_alone(self) -> bool {
        self.instances == 1
    }

    /// How many instances credit is divided among; zero while this one takes none.
    #[inline]
    pub(super) fn sharers(self) -> u32 {
        if self.counted { self.instances } else { 0 }
    }

    /// What may be admitted unasked, when the store last said that `left` was left.
    #[inline]
    pub(super) fn credit(self, meter: &Meter, left: f64) -> f64 {
        let instances = f64::from(self.sharers());
        if instances == 0.0 {
            return 0.0;
        }
        let in_ten_seconds = meter.rate * (10 * SECOND) as f64;
        let least = if instances <= TOLERANCE * in_ten_seconds { instances } else { 0.0 };
        let for_the_fleet = (TOLERANCE * meter.size).max(least).min(left / 2.0);
        (for_the_fleet / instances) as i64 as f64
    }

    /// Between one and three times an even share, so that uneven traffic still gets through.
    pub(super) fn degraded_share(self) -> f64 {
        match f64::from(self.instances) {
            0.0 => DEGRADED_SHARE,
            instances => DEGRADED_SHARE.clamp(1.0 / instances, 3.0 / instances),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn credit(count: u64, seconds: u64, instances: u32, left: f64) -> f64 {
        let meter = Meter::token_bucket(count, count, Duration::from_secs(seconds));
        FleetSize { instances, counted: true }.credit(&meter, left)
    }

    #[test]
    fn credit_is_a_twentieth_of_the_size_for_the_whole_fleet() {
        assert_eq!(credit(1000, 86_400, 4, 999.0), 12.0);
        assert_eq!(credit(100, 1, 1, 99.0), 5.0);
    }

    #[test]
    fn a_fast_limit_gives_one_request_to_each_of_many_instances() {
        assert_eq!(credit(100, 1, 49, 99.0), 1.0);
        assert_eq!(credit(100, 1, 51, 100.0), 0.0);
    }

    #[test]
    fn small_limits_and_nearly_empty_buckets_give_none() {
        assert_eq!(credit(10, 3600, 1, 10.0), 0.0);
        assert_eq!(credit(1000, 1, 4, 7.0), 0.0);
    }

    #[test]
    fn the_degraded_share_stays_between_one_and_three_even_shares() {
        let share = |instances| FleetSize { instances, counted: true }.degraded_share();
        assert_eq!([0, 1, 4, 30, 100].map(share), [0.1, 1.0, 0.25, 0.1, 0.03]);
    }
}

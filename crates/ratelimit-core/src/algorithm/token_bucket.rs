//! Use drains at a steady rate. The leaky bucket is the same state, read as a queue.
//!
//! `aux` holds the rate that the use was last draining at, so that a changed limit applies from
//! the moment of the change and not before.

use super::{Algorithm, Counter, Meter, Micros, round_down, whole_micros};

/// The exponent of the slowest rate that a pace can hold; one a century is faster.
const LEAST_EXPONENT: i64 = -52;
const MANTISSA_BITS: u32 = 10;

/// A rate per microsecond as a whole number: a float with ten bits of mantissa. It fits 16 bits
/// up to four billion a second.
pub(super) fn pace(rate: f64) -> f64 {
    let top_bits = (rate.to_bits() >> (52 - MANTISSA_BITS)) as i64;
    (top_bits - ((1023 + LEAST_EXPONENT) << MANTISSA_BITS)).max(0) as f64
}

#[cold]
fn rate_of(pace: f64) -> f64 {
    let top_bits = pace as i64 + ((1023 + LEAST_EXPONENT) << MANTISSA_BITS);
    f64::from_bits((top_bits as u64) << (52 - MANTISSA_BITS))
}

/// How long `counter` takes to drain at its own pace, for a caller that has no meter. It errs long.
pub(crate) fn time_to_drain(counter: &Counter) -> Micros {
    whole_micros(counter.used / rate_of(counter.aux))
}

pub(super) struct TokenBucket;

impl Algorithm for TokenBucket {
    #[inline]
    fn advance(meter: &Meter, counter: &mut Counter, now: Micros) {
        let rate = if counter.aux == meter.extra { meter.rate } else { rate_of(counter.aux) };
        counter.used = round_down(counter.used - (now - counter.at) as i64 as f64 * rate);
        counter.aux = meter.extra;
    }

    #[inline]
    fn settle(_: &Meter, counter: &mut Counter, amount: f64, _: Micros) {
        counter.used = round_down(counter.used + amount);
    }

    #[inline]
    fn time_to_fall(meter: &Meter, counter: &Counter, target: f64) -> Micros {
        whole_micros((counter.used - target) * meter.interval)
    }

    #[inline]
    fn time_to_idle(meter: &Meter, counter: &Counter) -> Micros {
        Self::time_to_fall(meter, counter, 0.0)
    }

    #[inline]
    fn is_outdated(meter: &Meter, counter: &Counter) -> bool {
        counter.aux != meter.extra
    }

    #[inline]
    fn common_date(meter: &Meter, pending: f64, dated: Micros, now: Micros) -> Option<Micros> {
        // Move the date up only over time in which the pending use had already drained.
        Some(dated.max(now.saturating_sub((pending * meter.interval) as Micros)))
    }

    fn refundable(meter: &Meter, cost: f64, used: f64, age: Micros) -> f64 {
        (used - age as f64 * meter.rate).min(cost).max(0.0)
    }
}

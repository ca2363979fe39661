//! The algorithms, as pure functions of a bucket's state and the time.
//!
//! Each has a twin in `lua/buckets/` that does the same floating-point steps in the same order,
//! so the two agree to the bit.

mod concurrent;
mod fixed_window;
mod list;
mod meter;
mod penalty;
mod sliding_log;
mod sliding_window;
mod token_bucket;

pub(crate) use list::List;
pub use meter::{Kind, Meter};
pub(crate) use token_bucket::time_to_drain;

use crate::clock::{Micros, SECOND};

/// A clock that is behind a bucket's by more than this has been set back. Less is just two
/// threads, or two servers, reading it in a different order than they write.
const CLOCK_SLACK: Micros = SECOND;

/// Use is counted in steps of 2⁻²⁰. That absorbs rounding error and lets Redis store it in 5 bytes.
const STEPS_PER_UNIT: f64 = (1 << 20) as f64;

#[inline]
fn round_down(used: f64) -> f64 {
    if used > 0.0 { (used * STEPS_PER_UNIT) as i64 as f64 / STEPS_PER_UNIT } else { 0.0 }
}

/// Rounds a span up to whole microseconds, without letting float error add one.
#[inline]
fn whole_micros(span: f64) -> Micros {
    const LONGEST: f64 = 100.0 * 365.0 * 86_400.0 * SECOND as f64;
    let bounded = if span < LONGEST { span } else { LONGEST };
    if span > 0.0 { (bounded * (1.0 - 1e-15)) as i64 as Micros + 1 } else { 0 }
}

/// The state of one bucket.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Counter {
    /// How much is used.
    pub used: f64,
    /// The time at which that held.
    pub at: Micros,
    /// One more number, whose meaning is the algorithm's.
    pub aux: f64,
}

/// An algorithm whose whole state is a [`Counter`]. Spans are measured from `counter.at`.
trait Algorithm {
    /// Lets time pass until `now`, which is not before `counter.at`. The caller then sets `at`.
    fn advance(meter: &Meter, counter: &mut Counter, now: Micros);

    /// Adds use, or a refund, from the time `dated`, which is not after `counter.at`.
    fn settle(meter: &Meter, counter: &mut Counter, amount: f64, dated: Micros);

    /// How long until the use has fallen to `target`, which is less than it is now.
    fn time_to_fall(meter: &Meter, counter: &Counter, target: f64) -> Micros;

    /// How long until the bucket is as good as new.
    fn time_to_idle(meter: &Meter, counter: &Counter) -> Micros;

    /// The use that counts against the size.
    #[inline]
    fn used(_: &Meter, counter: &Counter) -> f64 {
        counter.used
    }

    /// Charges an admitted request.
    #[inline]
    fn take(_: &Meter, counter: &mut Counter, cost: f64) {
        counter.used += cost;
    }

    /// Whether the state was written under terms that would age it wrongly from here on.
    #[inline]
    fn is_outdated(_: &Meter, _: &Counter) -> bool {
        false
    }

    /// The one date under which `pending` use from `dated` and more use at `now` have the same
    /// effect as they would apart, if there is one.
    #[inline]
    fn common_date(_: &Meter, _pending: f64, _dated: Micros, now: Micros) -> Option<Micros> {
        Some(now)
    }

    /// How much of a charge that left the bucket at `used` is certainly still in it after `age`.
    #[inline]
    fn refundable(_: &Meter, cost: f64, _used: f64, _age: Micros) -> f64 {
        cost
    }
}

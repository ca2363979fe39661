//! A token bucket that applies only after too many refusals.
//!
//! While the penalty is in force, `aux` is the time it ends and `used` is the bucket's use.
//! Before that, `-aux` is the end of the minute being counted and `used` is its refusals.

use super::{Algorithm, Counter, Meter, Micros, SECOND, round_down, token_bucket::TokenBucket};

const COUNTING_SPAN: Micros = 60 * SECOND;

pub(super) struct Penalty;

#[inline]
fn is_in_force(counter: &Counter) -> bool {
    counter.aux > 0.0
}

impl Algorithm for Penalty {
    fn advance(meter: &Meter, counter: &mut Counter, now: Micros) {
        let longest = if is_in_force(counter) { meter.period } else { COUNTING_SPAN };
        // A clock that was set back must not lengthen either phase.
        let end = counter.aux.abs().min((now + longest) as f64);
        if now as f64 >= end {
            (counter.used, counter.aux) = (0.0, 0.0);
        } else if is_in_force(counter) {
            counter.used = round_down(counter.used - (now - counter.at) as f64 * meter.rate);
            counter.aux = end;
        } else {
            counter.aux = -end;
        }
    }

    fn settle(meter: &Meter, counter: &mut Counter, amount: f64, _: Micros) {
        if is_in_force(counter) {
            // Further refusals change nothing, so the penalty lasts as long as it was set to.
            counter.used = round_down(counter.used + amount.min(0.0));
        } else if amount > 0.0 {
            counter.used += amount;
            if counter.used >= meter.extra {
                (counter.used, counter.aux) = (0.0, (counter.at + meter.period) as f64);
            } else if counter.aux == 0.0 {
                counter.aux = -((counter.at + COUNTING_SPAN) as f64);
            }
        }
    }

    #[inline]
    fn used(_: &Meter, counter: &Counter) -> f64 {
        if is_in_force(counter) { counter.used } else { f64::NEG_INFINITY }
    }

    #[inline]
    fn take(_: &Meter, counter: &mut Counter, cost: f64) {
        if is_in_force(counter) {
            counter.used += cost;
        }
    }

    fn time_to_fall(meter: &Meter, counter: &Counter, target: f64) -> Micros {
        TokenBucket::time_to_fall(meter, counter, target).min(Self::time_to_idle(meter, counter))
    }

    fn time_to_idle(_: &Meter, counter: &Counter) -> Micros {
        (counter.aux.abs() as Micros).saturating_sub(counter.at)
    }

    fn refundable(meter: &Meter, cost: f64, used: f64, age: Micros) -> f64 {
        TokenBucket::refundable(meter, cost, used, age)
    }
}

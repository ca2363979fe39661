//! This window's count, plus the part of the last one (`aux`) that a sliding window still covers.

use super::{Algorithm, Counter, Meter, Micros, round_down, whole_micros};

pub(super) struct SlidingWindow;

#[inline]
fn rest_of_window(meter: &Meter, counter: &Counter) -> Micros {
    meter.period - counter.at % meter.period
}

impl Algorithm for SlidingWindow {
    #[inline]
    fn advance(meter: &Meter, counter: &mut Counter, now: Micros) {
        let windows = now / meter.period - counter.at / meter.period;
        if windows > 0 {
            counter.aux = if windows == 1 { counter.used } else { 0.0 };
            counter.used = 0.0;
        }
    }

    fn settle(meter: &Meter, counter: &mut Counter, amount: f64, dated: Micros) {
        match counter.at / meter.period - dated / meter.period {
            0 => counter.used = round_down(counter.used + amount),
            1 => counter.aux = round_down(counter.aux + amount),
            _ => {}
        }
    }

    #[inline]
    fn used(meter: &Meter, counter: &Counter) -> f64 {
        let covered = rest_of_window(meter, counter) as f64 / meter.period as f64;
        counter.used + round_down(counter.aux * covered)
    }

    fn time_to_fall(meter: &Meter, counter: &Counter, target: f64) -> Micros {
        let (rest, period) = (rest_of_window(meter, counter) as f64, meter.period as f64);
        whole_micros(if counter.used <= target {
            rest - period * (target - counter.used) / counter.aux
        } else {
            rest + period - period * target / counter.used
        })
    }

    #[inline]
    fn time_to_idle(meter: &Meter, counter: &Counter) -> Micros {
        match (counter.used > 0.0, counter.aux > 0.0) {
            (true, _) => rest_of_window(meter, counter) + meter.period,
            (false, true) => rest_of_window(meter, counter),
            (false, false) => 0,
        }
    }

    #[inline]
    fn common_date(meter: &Meter, _: f64, dated: Micros, now: Micros) -> Option<Micros> {
        (dated / meter.period == now / meter.period).then_some(now)
    }
}

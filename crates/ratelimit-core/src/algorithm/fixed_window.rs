//! Use is counted in windows aligned to UTC, and forgotten when the window ends.

use std::ops::Range;

use jiff::{Timestamp, civil::Date, tz::Offset};

use super::{Algorithm, Counter, Meter, Micros};

/// The window around `time`. A meter's `extra` is its length in calendar months, if it has one.
#[inline]
fn window(meter: &Meter, time: Micros) -> Range<Micros> {
    if meter.extra > 0.0
        && let Some(window) = calendar_window(meter.extra as i32, time)
    {
        return window;
    }
    let start = time - time % meter.period;
    start..start + meter.period
}

/// `None` only beyond the year 9999.
#[inline(never)]
fn calendar_window(months: i32, time: Micros) -> Option<Range<Micros>> {
    let today = Offset::UTC.to_datetime(Timestamp::from_microsecond(time as i64).ok()?);
    let month = (i32::from(today.year()) - 1970) * 12 + i32::from(today.month()) - 1;
    let start_of = |month: i32| {
        let year = i16::try_from(1970 + month / 12).ok()?;
        let first = Date::new(year, (month % 12 + 1) as i8, 1).ok()?;
        Some(Offset::UTC.to_timestamp(first.into()).ok()?.as_microsecond() as Micros)
    };
    let first_month = month - month % months;
    Some(start_of(first_month)?..start_of(first_month.checked_add(months)?)?)
}

pub(super) struct FixedWindow;

impl Algorithm for FixedWindow {
    #[inline]
    fn advance(meter: &Meter, counter: &mut Counter, now: Micros) {
        if counter.at < window(meter, now).start {
            counter.used = 0.0;
        }
    }

    fn settle(meter: &Meter, counter: &mut Counter, amount: f64, dated: Micros) {
        if dated >= window(meter, counter.at).start {
            counter.used = super::round_down(counter.used + amount);
        }
    }

    #[inline]
    fn time_to_fall(meter: &Meter, counter: &Counter, _: f64) -> Micros {
        window(meter, counter.at).end - counter.at
    }

    #[inline]
    fn time_to_idle(meter: &Meter, counter: &Counter) -> Micros {
        if counter.used > 0.0 { Self::time_to_fall(meter, counter, 0.0) } else { 0 }
    }

    #[inline]
    fn common_date(meter: &Meter, _: f64, dated: Micros, now: Micros) -> Option<Micros> {
        window(meter, now).contains(&dated).then_some(now)
    }
}

//! The ways to write a rate.

use std::time::Duration;

use proptest::prelude::*;
use ratelimit_core::policy::{Period, Quota};

#[test]
fn these_are_all_one_rate() {
    for text in [
        "2/m",
        "2/minute",
        "2 / Minute",
        "2 per minute",
        "2/60s",
        "2r/m",
        "2 requests PER min",
        " 2/1 minutes ",
    ] {
        assert_eq!(text.parse(), Ok(Quota::per_minute(2)), "{text}");
    }
    for text in ["10000/day", "10,000/Day", "10_000/d", "10 000 req/24h", "10k per 1 day"] {
        assert_eq!(text.parse(), Ok(Quota::per_day(10_000)), "{text}");
    }
}

#[test]
fn rates_run_from_one_a_year_to_billions_a_second() {
    assert_eq!("1/year".parse::<Quota>().unwrap().period().duration().as_secs(), 365 * 86_400);
    assert_eq!("5/3 Months".parse(), Quota::new(5, Period::Months(3)));
    assert_eq!("5/1.5s".parse(), Quota::new(5, Duration::from_millis(1500)));
    assert_eq!("9000000000/s".parse(), Ok(Quota::per_second(9_000_000_000)));
    assert_eq!("0/s".parse(), Ok(Quota::per_second(0)));
    assert_eq!(Quota::per_second(u64::MAX).count(), Quota::MAX_COUNT);
}

#[test]
fn a_doubtful_rate_is_refused_with_its_cause() {
    for (text, cause) in [
        ("100", "no period"),
        ("100/", "not a length of time"),
        ("100/60", "no unit"),
        ("100/minuet", "unknown unit `minuet`"),
        ("100/M", "minute or month"),
        ("1/0s", "zero"),
        ("1/0 months", "zero"),
        ("1/11years", "ten years"),
        ("1/99999999999999999999 years", "ten years"),
        ("1/5us", "milliseconds"),
        ("-1/s", "whole number"),
        ("0.5/s", "whole number"),
        ("1.000/s", "whole number"),
        ("0,500/s", "whole number"),
        ("1,5/s", "whole number"),
        ("99999999999999999999999/s", "too large"),
    ] {
        let error = text.parse::<Quota>().unwrap_err();
        assert!(error.cause().contains(cause), "{text}: {error}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_rate_reads_back_from_its_text(
        count in 0..=Quota::MAX_COUNT,
        times in 1..100u32,
        unit in prop::sample::select(vec![0, 1, 1000, 60_000, 3_600_000, 86_400_000]),
    ) {
        let period = if unit == 0 { Period::Months(times) } else { (Duration::from_millis(unit) * times).into() };
        let quota = Quota::new(count, period).unwrap();
        prop_assert_eq!(quota.to_string().parse(), Ok(quota));
    }
}

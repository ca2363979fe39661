//! The in-memory store over time, on a fake clock, and when it is full.

use std::{net::Ipv4Addr, time::Duration};

use ratelimit_core::{Checking, Clock, Decision, Identity, Limiter, Policy, Scope};

/// 2028-02-28 00:00 UTC, in a leap year.
const START: Duration = Duration::from_secs(1_835_308_800);
const DAY: Duration = Duration::from_secs(86_400);

#[cfg(test)]
fn limiter(fields: &str, capacity: usize) -> (Limiter, Clock) {
    let policy = Policy::from_toml(&format!("[[limit]]\nname = 'it'\nper = ['ip']\n{fields}"));
    let clock = Clock::manual(START);
    (Limiter::builder(policy.unwrap()).clock(clock.clone()).capacity(capacity).build(), clock)
}

#[cfg(test)]
fn check(limiter: &Limiter, ip: u32) -> Decision {
    match limiter.current().begin(&Identity::new().ip(Ipv4Addr::from(ip)), Scope::default()) {
        Checking::Ready(decision) => decision,
        Checking::Waiting(_) => panic!("nothing waits in memory"),
    }
}

fn admitted(limiter: &Limiter, count: usize) -> usize {
    (0..count).filter(|_| check(limiter, 1).is_allowed()).count()
}

#[test]
fn steady_knocking_gets_the_size_and_the_refill() {
    let (limiter, clock) = limiter("rate = '3/s'", 100);
    let mut total = admitted(&limiter, 1);
    for _ in 0..600 {
        clock.advance(Duration::from_millis(100));
        total += admitted(&limiter, 1);
    }
    assert_eq!(total, 3 + 3 * 60);
}

#[test]
fn a_burst_runs_at_its_multiple_for_its_time_and_then_at_the_rate() {
    let (limiter, clock) = limiter("rate = '100/s'\nburst = '5x for 10s'", 100);
    assert_eq!(admitted(&limiter, 2_000), 500);
    let each_second = [(); 12].map(|()| {
        clock.advance(Duration::from_secs(1));
        admitted(&limiter, 600)
    });
    assert_eq!(each_second, [500, 500, 500, 500, 500, 500, 500, 500, 500, 100, 100, 100]);
}

#[test]
fn days_and_months_end_at_midnight_utc() {
    for (rate, days_left) in [("1/day", 1), ("1/month", 2)] {
        let (limiter, clock) = limiter(&format!("rate = '{rate}'"), 100);
        assert_eq!(admitted(&limiter, 2), 1);
        assert_eq!(check(&limiter, 1).retry_after(), Some(DAY * days_left), "{rate}");
        clock.advance(DAY * days_left - Duration::from_micros(1));
        assert_eq!(admitted(&limiter, 1), 0);
        clock.advance(Duration::from_micros(1));
        assert_eq!(admitted(&limiter, 2), 1);
    }
}

#[test]
fn the_slowest_and_the_fastest_rates_hold() {
    let (slow, clock) = limiter("rate = '1/365d'\nalgorithm = 'token_bucket'", 100);
    assert_eq!(admitted(&slow, 2), 1);
    assert_eq!(check(&slow, 1).retry_after(), Some(DAY * 365));
    clock.advance(DAY * 364);
    assert_eq!(admitted(&slow, 1), 0);

    let (fast, clock) = limiter("rate = '4000000000/s'\nburst = 10000", 100);
    assert_eq!(admitted(&fast, 10_001), 10_000);
    clock.advance(Duration::from_micros(1));
    assert_eq!(admitted(&fast, 5_000), 4_000);
}

#[test]
fn a_clock_set_back_locks_nobody_out_beyond_one_refill() {
    for algorithm in ["token_bucket", "fixed_window", "sliding_window", "sliding_log"] {
        let (limiter, clock) = limiter(&format!("rate = '5/min'\nalgorithm = '{algorithm}'"), 100);
        assert_eq!(admitted(&limiter, 9), 5);
        clock.set(START - DAY);
        assert_eq!(admitted(&limiter, 1), 0, "{algorithm}");
        clock.advance(Duration::from_secs(120));
        assert_eq!(admitted(&limiter, 9), 5, "{algorithm}");
    }
}

#[test]
fn a_flood_of_newcomers_frees_nobody_and_locks_nobody_out() {
    // With a count of one, every newcomer is as spent as the subject that must stay so.
    for fields in [
        "rate = '1/hour'",
        "rate = '5/hour'",
        "rate = '5/hour'\nalgorithm = 'fixed_window'",
        "rate = '5/hour'\nalgorithm = 'sliding_window'",
        "rate = '5/hour'\nalgorithm = 'sliding_log'",
    ] {
        let (limiter, clock) = limiter(fields, 1_000);
        while check(&limiter, 1).is_allowed() {}
        for ip in 2..30_000 {
            clock.advance(Duration::from_micros(10));
            assert!(check(&limiter, ip).is_allowed());
        }
        assert!(!check(&limiter, 1).is_allowed(), "{fields}");
        assert!(limiter.health().buckets <= 1_000);
        let newcomer = (0..20).filter(|_| check(&limiter, 40_000).is_allowed()).count();
        assert!((1..=6).contains(&newcomer), "{fields}: {newcomer}");
    }
}

#[test]
fn memory_follows_live_subjects() {
    let (limiter, clock) = limiter("rate = '10/s'", 3_000);
    for ip in 1..20_000 {
        clock.advance(Duration::from_millis(10));
        drop(check(&limiter, ip));
    }
    assert!(limiter.health().buckets < 300, "{:?}", limiter.health());
}

#[test]
fn threads_racing_on_shared_limits_get_exactly_the_count() {
    let (limiter, _) = limiter(
        "rate = '400/hour'\n[[limit]]\nname = 'all'\nper = []\nrate = '1000/hour'",
        100_000,
    );
    let race = |ip| (0..2_000).filter(|_| check(&limiter, ip).is_allowed()).count();
    let admitted: usize = std::thread::scope(|scope| {
        [1, 2, 3, 4]
            .map(|ip| scope.spawn(move || race(ip)))
            .map(|it| it.join().unwrap())
            .iter()
            .sum()
    });
    assert_eq!(admitted, 1_000);
}

//! Top talkers, their windows, and anomalies.

use std::{cmp::Reverse, time::Duration};

use ratelimit_core::{
    Clock, Limiter,
    telemetry::{Span, SubjectKind, Talker},
};

use crate::{counts::series, on_a_fake_clock, send, tenant};

const ROOMY: &str = "limit = [{ name = 'site', per = [], rate = '1000000000/s' }]";

/// The tenants of one window, busiest first.
async fn tenants(limiter: &Limiter, span: Span) -> Vec<Talker> {
    let windows = limiter.instances().await.remove(0).telemetry.top;
    let mut talkers = windows.into_iter().find(|window| window.span == span).unwrap().talkers;
    talkers.retain(|talker| talker.kind == SubjectKind::Tenant);
    talkers.sort_by_key(|talker| Reverse(talker.requests));
    talkers
}

/// Each tenant sends so many requests every ten seconds.
fn run(limiter: &Limiter, clock: &Clock, seconds: u64, tenants: &[(&str, usize)]) {
    for _ in 0..seconds / 10 {
        for (name, count) in tenants {
            send(limiter, &tenant(name), *count);
        }
        clock.advance(Duration::from_secs(10));
    }
}

#[tokio::test]
async fn the_true_top_ten_of_a_million_zipf_subjects_are_found_within_5_percent() {
    fastrand::seed(7);
    let (limiter, clock) = on_a_fake_clock(ROOMY);
    let harmonic = (1..=1_000_000).scan(0.0, |sum, rank| {
        *sum += 1.0 / f64::from(rank);
        Some(*sum)
    });
    let harmonic: Vec<_> = harmonic.collect();
    let (mut rng, mut sent) = (fastrand::Rng::with_seed(1), vec![0_u64; harmonic.len()]);
    // Fast enough to be sampled, and long enough to span several slices.
    for _ in 0..1_000_000 {
        let draw = rng.f64() * harmonic[harmonic.len() - 1];
        let subject = harmonic.partition_point(|sum| *sum < draw);
        sent[subject] += 1;
        send(&limiter, &tenant(subject.to_string()), 1);
        clock.advance(Duration::from_micros(12));
    }
    let mut truth: Vec<_> = sent.into_iter().enumerate().collect();
    truth.sort_by_key(|(_, count)| Reverse(*count));

    clock.advance(Duration::from_secs(180));
    let found = tenants(&limiter, Span::FiveMinutes).await;
    for (subject, count) in &truth[..10] {
        let talker = found[..10].iter().find(|talker| *talker.subject == subject.to_string());
        let requests = talker.unwrap().requests;
        assert!(requests.abs_diff(*count) * 20 <= *count, "{subject}: {requests} for {count}");
    }
}

#[tokio::test]
async fn a_few_refusals_are_exact_amid_a_flood_of_admissions() {
    let (limiter, clock) = on_a_fake_clock(
        "limit = [{ name = 'tiny', per = [], rate = '0/s', when = { tenant = 'small' } }]",
    );
    for nth in 0..50_000 {
        send(&limiter, &tenant((nth % 1_000).to_string()), 1);
        send(&limiter, &tenant("small"), usize::from(nth % 10_000 == 9_999));
        clock.advance(Duration::from_micros(1));
    }
    let talkers = tenants(&limiter, Span::Minute).await;
    let small = talkers.iter().find(|talker| &*talker.subject == "small").unwrap();
    assert_eq!((small.requests, small.refused, small.limit.as_deref()), (5, 5, Some("tiny")));
}

#[tokio::test]
async fn traffic_ages_out_of_each_window_in_turn() {
    let (limiter, clock) = on_a_fake_clock(ROOMY);
    send(&limiter, &tenant("acme"), 10);
    for (wait, expected) in [(60, [10; 3]), (10, [0, 10, 10]), (290, [0, 0, 10]), (3300, [0; 3])] {
        clock.advance(Duration::from_secs(wait));
        for (span, expected) in
            [Span::Minute, Span::FiveMinutes, Span::Hour].into_iter().zip(expected)
        {
            let counted: u64 = tenants(&limiter, span).await.iter().map(|it| it.requests).sum();
            assert_eq!(counted, expected, "{span:?} after {wait} s more");
        }
    }
}

#[test]
fn a_subject_is_an_anomaly_for_as_long_as_it_is_at_five_times_its_usual_rate() {
    let (limiter, clock) = on_a_fake_clock(ROOMY);
    let anomalies = || series(&limiter, "ratelimit_anomalies");
    // Neither being busy from the start nor being busy once a minute is unusual.
    for _ in 0..10 {
        run(&limiter, &clock, 10, &[("big", 200), ("small", 20), ("cron", 500)]);
        run(&limiter, &clock, 50, &[("big", 200), ("small", 20)]);
        assert_eq!(anomalies(), [""; 0]);
    }
    run(&limiter, &clock, 70, &[("big", 200), ("small", 90)]);
    assert_eq!(anomalies(), [""; 0]);

    run(&limiter, &clock, 70, &[("big", 200), ("small", 140)]);
    for _ in 0..5 {
        assert_eq!(anomalies(), ["tenant=1"]);
        run(&limiter, &clock, 60, &[("big", 200), ("small", 140)]);
    }
    assert_eq!(series(&limiter, "ratelimit_anomaly_age_seconds"), ["tenant=300"]);

    run(&limiter, &clock, 70, &[("big", 200), ("small", 20)]);
    assert_eq!(anomalies(), [""; 0]);
}

#[tokio::test]
async fn a_report_is_bounded_whatever_clients_send() {
    let (limiter, clock) = on_a_fake_clock(ROOMY);
    for nth in 0..20_000_u32 {
        let identity = tenant(format!("{nth}{}", "x".repeat(500))).api_key(nth.to_string());
        let identity = identity.ip((nth << 8).to_be_bytes()).method(nth.to_string());
        send(&limiter, &identity.path(format!("/{nth}")), 1);
        clock.advance(Duration::from_millis(200));
    }
    let report = limiter.instances().await.remove(0).telemetry;
    let bytes = serde_json::to_string(&report).unwrap().len();
    assert!(bytes < 48_000, "{bytes} bytes");
    assert!(limiter.metrics().iter().map(|metric| metric.series.len()).sum::<usize>() < 30);
}

//! The exact counters.

use std::{thread, time::Duration};

use ratelimit_core::{
    Identity, Limiter,
    control::Why,
    policy::Match,
    rules::{Override, Rule},
    telemetry::Value,
};

use crate::{builder, on_a_fake_clock, send, tenant};

/// A metric's series that are not zero, such as `key/refused=2`, in order.
pub(crate) fn series(limiter: &Limiter, name: &str) -> Vec<String> {
    let metrics = limiter.metrics().into_iter().filter(|metric| metric.name == name);
    let series = metrics.flat_map(|metric| metric.series).filter_map(|(labels, value)| {
        let value = match value {
            Value::Counter(count) => count as f64,
            Value::Gauge(reading) => reading,
            Value::Histogram(durations) => durations.count() as f64,
        };
        let labels: Vec<_> = labels.into_iter().map(|(_, value)| value).collect();
        (value != 0.0).then(|| format!("{}={value}", labels.join("/")))
    });
    let mut series: Vec<_> = series.collect();
    series.sort();
    series
}

#[test]
fn each_limit_counts_what_it_did() {
    let (limiter, _) = on_a_fake_clock(
        "limit = [
            { name = 'own', per = ['tenant'], rate = '5/hour' },
            { name = 'trial', per = ['tenant'], rate = '2/hour', shadow = true },
            { name = 'site', per = [], rate = '100/hour' },
        ]
        block = [{ tenant = 'banned' }]",
    );
    assert_eq!(send(&limiter, &tenant("acme"), 5), 5);
    assert_eq!(
        series(&limiter, "ratelimit_decisions_total"),
        ["own/admitted=5", "site/admitted=5", "trial/admitted=2", "trial/shadow_refused=3"]
    );

    assert_eq!(send(&limiter, &tenant("acme"), 4) + send(&limiter, &tenant("banned"), 2), 0);
    let decisions = series(&limiter, "ratelimit_decisions_total");
    assert_eq!(decisions[..3], ["own/admitted=5", "own/refused=4", "site/admitted=5"]);
    assert_eq!(
        series(&limiter, "ratelimit_requests_total"),
        ["admitted/memory=5", "blocked/memory=2", "limited/memory=4"]
    );
    assert_eq!(series(&limiter, "ratelimit_check_duration_seconds"), ["=11"]);
    assert_eq!(series(&limiter, "ratelimit_identity_fallbacks_total"), [""; 0]);
}

#[test]
fn a_limit_with_several_buckets_counts_a_request_once() {
    let (limiter, _) = on_a_fake_clock(
        "[[limit]]
        name = 'key'
        per = ['api_key']
        rate = '10/s'
        burst = '5x for 10s'
        penalty = { after = 5, rate = '1/min', for = '10m' }",
    );
    assert_eq!(send(&limiter, &Identity::new().ip([192, 0, 2, 1]), 80), 50);
    assert_eq!(
        series(&limiter, "ratelimit_decisions_total"),
        ["key/admitted=50", "key/refused=30"]
    );
    assert_eq!(series(&limiter, "ratelimit_identity_fallbacks_total"), ["key=80"]);
}

#[test]
fn no_count_is_lost_between_threads_or_when_they_end() {
    let limiter = builder("limit = [{ name = 'site', per = [], rate = '10000/year' }]").build();
    for _ in 0..2 {
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| send(&limiter, &tenant("acme"), 5_000));
            }
        });
    }
    assert_eq!(
        series(&limiter, "ratelimit_decisions_total"),
        ["site/admitted=10000", "site/refused=30000"]
    );
}

#[tokio::test]
async fn counts_outlast_changes_and_temporary_names_are_bounded() {
    let (limiter, _) = on_a_fake_clock("limit = [{ name = 'site', per = [], rate = '1000/hour' }]");
    for nth in 0..300 {
        let name = format!("t{nth}");
        let (matching, rate) = (Match::new().with("tenant", [&name]), "5/s".parse().ok());
        let change = Override { name: name.clone(), matching, rate, ..Override::default() };
        let (hour, why) = (Some(Duration::from_secs(3600)), Why::new("ops", "a test"));
        let rule = limiter.add_rule(Rule::Override(change), hour, &why).await.unwrap().value;
        assert_eq!(send(&limiter, &tenant(name), 1), 1);
        limiter.end_rule(rule.id, &why).await.unwrap();
    }
    let decisions = series(&limiter, "ratelimit_decisions_total");
    assert_eq!(decisions[..2], ["(other)/admitted=44", "site/admitted=300"]);
    assert_eq!(decisions.len(), 2 + 256);
}

#[tokio::test]
async fn switched_off_it_records_nothing() {
    let limiter = builder("limit = [{ name = 'site', per = [], rate = '1/hour' }]");
    let limiter = limiter.telemetry(false).build();
    assert_eq!(send(&limiter, &tenant("acme"), 3), 1);
    let report = limiter.instances().await.remove(0).telemetry;
    assert!(limiter.metrics().is_empty() && report.limits.is_empty());
    assert!(report.top.iter().all(|window| window.talkers.is_empty()));
}

//! Every metric, defined once for the facade and for the admin router.

use super::{
    Histogram, SubjectKind,
    totals::{DECIDERS, Mark, OUTCOMES, Totals},
};
use crate::{Health, Limiter};

/// One metric, with all its series.
#[derive(Debug, Clone, PartialEq)]
pub struct Metric {
    /// Its name, as Prometheus shows it.
    pub name: &'static str,
    /// What it measures.
    pub help: &'static str,
    /// The labels and the value of each series. No label holds a client's text.
    pub series: Vec<(Labels, Value)>,
}

pub(super) type Labels = Vec<(&'static str, String)>;

/// The value of one series.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value {
    /// A count since the limiter was built.
    Counter(u64),
    /// A reading.
    Gauge(f64),
    /// Durations since the limiter was built.
    Histogram(Histogram),
}

fn metric<const N: usize>(
    name: &'static str,
    help: &'static str,
    labels: [&'static str; N],
    series: impl IntoIterator<Item = ([impl ToString; N], Value)>,
) -> Metric {
    let labelled =
        |values: [_; N]| labels.into_iter().zip(values.iter().map(ToString::to_string)).collect();
    let series = series.into_iter().map(|(values, value)| (labelled(values), value));
    Metric { name, help, series: series.collect() }
}

fn single(name: &'static str, help: &'static str, value: Value) -> Metric {
    Metric { name, help, series: vec![(Vec::new(), value)] }
}

impl Limiter {
    /// This instance's metrics as they stand, or none if its telemetry is off.
    ///
    /// The same go to the `metrics` facade every second.
    pub fn metrics(&self) -> Vec<Metric> {
        let telemetry = &self.0.engine.telemetry;
        if !telemetry.enabled {
            return Vec::new();
        }
        let (mut totals, health) = (telemetry.totals(), self.health());
        for shard in &health.shards {
            totals.shards.entry(shard.shard).or_default();
        }
        let mut metrics = Vec::from(self.of_decisions(&totals));
        metrics.extend(of_the_store(&totals, &health));
        metrics.extend(self.of_the_instance(&health));
        metrics.extend(self.of_anomalies());
        metrics.retain(|metric| !metric.series.is_empty());
        metrics
    }

    fn of_decisions(&self, totals: &Totals) -> [Metric; 4] {
        let requests = OUTCOMES.iter().zip(&totals.requests).flat_map(|(outcome, counts)| {
            DECIDERS.iter().zip(counts).map(move |(by, count)| ([*outcome, *by], *count))
        });
        // A series that starts at zero shows its first increase, so the likely ones are always there.
        let is_likely = |[outcome, by]: [&str; 2]| match (outcome, by) {
            ("admitted" | "limited", "memory") => totals.shards.is_empty(),
            ("admitted", "credit") | ("limited", "view") => !totals.shards.is_empty(),
            ("admitted" | "limited", "store" | "degraded") => !totals.shards.is_empty(),
            _ => false,
        };
        let names = self.0.engine.telemetry.names.lock().all().to_vec();
        let limits = names.iter().zip(&totals.limits).enumerate();
        let limits = limits.filter(|(slot, (_, counts))| *slot > 0 || **counts != [0; Mark::COUNT]);
        let limits = limits.map(|(_, (name, counts))| (&**name, counts));
        let marks = [
            (Mark::Admitted, "admitted", true),
            (Mark::Refused, "refused", true),
            (Mark::ShadowRefused, "shadow_refused", false),
            (Mark::Unavailable, "unavailable", false),
        ];
        let decisions = limits.clone().flat_map(|(limit, counts)| {
            marks.into_iter().filter_map(move |(mark, outcome, is_likely)| {
                let count = counts[mark as usize];
                (is_likely || count > 0).then_some(([limit, outcome], Value::Counter(count)))
            })
        });
        [
            metric(
                "ratelimit_requests_total",
                "Requests checked, by what became of them and where that was decided.",
                ["outcome", "decided_by"],
                requests
                    .filter(|(labels, count)| *count > 0 || is_likely(*labels))
                    .map(|(labels, count)| (labels, Value::Counter(count))),
            ),
            metric(
                "ratelimit_decisions_total",
                "Requests that each limit admitted or refused.",
                ["limit", "outcome"],
                decisions,
            ),
            metric(
                "ratelimit_identity_fallbacks_total",
                "Requests that a limit counted by address because they lacked its attribute.",
                ["limit"],
                limits.map(|(limit, counts)| {
                    ([limit], Value::Counter(counts[Mark::Fallback as usize]))
                }),
            ),
            single(
                "ratelimit_check_duration_seconds",
                "Time to decide a request, with any wait for the store.",
                Value::Histogram(totals.check_latency),
            ),
        ]
    }

    fn of_the_instance(&self, health: &Health) -> [Metric; 4] {
        [
            (
                "ratelimit_table_entries",
                "Buckets or views that this process keeps.",
                health.buckets as f64,
            ),
            (
                "ratelimit_table_capacity",
                "The most buckets or views that it will keep.",
                health.capacity as f64,
            ),
            (
                "ratelimit_instances",
                "The size of the fleet as this instance knows it; 0 until it does.",
                health.instances.unwrap_or(0).into(),
            ),
            (
                "ratelimit_policy_version",
                "The version of the policy in force.",
                self.policy_version() as f64,
            ),
        ]
        .map(|(name, help, value)| single(name, help, Value::Gauge(value)))
    }

    fn of_anomalies(&self) -> [Metric; 2] {
        let ages = self.0.engine.telemetry.anomalies();
        let by_kind = |value: fn(&[f64]) -> f64| {
            SubjectKind::ALL.map(|kind| ([kind.name()], Value::Gauge(value(&ages[kind as usize]))))
        };
        [
            metric(
                "ratelimit_anomalies",
                "Subjects at five times their usual rate or more.",
                ["kind"],
                by_kind(|ages| ages.len() as f64),
            ),
            metric(
                "ratelimit_anomaly_age_seconds",
                "The longest that one of those subjects has been so without a break.",
                ["kind"],
                by_kind(|ages| ages.iter().copied().fold(0.0, f64::max)),
            ),
        ]
    }
}

fn of_the_store(totals: &Totals, health: &Health) -> [Metric; 4] {
    let shards = || totals.shards.iter().map(|(shard, calls)| ([shard.0], calls));
    [
        metric(
            "ratelimit_store_call_duration_seconds",
            "Time that calls to the store took, failed ones included.",
            ["shard"],
            shards().map(|(shard, calls)| (shard, Value::Histogram(calls.latency))),
        ),
        metric(
            "ratelimit_store_errors_total",
            "Calls to the store that failed.",
            ["shard"],
            shards().map(|(shard, calls)| (shard, Value::Counter(calls.errors))),
        ),
        metric(
            "ratelimit_store_timeouts_total",
            "Requests that waited max_wait for the store in vain.",
            ["shard"],
            shards().map(|(shard, calls)| (shard, Value::Counter(calls.timeouts))),
        ),
        metric(
            "ratelimit_shard_degraded",
            "1 while the shard's breaker is open and on_failure decides its buckets.",
            ["shard", "address"],
            health.shards.iter().map(|shard| {
                let labels = [shard.shard.0.to_string(), shard.name.clone()];
                (labels, Value::Gauge(u8::from(shard.degraded).into()))
            }),
        ),
    ]
}

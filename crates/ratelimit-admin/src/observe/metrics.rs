//! `GET /metrics`.

use axum::{
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use prometheus::{
    TEXT_FORMAT, TextEncoder,
    proto::{self, Bucket, Counter, Gauge, LabelPair, MetricFamily, MetricType},
};
use ratelimit_core::{
    Limiter,
    telemetry::{Histogram, Metric, Value},
};

/// This instance's metrics, as Prometheus text. Scrape every instance.
#[utoipa::path(get, path = "/metrics", tag = "monitoring", responses(
    (status = OK, description = "The metrics", body = String, content_type = "text/plain"),
))]
pub(super) async fn metrics(State(limiter): State<Limiter>) -> Response {
    let families: Vec<_> = limiter.metrics().into_iter().map(family).collect();
    match TextEncoder::new().encode_to_string(&families) {
        Ok(text) => ([(CONTENT_TYPE, TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

fn family(Metric { name, help, series }: Metric) -> MetricFamily {
    let mut family = MetricFamily::default();
    family.set_name(name.to_owned());
    family.set_help(help.to_owned());
    for (labels, value) in series {
        let mut metric = proto::Metric::from_label(labels.into_iter().map(label).collect());
        family.set_field_type(match value {
            Value::Counter(count) => {
                let mut counter = Counter::default();
                counter.set_value(count as f64);
                metric.set_counter(counter);
                MetricType::COUNTER
            }
            Value::Gauge(reading) => {
                let mut gauge = Gauge::default();
                gauge.set_value(reading);
                metric.set_gauge(gauge);
                MetricType::GAUGE
            }
            Value::Histogram(durations) => {
                metric.set_histogram(histogram(&durations));
                MetricType::HISTOGRAM
            }
        });
        family.mut_metric().push(metric);
    }
    family
}

fn label((name, value): (&str, String)) -> LabelPair {
    let mut label = LabelPair::default();
    label.set_name(name.to_owned());
    label.set_value(value);
    label
}

fn histogram(durations: &Histogram) -> proto::Histogram {
    let buckets = durations.cumulative().map(|(bound, count)| {
        let mut bucket = Bucket::default();
        bucket.set_upper_bound(bound.as_secs_f64());
        bucket.set_cumulative_count(count);
        bucket
    });
    let mut histogram = proto::Histogram::default();
    histogram.set_bucket(buckets.collect());
    histogram.set_sample_count(durations.count());
    histogram.set_sample_sum(durations.sum().as_secs_f64());
    histogram
}

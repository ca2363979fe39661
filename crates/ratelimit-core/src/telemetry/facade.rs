//! The tick that dates the counts and passes them on to the app's `metrics` recorder.
//!
//! It has a thread of its own, so it needs no runtime and takes no time from requests.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use foldhash::HashMap;

use super::{Metric, Value, metric::Labels};
use crate::{Limiter, clock::SECOND};

/// Starts the tick, which ends with the limiter. On a fake clock there is none.
pub(crate) fn start(limiter: &Limiter) {
    let telemetry = &limiter.0.engine.telemetry;
    if !telemetry.enabled || !telemetry.clock.is_system() {
        return;
    }
    let (alive, ended) = mpsc::channel();
    telemetry.alive.get_or_init(|| alive);
    let (shared, clock) = (Arc::downgrade(&limiter.0), telemetry.clock.clone());
    let tick = move || {
        let mut facade = Facade::default();
        let next_second = || Duration::from_micros(SECOND - clock.now() % SECOND);
        while ended.recv_timeout(next_second()) == Err(mpsc::RecvTimeoutError::Timeout) {
            let Some(limiter) = shared.upgrade().map(Limiter) else { return };
            limiter.0.engine.telemetry.tick();
            facade.publish(limiter.metrics());
        }
    };
    if let Err(error) = thread::Builder::new().name("ratelimit-tick".to_owned()).spawn(tick) {
        tracing::warn!(%error, "no thread for telemetry: the `metrics` facade gets nothing");
    }
}

type Key = (String, Labels);

/// What the recorder has been told so far.
#[derive(Debug, Default)]
struct Facade {
    /// Only increases are passed on, so that several limiters in one process add up.
    counters: HashMap<Key, u64>,
    sums: HashMap<Key, f64>,
    gauges: Vec<Key>,
}

impl Facade {
    fn publish(&mut self, metrics: Vec<Metric>) {
        let earlier_gauges = std::mem::take(&mut self.gauges);
        for Metric { name, help, series } in metrics {
            match series.first() {
                Some((_, Value::Counter(_))) => metrics::describe_counter!(name, help),
                Some((_, Value::Gauge(_))) => metrics::describe_gauge!(name, help),
                _ => metrics::describe_counter!(format!("{name}_bucket"), help),
            }
            for (labels, value) in series {
                self.publish_series(name, labels, value);
            }
        }
        // A shard's old address must not stay degraded for ever.
        for (name, labels) in earlier_gauges.into_iter().filter(|key| !self.gauges.contains(key)) {
            metrics::gauge!(name, &labels).set(0);
        }
    }

    fn publish_series(&mut self, name: &'static str, labels: Labels, value: Value) {
        match value {
            Value::Counter(count) => self.count(name.to_owned(), labels, count),
            Value::Gauge(value) => {
                metrics::gauge!(name, &labels).set(value);
                self.gauges.push((name.to_owned(), labels));
            }
            // The facade's histograms take one value at a time, which costs more than a check
            // does. These series are what Prometheus would make of one.
            Value::Histogram(histogram) => {
                let bounds =
                    histogram.cumulative().map(|(le, n)| (le.as_secs_f64().to_string(), n));
                for (le, count) in bounds.chain([("+Inf".to_owned(), histogram.count())]) {
                    let labels = labels.iter().cloned().chain([("le", le)]).collect();
                    self.count(format!("{name}_bucket"), labels, count);
                }
                self.count(format!("{name}_count"), labels.clone(), histogram.count());
                let (name, sum) = (format!("{name}_sum"), histogram.sum().as_secs_f64());
                let gauge = metrics::gauge!(name.clone(), &labels);
                gauge.increment(sum - self.sums.insert((name, labels), sum).unwrap_or(0.0));
            }
        }
    }

    fn count(&mut self, name: String, labels: Labels, count: u64) {
        let counter = metrics::counter!(name.clone(), &labels);
        let before = self.counters.insert((name, labels), count).unwrap_or(0);
        counter.increment(count.saturating_sub(before));
    }
}

//! The app's own `metrics` recorder.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use parking_lot::Mutex;

use crate::{builder, send, tenant};

/// Each series by its name and label values, such as `name/a/b`.
#[derive(Default)]
struct Values(Mutex<HashMap<String, Arc<AtomicU64>>>);

impl Values {
    fn of(&self, key: &Key) -> Arc<AtomicU64> {
        let parts = [key.name()].into_iter().chain(key.labels().map(|label| label.value()));
        Arc::clone(self.0.lock().entry(parts.collect::<Vec<_>>().join("/")).or_default())
    }

    fn get(&self, series: &str) -> Option<u64> {
        self.0.lock().get(series).map(|value| value.load(Relaxed))
    }
}

impl Recorder for Values {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.of(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.of(key))
    }

    fn register_histogram(&self, _: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::noop()
    }
}

#[test]
fn limiters_add_up_in_the_apps_recorder_without_a_runtime() {
    let values = Arc::new(Values::default());
    metrics::set_global_recorder(Arc::clone(&values)).ok().unwrap();
    let limiters =
        [(); 2].map(|()| builder("limit = [{ name = 'app', per = [], rate = '3/day' }]").build());
    for refused in [4, 14] {
        limiters.iter().for_each(|limiter| _ = send(limiter, &tenant("acme"), 5));
        let began = Instant::now();
        while values.get("ratelimit_decisions_total/app/refused") != Some(refused) {
            assert!(began.elapsed() < Duration::from_secs(30), "{:?}", values.0.lock());
            thread::sleep(Duration::from_millis(20));
        }
    }
    assert_eq!(values.get("ratelimit_decisions_total/app/admitted"), Some(6));
    assert!(values.get("ratelimit_check_duration_seconds_bucket/+Inf") >= Some(10));
    assert_eq!(values.get("ratelimit_policy_version").map(f64::from_bits), Some(1.0));
}

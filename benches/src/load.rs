//! Inputs, and loops that time them.

use std::{
    hint::black_box,
    pin::pin,
    sync::Barrier,
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

use rand::{Rng, SeedableRng, rngs::SmallRng};
use rand_distr::Zipf;

/// Checks in flight when a store is driven flat out.
pub const TASKS: usize = 256;
pub const TENANTS: usize = 500;

/// The fields of a limit, for each way that one can be decided.
pub const ALGORITHMS: [(&str, &str); 10] = [
    ("token_bucket", "rate = '10000/min'"),
    ("5x for 10s", "rate = '10000/s'\nburst = '5x for 10s'"),
    ("fixed_window", "rate = '10000/min'\nalgorithm = 'fixed_window'"),
    ("calendar month", "rate = '10000/month'"),
    ("sliding_window", "rate = '10000/min'\nalgorithm = 'sliding_window'"),
    ("sliding_log", "rate = '10000/s'\nalgorithm = 'sliding_log'"),
    ("leaky_bucket", "rate = '1000000000/s'\nalgorithm = 'leaky_bucket'\nmax_delay = '1s'"),
    ("concurrent", "concurrent = 20"),
    ("with a penalty", "rate = '10000/min'\npenalty = { after = 100, rate = '1/s', for = '10m' }"),
    ("refused", "rate = '1/hour'"),
];

/// `count` API keys of 24 characters.
pub fn keys(count: usize) -> Vec<String> {
    let mut rng = SmallRng::seed_from_u64(1);
    (0..count).map(|_| format!("sk_live_{:016x}", rng.random::<u64>())).collect()
}

/// How requests spread over subjects.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spread {
    Uniform,
    Zipf,
}

impl Spread {
    /// `length` picks from `subjects`, made ahead so that picking is not timed.
    pub fn picks(self, subjects: usize, length: usize, seed: u64) -> Vec<usize> {
        let mut rng = SmallRng::seed_from_u64(seed);
        let zipf = Zipf::new(subjects as f64, 1.0).expect("there is a subject");
        let pick = |_| match self {
            Self::Uniform => rng.random_range(0..subjects),
            Self::Zipf => rng.sample(zipf) as usize - 1,
        };
        (0..length).map(pick).collect()
    }

    /// The keys of `length` requests, in order. A server has just read a request's key, so looking
    /// it up among `keys` would time a wait for memory that no limiter causes.
    pub fn arrivals(self, keys: &[String], length: usize, seed: u64) -> Vec<String> {
        self.picks(keys.len(), length, seed).into_iter().map(|pick| keys[pick].clone()).collect()
    }
}

/// The output of a future that never waits, as a task would get it on its first poll.
#[inline]
pub fn now<F: Future>(future: F) -> F::Output {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => panic!("the future had to wait"),
    }
}

/// Nanoseconds a call, with one thread for each list of inputs, all running at once.
pub fn nanos_each<I: Sync, T>(inputs: &[Vec<I>], call: impl Fn(&I) -> T + Sync) -> f64 {
    let start = Barrier::new(inputs.len());
    let time = |inputs: &Vec<I>| {
        start.wait();
        let began = Instant::now();
        inputs.iter().for_each(|input| drop(black_box(call(black_box(input)))));
        began.elapsed().as_nanos() as f64 / inputs.len() as f64
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = inputs.iter().map(|inputs| scope.spawn(|| time(inputs))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no panic")).fold(0.0, f64::max)
    })
}

/// The mean call in nanoseconds and the longest in milliseconds, with a timer around each.
pub fn time_each<I, T>(
    inputs: impl ExactSizeIterator<Item = I>,
    call: impl Fn(I) -> T,
) -> (f64, f64) {
    let (count, began) = (inputs.len(), Instant::now());
    let (mut last, mut longest) = (began, Duration::ZERO);
    for input in inputs {
        drop(black_box(call(input)));
        let before = std::mem::replace(&mut last, Instant::now());
        longest = longest.max(last - before);
    }
    ((last - began).as_nanos() as f64 / count as f64, longest.as_secs_f64() * 1e3)
}

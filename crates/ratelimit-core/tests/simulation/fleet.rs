//! A fleet of limiters, traffic for it, and a record of what became of each request.

use std::{ops::Range, time::Duration};

use futures_util::future::join_all;
use rand::{Rng, SeedableRng, rngs::SmallRng};
use ratelimit_core::{
    Checking, Clock, DecidedBy, Decision, Identity, Limiter, Limits, Policy, Scope,
    store::MemoryStore,
};
use tokio::time::{Instant, sleep, sleep_until};

use crate::store::{Fault, Network};

const START: Duration = Duration::from_secs(1_800_000_000);

pub(crate) fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

pub(crate) fn tenant(name: impl ToString) -> Identity {
    Identity::new().tenant(name.to_string())
}

/// A policy whose first limit is per tenant, with these fields.
pub(crate) fn per_tenant(fields: &str) -> String {
    format!("[identity]\ntenant = 'code'\n[[limit]]\nname = 'tenant'\nper = ['tenant']\n{fields}\n")
}

pub(crate) struct Fleet {
    pub(crate) limiters: Vec<Limiter>,
    pub(crate) network: Network,
}

impl Fleet {
    /// A fleet that has counted itself. The instances' clocks differ by seconds.
    pub(crate) async fn start(policy: &str, instances: usize, shards: usize) -> Self {
        Self::with_capacity(policy, instances, shards, 20_000).await
    }

    pub(crate) async fn with_capacity(
        policy: &str,
        instances: usize,
        shards: usize,
        views: usize,
    ) -> Self {
        let policy = Policy::from_toml(policy).unwrap_or_else(|error| panic!("{error}"));
        let network = Network::new(MemoryStore::new(200_000, Clock::tokio(START)), shards);
        let limiters = (0..instances).map(|nth| {
            let builder = Limiter::builder(policy.clone()).telemetry(false).capacity(views);
            let builder = builder.clock(Clock::tokio(START + seconds((nth % 7) as f64)));
            builder.store_with(network.clone(), network.buckets.clone()).build()
        });
        let fleet = Self { limiters: limiters.collect(), network };
        sleep(seconds(2.0)).await;
        for health in fleet.limiters.iter().map(Limiter::health) {
            assert_eq!((health.instances, health.takes_credit), (Some(instances as u32), true));
        }
        fleet
    }

    /// Sends `rate` requests a second, at random instances, each from whom `who` picks.
    pub(crate) async fn send(
        &self,
        seed: u64,
        rate: f64,
        span: f64,
        who: impl Fn(&mut SmallRng) -> Identity,
    ) -> Log {
        let (mut rng, began) = (SmallRng::seed_from_u64(seed), Instant::now());
        let (mut log, mut waiting) = (Vec::new(), Vec::new());
        for nth in 0..(rate * span) as u64 {
            let due = began + Duration::from_millis((nth as f64 * 1e3 / rate) as u64);
            if due > Instant::now() {
                sleep_until(due).await;
            }
            let limiter = &self.limiters[rng.random_range(..self.limiters.len())];
            let sent = Instant::now();
            let note = move |decision: Decision| Request {
                at: (sent - began).as_secs_f64(),
                took: sent.elapsed(),
                is_admitted: decision.is_allowed(),
                decided_by: decision.decided_by(),
            };
            match limiter.current().begin(&who(&mut rng), Scope::default()) {
                Checking::Ready(decision) => log.push(note(decision)),
                Checking::Waiting(decision) => {
                    waiting.push(tokio::spawn(async move { note(decision.await) }))
                }
            }
        }
        log.extend(join_all(waiting).await.into_iter().map(Result::unwrap));
        log.sort_by(|a, b| a.at.total_cmp(&b.at));
        Log(log)
    }

    /// How many are admitted when every instance gets `each` requests at once.
    pub(crate) async fn race(&self, who: &Identity, each: usize) -> usize {
        let checks = self.limiters.iter().flat_map(|it| (0..each).map(|_| it.check(who, 1)));
        join_all(checks).await.iter().filter(|decision| decision.is_allowed()).count()
    }

    /// What the store has left for `who` in its narrowest limit, once all use is settled.
    pub(crate) async fn remaining(&self, who: &Identity) -> u64 {
        sleep(seconds(3.0)).await;
        let usage = self.limiters[0].usage(who, Limits::Matching).await.unwrap();
        usage.limits().next().unwrap().remaining
    }

    /// The first of `candidates` whose narrowest bucket is on `shard`, or is not.
    pub(crate) async fn find(
        &self,
        shard: usize,
        is_on_it: bool,
        candidates: impl Iterator<Item = Identity>,
    ) -> Identity {
        self.network.set(shard, Fault::Dead);
        for who in candidates {
            let name = self.limiters[0].policy().limits()[0].name.clone();
            if self.limiters[0].usage(&who, Limits::Named(&name)).await.is_err() == is_on_it {
                self.network.set(shard, Fault::None);
                return who;
            }
        }
        panic!("no candidate fits");
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Request {
    /// Seconds since the traffic began.
    pub(crate) at: f64,
    pub(crate) took: Duration,
    pub(crate) is_admitted: bool,
    pub(crate) decided_by: DecidedBy,
}

#[derive(Debug)]
pub(crate) struct Log(pub(crate) Vec<Request>);

impl Log {
    pub(crate) fn during(&self, span: Range<f64>) -> Self {
        Self(self.0.iter().filter(|request| span.contains(&request.at)).copied().collect())
    }

    pub(crate) fn count(&self, is_counted: impl Fn(&Request) -> bool) -> usize {
        self.0.iter().filter(|request| is_counted(request)).count()
    }

    pub(crate) fn part(&self, is_counted: impl Fn(&Request) -> bool) -> f64 {
        self.count(is_counted) as f64 / self.0.len() as f64
    }

    pub(crate) fn admitted(&self) -> usize {
        self.count(|request| request.is_admitted)
    }

    pub(crate) fn refused(&self) -> usize {
        self.count(|request| !request.is_admitted)
    }

    pub(crate) fn longest_wait(&self) -> Duration {
        self.0.iter().map(|request| request.took).max().unwrap()
    }

    /// The most admitted in any span of ten seconds or more, as a multiple of size + rate × span.
    pub(crate) fn worst_excess(&self, size: f64, rate: f64) -> f64 {
        let times: Vec<_> = self.0.iter().filter(|it| it.is_admitted).map(|it| it.at).collect();
        let spans = times.iter().enumerate().flat_map(|(first, start)| {
            let times = &times;
            [10.0, 12.0, 20.0].map(move |span| {
                let admitted = times.partition_point(|at| *at <= start + span) - first;
                admitted as f64 / (size + rate * span)
            })
        });
        spans.fold(0.0, f64::max)
    }
}

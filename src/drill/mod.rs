//! A fleet of limiters in one process, steady traffic for it, and a record of what became of each
//! request: what the fault tests, the incident, the soak and the fault benchmark share.

mod record;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::future::{join_all, try_join_all};
use ratelimit_core::{
    DecidedBy, Digest, Identity, Limiter, Policy,
    store::{Store, Tag},
};
use ratelimit_redis::RedisStore;
pub use record::{Record, Request};
use tokio::{task::JoinSet, time::sleep_until};

use crate::fixture::{Node, wait_until};

/// Limiters that share a Redis, each with connections of its own. Requests go to them in turn.
#[derive(Debug, Clone)]
pub struct Fleet {
    limiters: Arc<[Limiter]>,
    store: RedisStore,
}

impl Fleet {
    /// Starts `instances` limiters, and waits until each has counted them all.
    pub async fn start(url: &str, instances: usize, policy: &str) -> Result<Self> {
        let policy = Policy::from_toml(policy)?;
        Self::start_with(url, instances, |store| {
            Limiter::builder(policy.clone()).store(store).build()
        })
        .await
    }

    /// Like [`Fleet::start`], with limiters that `build` makes.
    pub async fn start_with(
        url: &str,
        instances: usize,
        build: impl FnMut(RedisStore) -> Limiter,
    ) -> Result<Self> {
        let stores =
            try_join_all((0..instances).map(|_| RedisStore::builder(url).connect())).await?;
        let store = stores[0].clone();
        let fleet = Self { limiters: stores.into_iter().map(build).collect(), store };
        fleet.wait_until_well().await?;
        Ok(fleet)
    }

    /// The instances.
    pub fn limiters(&self) -> &[Limiter] {
        &self.limiters
    }

    /// The instance that gets the `nth` request.
    pub fn limiter(&self, nth: usize) -> &Limiter {
        &self.limiters[nth % self.limiters.len()]
    }

    /// How many shards some instance has given up on.
    pub fn degraded_shards(&self) -> usize {
        let open =
            |limiter: &Limiter| limiter.health().shards.iter().filter(|s| s.degraded).count();
        self.limiters.iter().map(open).max().unwrap_or(0)
    }

    /// Waits until every instance knows the fleet's size and has no breaker open.
    pub async fn wait_until_well(&self) -> Result<()> {
        let counted = |limiter: &Limiter| {
            let health = limiter.health();
            health.takes_credit && health.instances == Some(self.limiters.len() as u32)
        };
        let well =
            || async { Ok(self.limiters.iter().all(counted) && self.degraded_shards() == 0) };
        wait_until("the fleet is well", well).await
    }

    /// Whether `node` now holds the buckets that are counted first by the value with this digest.
    pub fn holds(&self, node: &Node, value: Digest) -> bool {
        self.store.shard_name(tag_of_digest(value)) == node.addr().to_string()
    }

    /// API keys that start with `name`, and whose buckets are on `node` now.
    pub fn keys_on(&self, node: &Node, name: &str, count: usize) -> Vec<String> {
        let is_there = |key: &String| self.holds(node, Digest::of_api_key(key));
        let keys = (0..100_000).map(|n| format!("{name}-{n}"));
        let keys: Vec<_> = keys.filter(is_there).take(count).collect();
        assert_eq!(keys.len(), count, "{} is not a primary", node.addr());
        keys
    }

    /// One of [`Fleet::keys_on`], as an identity.
    pub fn key_on(&self, node: &Node, name: &str) -> Identity {
        Identity::new().api_key(&self.keys_on(node, name, 1)[0])
    }

    /// Sends `count` requests at once to the limit called `limit`.
    pub async fn race(&self, limit: &str, identity: &Identity, count: usize) -> Record {
        let began = Instant::now();
        let request = |nth| async move {
            let decision = self.limiter(nth).check_limit(limit, identity, 1).await;
            Request::new(nth, began, &decision)
        };
        Record(join_all((0..count).map(request)).await)
    }

    /// Sends `per_second` evenly spaced requests for `span`, without waiting for answers.
    pub async fn drive(
        &self,
        per_second: f64,
        span: Duration,
        mut identity: impl FnMut(usize) -> Identity,
    ) -> Record {
        let (began, mut pending, mut requests) = (Instant::now(), JoinSet::new(), Vec::new());
        for nth in 0..(per_second * span.as_secs_f64()) as usize {
            let due = began + Duration::from_secs_f64(nth as f64 / per_second);
            if due > Instant::now() {
                sleep_until(due.into()).await;
            }
            let (limiter, identity) = (self.limiter(nth).clone(), identity(nth));
            pending.spawn(async move {
                let sent = Instant::now();
                Request::new(nth, sent, &limiter.check(&identity, 1).await)
            });
            tokio::task::consume_budget().await;
            requests.extend(std::iter::from_fn(|| pending.try_join_next()).map(Result::unwrap));
        }
        requests.extend(pending.join_all().await);
        requests.sort_by_key(|request| request.sent);
        Record(requests)
    }

    /// Waits until the store, not `on_failure`, decides this identity's `limit` on every instance.
    pub async fn wait_until_exact(&self, limit: &str, identity: &Identity) -> Result<()> {
        let exact = || async {
            let record = self.race(limit, identity, self.limiters.len()).await;
            Ok(record.count(|request| request.decided_by == DecidedBy::Degraded) == 0)
        };
        wait_until("the store decides again", exact).await
    }
}

/// The tag of the buckets that are counted by this API key.
pub fn tag_of(api_key: &str) -> Tag {
    tag_of_digest(Digest::of_api_key(api_key))
}

/// A tag is the digest's last byte.
fn tag_of_digest(digest: Digest) -> Tag {
    let digest = digest.to_string();
    Tag(u8::from_str_radix(&digest[digest.len() - 2..], 16).expect("a digest is hexadecimal"))
}

/// This process's resident memory in bytes, where the system tells it.
pub fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

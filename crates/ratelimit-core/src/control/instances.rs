//! The fleet, as its instances report themselves.

use std::{cmp::Reverse, env, process, sync::Arc, time::Duration};

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::{
    Id, Plane, Time,
    background::{HEAVY_BYTES, offload},
    link::Link,
    stored,
};
use crate::{Digest, Health, Limiter, telemetry::Report};

const INTERVAL: Duration = Duration::from_secs(2);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

/// Reports are large and soon replaced, so they go to just enough copies to outlast a shard.
const COPIES: usize = 2;

/// One instance's report of itself.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Instance {
    /// New with each start.
    pub id: Id,
    /// Its `HOSTNAME`, if that is set, and its process id.
    pub name: String,
    /// When it started.
    pub started_at: Time,
    /// When it made this report.
    pub reported_at: Time,
    /// The version of the policy that it enforces: see [`Limiter::policy_version`].
    pub policy_version: u64,
    /// The same on all instances that enforce the same text, whoever owns it.
    pub policy_digest: Digest,
    /// Why it does not enforce a newer policy.
    pub policy_error: Option<String>,
    /// Whether that version is being tried on a part of the fleet.
    pub canary: bool,
    /// How many blocks, allows and overrides it holds.
    pub rules: usize,
    /// Records in the store that it leaves alone, being damaged or of a newer format.
    pub unreadable_records: usize,
    /// Its tables, and its view of the store's shards.
    pub health: Health,
    /// Its traffic.
    pub telemetry: Report,
}

impl Plane {
    fn own_report(&self) -> Option<Instance> {
        let (engine, in_force) = (&self.shared()?.engine, self.in_force.lock().clone());
        let unreadable_records = {
            let state = self.state.lock();
            state.rules.unreadable() + state.policies.unreadable()
        };
        let host = env::var("HOSTNAME").unwrap_or_else(|_| "pid".to_owned());
        Some(Instance {
            id: self.id,
            name: format!("{host}/{}", process::id()),
            started_at: self.id.time(),
            reported_at: self.now(),
            policy_version: in_force.version,
            policy_digest: in_force.digest,
            policy_error: in_force.error,
            canary: in_force.canary,
            rules: in_force.rules,
            unreadable_records,
            health: engine.health(),
            telemetry: engine.telemetry.report(self.clock.now()),
        })
    }
}

impl Link {
    /// Publishes this instance's report, for ever.
    pub(super) async fn keep_reporting(&self, plane: &Arc<Plane>) {
        let (instance, mut last_size) = (plane.id.to_string(), 0);
        loop {
            let _ = timeout(INTERVAL - SHORTEST_INTERVAL, plane.report_due.notified()).await;
            let copies: Vec<_> = self.census.lock().answering().take(COPIES).collect();
            if !copies.is_empty() {
                let plane = Arc::clone(plane);
                let make = move || plane.own_report().as_ref().map(stored::encode);
                let Some(Some(report)) = offload(last_size > HEAVY_BYTES, make).await else {
                    return;
                };
                let send = |copy| Self::call(self.store.report(copy, &instance, &report));
                join_all(copies.into_iter().map(send)).await;
                last_size = report.len();
            }
            sleep(SHORTEST_INTERVAL).await;
        }
    }
}

impl Limiter {
    /// Every live instance, oldest first. This one's report is fresh, and the others' about two
    /// seconds old at most. With the store down, this one is all there is.
    pub async fn instances(&self) -> Vec<Instance> {
        let plane = Arc::clone(self.plane());
        let texts = match &plane.link {
            Some(link) => link.gather(|copy| Link::call(link.store.reports(copy))).await,
            None => Vec::new(),
        };
        let is_heavy = texts.iter().map(String::len).sum::<usize>() > HEAVY_BYTES;
        let merge = move || {
            let mut instances: Vec<Instance> = stored::decode_all(&texts, "instances' reports");
            instances.retain(|instance| instance.id != plane.id);
            instances.extend(plane.own_report());
            instances.sort_by_key(|instance| (instance.id, Reverse(instance.reported_at)));
            instances.dedup_by_key(|instance| instance.id);
            instances
        };
        offload(is_heavy, merge).await.unwrap_or_default()
    }

    /// Which of the [`instances`](Self::instances) this one is.
    pub fn instance_id(&self) -> Id {
        self.plane().id
    }
}

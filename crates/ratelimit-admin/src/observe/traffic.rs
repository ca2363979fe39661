//! `GET /traffic`: the fleet's last minutes at a glance.

use std::collections::BTreeMap;

use axum::{Json, extract::State};
use ratelimit_core::{
    Limiter, Policy,
    control::Instance,
    telemetry::{Histogram, Second, ShardCalls},
};
use serde::Serialize;
use utoipa::ToSchema;

use super::rounded;

const SECONDS_SHOWN: u64 = 290;
/// A report older than this does not hold the newest seconds back.
const LONGEST_LAG: u64 = 6;

/// The fleet's traffic. Rates and latencies are those of about the last minute.
#[derive(Debug, Serialize, ToSchema)]
pub(super) struct Traffic {
    /// Each second that all instances have reported, oldest first.
    seconds: Vec<TrafficSecond>,
    /// The policy's limits, then the temporary ones that have had traffic.
    limits: Vec<LimitTraffic>,
    /// The store's shards; none in memory.
    shards: Vec<ShardTraffic>,
    /// 99% of checks took no longer than this.
    check_p99_ms: Option<f64>,
}

#[derive(Debug, Serialize, ToSchema)]
struct TrafficSecond {
    /// Seconds since the Unix epoch.
    time: u64,
    admitted: u64,
    refused: u64,
}

#[derive(Debug, Default, Serialize, ToSchema)]
struct LimitTraffic {
    name: String,
    /// What it allows, in words; null for a temporary limit.
    description: Option<String>,
    /// The attributes that it counts by.
    per: Vec<String>,
    shadow: bool,
    admitted_rate: f64,
    /// For a shadow limit, what it would refuse.
    refused_rate: f64,
}

#[derive(Debug, Default, Serialize, ToSchema)]
struct ShardTraffic {
    shard: u8,
    address: String,
    /// How many instances have its breaker open.
    degraded_on: usize,
    calls: u64,
    errors: u64,
    timeouts: u64,
    /// 99% of calls took no longer than this.
    p99_ms: Option<f64>,
}

/// Requests admitted and refused by the second, and how each limit and shard is doing.
#[utoipa::path(get, path = "/traffic", tag = "monitoring", responses(
    (status = OK, description = "The fleet's traffic", body = Traffic),
))]
pub(super) async fn traffic(State(limiter): State<Limiter>) -> Json<Traffic> {
    let instances = limiter.instances().await;
    let mut checks = Histogram::default();
    instances.iter().for_each(|instance| checks.add(&instance.telemetry.check_latency));
    Json(Traffic {
        seconds: seconds(&instances),
        limits: limits(&instances, &limiter.policy()),
        shards: shards(&instances),
        check_p99_ms: p99_ms(&checks),
    })
}

fn p99_ms(durations: &Histogram) -> Option<f64> {
    durations.quantile(0.99).map(|bound| rounded(bound.as_secs_f64() * 1_000.0))
}

fn seconds(instances: &[Instance]) -> Vec<TrafficSecond> {
    let reported = || instances.iter().map(|instance| instance.telemetry.at / 1_000_000);
    let (oldest, newest) = (reported().min().unwrap_or(0), reported().max().unwrap_or(0));
    let end = oldest.max(newest.saturating_sub(LONGEST_LAG));
    let start = end.saturating_sub(SECONDS_SHOWN);
    let mut seconds: Vec<_> =
        (start..end).map(|time| TrafficSecond { time, admitted: 0, refused: 0 }).collect();
    for Second(time, admitted, refused) in instances.iter().flat_map(|it| &it.telemetry.traffic) {
        if let Some(second) = time.checked_sub(start).and_then(|at| seconds.get_mut(at as usize)) {
            second.admitted += admitted;
            second.refused += refused;
        }
    }
    seconds
}

fn limits(instances: &[Instance], policy: &Policy) -> Vec<LimitTraffic> {
    let mut rates = BTreeMap::<&str, (f64, f64)>::new();
    for report in instances.iter().map(|instance| &instance.telemetry) {
        for limit in &report.limits {
            let (admitted, refused) = rates.entry(&limit.name).or_default();
            *admitted += limit.admitted as f64 / report.seconds;
            *refused += (limit.refused + limit.shadow_refused) as f64 / report.seconds;
        }
    }
    let of = |name: &str, (admitted, refused)| LimitTraffic {
        name: name.to_owned(),
        admitted_rate: rounded(admitted),
        refused_rate: rounded(refused),
        ..LimitTraffic::default()
    };
    let own = policy.limits().iter().map(|limit| LimitTraffic {
        description: Some(limit.to_string()),
        per: limit.per.iter().map(ToString::to_string).collect(),
        shadow: limit.shadow,
        ..of(&limit.name, rates.remove(&*limit.name).unwrap_or_default())
    });
    let mut limits: Vec<_> = own.collect();
    limits.extend(rates.into_iter().map(|(name, rates)| of(name, rates)));
    limits
}

fn shards(instances: &[Instance]) -> Vec<ShardTraffic> {
    let mut shards = BTreeMap::<u8, (ShardTraffic, ShardCalls)>::new();
    for health in instances.iter().flat_map(|instance| &instance.health.shards) {
        let (shard, _) = shards.entry(health.shard.0).or_default();
        shard.address.clone_from(&health.name);
        shard.degraded_on += usize::from(health.degraded);
    }
    for (shard, own) in instances.iter().flat_map(|instance| &instance.telemetry.shards) {
        shards.entry(shard.0).and_modify(|(_, calls)| calls.add(own));
    }
    let shards = shards.into_iter().map(|(shard, (health, calls))| ShardTraffic {
        shard,
        calls: calls.latency.count(),
        errors: calls.errors,
        timeouts: calls.timeouts,
        p99_ms: p99_ms(&calls.latency),
        ..health
    });
    shards.collect()
}

//! Turns a limit's numbers, under one plan or override, into gauges.

use std::{ops::Range, sync::Arc};

use crate::{
    Digest,
    gauge::{Check, Checks, Gauge, Role},
    policy::{Algorithm, Allowance, Burst, Limit, Period, Quota},
    store::{BucketId, Kind, Meter},
};

/// What one plan or override gets under a limit.
#[derive(Clone)]
pub(super) struct Tier {
    pub(super) allowance: Allowance,
    /// None, if it is unlimited.
    pub(super) gauges: Range<u32>,
}

/// Every gauge of a rulebook.
#[derive(Default)]
pub(super) struct Gauges {
    pub(super) all: Vec<Gauge>,
    /// For each gauge, what its buckets' names start from.
    pub(super) salts: Vec<Digest>,
    /// For each gauge, its limit's place in the rulebook.
    pub(super) owners: Vec<u32>,
}

impl Gauges {
    /// Adds a check for each of the tier's buckets of the subject with these `per` values.
    #[inline(always)]
    pub(super) fn check(&self, tier: &Tier, subject: &[Digest], cost: u64, checks: &mut Checks) {
        for gauge in tier.gauges.clone() {
            let id = BucketId::new(self.salts[gauge as usize], subject);
            checks.push(Check::new(id, gauge, cost));
        }
    }

    /// Adds the gauges that enforce `allowance` under `limit`, whose buckets are known by `label`.
    pub(super) fn add(
        &mut self,
        limit: &Limit,
        owner: u32,
        label: &str,
        allowance: Allowance,
    ) -> Tier {
        let first = self.all.len() as u32;
        let name: Arc<str> = limit.name.as_str().into();
        let counted_statuses: Arc<[u16]> = limit.count.as_deref().unwrap_or_default().into();
        let algorithm = limit.algorithm_in_force().map_or("concurrent", Algorithm::name);
        let per: Vec<_> = limit.per.iter().map(|attribute| attribute.name()).collect();
        for (role, meter, quota, period) in meters(limit, allowance) {
            // Part of the stored format. The rate is left out, so that changing it keeps the use.
            let role_name = match role {
                Role::Main => "main",
                Role::Peak => "peak",
                Role::Penalty => "penalty",
            };
            let salt = format!("{label}\n{algorithm}\n{role_name}\n{}", per.join(","));
            self.salts.push(Digest::of(salt.as_bytes()));
            self.owners.push(owner);
            self.all.push(Gauge {
                meter: Arc::new(meter),
                name: Arc::clone(&name),
                role,
                quota,
                window: period.map(Period::duration),
                global: limit.per.is_empty(),
                exact: limit.exact,
                shadow: limit.shadow,
                counted_statuses: Arc::clone(&counted_statuses),
                is_plain: counted_statuses.is_empty()
                    && !matches!(meter.kind, Kind::Concurrent | Kind::LeakyBucket),
            });
        }
        Tier { allowance, gauges: first..self.all.len() as u32 }
    }
}

/// A bucket's role and meter, and the count and period that headers show for it.
type Metered = (Role, Meter, u64, Option<Period>);

fn meters(limit: &Limit, allowance: Allowance) -> Vec<Metered> {
    let mut meters = match allowance {
        Allowance::Unlimited => return Vec::new(),
        Allowance::Concurrent(count) => vec![(Role::Main, Meter::concurrent(count), count, None)],
        Allowance::Rate(quota) => rate_meters(limit, quota),
    };
    meters.extend(limit.penalty.map(|penalty| {
        let (count, period) = (penalty.rate.count(), penalty.rate.period());
        let meter = Meter::penalty(penalty.after.into(), count, period.duration(), penalty.lasting);
        (Role::Penalty, meter, count, Some(period))
    }));
    meters
}

fn rate_meters(limit: &Limit, quota: Quota) -> Vec<Metered> {
    let (count, period) = (quota.count(), quota.period().duration());
    let shown = Some(quota.period());
    let main = match (limit.algorithm_in_force(), quota.period()) {
        (Some(Algorithm::FixedWindow), Period::Months(months)) => {
            Meter::calendar_window(count, months)
        }
        (Some(Algorithm::FixedWindow), _) => Meter::fixed_window(count, period),
        (Some(Algorithm::SlidingWindow), _) => Meter::sliding_window(count, period),
        (Some(Algorithm::SlidingLog), _) => Meter::sliding_log(count, period),
        (Some(Algorithm::LeakyBucket), _) => {
            Meter::leaky_bucket(count, period, limit.max_delay_in_force())
        }
        (Some(Algorithm::TokenBucket) | None, _) => {
            Meter::token_bucket(bucket_size(limit, quota), count, period)
        }
    };
    let mut meters = vec![(Role::Main, main, count, shown)];
    if let Some(Burst::Peak { times, .. }) = limit.burst {
        let peak = whole(count as f64 * times);
        meters.push((Role::Peak, Meter::token_bucket(peak, peak, period), peak, shown));
    }
    meters
}

/// The size of a token bucket that refills at `quota`. A burst grows and shrinks with the count.
fn bucket_size(limit: &Limit, quota: Quota) -> u64 {
    let count = quota.count() as f64;
    match (limit.burst, limit.allowance().quota().map(Quota::count)) {
        (None, _) => quota.count(),
        (Some(Burst::Size(size)), None | Some(0)) => size,
        (Some(Burst::Size(size)), Some(own)) => whole(size as f64 * count / own as f64).max(1),
        (Some(Burst::Peak { times, lasting }), _) => {
            whole(count + (times - 1.0) * quota.pace() * lasting.as_secs_f64())
        }
    }
}

fn whole(amount: f64) -> u64 {
    (amount.round() as u64).min(Meter::MAX_COUNT)
}

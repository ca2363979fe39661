//! The Lua script and the Rust algorithms give the same numbers, to the bit.

use std::time::Duration;

use anyhow::Result;
use fred::{prelude::*, types::Value};
use rand::{Rng, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use ratelimit_core::{
    Clock,
    store::{Batch, BucketId, Claim, Entry, Kind, MemoryStore, Meter, Micros, Reply, Settlement},
};
use ratelimit_redis::wire;
use ratelimit_testbed::fixture::Redis;

const SECOND: Micros = 1_000_000;
const DAY: Micros = 86_400 * SECOND;

/// Runs the real script on a clock that the test sets, in `ARGV[2]` and `ARGV[3]`.
///
/// Redis cannot expire keys by that clock, so each key's expiry is kept in a hash. A key is dropped
/// `ARGV[4]` microseconds late, where a changed limit would still read what Rust remembers.
const FAKE_TIME: &str = "
local real = redis
local fake_now = ARGV[2] * 1e6 + ARGV[3]
local redis = { call = function(command, key, ...)
  if command == 'TIME' then return { ARGV[2], ARGV[3] } end
  if command == 'PSETEX' then
    local ttl, text = ...
    assert(tonumber(ttl) >= 1, 'every key needs an expiry')
    real.call('HSET', 'expiry', key, fake_now + ttl * 1000)
    return real.call('SET', key, text)
  end
  for _, name in ipairs(command == 'MGET' and KEYS or {}) do
    if (real.call('HGET', 'expiry', name) or 0) + ARGV[4] < fake_now then real.call('DEL', name) end
  end
  return real.call(command, key, ...)
end }
";

/// The size of a run's numbers.
#[derive(Debug, Clone, Copy)]
struct Scale {
    count: u64,
    period: Micros,
    /// Limits change and the clock is set back.
    is_turbulent: bool,
}

fn meter(rng: &mut SmallRng, kind: usize, scale: Scale) -> Meter {
    let count = rng.random_range(scale.count.div_ceil(4)..=scale.count);
    let period = Duration::from_micros(scale.period * rng.random_range(1..=3));
    match kind {
        0 => Meter::token_bucket(rng.random_range(1..=count * 2), count, period),
        1 => Meter::leaky_bucket(count, period, period / 3),
        2 => Meter::fixed_window(count, period),
        3 => Meter::calendar_window(
            count,
            if scale.is_turbulent { 1 } else { rng.random_range(1..=12) },
        ),
        4 => Meter::sliding_window(count, period),
        5 => Meter::penalty(3, count, period, period * 2),
        6 => Meter::sliding_log(count.min(Meter::MAX_LOG), period),
        _ => Meter::concurrent(count),
    }
}

fn amount(rng: &mut SmallRng, meter: &Meter) -> f64 {
    let [size, ..] = meter.numbers();
    if rng.random() { 1.0 } else { rng.random_range(0..=size as u64 / 2 + 1) as f64 }
}

fn batch(rng: &mut SmallRng, seed: u64, meters: &[Meter], scale: Scale, now: Micros) -> Batch {
    let mut batch = Batch { instance: rng.random_range(1..=3), ..Batch::default() };
    let always = rng.random_range(0..meters.len());
    for (nth, meter) in meters.iter().enumerate() {
        if nth != always && rng.random() {
            continue;
        }
        let mut name = [nth as u8; 12];
        name[4..].copy_from_slice(&seed.to_le_bytes());
        let mut entry = Entry::read(BucketId::from_bytes(name), *meter);
        entry.reset = rng.random_ratio(1, 40);
        for _ in 0..*[0, 0, 1, 2].choose(rng).unwrap() {
            let is_refund = meter.kind() != Kind::Concurrent && rng.random_ratio(1, 3);
            let is_fraction = meter.kind() == Kind::TokenBucket && rng.random();
            let amount = amount(rng, meter) * if is_fraction { rng.random() } else { 1.0 };
            entry.settlements.push(Settlement {
                amount: if is_refund { -amount } else { amount },
                dated: if rng.random() {
                    Micros::MAX
                } else {
                    now - rng.random_range(0..scale.period * 2)
                },
                capped: meter.kind() != Kind::Concurrent && rng.random_ratio(1, 5),
            });
        }
        if matches!(meter.kind(), Kind::TokenBucket | Kind::FixedWindow | Kind::SlidingWindow)
            && rng.random_ratio(1, 6)
        {
            entry.prepay = amount(rng, meter);
        }
        batch.entries.push(entry);
    }
    for _ in 0..rng.random_range(0..5) {
        let wanted = rng.random_range(1..=batch.entries.len().min(3));
        let places = rand::seq::index::sample(rng, batch.entries.len(), wanted);
        let claim = |place: usize| Claim {
            entry: place as u16,
            cost: amount(rng, &batch.entries[place].meter),
            shadow: rng.random_ratio(1, 8),
        };
        let ask = places.into_iter().map(claim).collect();
        batch.asks.push(ask);
    }
    batch
}

/// A store may leave a counter at the time of its last change; a limiter brings it up to date.
fn up_to_date(mut reply: Reply, batch: &Batch) -> Reply {
    for (standing, entry) in reply.standings.iter_mut().zip(&batch.entries) {
        standing.counter = entry.meter.advanced(standing.counter, reply.now);
    }
    reply
}

async fn in_lua(
    client: &Client,
    script: &str,
    batch: &Batch,
    now: Micros,
    grace: Micros,
) -> Result<Reply> {
    let keys: Vec<Key> =
        batch.entries.iter().map(|entry| entry.id.to_bytes().as_slice().into()).collect();
    let mut arguments = vec![Value::Bytes(wire::encode(batch).into())];
    arguments
        .extend([now / SECOND, now % SECOND, grace].map(|number| Value::Integer(number as i64)));
    let reply: Value = client.evalsha(script, keys, arguments).await?;
    Ok(wire::decode(reply.as_bytes().unwrap(), batch)?)
}

#[tokio::test]
async fn lua_and_rust_agree() -> Result<()> {
    let redis = Redis::standalone().await?;
    let client = redis.node(0).client().await?;
    let script: String = client.script_load([FAKE_TIME, ratelimit_lua::BUCKETS].concat()).await?;
    let scales = [
        Scale { count: 10, period: SECOND, is_turbulent: true },
        Scale { count: 300, period: 20 * SECOND, is_turbulent: true },
        Scale { count: 8, period: 7 * SECOND, is_turbulent: false },
        Scale { count: 5_000_000_000, period: SECOND, is_turbulent: false },
        Scale { count: 1_000_000, period: 20 * DAY, is_turbulent: false },
        Scale { count: 4, period: 365 * DAY, is_turbulent: false },
    ];
    let (mut granted, mut refused) = (0, 0);
    for (seed, scale) in (0..48).zip(scales.into_iter().cycle()) {
        let mut rng = SmallRng::seed_from_u64(seed);
        let rust = MemoryStore::new(1_000, Clock::system());
        let mut meters: Vec<_> = (0..8).map(|kind| meter(&mut rng, kind, scale)).collect();
        let mut now = rng.random_range(19_000 * DAY..48_000 * DAY);
        for step in 0..120 {
            now += *[0, 1, scale.period / 30, scale.period / 3, scale.period]
                .choose(&mut rng)
                .unwrap();
            if scale.is_turbulent && rng.random_ratio(1, 12) {
                now -= rng.random_range(0..3 * SECOND);
            }
            if scale.is_turbulent && rng.random_ratio(1, 4) {
                let kind = rng.random_range(0..meters.len());
                meters[kind] = meter(&mut rng, kind, scale);
            }
            let batch = batch(&mut rng, seed, &meters, scale, now);
            let grace = if scale.is_turbulent { DAY } else { 0 };
            let lua = up_to_date(in_lua(&client, &script, &batch, now, grace).await?, &batch);
            let rust = up_to_date(rust.execute_at(&batch, now), &batch);
            for (nth, entry) in batch.entries.iter().enumerate() {
                assert_eq!(
                    lua.standings[nth], rust.standings[nth],
                    "seed {seed}, step {step}: {entry:?} in {:?}",
                    batch.asks
                );
            }
            assert_eq!(lua, rust, "seed {seed}, step {step}: {batch:?}");
            for (claim, answer) in batch.asks.iter().flatten().zip(&lua.answers) {
                let fits = batch.entries[usize::from(claim.entry)]
                    .meter
                    .fits(answer.used_before, claim.cost);
                *if fits { &mut granted } else { &mut refused } += 1;
            }
        }
    }
    assert!(granted > 2_000 && refused > 2_000, "the runs must reach both: {granted}, {refused}");
    Ok(())
}

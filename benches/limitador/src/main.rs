//! One spell of the `redis` benchmark's load on limitador. It prints the checks that it made.
//!
//! Arguments: URL, `async` or `cached`, `Uniform` or `Zipf`, seconds, and the three rates.

#[expect(dead_code, reason = "only the inputs are needed here")]
#[path = "../../src/load.rs"]
mod load;

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use limitador::{
    AsyncRateLimiter,
    limit::Limit,
    storage::redis::{AsyncRedisStorage, CachedRedisStorageBuilder},
};
use load::{Spread, TASKS, TENANTS, keys};
use tokio::task::{JoinSet, LocalSet, yield_now};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [url, mode, spread, seconds, rates @ ..] = &arguments[..] else {
        bail!("see `benches/run`")
    };
    let limiter = AsyncRateLimiter::new_with_storage(if mode == "cached" {
        // At its default size the cache cannot hold the keys. Of batches of 10 to 10,000, 30 is fastest.
        let cached =
            CachedRedisStorageBuilder::new(url).max_cached_counters(250_000).batch_size(30);
        Box::new(cached.response_timeout(Duration::from_secs(5)).build().await?)
    } else {
        Box::new(AsyncRedisStorage::new(url).await?)
    });
    for (rate, variable) in rates.iter().zip([Some("key"), Some("tenant"), None]) {
        let variables = variable.map(|name| name.try_into().expect("a plain name"));
        let id = variable.unwrap_or("all");
        limiter.add_limit(Limit::with_id(id, "api", rate.parse()?, 1, vec![], variables));
    }

    let spread = if spread == "Zipf" { Spread::Zipf } else { Spread::Uniform };
    let (limiter, keys) = (&*Box::leak(Box::new(limiter)), &*keys(100_000).leak());
    let picks = &*spread.picks(keys.len(), 1 << 22, 1).leak();
    let (spell, began) = (Duration::from_secs_f64(seconds.parse()?), Instant::now());
    let (local, mut tasks) = (LocalSet::new(), JoinSet::new());
    for picks in picks.chunks(picks.len() / TASKS) {
        let task = async move {
            let (namespace, mut checks) = ("api".into(), 0_u64);
            for (nth, pick) in picks.iter().copied().cycle().enumerate() {
                let tenant = format!("tenant-{}", pick % TENANTS);
                let values =
                    [("key".to_owned(), keys[pick].clone()), ("tenant".to_owned(), tenant)];
                let context = HashMap::from(values).into();
                let checked = limiter.check_rate_limited_and_update(&namespace, &context, 1).await;
                assert!(!checked.expect("Redis answers").limited, "the load is within its limits");
                // The first spell warms the cache.
                match began.elapsed().div_duration_f64(spell) as u32 {
                    0 => {}
                    1 => checks += 1,
                    _ => break,
                }
                if nth % 8 == 7 {
                    yield_now().await;
                }
            }
            checks
        };
        tasks.spawn_local_on(task, &local);
    }
    println!("{}", local.run_until(tasks.join_all()).await.into_iter().sum::<u64>());
    Ok(())
}

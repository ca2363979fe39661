//! How fast a change reaches a fleet, and what live rules and policy swaps cost the checks.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::{join_all, try_join_all};
use ratelimit_benches::{
    Samples, Target,
    load::{Spread, keys},
    rounds, section, wanted,
};
use ratelimit_core::{
    Identity, Limiter, Outcome, Policy,
    control::{Rollout, Why},
    policy::Match,
    rules::{Override, Rule},
};
use ratelimit_redis::RedisStore;
use ratelimit_testbed::fixture::{Redis, wait_until};
use tokio::time::sleep;

const INSTANCES: usize = 30;
const KEYS: usize = 100_000;
const OVERRIDES: usize = 10_000;
const CALLERS: usize = 512;
const SPAN: Duration = Duration::from_secs(1);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    if wanted("spread") {
        spread().await?;
    }
    if wanted("throughput") {
        section("Checks under live changes: three limits, 100,000 keys, one thread");
        throughput("In memory", None).await?;
        throughput("On Redis", Some(&Redis::standalone().await?)).await?;
    }
    Ok(())
}

fn why() -> Why {
    Why::new("ops", "a benchmark")
}

/// Limits that refuse nobody, and differ with `variant`.
fn policy(variant: usize) -> Result<Policy> {
    let limit =
        |name, per, rate| format!("[[limit]]\nname='{name}'\nper=[{per}]\nrate='{rate}/s'\n");
    let limits = [
        limit("key", "'api_key'", 100_000 + variant),
        limit("tenant", "'tenant'", 10_000_000),
        limit("global", "", 1_000_000_000),
    ];
    Ok(format!("[identity]\ntenant='code'\n{}", limits.concat()).parse()?)
}

async fn join(redis: Option<&Redis>, prefix: &str) -> Result<Limiter> {
    let mut builder = Limiter::builder(policy(0)?).managed(true);
    if let Some(redis) = redis {
        builder = builder.store(RedisStore::builder(redis.url()).prefix(prefix).connect().await?);
    }
    let limiter = builder.build();
    limiter.ready().await;
    Ok(limiter)
}

#[derive(Clone, Copy)]
enum Fault {
    None,
    Dead,
    Frozen,
}

/// The fault comes just before the change, so nothing has had time to route around it.
async fn spread() -> Result<()> {
    section("From an operator's call until all of 30 instances enforce a block and a new policy");
    let redis = Redis::cluster(3).await?;
    let fleet = try_join_all((0..INSTANCES).map(|_| join(Some(&redis), "spread"))).await?;
    let faults =
        [("Three shards", Fault::None), ("One dead", Fault::Dead), ("One frozen", Fault::Frozen)];
    let mut range = 0;
    for (work, fault) in faults {
        let mut times = Samples::default();
        for node in redis.nodes().iter().cycle().take(rounds().max(3)) {
            range += 1;
            sleep(2 * SPAN).await;
            match fault {
                Fault::None => {}
                Fault::Dead => node.kill().await?,
                Fault::Frozen => node.freeze().await?,
            }
            times.push(time_a_change(&fleet, range).await?.as_secs_f64() * 1e3);
            match fault {
                Fault::None => {}
                Fault::Dead => node.restart().await?,
                Fault::Frozen => node.thaw().await?,
            }
            redis.wait_until_whole().await?;
        }
        times.print(work, "ms", Target::AtMost(1000.0));
    }
    Ok(())
}

async fn time_a_change(fleet: &[Limiter], range: u8) -> Result<Duration> {
    let block = Rule::Block(Match::new().with("ip", [format!("10.{range}.0.0/16")]));
    let (caller, taker) =
        (Identity::new().ip([10, range, 0, 1]), &fleet[usize::from(range) % INSTANCES]);
    let (new, why, began) = (policy(range.into())?, why(), Instant::now());
    let (_, published) = tokio::try_join!(
        taker.add_rule(block, None, &why),
        taker.publish_policy(new, Rollout::default(), &why)
    )?;
    let has_both = |limiter: &Limiter| {
        limiter.screen(&caller) == Outcome::Blocked
            && limiter.policy_version() == published.value.version
    };
    while !fleet.iter().all(has_both) {
        ensure!(began.elapsed() < 30 * SPAN, "the change has not spread");
        sleep(Duration::from_millis(1)).await;
    }
    Ok(began.elapsed())
}

async fn throughput(store: &str, redis: Option<&Redis>) -> Result<()> {
    let (keys, why) = (keys(KEYS), why());
    let (plain, overridden) = (join(redis, "plain").await?, join(redis, "overridden").await?);
    let add = |(nth, key): (usize, &String)| {
        let change = Override {
            matching: Match::new().with("api_key", [key]),
            limit: Some("key".into()),
            rate: format!("{}/s", 200_000 + nth % 100).parse().ok(),
            ..Override::default()
        };
        overridden.add_rule(Rule::Override(change), Some(3600 * SPAN), &why)
    };
    try_join_all(keys.iter().take(OVERRIDES).enumerate().map(add)).await?;
    let is_compiled = || async { Ok(overridden.instances().await[0].rules == OVERRIDES) };
    wait_until("all overrides are in force", is_compiled).await?;

    let cases = [(&plain, false), (&overridden, false), (&plain, true), (&overridden, true)];
    let mut rates = cases.map(|_| Samples::default());
    for round in 0..=rounds() {
        for which in (0..cases.len()).map(|turn| (turn + round) % cases.len()) {
            let (limiter, swaps) = cases[which];
            let swap = async {
                sleep(SPAN / 4).await;
                if swaps {
                    limiter.publish_policy(policy(round + 1)?, Rollout::default(), &why).await?;
                }
                anyhow::Ok(())
            };
            let (rate, swapped) = tokio::join!(checks_a_second(limiter, &keys), swap);
            swapped?;
            // The first round fills the tables.
            if round > 0 {
                rates[which].push(rate / 1e3);
            }
            // Use on credit is settled within a second, and must not count against the next case.
            sleep(if redis.is_some() { SPAN } else { Duration::ZERO }).await;
        }
    }
    let [calm, with_overrides, with_swaps, with_both] = &rates;
    for (work, rate) in
        [("10,000 overrides", with_overrides), ("a swap a second", with_swaps), ("both", with_both)]
    {
        rate.print_rate(
            &format!("{store}, {work}"),
            "k/s",
            ("neither", calm),
            Target::AtLeast(0.9),
        );
    }
    Ok(())
}

async fn checks_a_second(limiter: &Limiter, keys: &[String]) -> f64 {
    let picks = Spread::Uniform.picks(keys.len(), CALLERS * 2048, 1);
    let began = Instant::now();
    let call = async |picks: &[usize]| {
        let mut count = 0;
        for batch in picks.chunks(64).cycle().take_while(|_| began.elapsed() < SPAN) {
            for key in batch.iter().map(|pick| &keys[*pick]) {
                let identity = Identity::new().api_key(key).tenant(&key[key.len() - 2..]);
                count += usize::from(limiter.check(&identity, 1).await.is_allowed());
            }
            tokio::task::yield_now().await;
        }
        count
    };
    let counts = join_all(picks.chunks(picks.len() / CALLERS).map(call)).await;
    counts.iter().sum::<usize>() as f64 / began.elapsed().as_secs_f64()
}

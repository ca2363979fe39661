//! `Limiter::check` on real Redis, on one core, beside the other ways to do it.

mod fleet;
mod peers;
mod race;
mod workload;

use std::rc::Rc;

use anyhow::Result;
use fleet::{flood, thirty};
use peers::{Textbook, Tiers};
use race::{contender, each, ensure_honest, race};
use ratelimit_benches::{
    Samples,
    Target::{self, AtLeast, AtMost},
    load::{Spread, now, time_each},
    rounds, section, wanted,
};
use ratelimit_testbed::fixture::Redis;
use workload::{Ours, Pace, Rates, Spell, Workload};

const SECONDS: f64 = 2.0;
/// Limits that even traffic stays within, at up to five million checks a second.
const USUAL: Rates = [100, 20_000, 10_000_000];
/// Limits that the hottest key of skewed traffic stays within, so that no check is a cheap refusal.
const ROOMY: Rates = [500_000, 1_000_000, 10_000_000];

const KEY_ALONE: &str = "tower-rate-tier, the key's limit alone";

async fn beside_peers(spread: Spread, rates: Rates) -> Result<()> {
    let (redis, workload) = (&Redis::standalone().await?, &Workload::new(100_000, spread));
    let ours = Ours::alone(redis, &Ours::policy(rates, false)).await?;
    let textbook = Rc::new(Textbook::connect(&redis.url(), false, rates).await?);
    let tiers = Rc::new(Tiers::connect(&redis.url(), rates).await?);
    let mut field = vec![
        ("ours", contender!(redis, workload, Pace::Flat, SECONDS, ours, Ours::check)),
        (
            "textbook script",
            contender!(redis, workload, Pace::Flat, SECONDS, textbook, Textbook::check),
        ),
        ("tower-rate-tier", contender!(redis, workload, Pace::Flat, SECONDS, tiers, Tiers::check)),
        (KEY_ALONE, contender!(redis, workload, Pace::Flat, SECONDS, tiers, Tiers::check_key)),
    ];
    if let Ok(program) = std::env::var("LIMITADOR") {
        for (name, mode) in [("limitador, async", "async"), ("limitador, cached", "cached")] {
            let program = program.clone();
            let spell = move || peers::limitador(&program, &redis.url(), mode, spread, rates);
            field.push((name, Box::new(move || Box::pin(std::future::ready(spell())))));
        }
    }
    let spells = race(&field.iter().map(|(_, contender)| contender).collect::<Vec<_>>()).await?;
    ensure_honest(&ours, &spells[0])?;
    let (work, rate) = (
        format!("Three limits, 100000 keys at {}/s, {spread:?}", rates[0]),
        each(&spells[0], Spell::thousands_a_second),
    );
    rate.print(&work, "k/s", AtLeast(1000.0));
    let busy = each(&spells[0], |it| it.redis_seconds * 100.0 / it.seconds);
    busy.print(&format!("{work}: Redis is busy"), "%", Target::None);
    for ((name, _), spells) in field.iter().zip(&spells).skip(1) {
        let target = if *name == KEY_ALONE { Target::None } else { AtLeast(20.0) };
        rate.print_rate(&work, "k/s", (name, &each(spells, Spell::thousands_a_second)), target);
    }
    Ok(())
}

async fn exact() -> Result<()> {
    let (redis, workload) = (&Redis::standalone().await?, &Workload::new(100_000, Spread::Uniform));
    let ours = Ours::alone(redis, &Ours::policy(USUAL, true)).await?;
    let textbook = Rc::new(Textbook::connect(&redis.url(), false, USUAL).await?);
    let spells = race(&[
        &contender!(redis, workload, Pace::Flat, SECONDS, ours, Ours::check),
        &contender!(redis, workload, Pace::Flat, SECONDS, textbook, Textbook::check),
    ])
    .await?;
    ensure_honest(&ours, &spells[0])?;
    let [rate, theirs] = [0, 1].map(|nth| each(&spells[nth], Spell::thousands_a_second));
    rate.print_rate(
        "Three limits, `exact = true`",
        "k/s",
        ("textbook script", &theirs),
        AtLeast(2.0),
    );
    let half = Pace::PerSecond(rate.median() * 1e3 / 2.0);
    let spells = race(&[&contender!(redis, workload, half, SECONDS, ours, Ours::check)]).await?;
    let work = "p99 of a check that waits, at half that rate";
    each(&spells[0], |it| it.latencies.quantile(0.99)).print(work, "ms", AtMost(5.0));
    Ok(())
}

async fn cluster_cpu(subjects: usize, rates: Rates, target: f64) -> Result<()> {
    let (redis, workload) = (&Redis::cluster(3).await?, &Workload::new(subjects, Spread::Uniform));
    let ours = Ours::alone(redis, &Ours::policy(rates, false)).await?;
    let textbook = Rc::new(Textbook::connect(&redis.url(), true, rates).await?);
    let spells = race(&[
        &contender!(redis, workload, Pace::Flat, SECONDS, ours, Ours::check),
        &contender!(redis, workload, Pace::Flat, SECONDS, textbook, Textbook::check),
    ])
    .await?;
    ensure_honest(&ours, &spells[0])?;
    let work = format!("Three shards, {subjects} keys");
    let [rate, theirs] = [0, 1].map(|nth| each(&spells[nth], Spell::thousands_a_second));
    rate.print_rate(&work, "k/s", ("textbook script", &theirs), Target::None);
    let [cpu, theirs] = [0, 1].map(|nth| each(&spells[nth], Spell::redis_micros_each));
    cpu.print_cost(
        &format!("{work}: Redis CPU a check"),
        "µs",
        ("textbook script", &theirs),
        AtLeast(target),
    );
    Ok(())
}

async fn bytes(redis: &Redis, shape: &str) -> Result<()> {
    let workload = Workload::of(100_000, 0..100_000);
    let ours =
        Ours::alone(redis, "[[limit]]\nname = 'key'\nper = ['api_key']\nrate = '10/hour'").await?;
    let before = redis.total("used_memory").await?;
    for picks in (0..100_000).collect::<Vec<_>>().chunks(200) {
        futures_util::future::join_all(picks.iter().map(|pick| ours.check(&workload, *pick))).await;
    }
    // Redis frees its smaller tables in the background.
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    let each = (redis.total("used_memory").await? - before) / 100_000.0;
    Samples(vec![each]).print(
        &format!("Redis memory a live bucket, {shape}"),
        "bytes",
        AtMost(160.0),
    );
    Ok(())
}

async fn algorithms() -> Result<()> {
    let (redis, workload) = (&Redis::standalone().await?, &Workload::new(100_000, Spread::Uniform));
    for (name, fields) in ratelimit_benches::load::ALGORITHMS {
        let ours =
            Ours::alone(redis, &format!("[[limit]]\nname = 'key'\nper = ['api_key']\n{fields}"))
                .await?;
        let spells =
            race(&[&contender!(redis, workload, Pace::Flat, 0.5, ours, Ours::check)]).await?;
        each(&spells[0], Spell::thousands_a_second).print(
            &format!("{name}, 100000 keys"),
            "k/s",
            Target::None,
        );
        ours.limiter.shutdown().await;
    }
    Ok(())
}

/// Three limits for keys that are never seen again, and then with Redis gone.
async fn off_the_usual_path() -> Result<()> {
    let redis = &Redis::standalone().await?;
    let ours = Ours::alone(redis, &Ours::policy(USUAL, false)).await?;
    let (known, new) =
        (&Workload::new(100_000, Spread::Uniform), &Workload::of(1 << 22, 0..1 << 22));
    let spells = race(&[&contender!(redis, new, Pace::Flat, 1.0, ours, Ours::check)]).await?;
    ensure_honest(&ours, &spells[0])?;
    each(&spells[0], Spell::thousands_a_second).print("First-seen keys", "k/s", Target::None);

    redis.node(0).kill().await?;
    while !ours.limiter.health().shards[0].degraded {
        ours.check(new, rand::random_range(..1_usize << 22)).await;
    }
    for (name, workload) in [("100000 keys", known), ("first-seen keys", new)] {
        let [mut time, mut stall] = <[Samples; 2]>::default();
        for _ in 0..rounds() {
            let (mean, longest) = time_each(0..1_000_000, |pick| now(ours.check(workload, pick)));
            time.push(mean);
            stall.push(longest);
        }
        time.print(&format!("Degraded, {name}, with a timer"), "ns", Target::None);
        stall.print("The longest of those checks", "ms", AtMost(1.0));
    }
    Ok(())
}

async fn run() -> Result<()> {
    section("On Redis");
    macro_rules! parts {
        ($($name:literal => $part:expr,)*) => { $(if wanted($name) { $part.await?; })* };
    }
    parts! {
        "uniform" => beside_peers(Spread::Uniform, USUAL),
        "roomy" => beside_peers(Spread::Uniform, [1_000, USUAL[1], USUAL[2]]),
        "zipf" => beside_peers(Spread::Zipf, ROOMY),
        "exact" => exact(),
        "cluster" => cluster_cpu(100_000, USUAL, 5.0),
        "hot" => cluster_cpu(100, ROOMY, 50.0),
        "thirty" => thirty(2_000, 100, 20_000.0, 30),
        "1m" => thirty(100_000, 100, 1e6, 2),
        "5m" => thirty(100_000, 100, 5e6, 1),
        "5m-roomy" => thirty(100_000, 3_000, 5e6, 1),
        "flood" => flood(1, 100),
        "flood" => flood(4, 100),
        "flood" => flood(30, 1000),
        "bytes" => bytes(&Redis::standalone().await?, "standalone"),
        "bytes" => bytes(&Redis::cluster(3).await?, "cluster"),
        "unusual" => off_the_usual_path(),
        "algorithms" => algorithms(),
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    tokio::task::LocalSet::new().run_until(run()).await
}

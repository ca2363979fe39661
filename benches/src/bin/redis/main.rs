//! `Limiter::check` on real Redis, on one core, beside the other ways to do it.

mod peers;
mod workload;

use std::{pin::Pin, rc::Rc};

use anyhow::{Result, ensure};
use peers::{Textbook, Tiers};
use ratelimit_benches::{
    Samples,
    Target::{self, AtLeast, AtMost},
    load::{Spread, now, time_each},
    rounds, section, wanted,
};
use ratelimit_testbed::fixture::Redis;
use workload::{Ours, Pace, Rates, Spell, Workload, drive, total};

const SECONDS: f64 = 2.0;
/// Limits that even traffic stays within, at up to five million checks a second.
const USUAL: Rates = [100, 20_000, 10_000_000];
/// Limits that the hottest key of skewed traffic stays within, so that no check is a cheap refusal.
const ROOMY: Rates = [500_000, 1_000_000, 10_000_000];

type Contender<'a> = Box<dyn Fn() -> Pin<Box<dyn Future<Output = Result<Spell>> + 'a>> + 'a>;

/// `$subject.check(..)` under a load.
macro_rules! contender {
    ($redis:expr, $workload:expr, $pace:expr, $seconds:expr, $subject:expr, $check:expr) => {{
        let (redis, workload, subject, pace) = ($redis, $workload, Rc::clone(&$subject), $pace);
        let contender: Contender<'_> = Box::new(move || {
            let subject = Rc::clone(&subject);
            let check =
                async move |workload: &Workload, pick| $check(&subject, workload, pick).await;
            Box::pin(drive(redis, workload, pace, $seconds, check))
        });
        contender
    }};
}

/// Each contender's spells, taken in turns after one to warm up.
async fn race(contenders: &[&Contender<'_>]) -> Result<Vec<Vec<Spell>>> {
    let mut spells: Vec<Vec<Spell>> = contenders.iter().map(|_| Vec::new()).collect();
    for round in 0..=rounds() {
        for (contender, spells) in contenders.iter().zip(&mut spells) {
            spells.extend(Some(contender().await?).filter(|_| round > 0));
        }
    }
    Ok(spells)
}

fn each(spells: &[Spell], figure: impl Fn(&Spell) -> f64) -> Samples {
    Samples(spells.iter().map(figure).collect())
}

/// A figure says nothing unless the checks behind it were really decided, and admitted.
fn ensure_honest(ours: &Ours, spells: &[Spell]) -> Result<()> {
    let (checks, admitted) =
        spells.iter().fold((0.0, 0.0), |(c, a), it| (c + it.checks, a + it.admitted));
    ensure!(admitted >= checks * 0.999, "only {admitted} of {checks} checks were admitted");
    ensure!(
        ours.degraded.get() as f64 <= checks * 0.01,
        "{} checks were degraded",
        ours.degraded.get()
    );
    Ok(())
}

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
        (
            "tower-rate-tier, the key's limit alone",
            contender!(redis, workload, Pace::Flat, SECONDS, tiers, Tiers::check_key),
        ),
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
    for ((name, _), spells) in field.iter().zip(&spells).skip(1) {
        rate.print_rate(
            &work,
            "k/s",
            (name, &each(spells, Spell::thousands_a_second)),
            AtLeast(20.0),
        );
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

async fn any_of(fleet: &[Ours], workload: &Workload, pick: usize) -> bool {
    fleet[rand::random_range(..fleet.len())].check(workload, pick).await
}

/// Thirty limiters that get `a_second` requests between them. Only `busy` of them are sent their
/// share, since one core cannot do the work of thirty.
async fn thirty(subjects: usize, a_second: f64, busy: usize) -> Result<()> {
    let (redis, workload) = (&Redis::cluster(3).await?, &Workload::new(subjects, Spread::Uniform));
    let mut fleet = Ours::fleet(redis, &Ours::policy(USUAL, false), 30).await?;
    let _idle = fleet.split_off(busy);
    let fleet = Rc::new(fleet);
    let textbook = Rc::new(Textbook::connect(&redis.url(), true, USUAL).await?);
    let a_second_here = a_second * busy as f64 / 30.0;
    // The textbook could not keep up with more.
    let [pace, their_pace] = [a_second_here, a_second_here.min(33_333.0)].map(Pace::PerSecond);
    // Until each instance has met each key.
    contender!(redis, workload, pace, 15.0, fleet, any_of)().await?;
    let [mut waits, mut cpu, mut theirs, mut admitted, mut calls] = <[Samples; 5]>::default();
    for _ in 0..rounds() {
        fleet.iter().for_each(|ours| ours.waited.set(0));
        let before = store_calls(redis).await?;
        let spell = contender!(redis, workload, pace, 5.0, fleet, any_of)().await?;
        calls.push((store_calls(redis).await? - before) / spell.checks);
        waits.push(
            fleet.iter().map(|ours| ours.waited.get()).sum::<u64>() as f64 * 100.0 / spell.checks,
        );
        admitted.push(spell.admitted * 100.0 / spell.checks);
        cpu.push(spell.redis_micros_each());
        theirs.push(
            contender!(redis, workload, their_pace, 2.0, textbook, Textbook::check)()
                .await?
                .redis_micros_each(),
        );
    }
    let work =
        format!("Thirty limiters, {subjects} keys, {a_second} requests/s, {busy} sent their share");
    waits.print(&format!("{work}: checks that wait"), "%", AtMost(5.0));
    calls.print(&format!("{work}: store calls a check"), "", Target::None);
    admitted.print(&format!("{work}: admitted"), "%", AtLeast(100.0));
    cpu.print_cost(
        &format!("{work}: Redis CPU a check"),
        "µs",
        ("textbook script", &theirs),
        AtLeast(3.0),
    );
    Ok(())
}

/// How often the bucket script has run: it calls `MGET` once.
async fn store_calls(redis: &Redis) -> Result<f64> {
    let mut calls = 0.0;
    for node in redis.nodes() {
        calls += node.calls("mget").await? as f64;
    }
    Ok(calls)
}

async fn flood(instances: u32, limit: u32) -> Result<()> {
    let (redis, workload) = (&Redis::cluster(3).await?, &Workload::new(1, Spread::Uniform));
    let policy = format!(
        "[identity]\ntenant = 'code'\n[[limit]]\nname = 't'\nper = ['tenant']\nrate = '{limit}/s'"
    );
    let fleet = Rc::new(Ours::fleet(redis, &policy, instances).await?);
    let (mut served, mut each_call) = <(Samples, Samples)>::default();
    for _ in 0..rounds() {
        let before = store_calls(redis).await?;
        let spell = contender!(
            redis,
            workload,
            Pace::PerSecond(f64::from(limit) * 100.0),
            4.0,
            fleet,
            any_of
        )()
        .await?;
        served.push(spell.admitted * 100.0 / (f64::from(limit) * (1.0 + spell.seconds)));
        each_call.push(spell.checks / (store_calls(redis).await? - before));
    }
    let work = format!("A tenant at 100 times its {limit}/s, {instances} instances");
    served.print(&format!("{work}: gets of its limit"), "%", AtLeast(95.0));
    each_call.print(&format!("{work}: requests a store call"), "", AtLeast(100.0));
    Ok(())
}

async fn bytes(redis: &Redis, shape: &str) -> Result<()> {
    let workload = Workload::of(100_000, 0..100_000);
    let ours =
        Ours::alone(redis, "[[limit]]\nname = 'key'\nper = ['api_key']\nrate = '10/hour'").await?;
    let before = total(redis, "used_memory").await?;
    for picks in (0..100_000).collect::<Vec<_>>().chunks(200) {
        futures_util::future::join_all(picks.iter().map(|pick| ours.check(&workload, *pick))).await;
    }
    // Redis frees its smaller tables in the background.
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    let each = (total(redis, "used_memory").await? - before) / 100_000.0;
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
        "thirty" => thirty(2_000, 20_000.0, 30),
        "1m" => thirty(100_000, 1e6, 4),
        "5m" => thirty(100_000, 5e6, 1),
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

//! Three instances on a cluster that is broken at random: `cargo run --release --example soak`.
//!
//! A checker that knows only the policy and the answers holds the fleet to its promises, and the
//! run fails if it breaks one, or if memory, tasks or connections grow.

mod chaos;
mod checker;
mod footprint;

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::Parser;
use futures_util::future::join_all;
use rand::{SeedableRng, rngs::SmallRng};
use ratelimit_core::{Identity, Limiter, Limits, Policy};
use ratelimit_testbed::{drill::Fleet, fixture::Setup};

use crate::{
    chaos::{Chaos, PolicyFile},
    checker::{Checker, Tick},
    footprint::{Memory, Rest},
};

const SECOND: Duration = Duration::from_secs(1);
/// Small, so that the tables are full within the first minutes.
const VIEWS: usize = 5_000;

/// Breaks a local cluster at random under steady traffic, and checks what was admitted.
#[derive(Parser)]
#[command(name = "soak")]
struct Flags {
    /// How long to run; the memory check suits the default, as tables and history fill for an hour
    #[arg(long, default_value = "20min", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Picks the faults [default: at random]
    #[arg(long)]
    seed: Option<u64>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Flags { duration, seed } = Flags::parse();
    let seed = seed.unwrap_or_else(rand::random);
    println!("seed {seed}");
    // A node that came back empty would hide both lost and doubled charges.
    let durable = Setup::cluster(3).replicas().config("appendonly yes").config("appendfsync no");
    let redis = durable.start().await?;
    let file = PolicyFile::new()?;
    let policy = Policy::from_file(file.path())?;
    let build = |store| Limiter::builder(policy.clone()).store(store).capacity(VIEWS).build();
    let fleet = Fleet::start_with(&redis.url(), 3, build).await?;
    let primaries = &redis.nodes()[..3];
    let attackers: Vec<_> =
        primaries.iter().flat_map(|n| fleet.keys_on(n, "attacker", 2)).collect();

    let rest_before = Rest::measure(&redis).await?;
    let (checker, began) = (RefCell::new(Checker::new(PolicyFile::FIRST_RATE)), Instant::now());
    let rng = SmallRng::seed_from_u64(seed);
    let chaos = Chaos { redis: &redis, fleet: &fleet, file, checker: &checker, rng, began };
    let samples = tokio::select! {
        samples = chaos.run(duration, &attackers) => samples?,
        never = send(&fleet, &attackers, &checker) => never,
    };

    let rest_after = Rest::measure(&redis).await?;
    join_all(fleet.limiters().iter().map(Limiter::shutdown)).await;
    let usage = fleet.limiter(0).usage(&metered(), Limits::Named("meter")).await?;
    let charged = usage.limits().map(|limit| limit.quota - limit.remaining).sum();
    let held = checker.into_inner().conclude(charged);
    let flat = Memory::stayed_flat(&samples);
    let again = format!("--seed {seed} repeats the faults");
    ensure!(held, "a promise was broken; {again}");
    ensure!(flat, "memory grew; {again}");
    ensure!(!rest_after.exceeds(&rest_before), "tasks or connections were left behind; {again}");
    Ok(())
}

fn metered() -> Identity {
    Identity::new().user("metered")
}

/// Sends a second of traffic at a time, for ever, and hands each second's answers to the checker.
async fn send(fleet: &Fleet, attackers: &[String], checker: &RefCell<Checker>) -> ! {
    let key = |name: &str| Identity::new().api_key(name);
    // Half of the customers' requests come from regulars, and half from keys never seen again.
    let customer = |nth: usize| match nth % 2 {
        0 => key(&format!("regular-{}", rand::random_range(0..20))),
        _ => key(&format!("visitor-{}", rand::random::<u64>())),
    };
    let mut ticks = tokio::time::interval(SECOND);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let began = ticks.tick().await.into_std();
        let attack = async |name: &String| fleet.drive(300.0, SECOND, |_| key(name)).await;
        let (attacks, customers, metered) = tokio::join!(
            join_all(attackers.iter().map(attack)),
            fleet.drive(200.0, SECOND, customer),
            fleet.drive(20.0, SECOND, |_| metered()),
        );
        checker.borrow_mut().judge(Tick { began, attacks, customers, metered });
    }
}

//! A shard dies while three attacks begin: `cargo run --release --example incident`.
//!
//! It prints a line a second, and fails if a customer was refused, an attacker got more than three
//! times its limit, or a healthy shard miscounted.

mod crowds;

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;
use futures_util::future::join_all;
use ratelimit_testbed::{
    drill::{Fleet, Record},
    fixture::{Redis, Setup},
};

use crate::crowds::{Crowd, crowds};

const SECOND: Duration = Duration::from_secs(1);
const CALM_SECONDS: u32 = 3;
const SECONDS_AFTER: u32 = 5;

/// Replays the loss of a shard under attack, on a real local cluster.
#[derive(Parser)]
#[command(name = "incident")]
struct Flags {
    /// Limiters in the fleet
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=100))]
    instances: u16,
    /// Primaries in the cluster, each with a replica
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u16).range(3..=32))]
    shards: u16,
    /// Seconds until the replica is promoted
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(3..=600))]
    outage: u32,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Flags { instances, shards, outage } = Flags::parse();
    println!("{instances} instances, {shards} shards. Columns show admitted / refused.\n");
    let redis = Setup::cluster(shards.into()).replicas().manual_failover().start().await?;
    let fleet = Fleet::start(&redis.url(), instances.into(), include_str!("limits.toml")).await?;
    let crowds = crowds(&fleet, redis.node(0));
    let names: String = crowds.iter().map(|crowd| format!("{:>15}", crowd.name)).collect();
    println!("  s{names}   p99 ms   max ms  degraded shards");

    let (dies, promoted) = (CALM_SECONDS, CALM_SECONDS + outage);
    let mut totals = vec![Record::default(); crowds.len()];
    let (mut ticks, mut miscounts) = (tokio::time::interval(SECOND), 0);
    for second in 0..promoted + SECONDS_AFTER {
        ticks.tick().await;
        let active = if second < dies { &crowds[..1] } else { &crowds[..] };
        let send = async |crowd: &Crowd| {
            fleet.drive(crowd.per_second, SECOND, |_| (crowd.request)()).await
        };
        let event = async {
            if second == dies {
                redis.node(0).kill().await.map(|()| "a primary dies; the attacks begin")
            } else if second == promoted {
                redis.promote(redis.partner(0)).await.map(|()| "its replica is promoted")
            } else if second == promoted - 1 {
                miscounts = miscounting_shards(&fleet, &redis, shards.into()).await;
                Ok("the healthy shards are checked")
            } else {
                Ok("")
            }
        };
        let (records, event) = tokio::join!(join_all(active.iter().map(send)), event);
        print_second(second, &records, fleet.degraded_shards(), event?);
        totals.iter_mut().zip(records).for_each(|(total, record)| total.0.extend(record.0));
    }

    println!();
    let mut passed = miscounts == 0 && fleet.degraded_shards() == 0;
    for (crowd, total) in crowds.iter().zip(&totals) {
        passed &= summarize(crowd, total);
    }
    println!("healthy shards: {} of {} exact", usize::from(shards) - 1 - miscounts, shards - 1);
    ensure!(passed, "the limits did not hold");
    Ok(())
}

/// Races the whole fleet for five logins on each healthy shard.
async fn miscounting_shards(fleet: &Fleet, redis: &Redis, shards: usize) -> usize {
    let race = async |node| fleet.race("login", &fleet.key_on(node, "login"), 50).await;
    let races = join_all(redis.nodes()[1..shards].iter().map(race)).await;
    races.iter().filter(|race| race.admitted() != 5 || race.degraded() > 0).count()
}

fn print_second(second: u32, records: &[Record], degraded_shards: usize, event: &str) {
    let column = |record: &Record| format!("{} / {}", record.admitted(), record.refused());
    let columns: String = records.iter().map(|record| format!("{:>15}", column(record))).collect();
    let all = Record(records.iter().flat_map(|record| record.0.clone()).collect());
    let [p99, max] = [0.99, 1.0].map(|part| all.latency(part).as_secs_f64() * 1000.0);
    let line =
        format!("{second:>3}{columns:<60}{p99:>9.2}{max:>9.2}  {degraded_shards:<2} {event}");
    println!("{}", line.trim_end());
}

/// Prints how a crowd fared, and says whether that is as promised.
fn summarize(crowd: &Crowd, total: &Record) -> bool {
    let Crowd { name, limit, .. } = crowd;
    let Some(limit) = limit else {
        let (refused, all) = (total.refused(), total.0.len());
        let (p99, max) = (total.latency(0.99), total.latency(1.0));
        println!("{name}: {refused} of {all} refused; p99 {p99:.2?}, slowest {max:.2?}");
        return refused == 0;
    };
    // A bucket starts with one second's worth.
    let times = total.admitted() as f64 / (limit * (total.seconds() + 1.0));
    println!("{name}: got {times:.2} times its limit");
    times <= 3.0
}

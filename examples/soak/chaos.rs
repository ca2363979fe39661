//! One fault after another.

use std::{
    cell::RefCell,
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::Result;
use rand::{Rng, rngs::SmallRng, seq::IndexedRandom};
use ratelimit_redis::slot;
use ratelimit_testbed::{
    drill::{Fleet, tag_of},
    fixture::{Redis, wait_until},
};
use tempfile::TempDir;
use tokio::time::sleep;

use crate::{checker::Checker, footprint::Memory};

/// The policy, which the instances reload.
pub struct PolicyFile(TempDir);

impl PolicyFile {
    pub const FIRST_RATE: u32 = 100;

    pub fn new() -> Result<Self> {
        let file = Self(TempDir::new()?);
        file.save(Self::FIRST_RATE)?;
        Ok(file)
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().join("limits.toml")
    }

    fn save(&self, rate: u32) -> Result<()> {
        let policy = include_str!("limits.toml").replace("100/s", &format!("{rate}/s"));
        Ok(fs::write(self.path(), policy)?)
    }
}

pub struct Chaos<'a> {
    pub redis: &'a Redis,
    pub fleet: &'a Fleet,
    pub file: PolicyFile,
    pub checker: &'a RefCell<Checker>,
    pub rng: SmallRng,
    pub began: Instant,
}

impl Chaos<'_> {
    /// Returns the memory in use after each fault.
    pub async fn run(mut self, duration: Duration, attackers: &[String]) -> Result<Vec<Memory>> {
        let slots: Vec<_> = attackers.iter().map(|key| slot(tag_of(key))).collect();
        let mut samples = Vec::new();
        while self.began.elapsed() < duration {
            let slot = slots[self.rng.random_range(0..slots.len())];
            let what = match self.rng.random_range(0..4) {
                0 => self.lose_primary(slot, false).await?,
                1 => self.lose_primary(slot, true).await?,
                2 => self.reshard(slot).await?,
                _ => self.change_policy().await?,
            };
            sleep(Duration::from_secs(self.rng.random_range(4..16))).await;
            let memory = Memory::measure(self.redis).await?;
            println!("{:>5} s  {what:<40} {memory}", self.began.elapsed().as_secs());
            samples.push(memory);
        }
        Ok(samples)
    }

    /// Some losses are over before the cluster has failed over, and some are not.
    async fn lose_primary(&mut self, slot: u16, frozen: bool) -> Result<String> {
        let index = self.redis.owner_of(slot).await?;
        let (node, span) = (self.redis.node(index), self.rng.random_range(200..8000));
        self.checker.borrow_mut().outage(true);
        if frozen {
            node.freeze().await?
        } else {
            node.kill().await?
        }
        sleep(Duration::from_millis(span)).await;
        if frozen {
            node.thaw().await?
        } else {
            node.restart().await?
        }
        // A node that is back has yet to hear whether it was replaced.
        sleep(Duration::from_secs(2)).await;
        self.redis.wait_until_whole().await?;
        for node in [node, self.redis.partner(index)] {
            let settled = || async {
                let info: String = node.run("INFO replication").await?;
                Ok(info.contains("state=online") || info.contains("master_link_status:up"))
            };
            wait_until("the shard has a replica in step", settled).await?;
        }
        self.fleet.wait_until_well().await?;
        self.checker.borrow_mut().outage(false);
        Ok(format!("node {index} {} for {span} ms", if frozen { "frozen" } else { "killed" }))
    }

    async fn reshard(&mut self, slot: u16) -> Result<String> {
        let from = self.redis.owner_of(slot).await?;
        // No tag has these slots, so each stays with the shard that it began on.
        let mut others = Vec::new();
        for anchor in [0, 8192, 16383] {
            others.push(self.redis.owner_of(anchor).await?);
        }
        others.retain(|&primary| primary != from);
        let to = others.choose(&mut self.rng).copied().unwrap_or(from);
        let migration = self.redis.begin_migration(slot, to).await?;
        for _ in 0..4 {
            sleep(Duration::from_millis(500)).await;
            migration.move_keys(1).await?;
        }
        migration.finish().await?;
        Ok(format!("slot {slot} moved from node {from} to {to}"))
    }

    async fn change_policy(&mut self) -> Result<String> {
        let rate = 10 * self.rng.random_range(6..=15);
        self.checker.borrow_mut().rate_changes(rate);
        self.file.save(rate)?;
        Ok(format!("limit set to {rate}/s"))
    }
}

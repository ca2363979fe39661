//! The other ways to limit on Redis, each set up as well as its documentation allows.

use std::{process::Stdio, sync::Arc, time::Duration};

use anyhow::Result;
use fred::prelude::*;
use ratelimit_benches::load::Spread;
use tower_rate_tier::{Quota, RateTier, RedisStorage};

use crate::{
    SECONDS,
    workload::{Rates, Spell, Workload},
};

/// The script that most articles give: one call a check, a hash for each token bucket.
const TEXTBOOK: &str = "
local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
local left = {}
for i, key in ipairs(KEYS) do
  local rate = tonumber(ARGV[i])
  local state = redis.call('HMGET', key, 'tokens', 'at')
  left[i] = math.min(rate, (tonumber(state[1]) or rate) + (now - (tonumber(state[2]) or now)) * rate / 1000)
  if left[i] < 1 then return 0 end
end
for i, key in ipairs(KEYS) do
  redis.call('HSET', key, 'tokens', left[i] - 1, 'at', now)
  redis.call('PEXPIRE', key, 1000)
end
return 1
";

pub struct Textbook {
    client: Client,
    script: String,
    rates: Rates,
    is_cluster: bool,
}

impl Textbook {
    pub async fn connect(url: &str, is_cluster: bool, rates: Rates) -> Result<Self> {
        let config =
            if is_cluster { Config::from_url_clustered(url) } else { Config::from_url(url) };
        let mut builder = Builder::from_config(config?);
        let client = builder.with_connection_config(|it| it.tcp.nodelay = Some(true)).build()?;
        client.init().await?;
        let script = match is_cluster {
            true => client.script_load_cluster(TEXTBOOK).await?,
            false => client.script_load(TEXTBOOK).await?,
        };
        Ok(Self { client, script, rates, is_cluster })
    }

    /// A cluster cannot hold a true global bucket in one call, so there each tenant gets a copy.
    /// That saves the textbook a call that it would really need.
    pub async fn check(&self, workload: &Workload, pick: usize) -> bool {
        let (key, tenant) = workload.subject(pick);
        let global = if self.is_cluster { format!("{{{tenant}}}all") } else { "all".to_owned() };
        let keys = vec![format!("{{{tenant}}}{key}"), format!("{{{tenant}}}"), global];
        let reply = self.client.evalsha::<i64, _, _, _>(&*self.script, keys, self.rates.to_vec());
        reply.await.expect("Redis answers") == 1
    }
}

/// tower-rate-tier decides one bucket a call, so each limit is a tier of its own.
pub struct Tiers(RateTier);

impl Tiers {
    pub async fn connect(url: &str, [key, tenant, all]: Rates) -> Result<Self> {
        let connection = redis::Client::open(url)?.get_connection_manager().await?;
        let storage =
            RedisStorage::new(connection).plain_user_ids().timeout(Duration::from_secs(5));
        let tiers = RateTier::builder()
            .tier("key", Quota::per_second(key))
            .tier("tenant", Quota::per_second(tenant))
            .tier("all", Quota::per_second(all));
        Ok(Self(tiers.storage(Arc::new(storage)).build()))
    }

    async fn admits(&self, subject: &str, tier: &str) -> bool {
        self.0.check(subject, tier, 1).await.expect("Redis answers").is_ok()
    }

    /// All three at once, which is its fastest way, though a refusal then charges the others.
    pub async fn check(&self, workload: &Workload, pick: usize) -> bool {
        let (key, tenant) = workload.subject(pick);
        let limits = [(key, "key"), (tenant, "tenant"), ("all", "all")];
        let [key, tenant, all] = limits.map(|(subject, tier)| self.admits(subject, tier));
        tokio::join!(key, tenant, all) == (true, true, true)
    }

    pub async fn check_key(&self, workload: &Workload, pick: usize) -> bool {
        self.admits(workload.subject(pick).0, "key").await
    }
}

/// One spell of limitador, which runs as the `program` built from `benches/limitador`.
pub fn limitador(
    program: &str,
    url: &str,
    mode: &str,
    spread: Spread,
    rates: Rates,
) -> Result<Spell> {
    let mut command = std::process::Command::new(program);
    command.args([url, mode, &format!("{spread:?}"), &SECONDS.to_string()]);
    let output =
        command.args(rates.map(|rate| rate.to_string())).stderr(Stdio::inherit()).output()?;
    let checks = String::from_utf8(output.stdout)?.trim().parse()?;
    Ok(Spell { checks, seconds: SECONDS, ..Spell::default() })
}

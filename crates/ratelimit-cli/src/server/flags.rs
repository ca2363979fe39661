//! The flags of a server, and the limiter that they describe.

use std::{fmt, path::PathBuf};

use anyhow::Result;
use clap::{Args, builder::BoolishValueParser};
use tower_ratelimit::{Limiter, Policy, RedisStore};

/// The flags that every server has. Each can also be set in the environment.
#[derive(Args, Clone)]
#[group(id = "server")]
pub struct Flags {
    /// The policy, which is reloaded whenever the file changes
    #[arg(long, env = "RATELIMIT_POLICY", value_name = "FILE")]
    pub policy: PathBuf,
    /// Share counters through this Redis, such as redis://127.0.0.1:6379 [default: in memory]
    #[arg(long, env = "RATELIMIT_REDIS", value_name = "URL", hide_env_values = true)]
    redis: Option<String>,
    /// What keys in Redis start with; instances with the same prefix are one fleet [default: rl]
    #[arg(long, env = "RATELIMIT_PREFIX", value_name = "NAME")]
    prefix: Option<String>,
    /// Where the API listens
    #[arg(long, env = "RATELIMIT_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:3000")]
    pub(super) listen: String,
    /// Where the admin API, the metrics and the dashboard listen [default: 127.0.0.1:3001, or a
    /// free port if that is taken]
    #[arg(long, env = "RATELIMIT_ADMIN_LISTEN", value_name = "ADDR")]
    pub(super) admin_listen: Option<String>,
    /// Let the admin API own the policy; the file only seeds a store that has none
    #[arg(long, env = "RATELIMIT_MANAGED", value_parser = BoolishValueParser::new())]
    managed: bool,
}

impl Flags {
    /// A limiter that has the fleet's rules, unless the store could not be reached.
    pub(super) async fn limiter(&self) -> Result<Limiter> {
        let mut builder = Limiter::builder(Policy::from_file(&self.policy)?).managed(self.managed);
        if let Some(url) = &self.redis {
            let mut store = RedisStore::builder(url);
            if let Some(prefix) = &self.prefix {
                store = store.prefix(prefix);
            }
            builder = builder.store(store.connect().await?);
        }
        let limiter = builder.build();
        limiter.ready().await;
        Ok(limiter)
    }
}

/// Leaves the Redis URL out, since it may hold a password.
impl fmt::Debug for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flags").field("policy", &self.policy).finish_non_exhaustive()
    }
}

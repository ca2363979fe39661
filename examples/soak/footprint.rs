//! What the fleet holds on to.

use std::{fmt, time::Duration};

use anyhow::Result;
use ratelimit_testbed::{drill::resident_bytes, fixture::Redis};
use tokio::{runtime::Handle, time::sleep};

/// Memory under traffic, in megabytes.
pub struct Memory {
    /// None where the system does not tell.
    own: Option<f64>,
    in_redis: f64,
}

impl Memory {
    pub async fn measure(redis: &Redis) -> Result<Self> {
        let own = resident_bytes().map(|bytes| bytes as f64 / 1e6);
        Ok(Self { own, in_redis: redis.total("used_memory").await? / 1e6 })
    }

    /// Compares the last quarter of the run with the second, when the tables have filled.
    pub fn stayed_flat(samples: &[Self]) -> bool {
        let quarter = samples.len() / 4;
        let mean = |part: &[Self]| Self {
            own: part.iter().map(|it| Some(it.own? / quarter as f64)).sum(),
            in_redis: part.iter().map(|it| it.in_redis / quarter as f64).sum(),
        };
        let early = mean(&samples[quarter..2 * quarter]);
        let late = mean(&samples[samples.len() - quarter..]);
        println!("second quarter: {early}\nlast quarter:   {late}");
        let is_flat = |(early, late): (f64, f64)| late <= 1.15 * early;
        let own_is_flat = early.own.zip(late.own).is_none_or(is_flat);
        quarter > 0 && own_is_flat && is_flat((early.in_redis, late.in_redis))
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1} MB here, {:.1} MB in Redis", self.own.unwrap_or(f64::NAN), self.in_redis)
    }
}

/// What is left when there is no traffic. Under traffic, tasks come and go with the requests.
pub struct Rest {
    tasks: usize,
    connections: usize,
}

impl Rest {
    pub async fn measure(redis: &Redis) -> Result<Self> {
        let mut least = Self { tasks: usize::MAX, connections: usize::MAX };
        for _ in 0..10 {
            sleep(Duration::from_millis(500)).await;
            least.tasks = least.tasks.min(Handle::current().metrics().num_alive_tasks());
            let connections = redis.total("connected_clients").await? as usize;
            least.connections = least.connections.min(connections);
        }
        println!("at rest: {} tasks, {} connections", least.tasks, least.connections);
        Ok(least)
    }

    pub fn exceeds(&self, other: &Self) -> bool {
        self.tasks > other.tasks || self.connections > other.connections
    }
}

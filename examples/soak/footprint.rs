//! What the fleet holds on to.

use std::{fmt, time::Duration};

use anyhow::Result;
use peak_alloc::PeakAlloc;
use ratelimit_testbed::{drill::resident_bytes, fixture::Redis};
use tokio::{runtime::Handle, time::sleep};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// Memory under traffic, in megabytes.
pub struct Memory {
    /// Allocated and not freed. A leak shows here.
    in_use: f64,
    /// Only shown, since it holds what the allocator keeps for later. NaN where it is not known.
    resident: f64,
    in_redis: f64,
}

impl Memory {
    pub async fn measure(redis: &Redis) -> Result<Self> {
        Ok(Self {
            in_use: HEAP.current_usage() as f64 / 1e6,
            resident: resident_bytes().map_or(f64::NAN, |bytes| bytes as f64 / 1e6),
            in_redis: redis.total("used_memory").await? / 1e6,
        })
    }

    fn mean(samples: &[Self]) -> Self {
        let mean =
            |of: fn(&Self) -> f64| samples.iter().map(of).sum::<f64>() / samples.len() as f64;
        Self {
            in_use: mean(|it| it.in_use),
            resident: mean(|it| it.resident),
            in_redis: mean(|it| it.in_redis),
        }
    }

    /// Compares the last quarter of the run with the second, when the views have filled. The margin
    /// is for the top talkers, whose history grows for an hour.
    pub fn stayed_flat(samples: &[Self]) -> bool {
        let quarter = samples.len() / 4;
        let early = Self::mean(&samples[quarter..2 * quarter]);
        let late = Self::mean(&samples[samples.len() - quarter..]);
        println!("second quarter: {early}\nlast quarter:   {late}");
        let is_flat = |of: fn(&Self) -> f64| of(&late) <= 1.15 * of(&early);
        quarter > 0 && is_flat(|it| it.in_use) && is_flat(|it| it.in_redis)
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { in_use, resident, in_redis } = self;
        write!(f, "{in_use:.2} MB in use, {resident:.1} resident, {in_redis:.1} in Redis")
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

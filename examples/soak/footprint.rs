//! What the fleet holds on to.

use std::{fmt, time::Duration};

use anyhow::Result;
use ratelimit_testbed::{drill::resident_bytes, fixture::Redis};
use tokio::{runtime::Handle, time::sleep};

const MEASURES: [&str; 4] = ["MB", "tasks", "connections", "MB in Redis"];

pub struct Footprint([f64; MEASURES.len()]);

impl Footprint {
    pub async fn measure(redis: &Redis) -> Result<Self> {
        let (mut connections, mut stored) = (0.0, 0.0);
        for node in redis.nodes() {
            connections += node.stat("connected_clients").await?;
            stored += node.stat("used_memory").await?;
        }
        // Tasks come and go with requests; it is the floor that a leak would raise.
        let mut tasks = f64::INFINITY;
        for _ in 0..50 {
            tasks = tasks.min(Handle::current().metrics().num_alive_tasks() as f64);
            sleep(Duration::from_millis(20)).await;
        }
        let resident = resident_bytes().map_or(f64::NAN, |bytes| bytes as f64);
        Ok(Self([resident / 1e6, tasks, connections, stored / 1e6]))
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().zip(MEASURES).try_for_each(|(value, unit)| write!(f, "{value:>6.0} {unit}"))
    }
}

/// Compares the last quarter of the run with the second, when the tables have filled.
pub fn stayed_flat(footprints: &[Footprint]) -> bool {
    let quarter = footprints.len() / 4;
    if quarter == 0 {
        println!("the run was too short to tell whether anything grows");
        return false;
    }
    let mut flat = true;
    for (index, unit) in MEASURES.into_iter().enumerate() {
        let mean =
            |part: &[Footprint]| part.iter().map(|f| f.0[index]).sum::<f64>() / quarter as f64;
        let early = mean(&footprints[quarter..2 * quarter]);
        let late = mean(&footprints[footprints.len() - quarter..]);
        println!("{unit}: {early:.1} in the second quarter, {late:.1} in the last");
        flat &= late.is_nan() || late <= 1.15 * early;
    }
    flat
}

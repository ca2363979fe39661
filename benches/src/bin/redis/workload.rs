//! Three limits, and the two ways of driving them: as fast as they go, and at a set pace.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::Result;
use cpu_time::ProcessTime;
use ratelimit_benches::{
    Samples,
    load::{Spread, TASKS, TENANTS, keys},
};
use ratelimit_core::{DecidedBy, Identity, Limiter, Policy};
use ratelimit_redis::RedisStore;
use ratelimit_testbed::fixture::{Redis, wait_until};
use tokio::task::{spawn_local, yield_now};

/// Requests a second for each key, for each tenant, and in all.
pub type Rates = [u32; 3];

/// Requests in the order of their arrival: a key, and the place of its tenant.
pub struct Workload {
    requests: Vec<(String, usize)>,
    tenants: Vec<String>,
    next: Cell<usize>,
}

impl Workload {
    pub fn new(subjects: usize, spread: Spread) -> Rc<Self> {
        Self::of(subjects, spread.picks(subjects, 1 << 21, 1))
    }

    pub fn of(subjects: usize, picks: impl IntoIterator<Item = usize>) -> Rc<Self> {
        let (keys, tenants) = (keys(subjects), (0..TENANTS).map(|n| format!("tenant-{n}")));
        let requests = picks.into_iter().map(|pick| (keys[pick].clone(), pick % TENANTS));
        Rc::new(Self { requests: requests.collect(), tenants: tenants.collect(), next: 0.into() })
    }

    pub fn subject(&self, pick: usize) -> (&str, &str) {
        let (key, tenant) = &self.requests[pick];
        (key, &self.tenants[*tenant])
    }

    fn pick(&self) -> usize {
        let next = self.next.get() + 1;
        self.next.replace(if next < self.requests.len() { next } else { 0 })
    }
}

/// One of our limiters, and how its checks were decided.
pub struct Ours {
    pub limiter: Limiter,
    pub waited: Cell<u64>,
    pub degraded: Cell<u64>,
}

impl Ours {
    pub fn policy([key, tenant, all]: Rates, exact: bool) -> String {
        let limits = [("key", "'api_key'", key), ("tenant", "'tenant'", tenant), ("all", "", all)];
        let limit = |(name, per, rate)| {
            format!(
                "[[limit]]\nname = '{name}'\nper = [{per}]\nrate = '{rate}/s'\nexact = {exact}\n"
            )
        };
        "[identity]\ntenant = 'code'\n".to_owned() + &limits.map(limit).concat()
    }

    /// A fleet that has counted itself.
    pub async fn fleet(redis: &Redis, policy: &str, size: u32) -> Result<Vec<Self>> {
        let (prefix, mut fleet) = (format!("{:02x}", rand::random::<u8>()), Vec::new());
        for _ in 0..size {
            let store = RedisStore::builder(redis.url()).prefix(&prefix).connect().await?;
            let limiter = Limiter::builder(Policy::from_toml(policy)?).store(store).build();
            fleet.push(Self { limiter, waited: 0.into(), degraded: 0.into() });
        }
        let is_counted = |ours: &Self| {
            let health = ours.limiter.health();
            health.takes_credit && health.instances == Some(size)
        };
        wait_until("the fleet has counted itself", || async { Ok(fleet.iter().all(is_counted)) })
            .await?;
        Ok(fleet)
    }

    pub async fn alone(redis: &Redis, policy: &str) -> Result<Rc<Self>> {
        Ok(Rc::new(Self::fleet(redis, policy, 1).await?.remove(0)))
    }

    pub async fn check(&self, workload: &Workload, pick: usize) -> bool {
        let (key, tenant) = workload.subject(pick);
        let decision = self.limiter.check(&Identity::new().api_key(key).tenant(tenant), 1).await;
        match decision.decided_by() {
            DecidedBy::Store => self.waited.update(|count| count + 1),
            DecidedBy::Degraded => self.degraded.update(|count| count + 1),
            _ => {}
        }
        decision.is_allowed()
    }
}

/// What one spell of load did.
#[derive(Debug, Default)]
pub struct Spell {
    pub checks: f64,
    pub admitted: f64,
    pub seconds: f64,
    pub redis_seconds: f64,
    /// The CPU time of this process: the limiters and the load.
    pub own_seconds: f64,
    /// Milliseconds, of paced checks only.
    pub latencies: Samples,
}

impl Spell {
    pub fn thousands_a_second(&self) -> f64 {
        self.checks / self.seconds / 1e3
    }

    pub fn redis_micros_each(&self) -> f64 {
        self.redis_seconds * 1e6 / self.checks
    }
}

async fn redis_seconds(redis: &Redis) -> Result<f64> {
    Ok(redis.total("used_cpu_user").await? + redis.total("used_cpu_sys").await?)
}

/// How fast to send.
#[derive(Debug, Clone, Copy)]
pub enum Pace {
    /// 256 tasks, each starting a check when its last has ended.
    Flat,
    /// So many a second, whether or not earlier ones have ended.
    PerSecond(f64),
}

pub async fn drive<C>(
    redis: &Redis,
    workload: &Rc<Workload>,
    pace: Pace,
    seconds: f64,
    check: C,
) -> Result<Spell>
where
    C: AsyncFn(&Workload, usize) -> bool + 'static,
{
    let (check, spell) = (Rc::new(check), Rc::new(RefCell::new(Spell::default())));
    let (cpu_before, began) = (redis_seconds(redis).await?, Instant::now());
    let own_cpu = ProcessTime::now();
    let start = |checks_a_turn: usize, until: f64| {
        let (workload, check, spell, queued) =
            (workload.clone(), check.clone(), spell.clone(), Instant::now());
        spawn_local(async move {
            loop {
                for _ in 0..checks_a_turn {
                    let is_admitted = check(&workload, workload.pick()).await;
                    let mut spell = spell.borrow_mut();
                    (spell.checks, spell.admitted) =
                        (spell.checks + 1.0, spell.admitted + f64::from(is_admitted));
                }
                if until == 0.0 {
                    return spell.borrow_mut().latencies.push(queued.elapsed().as_secs_f64() * 1e3);
                } else if began.elapsed().as_secs_f64() >= until {
                    return;
                }
                // A server's tasks give way between requests.
                yield_now().await;
            }
        })
    };
    let mut tasks = Vec::new();
    match pace {
        Pace::Flat => tasks.extend((0..TASKS).map(|_| start(8, seconds))),
        Pace::PerSecond(rate) => {
            let mut sent = 0.0;
            while began.elapsed().as_secs_f64() < seconds {
                tokio::time::sleep(Duration::from_micros(100)).await;
                tasks.retain(|task: &tokio::task::JoinHandle<()>| !task.is_finished());
                let due = (began.elapsed().as_secs_f64().min(seconds) * rate).floor();
                tasks.extend((sent as u64..due as u64).map(|_| start(1, 0.0)));
                sent = due;
            }
        }
    }
    for task in tasks {
        task.await?;
    }
    let seconds = began.elapsed().as_secs_f64();
    // What is settled later is part of the cost, and must not fall on the next contender.
    tokio::time::sleep(Duration::from_millis(1100)).await;
    let redis_seconds = redis_seconds(redis).await? - cpu_before;
    let own_seconds = own_cpu.elapsed().as_secs_f64();
    Ok(Spell { seconds, redis_seconds, own_seconds, ..spell.take() })
}

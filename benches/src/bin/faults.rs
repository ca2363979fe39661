//! How long checks take while Redis fails, and how soon they are exact again.
//!
//! Parts: `killed`, `frozen`, `slow`, `flood`, and `outage`, which lasts `BENCH_OUTAGE_SECONDS`
//! (30 unless set).

use std::time::{Duration, Instant};

use anyhow::Result;
use rand::random_range;
use ratelimit_benches::{Samples, Target, rounds, section, wanted};
use ratelimit_core::Identity;
use ratelimit_testbed::{
    drill::{Fleet, Record, resident_bytes},
    fixture::{Logs, Proxy, Redis, Setup},
};

/// The default timeouts. `exact` is asked by name, to tell when the store decides again.
const POLICY: &str = r#"
identity.tenant = "code"
limit = [
    { name = "key", per = ["api_key"], rate = "100/s" },
    { name = "tenant", per = ["tenant"], rate = "1000/s", if_missing = "skip" },
    { name = "exact", per = ["api_key"], rate = "1000/s", exact = true, routes = [] },
]
"#;
const INSTANCES: usize = 4;
const PER_SECOND: f64 = 5000.0;
const SECOND: Duration = Duration::from_secs(1);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    section("While Redis fails: four instances, 5,000 checks/s, 1,000 keys");
    for (part, frozen) in [("killed", false), ("frozen", true)] {
        for full_coverage in [false, true].into_iter().filter(|_| wanted(part)) {
            lost_primary(part, frozen, full_coverage).await?;
        }
    }
    if wanted("slow") {
        slow_replies().await?;
    }
    if wanted("flood") {
        flood().await?;
    }
    if wanted("outage") {
        long_outage().await?;
    }
    Ok(())
}

async fn customers(fleet: &Fleet, span: Duration) -> Record {
    let customer = |_| {
        let key = random_range(0..1000);
        Identity::new().api_key(format!("key-{key}")).tenant(format!("tenant-{}", key % 50))
    };
    fleet.drive(PER_SECOND, span, customer).await
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

/// With partial coverage the replica is promoted; with full coverage the node itself returns.
async fn lost_primary(part: &str, frozen: bool, full_coverage: bool) -> Result<()> {
    let [mut p99, mut slowest, mut refused, mut recovery] = <[Samples; 4]>::default();
    for _ in 0..rounds() {
        let setup = Setup::cluster(3).replicas().manual_failover();
        let redis = if full_coverage { setup.full_coverage() } else { setup }.start().await?;
        let (fleet, node) = (Fleet::start(&redis.url(), INSTANCES, POLICY).await?, redis.node(0));
        let probe = fleet.key_on(node, "probe");
        customers(&fleet, SECOND).await;
        let lose = async { if frozen { node.freeze().await } else { node.kill().await } };
        let (record, lost) = tokio::join!(customers(&fleet, 5 * SECOND), lose);
        lost?;
        p99.push(millis(record.latency(0.99)));
        slowest.push(millis(record.latency(1.0)));
        refused.push(record.refused() as f64);

        let mut began = Instant::now();
        if full_coverage {
            if frozen {
                node.thaw().await?
            } else {
                node.restart().await?
            }
            // Redis itself holds a returning primary back for a while.
            node.wait_for("CLUSTER INFO", "cluster_state:ok").await?;
            began = Instant::now();
        } else {
            redis.promote(redis.partner(0)).await?;
        }
        fleet.wait_until_exact("exact", &probe).await?;
        recovery.push(millis(began.elapsed()));
    }
    let (coverage, end) = if full_coverage { ("yes", "return") } else { ("no", "promotion") };
    let work = format!("A primary {part} for 5 s, full coverage `{coverage}`");
    p99.print(&format!("{work}: p99"), "ms", Target::AtMost(5.0));
    slowest.print(&format!("{work}: slowest"), "ms", Target::AtMost(100.0));
    refused.print(&format!("{work}: customers refused"), "", Target::AtMost(0.0));
    recovery.print(&format!("{work}: exact after the {end}"), "ms", Target::AtMost(2000.0));
    Ok(())
}

async fn slow_replies() -> Result<()> {
    let [mut before, mut after] = <[Samples; 2]>::default();
    for _ in 0..rounds() {
        let redis = Redis::standalone().await?;
        let proxy = Proxy::start(redis.node(0)).await?;
        let fleet = Fleet::start(&proxy.url(), INSTANCES, POLICY).await?;
        proxy.delay_replies(Duration::from_millis(200));
        // Ever-new keys that must ask, since customers with credit would not notice.
        let began = Instant::now();
        let mut slowest = Duration::ZERO;
        let is_open = |limiter: &ratelimit_core::Limiter| limiter.health().shards[0].degraded;
        while !fleet.limiters().iter().all(is_open) {
            let key = Identity::new().api_key(format!("{:?}", began.elapsed()));
            slowest = slowest.max(fleet.race("exact", &key, INSTANCES).await.latency(1.0));
        }
        before.push(millis(slowest));
        after.push(millis(customers(&fleet, 2 * SECOND).await.latency(1.0)));
    }
    let work = "Every reply 200 ms late: slowest check";
    before.print(&format!("{work} until the breaker opens"), "ms", Target::AtMost(100.0));
    after.print(&format!("{work} once it is open"), "ms", Target::AtMost(5.0));
    Ok(())
}

async fn flood() -> Result<()> {
    let redis = Redis::cluster(3).await?;
    let fleet = Fleet::start(&redis.url(), INSTANCES, POLICY).await?;
    let flooder = |nth| Identity::new().api_key(format!("flood-{}", nth % 21)).tenant("flood");
    customers(&fleet, 3 * SECOND).await;
    let [mut calm, mut flooded] = <[Samples; 2]>::default();
    for _ in 0..rounds() {
        calm.push(1000.0 * millis(customers(&fleet, 3 * SECOND).await.latency(0.99)));
        let flood = fleet.drive(24_000.0, 3 * SECOND, flooder);
        let (record, _) = tokio::join!(customers(&fleet, 3 * SECOND), flood);
        flooded.push(1000.0 * millis(record.latency(0.99)));
    }
    let work = "Other tenants' p99 while one sends 240 times its usual rate";
    flooded.print_cost(work, "µs", ("calm", &calm), Target::AtLeast(0.83));
    Ok(())
}

async fn long_outage() -> Result<()> {
    let seconds = std::env::var("BENCH_OUTAGE_SECONDS").map_or(Ok(30), |text| text.parse())?;
    let redis = Redis::standalone().await?;
    let fleet = Fleet::start(&redis.url(), 1, POLICY).await?;
    let logs = Logs::capture("info".parse()?);
    redis.node(0).kill().await?;
    let visitor = |_| Identity::new().api_key(rand::random::<u128>().to_le_bytes());
    let megabytes = || Samples(vec![resident_bytes().unwrap_or(0) as f64 / 1e6]);

    // Memory grows until the table of views is full, which these fill three times over.
    for _ in 0..3 * fleet.limiter(0).health().capacity / 100_000 {
        fleet.drive(100_000.0, SECOND, visitor).await;
    }
    let full = megabytes();
    for _ in 0..seconds {
        fleet.drive(20_000.0, SECOND, visitor).await;
    }
    let work = format!("Redis down for {seconds} s, 20,000 new keys a second");
    megabytes().print_cost(
        &format!("{work}: memory"),
        "MB",
        ("at first", &full),
        Target::AtLeast(0.95),
    );
    let lines = Samples(vec![logs.text().lines().count() as f64]);
    lines.print(&format!("{work}: log"), "lines", Target::AtMost(10.0));
    Ok(())
}

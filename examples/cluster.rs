//! A local Redis Cluster with two demo instances on it, until Ctrl-C: `cargo run --example cluster`.

use anyhow::Result;
use ratelimit_testbed::{fixture::Setup, http::Demo};
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main]
async fn main() -> Result<()> {
    println!("Building the demo, and starting three primaries and three replicas");
    Demo::program().await?;
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let redis = Setup::cluster(3).replicas().start().await?;
    let (policy, url) = (include_str!("limits.toml"), redis.url());
    let flags = ["--redis", &url];
    let (first, second) =
        tokio::try_join!(Demo::start(policy, &flags), Demo::start(policy, &flags))?;

    let (one, other) = (first.address(), second.address());
    println!("\nRedis Cluster  {url}");
    println!("Instances      http://{one} and http://{other}");
    println!("Dashboard      http://{}/rate-limit#token={}", first.admin_address(), Demo::TOKEN);
    println!("\nThe two share a limit of ten coupons a minute. Send six to each:");
    println!(
        "  curl -s -o /dev/null -w '%{{http_code}} %{{url}}\\n' -X POST \
         'http://{{{one},{other}}}/v1/coupons/apply?n=[1-6]'"
    );
    println!("\nCrash a primary, and see them carry on:");
    println!("  redis-cli -p {} shutdown nosave", redis.node(1).addr().port());
    println!("\nCtrl-C stops everything.");

    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(())
}

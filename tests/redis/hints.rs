//! Hearing of changes.

use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, stream::BoxStream};
use ratelimit_core::control::coordination::Coordination;
use ratelimit_testbed::fixture::{Node, Redis};
use tokio::time::timeout;

use crate::support::connect;

async fn hears(hints: &mut BoxStream<'static, ()>, within: Duration) -> bool {
    timeout(within, hints.next()).await.is_ok_and(|hint| hint.is_some())
}

/// Takes the hints that are due, then checks that a burst published on `node` gives another.
async fn assert_listening(hints: &mut BoxStream<'static, ()>, node: &Node) -> Result<()> {
    assert!(hears(hints, Duration::from_secs(30)).await, "no hint followed the subscription");
    while hears(hints, Duration::from_millis(500)).await {}
    // More than fred keeps for a reader.
    let burst = "for _ = 1, 100 do redis.call('PUBLISH', 'rl:1:changes', '') end";
    node.call::<()>("EVAL", vec![burst.into(), 0.into()]).await?;
    assert!(hears(hints, Duration::from_secs(30)).await, "the messages gave no hint");
    while hears(hints, Duration::from_millis(500)).await {}
    Ok(())
}

#[tokio::test]
async fn a_subscription_leaves_a_frozen_node_and_a_dead_one() -> Result<()> {
    let redis = Redis::cluster(3).await?;
    let store = connect(redis.url()).await?;
    let mut hints = Coordination::hints(&store);
    assert_listening(&mut hints, redis.node(2)).await?;

    for frozen in [true, false] {
        let mut listened_to = None;
        for node in redis.nodes() {
            let channels: Vec<String> = node.run("PUBSUB CHANNELS").await?;
            listened_to = if channels.is_empty() { listened_to } else { Some(node) };
        }
        let lost = listened_to.expect("a node has the subscription");
        let other = redis.nodes().iter().find(|node| node.addr() != lost.addr()).unwrap();
        if frozen {
            lost.freeze().await?
        } else {
            lost.kill().await?
        }
        assert_listening(&mut hints, other).await?;
        if frozen {
            lost.thaw().await?;
            lost.wait_for("INFO stats", "pubsub_channels:0").await?;
        }
    }
    Ok(())
}

//! The fixture does what the other tests rely on.

use std::net::TcpStream;

use anyhow::Result;
use ratelimit_testbed::fixture::Redis;

#[tokio::test]
async fn a_dropped_deployment_leaves_nothing_listening() -> Result<()> {
    let redis = Redis::standalone().await?;
    let addr = redis.node(0).addr();
    redis.node(0).freeze().await?;
    assert!(TcpStream::connect(addr).is_ok());
    drop(redis);
    assert!(TcpStream::connect(addr).is_err());
    Ok(())
}

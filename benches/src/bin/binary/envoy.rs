//! Envoy's service, called from this process.

use std::{
    net::{SocketAddr, TcpListener},
    time::{Duration, Instant},
};

use envoy_types::pb::envoy::{
    extensions::common::ratelimit::v3::{RateLimitDescriptor, rate_limit_descriptor::Entry},
    service::ratelimit::v3::{
        RateLimitRequest, rate_limit_response::Code,
        rate_limit_service_client::RateLimitServiceClient,
    },
};
use futures_util::future::join_all;
use ratelimit_benches::{Target, take_turns};
use tokio::runtime::{Builder, Runtime};

use crate::{TENANTS, bare, start};

const CALLERS: usize = 64;
const KEYS: usize = 10_000;

fn call(number: usize) -> RateLimitRequest {
    let (key, tenant) = (format!("sk_live_{number:016x}"), format!("tenant-{}", number % TENANTS));
    let descriptors = [("api_key", key), ("tenant", tenant), ("path", "/v1/products".to_owned())];
    let descriptors = descriptors.map(|(key, value)| RateLimitDescriptor {
        entries: vec![Entry { key: key.to_owned(), value }],
        ..Default::default()
    });
    RateLimitRequest { domain: "shop".to_owned(), descriptors: descriptors.into(), hits_addend: 0 }
}

/// Calls a second on one connection, as one of Envoy's workers makes them.
async fn rate(server: SocketAddr) -> f64 {
    let client =
        RateLimitServiceClient::connect(format!("http://{server}")).await.expect("it listens");
    let began = Instant::now();
    let callers = (0..CALLERS).map(|caller| {
        let mut client = client.clone();
        tokio::spawn(async move {
            let mut calls = 0;
            while began.elapsed() < Duration::from_secs(2) {
                let reply = client.should_rate_limit(call((caller + calls * CALLERS) % KEYS)).await;
                assert_eq!(reply.expect("an answer").get_ref().overall_code(), Code::Ok);
                calls += 1;
            }
            calls
        })
    });
    let calls: usize = join_all(callers).await.into_iter().map(|it| it.expect("no panic")).sum();
    calls as f64 / began.elapsed().as_secs_f64()
}

pub fn run(runtime: &Runtime) {
    let free =
        TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr()).expect("a free port");
    let _ours = start(runtime, "ratelimit", &["serve"], &["--grpc-listen", &free.to_string()]);
    let bare = start(runtime, "binary", &[bare::COMMAND], &[]);
    let caller = Builder::new_current_thread().enable_all().build().expect("a runtime");
    let [ours, bare] = take_turns([&mut || caller.block_on(rate(free)), &mut || {
        caller.block_on(rate(bare.address()))
    }]);
    ours.print_rate(
        "Envoy's service, three descriptors",
        "calls/s",
        ("bare tonic", &bare),
        Target::None,
    );
}

//! A tonic server behind the layer, as a tonic client sees it.

use ratelimit_testbed::fixture::wait_until;
use tonic::{
    Code, Status,
    transport::{Channel, Endpoint, Server, server::TcpIncoming},
};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::Layer;

use crate::app::{App, layer, limit};

/// Puts the layer around the whole server, or around its one service.
async fn connect(policy: &str, around_the_server: bool) -> HealthClient<Channel> {
    let (reporter, health) = tonic_health::server::health_reporter();
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let (limits, mut server) = (layer(policy), Server::builder());
    tokio::spawn(async move {
        let _keeps_watches_open = reporter;
        match around_the_server {
            true => server.layer(limits).add_service(health).serve_with_incoming(incoming).await,
            false => server.add_service(limits.layer(health)).serve_with_incoming(incoming).await,
        }
    });
    HealthClient::new(Endpoint::new(url).unwrap().connect().await.unwrap())
}

fn about(service: &str) -> HealthCheckRequest {
    HealthCheckRequest { service: service.into() }
}

fn pushback(status: &Status) -> &str {
    status.metadata().get("grpc-retry-pushback-ms").unwrap().to_str().unwrap()
}

#[tokio::test]
async fn a_refusal_is_resource_exhausted_with_a_pushback() {
    let policy =
        limit("ip", "'ip'", "2/3s", "burst = 1\nroutes = ['/grpc.health.v1.Health/Check']");
    for around_the_server in [true, false] {
        let mut client = connect(&policy, around_the_server).await;
        let reply = client.check(about("")).await.unwrap();
        assert_eq!(reply.metadata().get("x-ratelimit-remaining").unwrap(), "0");
        let status = client.check(about("")).await.unwrap_err();
        assert_eq!((status.code(), pushback(&status)), (Code::ResourceExhausted, "1500"));
        assert_eq!(status.message(), "Too many requests. Try again in 2 s.");
        client.watch(about("")).await.unwrap();
    }
}

#[tokio::test]
async fn other_refusals_have_codes_of_their_own_and_forbid_retries() {
    let mut client =
        connect(&limit("key", "'api_key'", "0/s", "if_missing = 'reject'"), true).await;
    for (keys, code) in [
        (&[][..], Code::Unauthenticated),
        (&["a", "b"], Code::InvalidArgument),
        (&["a"], Code::ResourceExhausted),
    ] {
        let mut call = tonic::Request::new(about(""));
        for key in keys {
            call.metadata_mut().append("x-api-key", key.parse().unwrap());
        }
        let status = client.check(call).await.unwrap_err();
        assert_eq!((status.code(), pushback(&status)), (code, "-1"));
    }
}

#[tokio::test]
async fn count_judges_a_call_by_its_grpc_status() {
    let mut client = connect(&limit("probes", "'ip'", "1/hour", "count = [404]"), true).await;
    for (service, code) in
        [("", None), ("", None), ("x", Some(Code::NotFound)), ("", Some(Code::ResourceExhausted))]
    {
        assert_eq!(client.check(about(service)).await.err().map(|status| status.code()), code);
    }
}

#[tokio::test]
async fn a_stream_holds_its_slot_until_the_client_leaves() {
    let mut client = connect("[[limit]]\nname = 'busy'\nper = ['ip']\nconcurrent = 1", true).await;
    let mut watch = client.watch(about("")).await.unwrap().into_inner();
    assert!(watch.message().await.unwrap().is_some());
    assert_eq!(client.check(about("")).await.unwrap_err().code(), Code::ResourceExhausted);
    drop(watch);
    let attempt = async || anyhow::Ok(client.clone().check(about("")).await.is_ok());
    wait_until("the slot is free", attempt).await.unwrap();
}

#[tokio::test]
async fn only_a_post_can_be_a_grpc_call() {
    let app = App::with_policy(&limit("ip", "'ip'", "0/s", ""));
    let headers = ["content-type: application/grpc-web+proto"];
    assert_eq!(app.send("GET /", &headers).await.status, 429);
    let reply = app.send("POST /", &headers).await;
    assert_eq!(
        (reply.status, reply.header("grpc-status"), reply.body.as_str()),
        (200, Some("8"), "")
    );
    assert_eq!(reply.header("content-type"), Some("application/grpc-web+proto"));
}

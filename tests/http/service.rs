//! The layer as a `tower` service, around services that are not axum's.

use std::{
    convert::Infallible,
    net::SocketAddr,
    rc::Rc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::{Ready, ok};
use http::{HeaderName, Request, Response};
use hyper::{body::Incoming, server::conn::http1};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use ratelimit_testbed::http::{Client, Reply};
use tokio::{net::TcpListener, time::Instant};
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_ratelimit::{Clock, Identity, Limiter, RateLimitLayer};

use crate::app::{NOW, layer, limit, parse};

/// Takes a request only after `poll_ready`, and its clones start out not ready.
struct Strict {
    is_ready: bool,
}

impl Clone for Strict {
    fn clone(&self) -> Self {
        Self { is_ready: false }
    }
}

impl<B> Service<Request<B>> for Strict {
    type Response = Response<String>;
    type Error = Infallible;
    type Future = Ready<Result<Response<String>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.is_ready = true;
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request<B>) -> Self::Future {
        assert!(std::mem::take(&mut self.is_ready), "called before it was ready");
        ok(Response::new("ok".into()))
    }
}

#[tokio::test]
async fn the_service_that_was_made_ready_is_the_one_called() {
    let policy = limit("all", "", "2/hour", "");
    for limits in [layer(&policy), layer(&policy).identify_async(|_| async { Identity::new() })] {
        let mut service = limits.layer(Strict { is_ready: false });
        for status in [200, 200, 429] {
            // A request body need be neither a body nor `Send`.
            let ready = ServiceExt::<Request<Rc<()>>>::ready(&mut service).await.unwrap();
            assert_eq!(ready.call(Request::new(Rc::new(()))).await.unwrap().status(), status);
        }
    }
}

#[tokio::test]
async fn an_inner_error_passes_through_stays_charged_and_frees_its_slot() {
    let policy = limit("tries", "", "2/hour", "count = [401]")
        + "[[limit]]\nname = 'busy'\nper = []\nconcurrent = 1";
    let service = layer(&policy).layer(service_fn(async |_| Err::<Response<String>, _>(17)));
    for _ in 0..2 {
        assert_eq!(service.clone().oneshot(Request::new(())).await.err(), Some(17));
    }
    let refusal = Reply::read(service.oneshot(Request::new(())).await.unwrap()).await.unwrap();
    assert_eq!(refusal.json()["violated-policies"], serde_json::json!(["tries"]));
}

#[tokio::test(start_paused = true)]
async fn a_leaky_bucket_holds_requests_back() {
    let policy =
        parse(&limit("pace", "", "10/s", "algorithm = 'leaky_bucket'\nmax_delay = '250ms'"));
    let limits = RateLimitLayer::new(Limiter::builder(policy).clock(Clock::tokio(NOW)).build());
    let began = Instant::now();
    let calls = (0..4).map(async |_| {
        let response = limits.layer(Strict { is_ready: false }).oneshot(Request::new(())).await;
        (response.unwrap().status().as_u16(), began.elapsed())
    });
    let expected = [(200, 0), (200, 100), (200, 200), (429, 0)];
    let expected = expected.map(|(status, ms)| (status, Duration::from_millis(ms)));
    assert_eq!(futures_util::future::join_all(calls).await, expected);
}

#[tokio::test]
async fn a_response_with_no_room_for_more_headers_is_left_as_it_is() {
    let full = service_fn(async |_| {
        let mut response = Response::new(String::new());
        let names = (0..).map(|n| HeaderName::try_from(format!("h{n}")).unwrap());
        let _ = names
            .map(|name| response.headers_mut().try_insert(name, 0.into()))
            .find(Result::is_err);
        Ok::<_, Infallible>(response)
    });
    let service = layer(&limit("key", "'api_key'", "1/hour", "")).layer(full);
    assert_eq!(service.oneshot(Request::new(())).await.unwrap().status(), 200);
}

#[tokio::test]
async fn it_serves_on_plain_hyper() {
    let limits = layer(&limit("ip", "'ip'", "1/min", "routes = ['/limited/{id}']"));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::new(listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, peer)) = listener.accept().await {
            let service = limits.layer(Strict { is_ready: false });
            let service = service.map_request(move |mut request: Request<Incoming>| {
                request.extensions_mut().insert::<SocketAddr>(peer);
                request
            });
            let service = TowerToHyperService::new(service);
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    for (line, status) in [("GET /limited/1", 200), ("HEAD /limited/2", 429), ("GET /free", 200)] {
        assert_eq!(client.send(line, &[]).await.unwrap().status, status, "{line}");
    }
    let refusal = client.send("GET /limited/3", &[]).await.unwrap();
    assert_eq!(refusal.header("content-length"), Some(refusal.body.len().to_string().as_str()));
}

//! The demo's API behind a layer, called in process, on either store.

use std::{net::SocketAddr, time::Duration};

use axum::{Router, body::Body, extract::ConnectInfo};
use http::Request;
use ratelimit_testbed::http::{Reply, request};
use tokio::net::TcpListener;
use tower::ServiceExt;
use tower_ratelimit::{Clock, Limiter, Policy, RateLimitLayer, RedisStore};

/// Long enough that a busy machine never makes a limiter give up on Redis.
pub const PATIENT: &str = "[store]\ntimeout = '5s'\nmax_wait = '5s'\n";

/// Makes a test of each scenario in memory, and one test of them all on a Redis Cluster.
macro_rules! on_both_stores {
    ($($scenario:ident),+ $(,)?) => {
        mod in_memory {
            $(
                #[tokio::test]
                async fn $scenario() {
                    super::$scenario(crate::app::Store::Memory).await;
                }
            )+
        }

        #[tokio::test]
        async fn on_redis_cluster() {
            let redis = ratelimit_testbed::fixture::Redis::cluster(3).await.unwrap();
            $($scenario(crate::app::Store::Redis(redis.url())).await;)+
        }
    };
}

pub enum Store {
    Memory,
    Redis(String),
}

impl Store {
    /// A limiter that shares its counters with no other.
    pub async fn limiter(&self, policy: &str) -> Limiter {
        let limiter = Limiter::builder(parse(&format!("{policy}\n{PATIENT}")));
        match self {
            Self::Memory => limiter.build(),
            Self::Redis(url) => {
                let store = RedisStore::builder(url).prefix(format!("t{}", rand::random::<u64>()));
                limiter.store(store.connect().await.unwrap()).build()
            }
        }
    }

    pub async fn app(&self, policy: &str) -> App {
        App::behind(RateLimitLayer::new(self.limiter(policy).await))
    }
}

pub fn parse(policy: &str) -> Policy {
    Policy::from_toml(policy).unwrap_or_else(|error| panic!("{error}"))
}

/// A `[[limit]]` table: `per` is a list without its brackets, and `rest` any further fields.
pub fn limit(name: &str, per: &str, rate: &str, rest: &str) -> String {
    format!("[[limit]]\nname = '{name}'\nper = [{per}]\nrate = '{rate}'\n{rest}\n")
}

/// Where [`layer`] stops its clock: a quarter of a second past a whole hour.
pub const NOW: Duration = Duration::from_millis(1_800_000_000_250);

/// A layer in memory, whose clock stands at [`NOW`].
pub fn layer(policy: &str) -> RateLimitLayer {
    RateLimitLayer::new(Limiter::builder(parse(policy)).clock(Clock::manual(NOW)).build())
}

#[derive(Clone)]
pub struct App {
    router: Router,
    peer: Option<SocketAddr>,
}

impl App {
    pub fn new(router: Router) -> Self {
        Self { router, peer: None }.called_by("127.0.0.1")
    }

    pub fn behind(layer: RateLimitLayer) -> Self {
        Self::new(crate::shop::routes().layer(layer))
    }

    pub fn with_policy(policy: &str) -> Self {
        Self::behind(layer(policy))
    }

    /// The same app, as seen from another address.
    pub fn called_by(&self, peer: &str) -> Self {
        let peer = Some(SocketAddr::new(peer.parse().unwrap(), rand::random()));
        Self { router: self.router.clone(), peer }
    }

    pub fn without_peer(self) -> Self {
        Self { peer: None, ..self }
    }

    pub async fn call(&self, mut request: Request<Body>) -> http::Response<Body> {
        if let Some(peer) = self.peer {
            request.extensions_mut().insert(ConnectInfo(peer));
        }
        self.router.clone().oneshot(request).await.unwrap()
    }

    pub async fn send(&self, line: &str, headers: &[&str]) -> Reply {
        Reply::read(self.call(request(line, headers)).await).await.unwrap()
    }

    pub async fn get(&self, headers: &[&str]) -> Reply {
        self.send("GET /", headers).await
    }

    /// Sends each request line in turn, and checks its status.
    pub async fn expect_lines(&self, steps: &[(&str, u16)]) {
        for (step, (line, status)) in steps.iter().enumerate() {
            assert_eq!(self.send(line, &[]).await.status, *status, "step {step}: {line}");
        }
    }

    /// Sends `GET /` with each set of headers, one to a line, and checks its status.
    pub async fn expect_headers(&self, steps: &[(&str, u16)]) {
        for (step, (headers, status)) in steps.iter().enumerate() {
            let lines: Vec<_> = headers.lines().collect();
            assert_eq!(self.get(&lines).await.status, *status, "step {step}: {lines:?}");
        }
    }
}

/// Serves `router` on a free port until the test ends.
pub async fn serve(router: Router) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let app = router.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

//! A server around a limiter: from flags to listening, and from a signal to a clean exit.
//!
//! ```no_run
//! use axum::{Router, routing::get};
//! use ratelimit_cli::server::{self, Flags, Server};
//! use tower_ratelimit::RateLimitLayer;
//!
//! fn serve(flags: Flags) -> std::process::ExitCode {
//!     server::run(async {
//!         let server = Server::start(&flags).await?;
//!         let layer = RateLimitLayer::new(server.limiter().clone());
//!         server.serve(Router::new().route("/", get(async || "Hello")).layer(layer)).await
//!     })
//! }
//! ```

mod flags;

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{Router, serve::ListenerExt};
use futures_util::{FutureExt, future::try_join_all};
use ratelimit_admin::Tokens;
use tokio::{net::TcpListener, runtime::Runtime};
use tower_ratelimit::Limiter;

pub use self::flags::Flags;
use crate::process;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const DEFAULT_ADMIN: [SocketAddr; 2] =
    [SocketAddr::new(LOOPBACK, 3001), SocketAddr::new(LOOPBACK, 0)];
const ADMIN_PATH: &str = "/rate-limit";
/// How long requests in flight get to finish after a signal.
const DRAIN: Duration = Duration::from_secs(3);

/// Runs `program` on a Tokio runtime, with a log on standard error. An error is printed there too.
pub fn run(program: impl Future<Output = Result<()>>) -> ExitCode {
    process::run("info", || Runtime::new()?.block_on(program))
}

/// A limiter with its admin API, bound to its addresses but not serving yet.
#[derive(Debug)]
pub struct Server {
    limiter: Limiter,
    listener: TcpListener,
    address: SocketAddr,
    others: Vec<(TcpListener, Router)>,
    greeting: String,
}

impl Server {
    /// Binds the addresses, loads the policy and joins the fleet.
    ///
    /// Operators come from `RATELIMIT_ADMIN_TOKENS`. Without it one token is made up, and printed
    /// in the dashboard's link.
    pub async fn start(flags: &Flags) -> Result<Self> {
        let (tokens, fragment) = match Tokens::from_env()? {
            Some(tokens) => (tokens, String::new()),
            None => Tokens::generate("ops").map(|(all, one)| (all, format!("#token={one}")))?,
        };
        let listener = bind("--listen", &flags.listen).await?;
        let admin_listener = match &flags.admin_listen {
            Some(address) => bind("--admin-listen", address).await?,
            // The first of these that is free, so that instances can share a machine.
            None => TcpListener::bind(&DEFAULT_ADMIN[..]).await?,
        };
        let (address, admin_address) = (listener.local_addr()?, admin_listener.local_addr()?);
        let limiter = flags.limiter().await?;
        let admin = ratelimit_admin::router(limiter.clone(), tokens);
        let others = vec![(admin_listener, Router::new().nest_service(ADMIN_PATH, admin))];
        let greeting = format!(
            "listening on http://{address}\nadmin at http://{admin_address}{ADMIN_PATH}{fragment}\n"
        );
        Ok(Self { limiter, listener, address, others, greeting })
    }

    /// The limiter that the flags describe.
    pub fn limiter(&self) -> &Limiter {
        &self.limiter
    }

    /// Where [`serve`](Self::serve) will answer.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Adds a line to what is printed once it serves.
    pub fn announce(&mut self, line: &str) {
        self.greeting.extend([line, "\n"]);
    }

    /// Has `app` served too, at the `address` that `flag` gave. Returns where that is.
    pub async fn add(&mut self, flag: &str, address: &str, app: Router) -> Result<SocketAddr> {
        let listener = bind(flag, address).await?;
        let address = listener.local_addr()?;
        self.others.push((listener, app));
        Ok(address)
    }

    /// Serves until SIGINT or SIGTERM. Then it lets requests finish, and settles with the store.
    pub async fn serve(self, app: Router) -> Result<()> {
        let stop = process::stop_signal()?.shared();
        let apps = self.others.into_iter().chain([(self.listener, app)]);
        let servers = try_join_all(apps.map(|(listener, app)| {
            let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
            let server =
                axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>());
            server.with_graceful_shutdown(stop.clone()).into_future()
        }));
        process::print(&self.greeting)?;
        let served = tokio::select! {
            served = servers => served.map(drop),
            () = stop.then(|()| tokio::time::sleep(DRAIN)) => Ok(()),
        };
        self.limiter.shutdown().await;
        Ok(served?)
    }
}

async fn bind(flag: &str, address: &str) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).await;
    listener.with_context(|| format!("cannot listen on {address}; give {flag} a free HOST:PORT"))
}

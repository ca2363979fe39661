//! A shop API behind the rate limit layer: `cargo run --release --example demo`.

mod shop;

use std::{
    io::{IsTerminal, Write},
    net::SocketAddr,
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::serve::ListenerExt;
use clap::Parser;
use futures_util::FutureExt;
use tokio::net::TcpListener;
use tower_ratelimit::{Limiter, Policy, RateLimitLayer, RedisStore};
use tracing_subscriber::EnvFilter;

const DEFAULT_POLICY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/limits.toml");
/// How long requests in flight get to finish after a signal.
const DRAIN: Duration = Duration::from_secs(3);

/// A shop API behind tower-ratelimit.
#[derive(Parser)]
#[command(name = "demo")]
struct Flags {
    /// The policy [default: examples/limits.toml]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Share counters through this Redis, such as redis://127.0.0.1:6379 [default: in memory]
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
    /// What keys in Redis start with; instances with the same prefix are one fleet
    #[arg(long, value_name = "NAME")]
    prefix: Option<String>,
    /// Where the API listens
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3000")]
    listen: String,
    /// Serve the API with no layer, to measure what the layer costs
    #[arg(long)]
    no_limits: bool,
}

#[tokio::main]
async fn main() -> ExitCode {
    let flags = Flags::parse();
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into()))
        .with_ansi(std::io::stderr().is_terminal())
        .with_writer(std::io::stderr)
        .init();
    match run(flags).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(flags: Flags) -> Result<()> {
    let stop = stop_signal()?.shared();
    let limiter = limiter(&flags).await?;
    let app = match flags.no_limits {
        true => shop::routes(),
        false => shop::routes().layer(RateLimitLayer::new(limiter.clone())),
    };

    let listener = bind(&flags.listen).await?;
    let address = listener.local_addr()?;
    let mut greeting = format!("listening on http://{address}\n");
    if flags.policy.is_none() {
        greeting += &format!(
            "See a 429: curl -si -X POST 'http://{address}/v1/coupons/apply?n=[1-11]' | tail -n 12\n"
        );
    }
    // Whoever started the demo may have stopped reading.
    let _ = std::io::stdout().write_all(greeting.as_bytes());

    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let server = axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>());
    tokio::select! {
        served = server.with_graceful_shutdown(stop.clone()) => served?,
        () = stop.then(|()| tokio::time::sleep(DRAIN)) => {}
    }
    limiter.shutdown().await;
    Ok(())
}

async fn limiter(flags: &Flags) -> Result<Limiter> {
    let policy = Policy::from_file(flags.policy.as_deref().unwrap_or(DEFAULT_POLICY.as_ref()))?;
    let mut limiter = Limiter::builder(policy);
    if let Some(url) = &flags.redis {
        let mut store = RedisStore::builder(url);
        if let Some(prefix) = &flags.prefix {
            store = store.prefix(prefix);
        }
        limiter = limiter.store(store.connect().await?);
    }
    Ok(limiter.build())
}

async fn bind(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

/// Ends on SIGINT or SIGTERM. Both are caught from the moment this is called.
#[cfg(unix)]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(tokio::signal::ctrl_c().map(drop))
}

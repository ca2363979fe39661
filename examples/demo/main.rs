//! A shop API behind the rate limit layer: `cargo run --release --example demo`.

mod shop;

use std::{path::Path, process::ExitCode};

use clap::Parser;
use ratelimit_cli::server::{self, Server};
use tower_ratelimit::RateLimitLayer;

const DEFAULT_POLICY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/limits.toml");

/// A shop API behind tower-ratelimit.
#[derive(Parser)]
#[command(name = "demo", mut_arg("policy", |it| it.required(false).default_value(DEFAULT_POLICY)))]
struct Flags {
    #[command(flatten)]
    server: server::Flags,
    /// Send the API some traffic, to see the dashboard at work
    #[arg(long)]
    sample_traffic: bool,
    /// Serve the API with no layer, to measure what the layer costs
    #[arg(long)]
    no_limits: bool,
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    server::run(async {
        let mut server = Server::start(&flags.server).await?;
        let address = server.address();
        if flags.server.policy == Path::new(DEFAULT_POLICY) {
            server.announce(&format!(
                "See a 429: curl -s -w ' %{{http_code}}\\n' -X POST 'http://{address}/v1/coupons/apply?n=[1-11]'"
            ));
        }
        if flags.sample_traffic {
            tokio::spawn(ratelimit_testbed::traffic::send(address));
        }
        let app = match flags.no_limits {
            true => shop::routes(),
            false => shop::routes().layer(RateLimitLayer::new(server.limiter().clone())),
        };
        server.serve(app).await
    })
}

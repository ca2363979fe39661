//! The `ratelimit` binary and the demo as processes. It needs wrk and gzip.
//!
//! `cargo build --release --features binary --bin binary --bin ratelimit --bin demo`

mod bare;
mod envoy;
mod replay;
mod wrk;

use std::{path::PathBuf, process::ExitCode};

use ratelimit_benches::{Target, section, take_turns, wanted};
use ratelimit_testbed::{fixture::Redis, http::Demo};
use tokio::{process::Command, runtime::Runtime};

use self::wrk::{Call, Load};

/// Three limits that admit the whole load.
const POLICY: &str = r#"
    [identity]
    tenant = "header:x-tenant-id"
    trusted_proxies = ["127.0.0.1"]

    [[limit]]
    name = "key"
    per = ["api_key"]
    rate = "1000/s"

    [[limit]]
    name = "tenant"
    per = ["tenant", "route"]
    rate = "100000/s"
    routes = ["/v1/{*rest}"]

    [[limit]]
    name = "site"
    per = []
    rate = "10000000/s"
"#;
const TENANTS: usize = 500;

/// A program that was built with this one.
fn program(name: &str) -> PathBuf {
    std::env::current_exe().expect("this program has a path").with_file_name(name)
}

fn start(runtime: &Runtime, name: &str, command: &[&str], flags: &[&str]) -> Demo {
    let mut process = Command::new(program(name));
    process.args(command);
    runtime.block_on(Demo::start_command(process, POLICY, flags)).expect("the server starts")
}

fn http(runtime: &Runtime) {
    let ours = start(runtime, "ratelimit", &["serve"], &[]);
    let bare = start(runtime, "binary", &[bare::COMMAND], &[]);
    for (call, work) in [(Call::Check, "POST /v1/check"), (Call::Auth, "/v1/auth")] {
        let load = Load::new(call, 10_000);
        let [ours, bare] = take_turns([&mut || load.rate(&ours), &mut || load.rate(&bare)]);
        let work = format!("{work}, three limits in memory, 10000 keys");
        ours.print_rate(&work, "requests/s", ("bare axum", &bare), Target::AtLeast(0.8));
    }
}

fn demo(runtime: &Runtime) {
    let redis = runtime.block_on(Redis::cluster(3)).expect("Redis starts");
    let ours = start(runtime, "demo", &[], &["--redis", &redis.url()]);
    let bare = start(runtime, "demo", &[], &["--no-limits"]);
    let least = start(runtime, "binary", &[bare::COMMAND], &["--shop"]);
    for keys in [1_000, 100_000] {
        let load = Load::new(Call::Shop, keys);
        // Until each key has been seen.
        (0..keys / 16_000 + 2).for_each(|_| _ = load.rate(&ours));
        let [ours, bare, least] =
            take_turns([&mut || load.rate(&ours), &mut || load.rate(&bare), &mut || {
                load.rate(&least)
            }]);
        let work = format!("The demo with only five constant headers, {keys} keys");
        least.print_rate(&work, "requests/s", ("no layer", &bare), Target::None);
        let work = format!("The demo, three limits on three shards, {keys} keys");
        ours.print_rate(&work, "requests/s", ("no layer", &bare), Target::AtLeast(0.9));
    }
}

fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some(bare::COMMAND) {
        return bare::serve();
    }
    let runtime = Runtime::new().expect("a runtime");
    section("The binary and the demo");
    for (name, part) in [("http", http as fn(&Runtime)), ("envoy", envoy::run), ("demo", demo)] {
        if wanted(name) {
            part(&runtime);
        }
    }
    if wanted("replay") {
        replay::run();
    }
    ExitCode::SUCCESS
}

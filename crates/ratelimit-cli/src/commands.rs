//! The command line.

use std::process::ExitCode;

use clap::Parser;

use crate::{check::Check, process, replay::Replay, serve::Serve, server};

const EXAMPLES: &str = "\
Examples:
  ratelimit serve --policy limits.toml --redis redis://10.0.0.5:6379
  ratelimit check limits.toml
  ratelimit replay --policy limits.toml /var/log/nginx/access.log

Exit codes: 0 for success, 1 for a failure such as a bad policy, 2 for bad flags.";

/// Rate limits for any stack, and tools to try a policy before it ships.
#[derive(Parser)]
#[command(name = "ratelimit", version, after_help = EXAMPLES, arg_required_else_help = true)]
enum Command {
    Serve(Serve),
    Check(Check),
    Replay(Replay),
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    match Command::parse() {
        Command::Serve(serve) => server::run(serve.run()),
        Command::Check(check) => process::run("warn", || Ok(process::print(&check.run()?)?)),
        Command::Replay(replay) => process::run("warn", || Ok(process::print(&replay.run()?)?)),
    }
}

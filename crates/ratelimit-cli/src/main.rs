//! The `ratelimit` binary.

fn main() -> std::process::ExitCode {
    ratelimit_cli::run()
}

//! The demo, run as its users run it.

use std::{
    fs,
    net::SocketAddr,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    sync::OnceCell,
    time::timeout,
};

use super::Client;

const PATIENCE: Duration = Duration::from_secs(60);

/// A demo process on free ports. Dropping it kills the process.
#[derive(Debug)]
pub struct Demo {
    process: Child,
    files: TempDir,
    address: SocketAddr,
    admin: SocketAddr,
    client: Client,
}

impl Demo {
    /// The bearer token of the admin API, which belongs to the operator `ops`.
    pub const TOKEN: &str = "a-token-for-tests";

    /// Starts the demo on `policy`, and waits until it serves. If it exits, the error has its log.
    pub async fn start(policy: &str, flags: &[&str]) -> Result<Self> {
        Self::start_command(Command::new(Self::program().await?), policy, flags).await
    }

    /// The same for another server that has the demo's flags, such as `ratelimit serve`.
    pub async fn start_command(mut command: Command, policy: &str, flags: &[&str]) -> Result<Self> {
        let files = TempDir::new()?;
        let (policy_file, log) = (files.path().join("limits.toml"), files.path().join("log"));
        fs::write(&policy_file, policy)?;
        let mut process = command
            .args(["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0", "--policy"])
            .arg(policy_file)
            .args(flags)
            .env("RATELIMIT_ADMIN_TOKENS", format!("ops:{}", Self::TOKEN))
            .env_remove("RUST_LOG")
            .stdout(Stdio::piped())
            .stderr(fs::File::create(&log)?)
            .kill_on_drop(true)
            .spawn()?;
        let mut lines = BufReader::new(process.stdout.take().context("no output")?).lines();
        let mut addresses = Vec::new();
        while addresses.len() < 2 {
            let Some(line) = timeout(PATIENCE, lines.next_line()).await?? else {
                let status = process.wait().await?;
                bail!("the demo ended with {status}: {}", fs::read_to_string(&log)?);
            };
            let host = line.split_once("http://").and_then(|(_, url)| url.split('/').next());
            addresses.push(host.with_context(|| format!("no address in {line:?}"))?.parse()?);
        }
        let (address, admin) = (addresses[0], addresses[1]);
        Ok(Self { process, files, address, admin, client: Client::new(address) })
    }

    /// The demo's executable, brought up to date once in each process that asks.
    pub async fn program() -> Result<&'static PathBuf> {
        static PROGRAM: OnceCell<PathBuf> = OnceCell::const_new();
        PROGRAM.get_or_try_init(build).await
    }

    /// Where the API listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// A client of the API.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Where the admin API listens, under `/rate-limit`.
    pub fn admin_address(&self) -> SocketAddr {
        self.admin
    }

    /// The policy file, which the demo reloads.
    pub fn policy_file(&self) -> PathBuf {
        self.files.path().join("limits.toml")
    }

    /// What it has logged so far.
    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(self.files.path().join("log"))?)
    }

    /// Sends it a signal such as `TERM`, and waits for it to exit.
    pub async fn stop(&mut self, signal: &str) -> Result<ExitStatus> {
        let id = self.process.id().context("it has already ended")?;
        let kill = format!("kill -s {signal} {id}");
        ensure!(Command::new("sh").args(["-c", &kill]).status().await?.success(), "{kill} failed");
        Ok(timeout(PATIENCE, self.process.wait()).await??)
    }
}

/// Cargo builds examples for `cargo test`, but not for `cargo test --test NAME`.
async fn build() -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo.args(["build", "--example", "demo", "--message-format=json-render-diagnostics"]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    // Build scripts watch the variables that Cargo sets for this process, and would run again.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    let output = cargo.output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let executables = messages.filter_map(|message: serde_json::Result<serde_json::Value>| {
        message.ok()?["executable"].as_str().map(PathBuf::from)
    });
    executables.last().context("Cargo built no demo")
}

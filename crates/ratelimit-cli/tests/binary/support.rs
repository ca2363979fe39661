//! Running the binary.

use std::{
    fs,
    io::Write,
    net::{SocketAddr, TcpListener},
    process::{Command, Stdio},
};

use anyhow::Result;
use ratelimit_testbed::http::{Demo, Reply, request};
use tempfile::TempDir;

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_ratelimit");
const MANUAL: &str = include_str!("../../../../docs/binary.md");

/// The first sample in this language on the manual's page.
pub(crate) fn sample(language: &str) -> &'static str {
    let (_, rest) = MANUAL.split_once(&format!("```{language}\n")).expect(language);
    rest.split_once("```").expect("the sample ends").0
}

/// A policy of one limit that admits twice an hour, after `start`.
pub(crate) fn twice_an_hour(start: &str, fields: &str) -> String {
    format!("{start}\n[[limit]]\nname = 'twice'\nrate = '2/hour'\n{fields}\n")
}

pub(crate) async fn serve(policy: &str, flags: &[&str]) -> Result<Demo> {
    let mut command = tokio::process::Command::new(PROGRAM);
    command.arg("serve");
    Demo::start_command(command, policy, flags).await
}

/// Calls the check API.
pub(crate) async fn ask(server: &Demo, body: impl ToString) -> Result<Reply> {
    let call = request("POST /v1/check", &[]).map(|_| body.to_string().into());
    server.client().send_request(call).await
}

pub(crate) fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:?}"))
    }

    #[track_caller]
    pub(crate) fn assert_says(&self, code: i32, phrases: &[&str]) {
        let text = if code == 0 { &self.out } else { &self.err };
        assert!(self.code == code && phrases.iter().all(|it| text.contains(it)), "{self:?}");
    }
}

/// Runs the binary to its end, in a directory that holds `files`.
pub(crate) fn run(arguments: &[&str], files: &[(&str, &[u8])], input: &[u8]) -> Ran {
    let directory = TempDir::new().unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(directory.path().join(name), bytes).unwrap());
    let mut command = Command::new(PROGRAM);
    command.args(arguments).current_dir(&directory).env_clear();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = command.spawn().unwrap();
    process.stdin.take().unwrap().write_all(input).unwrap();
    let output = process.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Ran { code: output.status.code().unwrap(), out, err }
}

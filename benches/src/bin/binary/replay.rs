//! `ratelimit replay` on made-up logs, from its start to its exit.

use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    net::Ipv4Addr,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use ratelimit_benches::{Samples, Target, load::Spread, rounds};

use crate::program;

const POLICY: &str = r#"
    [[limit]]
    name = "ip"
    per = ["ip"]
    rate = "300/min"

    [[limit]]
    name = "login"
    per = ["ip"]
    rate = "5/min"
    routes = ["POST /login"]
    count = [401]

    [[limit]]
    name = "site"
    per = []
    rate = "5000/s"
"#;
const AGENT: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0";
const LINES_A_SECOND: usize = 1_000;

#[derive(Clone, Copy)]
enum Format {
    Combined,
    Caddy,
}

/// Clients are picked from `clients` by Zipf's law; with none, each line has a new one.
fn write_log(
    path: &Path,
    format: Format,
    lines: usize,
    clients: Option<usize>,
) -> std::io::Result<()> {
    let picks = clients.map(|clients| Spread::Zipf.picks(clients, lines, 1));
    let mut log = BufWriter::new(File::create(path)?);
    for line in 0..lines {
        let ip = Ipv4Addr::from(0x0b00_0000 + picks.as_ref().map_or(line, |it| it[line]) as u32);
        let (method, uri, status) = match line % 20 {
            0 => ("POST", "/login".to_owned(), if line % 60 == 0 { 401 } else { 200 }),
            _ => ("GET", format!("/v1/products/{}?page={}", line % 9_973, line % 7), 200),
        };
        let second = line / LINES_A_SECOND;
        match format {
            Format::Combined => {
                let time =
                    format!("{:02}:{:02}:{:02}", second / 3_600, second / 60 % 60, second % 60);
                write!(log, r#"{ip} - - [10/Oct/2026:{time} +0000] "{method} {uri} HTTP/1.1" "#)?;
                writeln!(log, r#"{status} 5120 "https://shop.example/" "{AGENT}""#)?;
            }
            Format::Caddy => {
                let time = 1_791_590_400.0 + line as f64 / LINES_A_SECOND as f64;
                write!(
                    log,
                    r#"{{"level":"info","ts":{time},"logger":"http.log.access","msg":"handled request","#
                )?;
                write!(
                    log,
                    r#""request":{{"remote_ip":"{ip}","remote_port":"50000","proto":"HTTP/1.1","#
                )?;
                write!(log, r#""method":"{method}","host":"shop.example","uri":"{uri}","#)?;
                write!(
                    log,
                    r#""headers":{{"User-Agent":["{AGENT}"],"Accept":["*/*"]}}}},"user_id":"","#
                )?;
                writeln!(
                    log,
                    r#""duration":0.0012,"size":5120,"status":{status},"resp_headers":{{"Server":["Caddy"]}}}}"#
                )?;
            }
        }
    }
    log.flush()
}

/// Lines a second, and the most megabytes that were resident.
fn replay(policy: &Path, log: &Path, lines: usize) -> (f64, f64) {
    let (began, mut peak) = (Instant::now(), 0.0);
    let mut command = Command::new(program("ratelimit"));
    command.args(["replay", "--json", "--policy"]).args([policy, log]).stdout(Stdio::piped());
    let mut process = command.spawn().expect("the binary runs");
    while process.try_wait().expect("it is our child").is_none() {
        let status =
            fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap_or_default();
        let kilobytes =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        peak = kilobytes.and_then(|it| it.parse().ok()).unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(5));
    }
    let rate = lines as f64 / began.elapsed().as_secs_f64();
    let report: serde_json::Value =
        serde_json::from_reader(process.stdout.expect("piped")).expect("a report");
    assert_eq!(report["requests"], lines);
    (rate, peak / 1024.0)
}

pub fn run() {
    let files = tempfile::tempdir().expect("a temporary directory");
    let policy = files.path().join("limits.toml");
    fs::write(&policy, POLICY).expect("room for the policy");
    for (work, format, lines, clients, is_gzipped) in [
        ("1M combined lines", Format::Combined, 1_000_000, Some(100_000), false),
        ("10M combined lines", Format::Combined, 10_000_000, Some(100_000), false),
        ("10M lines from 10M clients", Format::Combined, 10_000_000, None, false),
        ("1M gzipped lines", Format::Combined, 1_000_000, Some(100_000), true),
        ("1M lines of Caddy's JSON", Format::Caddy, 1_000_000, Some(100_000), false),
    ] {
        let mut log = files.path().join("access.log");
        write_log(&log, format, lines, clients).expect("room for the log");
        if is_gzipped {
            assert!(Command::new("gzip").arg(&log).status().expect("gzip is installed").success());
            log.set_extension("log.gz");
        }
        let runs = (0..rounds().min(3)).map(|_| replay(&policy, &log, lines));
        let (rates, peaks): (Vec<_>, Vec<_>) = runs.map(|(rate, peak)| (rate / 1e6, peak)).unzip();
        Samples(rates).print(&format!("Replay, {work}"), "M lines/s", Target::AtLeast(1.0));
        Samples(peaks).print("Its peak memory", "MB", Target::None);
    }
}

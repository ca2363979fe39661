//! `ratelimit replay`.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::support::{Ran, run, twice_an_hour};

const ONE_A_SECOND: &str = "[[limit]]\nname = 'ip'\nper = ['ip']\nrate = '1/s'";

/// A line from 203.0.113.`client`, so many seconds into a day.
fn line(client: u8, second: u32, request: &str, status: u16) -> String {
    let time = format!("{:02}:{:02}:{:02}", second / 3_600, second / 60 % 60, second % 60);
    format!("203.0.113.{client} - - [10/Oct/2026:{time} +0000] \"{request} HTTP/1.1\" {status} 1\n")
}

fn visits(seconds: impl IntoIterator<Item = u32>) -> String {
    seconds.into_iter().map(|second| line(7, second, "GET /", 200)).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn replay(policy: &str, log: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    let files = [("p.toml", policy.as_bytes()), ("log", log.as_ref())];
    run(&[&["replay", "--policy", "p.toml", "log"], flags].concat(), &files, b"")
}

fn report(policy: &str, log: impl AsRef<[u8]>) -> Value {
    replay(policy, log, &["--json"]).json()
}

fn totals(report: &Value) -> [u64; 4] {
    ["requests", "allowed", "refused", "skipped"].map(|field| report[field].as_u64().unwrap())
}

#[test]
fn the_logs_own_clock_refills_buckets() {
    let log = visits([0, 1, 2, 3]) + &line(8, 4, "GET /", 200) + &visits([1_801, 1_802]);
    let report = report(&twice_an_hour("", "per = ['ip']"), log);
    assert_eq!(totals(&report), [7, 4, 3, 0]);
    assert_eq!(report["limits"], json!([{ "name": "twice", "refused": 3, "shadow": false }]));
    let subject = json!({
        "subject": "ip 203.0.113.7", "limit": "twice", "refused": 3,
        "first": "2026-10-10T00:00:02Z", "last": "2026-10-10T00:30:02Z",
    });
    assert_eq!(report["subjects"], json!([subject]));
    assert_eq!(
        report["timeline"][0],
        json!({ "from": "2026-10-10T00:00:00Z", "requests": 5, "refused": 2 })
    );
}

#[test]
fn a_log_gives_one_result_however_it_is_saved() {
    let log = visits([0, 0, 1, 2, 2]);
    let expected = report(ONE_A_SECOND, &log);
    assert_eq!(totals(&expected), [5, 3, 2, 0]);
    for saved in [
        format!("\u{feff}{}\r\n", log.replace('\n', "\r\n")).into_bytes(),
        format!("\0\0\0{}", log.trim_end()).into_bytes(),
        log.replace('\n', "\r").into_bytes(),
        visits([2, 0, 1, 2, 0]).into_bytes(),
        [gzip(&visits([0, 0])), gzip(&visits([1, 2, 2]))].concat(),
    ] {
        assert_eq!(report(ONE_A_SECOND, &saved), expected);
        let files = [("p.toml", ONE_A_SECOND.as_bytes())];
        assert_eq!(
            run(&["replay", "--policy", "p.toml", "--json"], &files, &saved).json(),
            expected
        );
    }
}

#[test]
fn a_long_log_survives_a_line_from_the_future_but_not_being_joined_backwards() {
    let (early, late) = (visits(0..34_000), visits(34_000..68_000));
    let log = visits([86_000]) + &early + &visits([3]);
    assert_eq!(totals(&report(ONE_A_SECOND, log)), [34_001, 34_001, 0, 1]);

    replay(ONE_A_SECOND, late.clone() + &early, &[]).assert_says(1, &["out of order"]);
    let files = [("p", ONE_A_SECOND.as_bytes()), ("a", late.as_bytes()), ("b", early.as_bytes())];
    let merged = run(&["replay", "--policy", "p", "--json", "a", "b"], &files, b"").json();
    assert_eq!(totals(&merged), [68_000, 68_000, 0, 0]);
}

#[test]
fn count_goes_by_the_logged_status() {
    let policy = twice_an_hour("", "per = ['ip']\nroutes = ['POST /login']\ncount = [401]");
    let log =
        [200, 200, 200, 401, 401, 200].map(|status| line(7, 0, "POST /login", status)).concat();
    assert_eq!(totals(&report(&policy, log)), [6, 5, 1, 0]);
}

#[test]
fn keys_show_as_digests_and_text_cannot_steer_the_terminal() {
    let sources = "[identity]\napi_key = 'query:key'\ntenant = 'query:t'\nuser = 'code'";
    let policy = twice_an_hour(sources, "per = ['api_key', 'tenant', 'user']");
    let request = "GET /?key=sk_secret&t=%1b[2J";
    let log = line(7, 0, request, 200).repeat(3) + "broken /?key=sk_secret\n";
    let ran = replay(&policy, log, &[]);
    ran.assert_says(
        0,
        &["api_key digest:", r"tenant \u{1b}[2J", "No line gives `user`", "Line 4 of log"],
    );
    assert!(!ran.out.contains("sk_secret") && !ran.out.contains('\x1b'));
}

#[test]
fn two_policies_stand_side_by_side() {
    let (log, second) = (visits([0, 0, 1, 2, 3]), twice_an_hour("", "per = ['ip']"));
    let files = [("a", ONE_A_SECOND.as_bytes()), ("b", second.as_bytes())];
    let flags = ["replay", "--policy", "a", "--compare", "b", "--json"];
    let report = run(&flags, &files, log.as_bytes()).json();
    assert_eq!((&report["refused"], &report["compare"]["refused"]), (&json!(1), &json!(3)));
    run(&flags[..5], &files, log.as_bytes())
        .assert_says(0, &["b newly refuses 3 requests, and newly allows 1"]);
}

#[test]
fn unreadable_lines_are_counted_and_an_unreadable_log_is_an_error() {
    let log = format!("{}not a request\n{}\n{}", visits([0]), "x".repeat(3 << 20), visits([1]));
    let report = report(ONE_A_SECOND, log.replace('\n', "\r\n"));
    assert_eq!(totals(&report), [2, 2, 0, 2]);
    assert!(
        report["first_skipped"]["line"] == 2 && report["first_skipped"]["text"] == "not a request"
    );

    replay(ONE_A_SECOND, "time,ip\n1,2\n", &[]).assert_says(1, &["combined", "Caddy", "time,ip"]);
    replay(ONE_A_SECOND, "", &[]).assert_says(1, &["empty"]);
    let whole = gzip(&visits(0..1_000));
    replay(ONE_A_SECOND, &whole[..whole.len() / 2], &[])
        .assert_says(1, &["cannot read log to its end"]);
    replay(ONE_A_SECOND, "", &["absent"]).assert_says(1, &["cannot read absent"]);
}

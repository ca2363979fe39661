//! `ratelimit check`, and the command line as a whole.

use crate::support::{Ran, run, sample};

const POLICY: &str = r#"
    [identity]
    api_key = ["header:x-api-key", "query:key"]
    plan = "code"
    trusted_proxies = ["10.0.0.0/8"]

    [[limit]]
    name = "key"
    per = ["api_key"]
    rate = "100/s"
    plans = { pro = "900/s" }

    [[limit]]
    name = "login"
    per = ["ip"]
    rate = "5/min"
    routes = ["POST /login"]

    [[block]]
    ip = "198.18.0.0/16"
"#;

fn check(flags: &[&str]) -> Ran {
    run(&[&["check", "limits.toml"], flags].concat(), &[("limits.toml", POLICY.as_bytes())], b"")
}

#[test]
fn a_policy_is_explained() {
    check(&[]).assert_says(0, &["key: Each API key gets 100/s", "login: ", "198.18.0.0/16"]);
}

#[test]
fn a_bad_policy_fails_with_its_line() {
    let policy = POLICY.replace("5/min", "5/mni");
    run(&["check", "bad.toml"], &[("bad.toml", policy.as_bytes())], b"")
        .assert_says(1, &["16", "mni"]);
    run(&["check", "absent.toml"], &[], b"").assert_says(1, &["absent.toml", "cannot read"]);
}

#[test]
fn a_request_is_read_as_the_layer_reads_it() {
    let proxied = ["--ip", "10.0.0.1", "-H", "X-Forwarded-For: 203.0.113.7"];
    let ran = check(&[&proxied[..], &["-X", "post", "--path", "//login?key=sk_secret"]].concat());
    ran.assert_says(0, &["meets login: 5/min for ip 203.0.113.7", "api_key digest:"]);
    assert!(!ran.out.contains("sk_secret"));

    check(&["--attribute", "plan=pro"]).assert_says(0, &["900/s on plan pro", "skips login"]);
    check(&["--ip", "198.18.3.4"]).assert_says(0, &["A block refuses it"]);
    check(&["-H", "x-api-key: a", "--path", "/?key=b"]).assert_says(0, &["refused with 400"]);
}

#[test]
fn bad_flags_exit_with_two_and_repeat_no_key() {
    for (flags, cause) in [
        (["-H", "sk_secret"], "colon"),
        (["--ip", "localhost"], "IPv4"),
        (["--path", "login"], "slash"),
        (["--attribute", "region=eu"], "region"),
        (["--attribute", "apiKey=sk_secret"], "api_key"),
    ] {
        let ran = check(&flags);
        ran.assert_says(2, &[cause]);
        assert!(!ran.err.contains("sk_secret"));
    }
    run(&["serve"], &[], b"").assert_says(2, &["--policy"]);
}

#[test]
fn each_command_has_an_example() {
    for command in ["serve", "check", "replay"] {
        run(&[command, "--help"], &[], b"")
            .assert_says(0, &[&format!("Examples:\n  ratelimit {command}")]);
    }
}

#[test]
fn the_manual_shows_the_true_output() {
    let policy = include_bytes!("../../../../examples/limits.toml");
    let flags =
        ["check", "p", "-X", "POST", "--path", "/v1/coupons/apply", "-H", "x-tenant-id: acme"];
    assert_eq!(
        run(&flags, &[("p", policy)], b"").out,
        sample("console").split_once('\n').unwrap().1
    );
}

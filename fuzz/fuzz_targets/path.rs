//! No spelling of a path slips past its limit, or into an exemption.
#![no_main]

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use percent_encoding::percent_decode_str;
use ratelimit_core::{Checking, Identity, Limiter, Outcome, Policy, Scope};

static LIMITER: LazyLock<Limiter> = LazyLock::new(|| {
    let policy = r#"
        limit = [{ name = "login", per = [], rate = "0/s", routes = ["/auth/login"] }]
        route = [{ match = "/static/{*file}", exempt = true }]
    "#;
    Limiter::builder(Policy::from_toml(policy).unwrap()).telemetry(false).build()
});

fn outcome(path: &str) -> Outcome {
    match LIMITER.current().begin(&Identity::new().method("GET").path(path), Scope::default()) {
        Checking::Ready(decision) => decision.outcome().clone(),
        Checking::Waiting(_) => panic!("there is nothing to wait for"),
    }
}

/// The segments that are left once a server has decoded the path, merged slashes and resolved dots.
fn resolved(path: &str) -> Vec<Vec<u8>> {
    let mut segments = Vec::new();
    for segment in path.split(['?', '#']).next().unwrap().split('/') {
        match &*percent_decode_str(segment).collect::<Vec<_>>() {
            b"" | b"." => {}
            b".." => drop(segments.pop()),
            name => segments.push(name.to_vec()),
        }
    }
    segments
}

/// A change that leaves a path the same to some server.
#[derive(Debug, Arbitrary)]
enum Respelling {
    Encode(u8),
    DoubleSlash(u8),
    Dot(u8),
    Detour(u8),
    TrailingSlash,
}

fn respell(path: &str, changes: &[Respelling]) -> String {
    let mut pieces: Vec<_> = path.chars().map(String::from).collect();
    for change in changes {
        let (at, from, to) = match *change {
            Respelling::Encode(at) => (at, None, ""),
            Respelling::DoubleSlash(at) => (at, Some("/"), "//"),
            Respelling::Dot(at) => (at, Some("/"), "/%2E/"),
            Respelling::Detour(at) => (at, Some("/"), "/static/../"),
            Respelling::TrailingSlash => {
                pieces.push("/".to_owned());
                continue;
            }
        };
        let piece = &mut pieces[usize::from(at) % path.len()];
        match (from, piece.as_bytes()) {
            (None, [letter @ b'a'..=b'z']) => *piece = format!("%{letter:02x}"),
            (Some(from), _) => *piece = piece.replacen(from, to, 1),
            _ => {}
        }
    }
    pieces.concat()
}

fuzz_target!(|input: (Vec<Respelling>, &str)| {
    let (changes, any) = input;
    let login = respell("/auth/login", &changes);
    assert_eq!(outcome(&login), Outcome::Limited, "{login}");

    let file = respell("/static/logo", &changes);
    let is_ordinary = matches!(&*file, "/static/logo" | "/static/logo/");
    assert_eq!(outcome(&file) == Outcome::Exempt, is_ordinary, "{file}");

    for path in ["/", "/static/", "/auth/"].map(|start| format!("{start}{any}")) {
        let (outcome, segments) = (outcome(&path), resolved(&path));
        if segments == [&b"auth"[..], b"login"] {
            assert_eq!(outcome, Outcome::Limited, "{path}");
        }
        if outcome == Outcome::Exempt {
            assert!(path.starts_with("/static/") && segments[0] == b"static", "{path}");
        }
    }
});

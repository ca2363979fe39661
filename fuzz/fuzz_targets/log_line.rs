//! A client's text in an access log stays text, and every format gives the same entry.
#![no_main]

// The binary's own files: they are private, and the rest of it is slow to instrument.
#[path = "../../crates/ratelimit-cli/src/access_log/mod.rs"]
#[expect(dead_code, reason = "it has what only the binary uses")]
mod access_log;
#[path = "../../crates/ratelimit-cli/src/reported.rs"]
mod reported;

use std::{net::IpAddr, time::Duration};

use arbitrary::Arbitrary;
use http::HeaderName;
use jiff::Timestamp;
use libfuzzer_sys::fuzz_target;
use serde_json::json;

use self::access_log::Parser;

#[derive(Debug, Arbitrary)]
struct Input<'a> {
    client: IpAddr,
    second: u32,
    hours_east: i8,
    status: u16,
    path: &'a str,
    user: &'a str,
    agent: &'a str,
    any: &'a [u8],
}

/// As nginx writes a value, or else as Apache does.
fn escaped(text: &str, is_nginx: bool) -> String {
    let escape = |byte: u8| match byte {
        b'"' | b'\\' if !is_nginx => format!("\\{}", char::from(byte)),
        b'"' | b'\\' | ..b' ' | 0x7f.. => format!("\\x{byte:02X}"),
        _ => char::from(byte).to_string(),
    };
    if text.is_empty() { "-".to_owned() } else { text.bytes().map(escape).collect() }
}

fuzz_target!(|input: Input<'_>| {
    let Input { client, user, agent, .. } = input;
    let new_parser = || Parser::new(vec![HeaderName::from_static("user-agent")]);
    let mut parser = new_parser();
    let any = parser.parse(input.any);

    let (second, status) = (100_000_000 + i64::from(input.second), 100 + input.status % 900);
    let (time, path) = (Timestamp::from_second(second).unwrap(), format!("/{}", input.path));
    let hours = i64::from(input.hours_east % 15);
    let local = Timestamp::from_second(second + hours * 3_600).unwrap();
    let local = format!("{} {hours:+03}00", local.strftime("%d/%b/%Y:%H:%M:%S"));
    let common = |is_nginx| {
        let [user, path, agent] = [user, &path, agent].map(|text| escaped(text, is_nginx));
        format!(r#"{client} - {user} [{local}] "PUT {path} HTTP/1.1" {status} 0 "-" "{agent}""#)
    };
    let request = json!({ "remote_ip": client, "method": "PUT", "uri": path, "headers": { "User-Agent": [agent] } });
    let caddy = json!({ "ts": second, "request": request, "user_id": user, "status": status });
    let traefik = json!({
        "ClientHost": client, "ClientUsername": user, "DownstreamStatus": status, "RequestMethod": "PUT",
        "RequestPath": path, "StartUTC": time.to_string(), "request_User-Agent": agent,
    });

    let lines = [common(true), common(false), caddy.to_string(), traefik.to_string()];
    let entries = lines.map(|line| parser.parse(line.as_bytes()).expect(&line));
    for entry in &entries {
        assert_eq!((entry.peer, entry.status), (client, status));
        assert_eq!(entry.time, Duration::from_secs(second as u64));
        assert_eq!((&entry.uri, &entry.headers), (&entries[0].uri, &entries[0].headers));
    }
    assert_eq!(parser.parse(input.any), any, "earlier lines changed what this one says");
});

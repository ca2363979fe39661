//! A client cannot choose its address, whatever it puts in forwarding headers.
#![no_main]

use std::{net::IpAddr, sync::LazyLock};

use arbitrary::Arbitrary;
use http::{HeaderValue, Request};
use libfuzzer_sys::fuzz_target;
use ratelimit_core::{Limiter, Policy, Quota, policy::Limit};
use tower_ratelimit::steps;

const HEADERS: [&str; 2] = ["x-forwarded-for", "forwarded"];

static LIMITERS: LazyLock<[Limiter; 2]> = LazyLock::new(|| {
    HEADERS.map(|header| {
        let policy = Policy::builder().trusted_proxies(["10.0.0.0/8"]).client_ip_header(header);
        let policy = policy.limit(Limit::new("ip", Quota::per_second(1)).per(["ip"]));
        Limiter::builder(policy.build().unwrap()).telemetry(false).build()
    })
});

#[derive(Debug, Arbitrary)]
struct Input<'a> {
    client: IpAddr,
    is_rfc_7239: bool,
    has_port: bool,
    /// Whether the proxy adds a line, or appends to the client's.
    adds_a_line: bool,
    has_second_proxy: bool,
    /// The client's `Host`, which some proxies quote in `Forwarded`.
    host: &'a str,
    forged: &'a [u8],
}

fuzz_target!(|input: Input<'_>| {
    let Input { client, is_rfc_7239, forged, .. } = input;
    let (limiter, name) = (&LIMITERS[usize::from(is_rfc_7239)], HEADERS[usize::from(is_rfc_7239)]);
    let current = limiter.current();
    let address = |peer: IpAddr, lines: &[&[u8]]| {
        let (mut head, ()) = Request::new(()).into_parts();
        for line in lines {
            head.headers.append(name, HeaderValue::from_bytes(line).ok()?);
        }
        Some(steps::identify(&current, &mut head, Some(peer)).unwrap().client_ip().unwrap())
    };
    let proxy = IpAddr::from([10, 0, 0, 1]);
    // Even a proxy that adds nothing leaves some address.
    if address(proxy, &[forged]).is_none() || current.policy().identity().trusts(client) {
        return;
    }
    assert_eq!(address(client, &[forged]), Some(client.to_canonical()));

    let entry = |ip: IpAddr| {
        let node = match (input.has_port, ip) {
            (true, _) => std::net::SocketAddr::new(ip, 4711).to_string(),
            (false, IpAddr::V6(_)) if is_rfc_7239 => format!("[{ip}]"),
            (false, _) => ip.to_string(),
        };
        let host = input.host.replace('\\', "\\\\").replace('"', "\\\"");
        if is_rfc_7239 { format!("For=\"{node}\";host=\"{host}\";proto=https") } else { node }
    };
    let mut added = entry(client);
    if input.has_second_proxy {
        added += &format!(", {}", entry([10, 0, 0, 2].into()));
    }
    let found = match input.adds_a_line {
        true => address(proxy, &[forged, added.as_bytes()]),
        false => address(proxy, &[&[forged, b", ", added.as_bytes()].concat()]),
    };
    assert!(found.is_none_or(|found| found == client.to_canonical()), "{found:?} from {added}");
});

//! Nothing that a client can write gets it a fresh bucket, or makes the layer panic.

use axum::body::Body;
use futures_util::FutureExt;
use http::{HeaderName, HeaderValue, Request};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use ratelimit_testbed::http::request;

use crate::app::{App, limit};

const READ_BY_THE_LAYER: &[&str] = &[
    "authorization",
    "content-type",
    "cookie",
    "forwarded",
    "x-api-key",
    "x-forwarded-for",
    "x-real-ip",
    "x-request-id",
];

/// Header values: any bytes, and text that is dense in what the parsers look for.
fn junk() -> impl Strategy<Value = Vec<u8>> {
    let pieces = [
        "\"", "\\", ",", ";", "=", " ", "[", "]", ":", "%", "for=", "k=", "Bearer ", "10.0.0.1",
        "1.2.3.4", "::1",
    ];
    prop_oneof![
        vec(prop_oneof![0x20..0x7f_u8, 0x80..=0xff_u8], 0..40),
        vec(select(pieces.to_vec()), 0..12).prop_map(|pieces| pieces.concat().into_bytes()),
    ]
}

fn noise() -> impl Strategy<Value = Vec<(&'static str, Vec<u8>)>> {
    vec((select(READ_BY_THE_LAYER), junk()), 0..6)
}

fn status(app: &App, line: &str, headers: &[(&'static str, Vec<u8>)]) -> u16 {
    let mut request: Request<Body> = request(line, &[]);
    for (name, value) in headers {
        let value = HeaderValue::from_bytes(value).unwrap();
        request.headers_mut().append(HeaderName::from_static(name), value);
    }
    app.call(request).now_or_never().expect("decided without waiting").status().as_u16()
}

/// `text` with some of its bytes percent-encoded.
fn encoded(text: &'static str) -> impl Strategy<Value = String> {
    vec(0..4, text.len()).prop_map(move |choices| {
        let spell = |(byte, choice)| match choice {
            0 => format!("%{byte:02x}"),
            1 => format!("%{byte:02X}"),
            _ => char::from(byte).to_string(),
        };
        text.bytes().zip(choices).map(spell).collect()
    })
}

/// One way to send the key `secret`: a header, or a query where the name is empty.
fn the_key() -> impl Strategy<Value = (&'static str, String)> {
    prop_oneof![
        "[ \t]{0,2}secret[ \t]{0,2}".prop_map(|value| ("x-api-key", value)),
        "[bB][eE]a[rR]er[ \t]{1,3}secret ?".prop_map(|value| ("authorization", value)),
        (encoded("k"), encoded("secret")).prop_map(|(k, key)| ("", format!("a=1&{k}={key}"))),
        (encoded("k"), "\"?", encoded("secret"))
            .prop_map(|(k, quote, key)| ("cookie", format!("a=1; {k}={quote}{key}{quote}"))),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_header_changes_the_address_of_an_untrusted_peer(headers in noise()) {
        let policy = format!("[identity]\ntrusted_proxies = '10.0.0.0/8'\n{}", limit("ip", "'ip'", "1/hour", ""));
        let app = App::with_policy(&policy);
        prop_assert_eq!(status(&app, "GET /", &[]), 200);
        prop_assert_eq!(status(&app, "GET /", &headers), 429);
    }

    #[test]
    fn nothing_before_the_proxys_entry_changes_the_client(
        (name, entry, hop) in select(vec![
            ("x-forwarded-for", "198.51.100.4", "10.0.0.2"),
            ("forwarded", "for=\"198.51.100.4:80\";host=\"a\"", "for=10.0.0.2"),
        ]),
        mut headers in noise(),
        forged in junk(),
        on_its_own_line in any::<bool>(),
        hops in 0..3_usize,
    ) {
        let identity = format!("[identity]\ntrusted_proxies = '10.0.0.0/8'\nclient_ip_header = '{name}'\n");
        let app = App::with_policy(&(identity + &limit("ip", "'ip'", "1/hour", ""))).called_by("10.0.0.1");
        prop_assert_eq!(status(&app, "GET /", &[(name, entry.into())]), 200);

        let written_by_proxies = (entry.to_owned() + &format!(", {hop}").repeat(hops)).into_bytes();
        if on_its_own_line {
            headers.extend([(name, forged), (name, written_by_proxies)]);
        } else {
            headers.push((name, [forged, b", ".into(), written_by_proxies].concat()));
        }
        prop_assert_eq!(status(&app, "GET /", &headers), 429);
    }

    #[test]
    fn a_request_that_carries_a_spent_key_never_passes(
        (place, value) in the_key(),
        mut headers in noise(),
        position in any::<prop::sample::Index>(),
    ) {
        let identity = "[identity]\napi_key = ['header:x-api-key', 'bearer', 'query:k', 'cookie:k']\n";
        let app = App::with_policy(&(identity.to_owned() + &limit("key", "'api_key'", "1/hour", "")));
        prop_assert_eq!(status(&app, "GET /?k=secret", &[]), 200);

        let line = if place.is_empty() { format!("GET /?{value}") } else { "GET /".into() };
        let carrier = (!place.is_empty()).then(|| (place, value.into_bytes()));
        prop_assert_eq!(status(&app, &line, carrier.as_slice()), 429);
        if let Some(carrier) = carrier {
            headers.insert(position.index(headers.len() + 1), carrier);
        }
        prop_assert!([400, 429].contains(&status(&app, &line, &headers)));
    }

    #[test]
    fn no_spelling_of_a_path_escapes_its_limit(
        method in select(vec!["GET", "HEAD"]),
        segments in (encoded("v1"), encoded("products"), "[a-z0-9]{1,4}"),
        slashes in vec("(/|/\\.|/%2e|/x/\\.\\.|/y/%2E%2e){0,2}/", 3),
        end in "/{0,2}(\\?[a-z/=&]{0,6})?",
    ) {
        let app = App::with_policy(&limit("item", "'route'", "1/hour", "routes = ['GET /v1/products/{id}']"));
        prop_assert_eq!(status(&app, "GET /v1/products/1", &[]), 200);
        let (version, kind, id) = segments;
        let line = format!("{method} {}{version}{}{kind}{}{id}{end}", slashes[0], slashes[1], slashes[2]);
        prop_assert_eq!(status(&app, &line, &[]), 429, "{}", line);
    }
}

use super::*;

/// 2026-10-10 11:55:36 UTC.
const TIME: Duration = Duration::from_secs(1_791_633_336);

fn parse(line: &str) -> Result<Entry, Unreadable> {
    let wanted = ["x-api-key", "authorization", "x-forwarded-for"];
    Parser::new(wanted.map(HeaderName::from_static).into()).parse(line.as_bytes())
}

fn login() -> Entry {
    Entry {
        time: TIME,
        peer: [203, 0, 113, 7].into(),
        method: Method::POST,
        uri: Uri::from_static("/login?next=%2F"),
        headers: Vec::new(),
        user: None,
        status: 401,
    }
}

#[test]
fn every_format_gives_the_same_entry() {
    let tail = r#"[10/Oct/2026:13:55:36 +0200] "POST /login?next=%2F HTTP/1.1" 401 12"#;
    let caddy = |ts: &str, from: &str| {
        format!(
            r#"{{"level":"info","ts":{ts},"request":{{{from},"method":"POST","uri":"/login?next=%2F","headers":{{"Authorization":["REDACTED"],"Accept":["*/*"]}}}},"user_id":"","status":401,"resp_headers":{{"X-Api-Key":["theirs"]}}}}"#
        )
    };
    for line in [
        format!("203.0.113.7 - - {tail}"),
        format!(r#"203.0.113.7 - - {tail} "-" "agent \"quoted\" [1]" "-""#),
        format!("203.0.113.7 ident - {tail}"),
        format!("shop.example:443 203.0.113.7 - - {tail}"),
        format!("10.0.0.1:443 203.0.113.7 - - {tail}"),
        format!("198.51.100.1, 203.0.113.7 - - {tail}"),
        format!("Oct 10 13:55:36 10.0.0.1 nginx[12]: 203.0.113.7 - - {tail}"),
        r#"203.0.113.7 - - [2026-10-10T06:55:36-05:00] "POST /login?next=%2F" 401 -"#.to_owned(),
        caddy("1791633336.0", r#""remote_ip":"203.0.113.7""#),
        caddy("1791633336000", r#""remote_addr":"203.0.113.7:50000""#),
        caddy(r#""2026-10-10T11:55:36Z""#, r#""client_ip":"203.0.113.7","remote_ip":"10.0.0.1""#),
        r#"{"ClientAddr":"10.0.0.1:50000","ClientHost":"198.51.100.1, 203.0.113.7","ClientUsername":"-","DownstreamStatus":401,"RequestMethod":"POST","RequestPath":"/login?next=%2F","StartUTC":"2026-10-10T11:55:36Z","request_Authorization":"REDACTED"}"#.to_owned(),
    ] {
        assert_eq!(parse(&line), Ok(login()), "{line}");
    }
}

#[test]
fn a_client_cannot_forge_fields_through_its_user_name_or_path() {
    let line = r#"203.0.113.7 - 1.1.1.1 - - [01/Jan/2020:00:00:00 +0000] \"GET / [10/Oct/2026:11:55:36 +0000] "GET /a\" 200 \x22b HTTP/1.1" 404 0"#;
    let entry = parse(line).unwrap();
    assert_eq!((entry.peer, entry.time, entry.status), (login().peer, TIME, 404));
    assert_eq!(entry.uri, "/a%22%20200%20%22b");
}

#[test]
fn wanted_headers_and_the_user_are_kept() {
    let line =
        r#"::1 - ops [10/Oct/2026:11:55:36 +0000] "GET / HTTP/2.0" 200 1 "-" "curl" "203.0.113.7""#;
    let entry = parse(line).unwrap();
    assert_eq!(entry.user.as_deref(), Some(&b"ops"[..]));
    assert!(
        matches!(&*entry.headers, [(name, ip)] if name == "x-forwarded-for" && ip == "203.0.113.7")
    );
}

#[test]
fn an_unreadable_line_has_its_cause() {
    let line =
        |client: &str, time: &str, rest: &str| parse(&format!("{client} - - [{time}] {rest}"));
    let (ip, time) = ("203.0.113.7", "10/Oct/2026:11:55:36 +0000");
    assert_eq!(line("host.example", time, r#""GET /" 200 1"#), Err(Unreadable::Address));
    assert_eq!(line(ip, "31/Feb/2026:00:00:00 +0000", r#""GET /" 200 1"#), Err(Unreadable::Time));
    assert_eq!(line(ip, "01/Jan/9999:00:00:00 +0000", r#""GET /" 200 1"#), Err(Unreadable::Time));
    assert_eq!(line(ip, time, r#""\x16\x03\x01" 400 1"#), Err(Unreadable::Request));
    assert_eq!(line(ip, time, r#""GET / HTTP/1.1" 2"#), Err(Unreadable::Status));
    assert_eq!(line(ip, time, r#""GET / HT"#), Err(Unreadable::Format));
    assert_eq!(
        parse(r#"{"level":"info","ts":1791633336,"msg":"serving"}"#),
        Err(Unreadable::Format)
    );
}

//! Every spelling of a path meets the same limits, and none gains a privilege.

use proptest::prelude::*;

use super::*;
use crate::policy::PathParameter;

const SHOP: &str = "
    limit = [
        { name = 'login', per = ['ip', 'route'], rate = '1/s', routes = ['POST /auth/login'] },
        { name = 'carts', per = ['ip', 'route'], rate = '2/s', routes = ['/carts/{id}/pay', '/carts/mine/pay'] },
        { name = 'rest', per = ['ip'], rate = '3/s', except = ['/docs/{*page}'] },
    ]
    route = [
        { match = ['/health', '/static/{*file}'], exempt = true },
        { match = '/static/report', cost = 9 },
        { match = 'GET /free', cost = 0 },
    ]
    allow = [{ route = '/hooks/{name}' }]
    block = [{ route = '/admin/{*rest}' }]
";

fn cost(book: &Rulebook, line: &str) -> Option<f64> {
    book.run(&request(line), Limits::Matching).1.first().map(|check| check.cost)
}

#[test]
fn a_limit_applies_if_any_server_would_take_the_path_to_its_route() {
    let book = book(SHOP);
    let login = book.buckets(&request("POST /auth/login"));
    for path in [
        "/auth/login/",
        "//auth///login",
        "/auth/./login",
        "/x/../auth/login",
        "/../auth/login",
        "/auth/%6cogin",
        "/auth/%6Cogin",
        "/x/%2e%2E/auth/login",
        "/auth%2Flogin",
        "/auth\\login",
        "/auth/login;v=1",
        "/x/..;/auth/login",
        "/auth//../login",
        "/auth/login?x=1",
        "auth/login",
        "/static/../auth/login",
        "/static/..%2fauth/login",
        "/hooks/..%2Fauth%2Flogin",
    ] {
        assert_eq!(book.buckets(&request(&format!("post {path}"))), login, "{path}");
    }
    for line in ["GET /auth/login", "POST /auth/login/x", "POST /auth/logi", "POST /auth/%256cogin"]
    {
        assert_eq!(book.met(&request(line)), "rest=3", "{line}");
    }
}

#[test]
fn a_limit_applies_where_the_router_takes_odd_text_for_a_parameter() {
    let book = book(SHOP);
    let cart = book.buckets(&request("GET /carts/1/pay"));
    for path in
        ["/carts/../pay", "/carts/./pay", "/carts/a%2Fb/pay", "/carts//pay", "/carts/../pay/"]
    {
        assert_eq!(book.buckets(&request(&format!("GET {path}"))), cart, "{path}");
    }
}

#[test]
fn privileges_need_the_ordinary_spelling() {
    let book = book(SHOP);
    for path in ["/health", "/static/a%20b.png", "/static/.well-known/", "/hooks/caf%C3%A9"] {
        assert_eq!(book.outcome(&request(&format!("GET {path}"))), Outcome::Exempt, "{path}");
    }
    for path in
        ["/health/", "//health", "/%68ealth", "/static/../x", "/static//x", "/hooks/..", "/free/"]
    {
        assert_eq!(cost(&book, &format!("GET {path}")), Some(1.0), "{path}");
    }
    assert_eq!(cost(&book, "HEAD /free"), Some(0.0));
    assert_eq!(cost(&book, "POST /free"), Some(1.0));
    assert_eq!(cost(&book, "GET /static/report"), Some(9.0));
    assert_eq!(cost(&book, "GET /static/%72eport/"), Some(9.0));
    assert_eq!(book.met(&request("GET /docs/intro")), "");
    assert_eq!(book.met(&request("GET /docs/../secret")), "rest=3");
    assert_eq!(book.outcome(&request("GET /static/../admin/users")), Outcome::Blocked);
}

#[test]
fn patterns_mean_what_they_mean_in_axum() {
    let meets = |pattern: &str, path: &str| {
        let book = book(&format!(
            "limit = [{{ name = 'a', per = [], rate = '1/s', routes = '{pattern}' }}]"
        ));
        !book.checks(&Identity::new().path(path)).is_empty()
    };
    for (pattern, yes, no) in [
        ("/", "/", "/a"),
        ("/a/{id}", "/a/1", "/a/"),
        ("/a/{id}", "/a/1/", "/a/1/2"),
        ("/a/{*rest}", "/a/1/2", "/a"),
        ("/v{number}/x", "/v2/x", "/w2/x"),
        ("/a/", "/a", "/a/b"),
        ("/{{x}}", "/%7Bx%7D", "/y"),
        ("/café", "/caf%C3%A9", "/cafe"),
        ("/things:batch", "/things:batch", "/things"),
    ] {
        assert!(meets(pattern, yes) && !meets(pattern, no), "{pattern}");
    }
}

#[test]
fn overlapping_patterns_all_apply() {
    let book = book(
        "limit = [
            { name = 'a', per = [], rate = '1/s', routes = ['/v1/{*rest}'] },
            { name = 'b', per = [], rate = '1/s', routes = ['/v1/{kind}/7', '/v1/items/{id}'] },
            { name = 'c', per = [], rate = '1/s', routes = ['GET /v1/items/7'] },
            { name = 'd', per = [], rate = '1/s', routes = ['/v1/items'] },
        ]",
    );
    assert_eq!(book.met(&request("GET /v1/items/7")), "a=1 b=1 c=1");
    assert_eq!(book.route_label(&request("GET /v1/items/7")), "GET /v1/items/7");
    assert_eq!(book.route_label(&request("GET /v1/items/7").route("/v1/{x}/{y}")), "/v1/{x}/{y}");
    assert_eq!(book.route_label(&request("GET /v2")), "unmatched");
}

#[test]
fn a_path_parameter_has_one_value_unless_servers_would_disagree() {
    let policy = policy("route = [{ match = ['POST /orgs/{org}/{*rest}', '/o-{org}'], cost = 2 }]");
    let org = PathParameter::new(&policy, "org");
    let values = |path| {
        org.values(path).into_iter().map(|v| String::from_utf8(v).unwrap()).collect::<Vec<_>>()
    };
    for path in ["/orgs/acme/x/y", "/orgs/%61cme/x", "//orgs/acme/x/", "/o-acme", "/o%2Dacme"] {
        assert_eq!(values(path), ["acme"], "{path}");
    }
    assert_eq!(values("/orgs/100%25/x"), ["100%"]);
    assert_eq!(values("/orgs/evil/../acme/x"), ["evil", "acme"]);
    assert!(values("/users/acme/x").is_empty());
    assert!(!org.is_absent() && PathParameter::new(&policy, "team").is_absent());
}

/// `path` with detours before its segments, some letters percent-encoded, and an ending.
fn respelled(path: &'static str) -> impl Strategy<Value = String> {
    let detours =
        ["", "", "/", "/.", "/%2e", "/x/..", "/static/..", "/docs/%2E%2e", "/hooks/x/../.."];
    let piece = |byte: u8| match byte {
        b'/' => prop::sample::select(detours.map(|detour| format!("{detour}/")).to_vec()),
        _ => {
            let plain = char::from(byte).to_string();
            prop::sample::select(vec![
                plain.clone(),
                plain,
                format!("%{byte:02x}"),
                format!("%{byte:02X}"),
            ])
        }
    };
    let pieces: Vec<_> = path.bytes().map(piece).collect();
    (pieces, "(|/|//|/\\.|/x/\\.\\.)").prop_map(|(pieces, end)| pieces.concat() + &end)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_spelling_gives_a_fresh_bucket(login in respelled("/auth/login"), cart in respelled("/carts/mine/pay")) {
        let book = book(SHOP);
        for (odd, plain) in [(login, "/auth/login"), (cart, "/carts/mine/pay")] {
            let buckets = |path: &str| book.buckets(&request(&format!("POST {path}")));
            prop_assert_eq!(buckets(&odd), buckets(plain));
        }
    }

    #[test]
    fn no_spelling_lowers_a_cost(report in respelled("/static/report"), health in respelled("/health")) {
        let book = book(SHOP);
        prop_assert_eq!(cost(&book, &format!("GET {report}")), Some(9.0));
        prop_assert_eq!(cost(&book, &format!("GET {health}")).is_none(), health == "/health");
    }

    #[test]
    fn any_text_as_a_path_meets_the_limit_on_everything_else(path in "[/.%;\\\\?a2eF\u{0}é]{0,24}") {
        prop_assert_eq!(book(SHOP).met(&from("192.0.2.1").method("GET").path(path)), "rest=3");
    }
}

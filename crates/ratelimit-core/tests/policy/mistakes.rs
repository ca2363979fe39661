//! A bad policy is refused with its line, the offending text, the cause and a hint.

use proptest::prelude::*;
use ratelimit_core::{Identity, Policy};

use crate::EVERYTHING;

const LIMIT: &str = "[[limit]]\nname = 'a'\nper = ['ip']\nrate = '1/s'\n";

/// Checks that the policy's last line is refused, in a message that has each of `parts`.
#[track_caller]
fn refused(toml: &str, parts: &[&str]) {
    for toml in [toml.to_owned(), format!("\u{feff}{}", toml.replace('\n', "\r\n"))] {
        let error = Policy::from_toml(&toml).unwrap_err();
        let message = error.to_string();
        assert_eq!(error.line(), Some(toml.lines().count()), "{message}");
        assert!(parts.iter().all(|part| message.contains(part)), "{message}");
        assert!(!error.hint().is_empty() && !message.contains(['\n', '\r']), "{message}");
    }
}

#[test]
fn the_message_is_one_line_with_everything() {
    let error = Policy::from_toml("[[limit]]\nname = 'a'\nper = []\nrate = \"1/sek\"").unwrap_err();
    assert_eq!(
        error.to_string(),
        "line 4: `rate = \"1/sek\"`: unknown unit `sek`; \
         hint: use s, min, hour, day, month or year, or a duration such as 90s"
    );
    assert_eq!(error.field().unwrap(), "limit[0].rate");
}

#[test]
fn mistyped_names_get_a_suggestion() {
    refused(&format!("{LIMIT}brust = 5"), &["`brust`", "did you mean `burst`"]);
    refused(&format!("{LIMIT}algorithm = 'token_buckit'"), &["token_buckit", "`token_bucket`"]);
    refused(&format!("{LIMIT}routes = ['PSOT /x']"), &["PSOT", "`POST`"]);
    refused(&format!("{LIMIT}headers = 'none'"), &["headers", "top"]);
    refused("[[limits]]", &["limits", "did you mean `limit`"]);
    refused("[identity]\ntrusted_proxy = ['::1']", &["trusted_proxy", "`trusted_proxies`"]);
    refused("[identity]\napikey = 'header:x'", &["apikey", "`api_key`"]);
    refused("[identity]\ntenant = 'heder:x'", &["heder:x", "header:NAME"]);
    refused("[store]\non_failure = 'alow'", &["alow", "`allow`"]);
}

#[test]
fn an_attribute_needs_something_to_supply_it() {
    let per = |names| format!("[[limit]]\nname = 'a'\nrate = '1/s'\nper = [\n'ip',\n{names}]");
    refused(&per("'user'"), &["user", "[identity]", "\"code\""]);
    refused(&per("'api-key'"), &["did you mean `api_key`"]);
    refused(&per("'ip'"), &["twice"]);
    refused(&format!("{LIMIT}when = {{ plan = 'free' }}"), &["nothing supplies", "plan"]);
    refused(&format!("{LIMIT}plans = {{ pro = '2/s' }}"), &["nothing supplies", "plan"]);
    refused("[[block]]\ntenant = 'acme'", &["nothing supplies", "tenant"]);
    refused("[identity]\nip = 'header:x-real-ip'", &["client_ip_header"]);
}

#[test]
fn bad_values_are_shown() {
    refused("[[block]]\nip = ['::1',\n'10.0.0.0/33']", &["10.0.0.0/33", "CIDR"]);
    refused("[[block]]\nip = '010.0.0.1'", &["010.0.0.1"]);
    refused("[identity]\ntrusted_proxies = ['10.0.0/8']", &["10.0.0/8", "CIDR"]);
    refused("[identity]\nipv6_prefix = 129", &["129", "128"]);
    refused("[identity]\nipv6_prefix = 999", &["999", "whole number"]);
    refused("[store]\ntimeout = 3", &["timeout = 3", "no unit"]);
    refused("[store]\nmax_wait = '5ms'\ntimeout = '6ms'", &["6ms", "max_wait"]);
    refused("[store]\ndegraded_share = '0%'", &["0%", "out of range"]);
    refused("[store]\non_failure = 'allow 120%'", &["120%"]);
    refused("[[limit]]\nname = 'a'\nper = []\nrate = 100", &["rate = 100", "\"100/s\""]);
    refused(&format!("{LIMIT}count = [401, 42]"), &["42", "status"]);
    refused(&format!("{LIMIT}exact = 'yes'"), &["yes", "true or false"]);
    refused(&format!("{LIMIT}burst = '5x'"), &["5x for 10s"]);
    refused(
        &format!("{LIMIT}penalty = {{ after = 1, rate = '1/s', for = '0s' }}"),
        &["for = '0s'", "zero"],
    );
    refused(
        &format!("{LIMIT}[[limit]]\nper = []\nrate = '1/s'\nname = 'A'"),
        &["'A'", "duplicate"],
    );
    for name in ["my limit", "2fa", "a;q=1", "é", "a\\r\\nb", ""] {
        refused(&format!("[[limit]]\nper = []\nrate = '1/s'\nname = \"{name}\""), &["header"]);
    }
}

#[test]
fn a_route_that_would_never_match_is_refused() {
    for route in [
        "login",
        "POST",
        "POST login",
        "GET POST /x",
        "/users/:id",
        "/users/<id>",
        "/api/*",
        "/api/*rest",
        "/a/{id",
        "/a/{}",
        "/a/{id}.json",
        "/{*rest}/x",
        "/a//b",
        "/a/../b",
        "/a?x=1",
        "/a, /b",
        "http://x/a",
    ] {
        refused(&format!("{LIMIT}routes = ['/fine',\n'{route}']"), &[route]);
    }
}

#[test]
fn combinations_that_mean_nothing_are_refused() {
    let slots = "[[limit]]\nname = 'a'\nper = []\nconcurrent = 2\n";
    refused(&format!("{LIMIT}concurrent = 2"), &["`rate` too"]);
    refused(&format!("{LIMIT}algorithm = 'fixed_window'\nburst = 2"), &["token bucket"]);
    refused(&format!("{LIMIT}burst = 0"), &["burst = 1"]);
    refused(&format!("{LIMIT}max_delay = '1s'"), &["leaky"]);
    refused(&format!("{LIMIT}count = []"), &["nothing would ever"]);
    refused(&format!("{LIMIT}routes = []\nexcept = ['/x']"), &["covers no route"]);
    refused(&format!("{LIMIT}except = ['HEAD /x']"), &["write GET"]);
    refused(&format!("{slots}count = [401]"), &["concurrency"]);
    refused(&format!("{slots}if_missing = 'skip'"), &["can be missing"]);
    refused(&format!("{slots}penalty = {{ after = 1, rate = '1/s', for = '1s' }}"), &["global"]);
    refused(&format!("identity.plan = 'code'\n{slots}plans.pro = '5/s'"), &["in flight"]);
    refused(
        "[[limit]]\nname = 'a'\nper = []\nalgorithm = 'sliding_log'\nrate = '20000/s'",
        &["10000"],
    );
    refused("[[route]]\nmatch = '/x'", &["changes nothing"]);
    refused("[[route]]\nmatch = '/x'\nexempt = true\ncost = 2", &["no cost"]);
    refused(
        "[[route]]\nmatch = '/{a}'\ncost = 2\n[[route]]\ncost = 3\nmatch = '/{b}'",
        &["another cost"],
    );
    refused("version = 1\n[[block]]", &["everybody"]);
    refused("[[allow]]\nip = []", &["empty list"]);
}

#[test]
fn a_missing_field_is_reported_at_its_table() {
    for (fields, word) in
        [("name = 'b'\nrate = '1/s'", "per = []"), ("name = 'b'\nper = []", "no `rate`")]
    {
        let error = Policy::from_toml(&format!("{LIMIT}[[limit]]\n{fields}")).unwrap_err();
        assert!(error.line() == Some(5) && error.to_string().contains(word), "{error}");
    }
}

#[test]
fn text_that_is_not_toml_is_shown() {
    refused("[[limit]]\nrate = 100/s", &["rate = 100/s"]);
    refused("[[limit]]\nname = “a”", &["straight quotes"]);
    refused(&format!("{LIMIT}rate = '2/s'"), &["rate = '2/s'", "once"]);
    refused("[limit]", &["[[limit]]"]);
}

#[test]
fn a_policy_past_a_stated_size_is_refused() {
    let many = |count, line: fn(usize) -> String| (0..count).map(line).collect::<String>();
    for (toml, cause) in [
        (many(10_001, |n| LIMIT.replace("'a'", &format!("'a{n}'"))), "over 10000 limits"),
        (many(40, |n| format!("identity.attribute{n} = 'code'\n")), "over 32 attributes"),
        (format!("{LIMIT}routes = '/{}'", "a".repeat(1024)), "1024 bytes"),
        (format!("block = {}", "[".repeat(100_000)), "recurs"),
        (format!("{}b = 1", "a.".repeat(100_000)), "recurs"),
    ] {
        let message = Policy::from_toml(&toml).unwrap_err().to_string();
        assert!(message.contains(cause) && message.len() < 400, "{message}");
    }
}

#[test]
fn a_newer_format_is_refused_as_such() {
    refused("novelty = true\nversion = 2", &["version = 2", "newer"]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_damaged_policy_is_refused_with_a_line_or_else_works(
        at in 0..EVERYTHING.len(), cut in 0..6usize, insert in "[\\[\\]{}\"'=#/*%.,0-9a-zé \n]{0,3}",
    ) {
        let end = (at + cut).min(EVERYTHING.len());
        match Policy::from_toml(&format!("{}{insert}{}", &EVERYTHING[..at], &EVERYTHING[end..])) {
            Err(error) => prop_assert!(error.line().is_some(), "{}", error),
            Ok(policy) => {
                prop_assert_eq!(policy.explain(&Identity::new().path("/x")).limits.len(), 5);
                prop_assert_eq!(Policy::from_toml(policy.to_toml()), Ok(policy));
            }
        }
    }
}

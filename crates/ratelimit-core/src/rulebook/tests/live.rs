//! Live rules on top of a policy.

use serde_json::json;

use super::*;
use crate::policy::OnFailure;

const API: &str = "
    store = { on_failure = 'allow 80%' }
    limit = [
        { name = 'ip', per = ['ip'], rate = '9/s', on_failure = 'deny' },
        { name = 'tenant', per = ['tenant'], rate = '10/s', burst = 20, plans = { pro = '50/s' } },
        { name = 'slots', per = ['user'], concurrent = 2, if_missing = 'skip' },
    ]
";

fn tenant(name: &str) -> Identity {
    request("POST /pay").tenant(name)
}

#[test]
fn the_newest_override_beats_older_ones_and_the_plan() {
    let book = book_with(
        API,
        json!([
            { "override": { "match": { "tenant": "acme" }, "limit": "tenant", "rate": "100/s" } },
            { "override": { "match": { "ip": "192.0.2.0/24" }, "limit": "tenant", "rate": "200/s" } },
            { "override": { "match": { "tenant": "big" }, "limit": "tenant", "rate": "unlimited" } },
            { "override": { "limit": "slots", "rate": 5 } },
        ]),
    );
    assert_eq!(book.met(&tenant("acme").plan("pro").user("7")), "ip=9 slots=5 tenant=200");
    assert_eq!(book.sizes(&from("::1").tenant("acme").plan("pro")), [9.0, 200.0]);
    assert_eq!(book.met(&from("::1").tenant("other").plan("pro")), "ip=9 tenant=50");
    assert_eq!(book.met(&tenant("big")), "ip=9");
    assert_eq!(book.buckets(&tenant("acme")), super::book(API).buckets(&tenant("acme")));
}

#[test]
fn a_live_block_beats_a_live_allow_which_beats_an_override() {
    let book = book_with(
        API,
        json!([
            { "block": { "tenant": "evil" } },
            { "allow": { "ip": "192.0.2.1" } },
            { "override": { "limit": "tenant", "rate": "0/s" } },
        ]),
    );
    assert_eq!(book.outcome(&tenant("evil")), Outcome::Blocked);
    assert_eq!(book.outcome(&tenant("acme")), Outcome::Exempt);
}

#[test]
fn a_newer_temporary_limit_takes_over_the_buckets_of_its_like() {
    let added = |name, rate| json!({ "override": { "name": name, "routes": ["POST /pay"], "per": ["tenant"], "rate": rate } });
    let first = book_with(API, json!([added("t1", "1/s")]));
    let second = book_with(API, json!([added("t1", "1/s"), added("t2", "5/s")]));
    assert_eq!(first.met(&tenant("acme")), "ip=9 tenant=10 t1=1");
    assert_eq!(second.met(&tenant("acme")), "ip=9 tenant=10 t2=5");
    assert_eq!(first.buckets(&tenant("acme")), second.buckets(&tenant("acme")));
    assert_eq!(second.met(&tenant("acme").path("/other")), "ip=9 tenant=10");
}

#[test]
fn of_layers_that_split_the_limits_exactly_one_charges_a_temporary_limit() {
    let book = book_with(
        API,
        json!([
            { "override": { "name": "pay", "routes": ["/pay"], "rate": "1/s" } },
            { "override": { "name": "acme", "match": { "tenant": "acme" }, "rate": "2/s" } },
        ]),
    );
    let layer =
        |name: &str| book.show(&book.run(&tenant("acme"), Limits::Only(&[name.to_owned()])).1);
    assert_eq!(
        [layer("ip"), layer("tenant"), layer("slots")],
        ["ip=9 pay=1", "tenant=10 acme=2", ""]
    );
}

#[test]
fn a_spelling_escapes_no_tighter_override_and_gains_no_looser_one() {
    let met = |rate, path| {
        let rule = json!([{ "override": { "limit": "ip", "routes": ["/pay"], "rate": rate } }]);
        book_with(API, rule).met(&tenant("acme").path(path))
    };
    assert_eq!(met("1/s", "/x/../pay"), "ip=1 tenant=10");
    assert_eq!(met("99/s", "/pay"), "ip=99 tenant=10");
    assert_eq!(met("99/s", "/x/../pay"), "ip=9 tenant=10");
}

#[test]
fn failure_handling_is_the_newest_overrides_else_the_limits_else_the_stores() {
    let handling = |rules, name| {
        let (book, caller) = (book_with(API, rules), tenant(name));
        let of = |check: &crate::gauge::Check| book.failure_handling(&caller, check.gauge);
        book.checks(&caller).iter().map(of).collect::<Vec<_>>()
    };
    use OnFailure::{Allow, AllowPercent, Degrade, Deny};
    assert_eq!(handling(json!([]), "acme"), [(Deny, None), (AllowPercent(80), None)]);
    let rules = json!([
        { "override": { "on_failure": "degrade", "degraded_share": "25%" } },
        { "override": { "match": { "tenant": "acme" }, "limit": "tenant", "on_failure": "allow" } },
    ]);
    assert_eq!(handling(rules.clone(), "acme"), [(Degrade, Some(0.25)), (Allow, Some(0.25))]);
    assert_eq!(handling(rules, "other"), [(Degrade, Some(0.25)); 2]);
}

#[test]
fn a_rule_that_does_not_fit_names_its_field_and_has_no_effect() {
    for (rule, field) in [
        (json!({ "block": {} }), "match"),
        (json!({ "block": { "ip": "10.0.0.0/33" } }), "match.ip[0]"),
        (json!({ "allow": { "tenat": "acme" } }), "match.tenat"),
        (json!({ "block": { "api_key": "digest:12" } }), "match.api_key[0]"),
        (json!({ "override": { "limit": "ip" } }), "rate"),
        (json!({ "override": { "limit": "gone", "rate": "1/s" } }), "limit"),
        (json!({ "override": { "limit": "slots", "rate": "1/s" } }), "rate"),
        (json!({ "override": { "limit": "ip", "rate": 5 } }), "rate"),
        (json!({ "override": { "limit": "ip", "rate": "1/s", "per": ["user"] } }), "per"),
        (json!({ "override": { "rate": "unlimited" } }), "rate"),
        (json!({ "override": { "rate": "1/s", "per": ["team"] } }), "per[0]"),
        (json!({ "override": { "rate": "1/s", "routes": ["/ok", "pay"] } }), "routes[1]"),
        (json!({ "override": { "rate": "1/s", "routes": [] } }), "routes"),
        (json!({ "override": { "rate": "1/s", "name": "a\r\nb" } }), "name"),
    ] {
        let error =
            serde_json::from_value::<Rule>(rule.clone()).unwrap().check(&policy(API)).unwrap_err();
        assert_eq!(error.field().unwrap(), field, "{rule}");
        assert_eq!(book_with(API, json!([rule])).met(&tenant("acme")), "ip=9 tenant=10");
    }
}

#[test]
fn a_rule_keeps_an_api_key_only_as_its_digest() {
    let rule: Rule =
        serde_json::from_value(json!({ "block": { "api_key": "sk_secret" } })).unwrap();
    let stored = serde_json::to_value(&rule).unwrap();
    assert!(!format!("{stored} {rule:?}").contains("sk_secret"));
    assert_eq!(
        book_with(API, json!([stored])).outcome(&tenant("a").api_key("sk_secret")),
        Outcome::Blocked
    );
}

#[test]
fn ten_thousand_overrides_each_reach_their_own_tenant() {
    let rule = |n: u32| json!({ "override": { "match": { "tenant": n }, "limit": "tenant", "rate": format!("{}/s", n % 100) } });
    let book = book_with(API, (0..10_000).map(rule).collect());
    assert_eq!(book.met(&tenant("4242")), "ip=9 tenant=42");
    assert_eq!(book.met(&tenant("10000")), "ip=9 tenant=10");
    assert!(book.gauges().len() < 110);
}

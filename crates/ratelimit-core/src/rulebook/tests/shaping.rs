//! Plans, bursts, conditions, scopes, blocks and allows.

use proptest::prelude::*;

use super::*;
use crate::{Attribute, Digest, policy::Match, store::Kind};

#[test]
fn a_plan_changes_the_rate_and_keeps_the_bucket() {
    let book = book(
        "[[limit]]\nname = 'key'\nper = ['api_key']\nrate = '100/s'\nburst = 200
         plans = { pro = '1000/s', tiny = '1/s', internal = 'unlimited' }",
    );
    let on = |plan| Identity::new().api_key("k").plan(plan);
    assert_eq!(book.sizes(&on("unknown")), [200.0]);
    assert_eq!(book.sizes(&on("pro")), [2000.0]);
    assert_eq!(book.sizes(&on("tiny")), [2.0]);
    assert!(book.sizes(&on("internal")).is_empty());
    assert_eq!(book.buckets(&on("pro")), book.buckets(&on("")));
}

#[test]
fn a_peak_is_two_buckets_and_a_penalty_a_third() {
    let book = book(
        "[[limit]]\nname = 'key'\nper = ['api_key']\nrate = '100/s'\nburst = '5x for 10s'
         plans = { pro = '60000/min' }\npenalty = { after = 9, rate = '1/s', for = '10m' }",
    );
    let key = Identity::new().api_key("k");
    assert_eq!(book.sizes(&key), [4100.0, 500.0, 1.0]);
    assert_eq!(book.sizes(&key.clone().plan("pro")), [100_000.0, 300_000.0, 1.0]);
    let ids = book.buckets(&key);
    assert!(ids[0] != ids[1] && ids[1] != ids[2] && ids[0] != ids[2]);
}

#[test]
fn days_and_months_default_to_the_calendar() {
    let kind = |fields| {
        book(&format!("limit = [{{ name = 'a', per = [], {fields} }}]")).gauges()[0].meter.kind
    };
    assert_eq!(kind("rate = '9/day'"), Kind::FixedWindow);
    assert_eq!(kind("rate = '9/month'"), Kind::FixedWindow);
    assert_eq!(kind("rate = '9/day', burst = 3"), Kind::TokenBucket);
    assert_eq!(kind("rate = '9/365d'"), Kind::TokenBucket);
    assert_eq!(kind("rate = '9/day', algorithm = 'Sliding-Log'"), Kind::SlidingLog);
    assert_eq!(kind("concurrent = 9"), Kind::Concurrent);
}

#[test]
fn when_needs_every_attribute_to_have_one_of_its_values() {
    let book = book(
        "[[limit]]\nname = 'a'\nper = []\nrate = '1/s'\nroutes = ['/x']
         when = { plan = ['free', 'trial'], method = 'get', ip = ['10.0.0.0/8', '10.1.0.0/16', '::1'] }",
    );
    let meets = |ip, plan, method, path| {
        !book.checks(&from(ip).plan(plan).method(method).path(path)).is_empty()
    };
    assert!(meets("10.2.0.1", "trial", "HEAD", "/x") && meets("::1", "free", "GET", "/x"));
    assert!(!meets("11.0.0.1", "free", "GET", "/x"));
    assert!(!meets("10.2.0.1", "", "GET", "/x"));
    assert!(!meets("10.2.0.1", "free", "POST", "/x"));
    assert!(!meets("10.2.0.1", "free", "GET", "/y"));
}

#[test]
fn a_request_that_lacks_an_attribute_fares_as_the_limit_says() {
    let fate = |fields: &str, identity: &Identity| {
        let book = book(&format!("limit = [{{ name = 'a', rate = '1/s', {fields} }}]"));
        let (outcome, checks) = book.run(identity, Limits::Matching);
        (outcome, checks.len())
    };
    let (client, job) = (request("GET /"), Identity::new());
    let missing = Outcome::MissingAttribute(Attribute::User);
    assert_eq!(fate("per = 'user'", &client), (Outcome::Admitted, 1));
    assert_eq!(fate("per = 'user', if_missing = 'skip'", &client), (Outcome::Admitted, 0));
    assert_eq!(fate("per = 'user', if_missing = 'reject'", &client), (missing, 0));
    assert_eq!(
        fate("per = 'user', if_missing = 'reject', shadow = true", &client),
        (Outcome::Admitted, 0)
    );
    assert_eq!(fate("per = 'ip'", &job), (Outcome::NoClientAddress, 0));
    assert_eq!(fate("per = 'ip', if_missing = 'skip'", &job), (Outcome::Admitted, 0));
}

#[test]
fn scopes_pick_limits_by_name() {
    let book = book(
        "limit = [
            { name = 'ip', per = ['ip'], rate = '1/s' },
            { name = 'login', per = ['user'], rate = '2/s', routes = [], when = { plan = 'free' } },
            { name = 'all', per = [], rate = '3/s' },
        ]
        route = [{ match = '/health', exempt = true }]
        block = [{ user = 13 }]",
    );
    let met = |identity: &Identity, limits| book.show(&book.run(identity, limits).1);
    let user = request("GET /").user("7").plan("free");
    assert_eq!(met(&user, Limits::Matching), "ip=1 all=3");
    let only = ["all".to_owned(), "login".to_owned()];
    assert_eq!(met(&user, Limits::Only(&only)), "all=3");
    assert_eq!(met(&user, Limits::Named("login")), "login=2");
    assert_eq!(met(&user.clone().path("/health"), Limits::Named("login")), "login=2");
    assert_eq!(met(&user.clone().plan("pro"), Limits::Named("login")), "");
    assert_eq!(book.run(&user, Limits::Named("logon")).0, Outcome::UnknownLimit);
    assert_eq!(book.run(&user.user("13"), Limits::Named("login")).0, Outcome::Blocked);
}

#[test]
fn the_apps_cost_replaces_the_routes() {
    let book = book(
        "limit = [{ name = 'a', per = [], rate = '1/s' }]\nroute = [{ match = '/x', cost = 10 }]",
    );
    let mut checks = Checks::new();
    book.select(&request("GET /x"), Scope { cost: Some(3), ..Scope::default() }, &mut checks);
    assert_eq!((checks[0].cost, book.checks(&request("GET /x"))[0].cost), (3.0, 10.0));
}

#[test]
fn a_block_beats_allows_exemptions_and_free_routes() {
    let book = book(&format!(
        "route = [{{ match = '/health', exempt = true }}, {{ match = '/free', cost = 0 }}]
         block = [{{ ip = '::ffff:198.18.0.0/112' }}, {{ api_key = ['bad', '{}'] }}, {{ network = '203.0.113.9' }}]
         allow = [{{ tenant = 'ours' }}]",
        Digest::of_api_key("worse"),
    ));
    for caller in [
        from("198.18.9.9"),
        from("203.0.113.200"),
        from("::1").api_key("bad"),
        from("::1").api_key("worse"),
    ] {
        for path in ["/", "/health", "/free"] {
            assert_eq!(book.outcome(&caller.clone().tenant("ours").path(path)), Outcome::Blocked);
        }
    }
    assert_eq!(book.outcome(&from("198.19.0.1").tenant("ours")), Outcome::Exempt);
    let digest_as_key = from("::1").api_key(Digest::of_api_key("worse").to_string());
    assert_eq!(book.outcome(&digest_as_key), Outcome::Admitted);
}

#[test]
fn only_attributes_that_something_looks_at_are_in_use() {
    let book = book(
        "limit = [{ name = 'a', per = ['network'], rate = '1/s', plans = { pro = '2/s' } }]
         block = [{ region = 'x' }]",
    );
    let used = ["ip", "network", "plan", "region", "tenant", "api_key", "route"]
        .map(|name| book.uses(&name.into()));
    assert_eq!(used, [true, true, true, true, false, false, false]);
}

#[test]
fn an_operator_sees_the_buckets_that_a_subject_names() {
    let book = book(
        "limit = [
            { name = 'ip', per = ['ip'], rate = '1/s' },
            { name = 'free', per = ['tenant'], rate = '2/s', when = { plan = 'free' } },
            { name = 'paths', per = ['tenant', 'route'], rate = '3/s', routes = ['GET /a', 'HEAD /a', '/b/{id}'] },
        ]
        block = [{ tenant = 'evil' }]",
    );
    let of = |identity: &Identity| {
        let mut checks = Checks::new();
        assert_eq!(book.buckets_of(identity, Limits::Matching, &mut checks), Outcome::Admitted);
        checks
    };
    let acme = Identity::new().tenant("acme");
    assert_eq!(book.show(&of(&Identity::new().tenant("evil"))), "free=2 paths=3 paths=3");
    assert_eq!(book.show(&of(&acme.clone().plan("pro").path("/c"))), "");
    let charged = book.buckets(&request("GET /a").tenant("acme"))[1];
    assert!(of(&acme).iter().any(|check| check.id == charged));
    assert_eq!(of(&acme.route("GET /a"))[1].id, charged);
}

const CHOICES: [(&str, [&str; 3]); 4] = [
    ("tenant", ["a", "b", "c"]),
    ("api_key", ["k", "l", "m"]),
    ("method", ["GET", "PUT", "POST"]),
    ("ip", ["10.0.0.1", "10.0.0.2", "::1"]),
];

proptest! {
    #![proptest_config(seeded())]

    /// Each condition has, for each attribute, a bit for each value; no bits means any value.
    #[test]
    fn the_index_finds_what_trying_every_condition_finds(
        conditions in prop::collection::vec([0..8u8, 0..8, 0..8, 0..8], 1..20),
        has in [0..3usize, 0..3, 0..3, 0..3],
    ) {
        let mut builder = Policy::builder().attribute("tenant", [crate::policy::Source::Code]);
        let mut expected = Vec::new();
        for (number, bits) in conditions.iter().enumerate() {
            let named = CHOICES.iter().zip(bits).filter(|(_, bits)| **bits != 0);
            let when = named.fold(Match::new(), |when, ((name, values), bits)| {
                when.with(*name, (0..3).filter(|at| bits >> at & 1 == 1).map(|at| values[at]))
            });
            let limit = crate::policy::Limit::new(format!("l{number}"), crate::Quota::per_second(1));
            builder = builder.limit(limit.when(when));
            if bits.iter().zip(has).all(|(bits, at)| *bits == 0 || bits >> at & 1 == 1) {
                expected.push(format!("l{number}=1"));
            }
        }
        let identity = (CHOICES.iter().zip(has))
            .fold(Identity::new(), |identity, ((name, values), at)| identity.attribute(*name, values[at]));
        let book = Rulebook::compile(Arc::new(builder.build().unwrap()), &[]);
        prop_assert_eq!(book.met(&identity), expected.join(" "));
    }
}

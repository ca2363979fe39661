//! Policies from code and from files.

use std::{fmt::Write, time::Duration};

use ratelimit_core::{
    Attribute, Identity, Outcome,
    policy::{
        Algorithm, Allowance, Burst, Headers, IfMissing, Limit, Match, OnFailure, Policy, Quota,
        Share, Source,
    },
};

use crate::EVERYTHING;

fn everything() -> Policy {
    let seconds = Duration::from_secs;
    let header = Source::Header("x-api-KEY".into());
    let key = Limit::new("key", Quota::per_second(100))
        .per(["api_key"])
        .burst(Burst::Peak { times: 5.0, lasting: seconds(10) })
        .plan("pro", Quota::per_second(1000))
        .plan("internal", Allowance::Unlimited)
        .penalty(100, Quota::per_second(1), seconds(600))
        .except(["GET /docs/{*page}"]);
    let login = Limit::new("login", Quota::new(5, seconds(600)).unwrap())
        .per([Attribute::Ip, Attribute::User])
        .algorithm(Algorithm::SlidingLog)
        .routes(["POST /login"])
        .count([401, 403])
        .if_missing(IfMissing::Skip)
        .exact()
        .on_failure(OnFailure::Deny);
    let exports =
        Limit::concurrent("exports", 2).per(["tenant"]).plan("pro", Allowance::Concurrent(20));
    let mail = Limit::new("mail", Quota::per_second(10)).algorithm(Algorithm::LeakyBucket);
    let trial = Limit::new("trial", Quota::per_month(10_000)).per(["tenant"]);
    Policy::builder()
        .headers(Headers::Ietf)
        .attribute("api_key", [header, Source::Bearer, Source::Query("key".into())])
        .attribute("tenant", [Source::Path("org".into())])
        .attribute("user", [Source::Cookie("session".into())])
        .attribute("plan", [Source::Code])
        .trusted_proxies(["10.0.0.0/8", "::1"])
        .client_ip_header("forwarded")
        .ipv6_prefix(64)
        .timeout(Duration::from_micros(500))
        .max_wait(Duration::from_millis(80))
        .on_failure(OnFailure::AllowPercent(80))
        .degraded_share(Share::percent(12.5).unwrap())
        .limit(key)
        .limit(login)
        .limit(exports.routes(["/orgs/{org}/export"]))
        .limit(mail.max_delay(seconds(2)).no_routes())
        .limit(trial.when(Match::new().with("plan", ["free", "trial"])).shadow())
        .cost("POST /reports", 10)
        .exempt("/health")
        .block(Match::new().with("ip", ["198.18.0.0/16"]))
        .allow(Match::new().with("api_key", ["sk_monitor"]))
        .build()
        .unwrap()
}

#[test]
fn code_says_all_that_a_file_says() {
    assert_eq!(everything(), Policy::from_toml(EVERYTHING).unwrap());
}

#[test]
fn a_policy_reads_back_from_its_own_text() {
    let empty = Policy::builder().build().unwrap();
    for policy in
        [everything(), EVERYTHING.parse().unwrap(), Policy::per_ip(Quota::per_day(5)), empty]
    {
        assert_eq!(Policy::from_toml(policy.to_toml()).unwrap(), policy);
    }
}

#[test]
fn code_is_checked_as_a_file_is() {
    let limit = || Limit::new("a", Quota::per_second(1));
    let policy = Policy::builder;
    for (builder, field) in [
        (policy().limit(limit().per(["tenant"])), "limit[0].per[0]"),
        (policy().limit(limit()).limit(limit()), "limit[1].name"),
        (
            policy().limit(limit().burst(Burst::Peak { times: f64::NAN, lasting: Duration::MAX })),
            "limit[0].burst",
        ),
        (policy().limit(limit().on_failure(OnFailure::AllowPercent(101))), "limit[0].on_failure"),
        (policy().trusted_proxies(["::1", "nope"]), "identity.trusted_proxies[1]"),
        (policy().attribute("user", [Source::Header("a b".into())]), "identity.user"),
        (policy().attribute("ipv6_prefix", [Source::Code]), "identity.ipv6_prefix"),
        (policy().cost("/x", u64::MAX), "route[0].cost"),
        (policy().max_wait(Duration::MAX), "store.max_wait"),
    ] {
        assert_eq!(builder.build().unwrap_err().field().unwrap(), field);
    }
}

#[test]
fn defaults_are_the_documented_ones() {
    let policy = Policy::per_ip(Quota::per_second(1));
    let (identity, store) = (policy.identity(), policy.store());
    assert_eq!(identity.sources(&Attribute::ApiKey), [Source::Header("x-api-key".into())]);
    assert_eq!((identity.attributes().count(), identity.trusted_proxies().len()), (1, 0));
    assert_eq!((identity.client_ip_header(), identity.ipv6_prefix()), ("x-forwarded-for", 56));
    assert_eq!((store.timeout().as_millis(), store.max_wait().as_millis()), (3, 50));
    assert_eq!((store.on_failure(), policy.headers()), (OnFailure::Degrade, Headers::Both));
}

#[test]
fn a_proxy_is_trusted_in_any_of_the_ranges() {
    let ranges = ["::1", "10.1.0.0/16", "192.0.2.1", "10.0.0.0/8"];
    let policy = Policy::builder().trusted_proxies(ranges).build().unwrap();
    let trusts = |ip: &str| policy.identity().trusts(ip.parse().unwrap());
    assert!(["10.2.0.1", "::ffff:10.1.0.1", "192.0.2.1", "::1"].into_iter().all(trusts));
    assert!(!["9.255.255.255", "11.0.0.0", "192.0.2.2", "::", "::2"].into_iter().any(trusts));
}

#[test]
fn one_wait_that_is_set_carries_the_other_along() {
    let waits = |toml| {
        let policy = Policy::from_toml(toml).unwrap();
        (policy.store().timeout().as_millis(), policy.store().max_wait().as_millis())
    };
    assert_eq!(waits("store.timeout = '200ms'"), (200, 200));
    assert_eq!(waits("store.max_wait = '1ms'"), (1, 1));
}

#[test]
fn a_file_from_windows_is_the_same_policy() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("limits.toml");
    std::fs::write(&path, format!("\u{feff}{}", EVERYTHING.replace('\n', "\r\n"))).unwrap();
    let policy = Policy::from_file(&path).unwrap();
    assert_eq!((policy.path(), &policy), (Some(&*path), &everything()));
    assert_eq!(Policy::from_toml(policy.to_toml()).unwrap(), policy);
}

#[test]
fn a_file_that_cannot_be_used_is_named_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let utf16 = "\u{feff}version = 1".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes, cause) in [
        ("absent", None, "cannot read"),
        ("utf16", Some(utf16), "not UTF-8"),
        ("blank", Some(b"# nothing yet\n".to_vec()), "empty"),
        ("huge", Some(vec![b'['; Policy::MAX_BYTES + 1]), "10 MiB"),
    ] {
        let path = folder.path().join(name);
        bytes.into_iter().for_each(|bytes| std::fs::write(&path, bytes).unwrap());
        let message = Policy::from_file(&path).unwrap_err().to_string();
        assert!(message.contains(name) && message.contains(cause), "{message}");
    }
}

#[test]
fn a_thousand_route_limits_and_a_hundred_thousand_blocks_fit() {
    let mut toml = String::new();
    for n in 0..1000 {
        writeln!(
            toml,
            "[[limit]]\nname = 'r{n}'\nper = ['ip']\nrate = '1/s'\nroutes = ['/r{n}/{{id}}']"
        )
        .unwrap();
    }
    for n in 0..100_000 {
        writeln!(toml, "[[block]]\napi_key = \"key-{n}\"\n").unwrap();
    }
    let policy = Policy::from_toml(&toml).unwrap();
    assert_eq!(policy.explain(&Identity::new().api_key("key-99999")).outcome, Outcome::Blocked);
}

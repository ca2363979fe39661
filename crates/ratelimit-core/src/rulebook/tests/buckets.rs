//! A bucket is named by its limit and exactly its `per` values.

use proptest::prelude::*;

use super::*;

fn per(attributes: &str) -> Rulebook {
    book(&format!("limit = [{{ name = 'a', per = {attributes}, rate = '1/s' }}]"))
}

#[test]
fn names_of_buckets_stay_as_they_are_stored() {
    let book = book(
        "limit = [
            { name = 'a', per = ['api_key'], rate = '1/s', burst = '2x for 1s' },
            { name = 'b', per = ['ip', 'route'], rate = '1/day', routes = ['GET /x/{id}'] },
        ]",
    );
    let hex = |id: BucketId| id.to_bytes().map(|byte| format!("{byte:02x}")).concat();
    let ids: Vec<_> =
        book.buckets(&request("GET /x/1").api_key("k")).into_iter().map(hex).collect();
    assert_eq!(
        ids,
        ["eb3e4b818bbf78a206a08827", "eb6b63795d78c1efbd72f624", "7557deab920f50619300ad8f"]
    );
}

#[test]
fn a_rate_can_change_under_a_bucket_but_not_its_algorithm_or_name() {
    let bucket = |fields: &str| {
        book(&format!("limit = [{{ per = ['ip'], {fields} }}]")).buckets(&request("GET /"))[0]
    };
    let first = bucket("name = 'a', rate = '5/min'");
    assert_eq!(first, bucket("name = 'a', rate = '50/s', burst = '5x for 10s', exact = true"));
    assert_ne!(first, bucket("name = 'a', rate = '5/min', algorithm = 'fixed_window'"));
    assert_ne!(first, bucket("name = 'b', rate = '5/min'"));
}

#[test]
fn a_limit_has_the_same_bucket_alone_and_among_other_rules() {
    for attribute in ["ip", "network", "api_key", "tenant", "region", "method", "route"] {
        let limit = format!("limit = [{{ name = 'a', per = '{attribute}', rate = '1/s' }}]");
        let (alone, among) = (book(&limit), book(&format!("{limit}\nblock = [{{ user = 'x' }}]")));
        let known = request("GET /").api_key("k").tenant("t").attribute("region", "eu").route("/");
        for caller in [known, from("2001:db8::1")] {
            assert_eq!(alone.buckets(&caller), among.buckets(&caller), "{attribute}");
        }
    }
}

#[test]
fn addresses_are_grouped_by_prefix_and_by_network() {
    let same = |book: &Rulebook, a, b| book.buckets(&from(a)) == book.buckets(&from(b));
    let (ip, network) = (per("['ip']"), per("['network']"));
    assert!(same(&ip, "::ffff:203.0.113.7", "203.0.113.7"));
    assert!(!same(&ip, "203.0.113.7", "203.0.113.8"));
    assert!(same(&ip, "2001:db8:0:100::1", "2001:db8:0:1ff:ffff::9"));
    assert!(!same(&ip, "2001:db8:0:100::1", "2001:db8:0:200::1"));
    assert!(same(&network, "203.0.113.7", "203.0.113.250"));
    assert!(!same(&network, "203.0.113.7", "203.0.114.7"));
    assert!(same(&network, "2001:db8:1:1::", "2001:db8:1:ffff::"));
    assert!(!same(&network, "2001:db8:1::", "2001:db8:2::"));

    let toml = "identity.ipv6_prefix = 64\nlimit = [{ name = 'a', per = ['ip'], rate = '1/s' }]";
    let narrow = Rulebook::compile(Arc::new(Policy::from_toml(toml).unwrap()), &[]);
    assert!(!same(&narrow, "2001:db8:0:100::1", "2001:db8:0:101::1"));
}

#[test]
fn head_is_get_and_invented_methods_share_a_bucket() {
    let book = per("['method']");
    let of = |method: &str| book.buckets(&request(&format!("{method} /")));
    assert_eq!(of("HEAD"), of("GET"));
    assert_eq!(of("get"), of("GET"));
    assert_ne!(of("POST"), of("GET"));
    assert_eq!(of("FOO1"), of("FOO2"));
    assert_ne!(of("FOO1"), of("GET"));
}

#[test]
fn route_is_the_limits_pattern_else_the_routers_and_never_the_path() {
    let routers = per("['route']");
    let routed = |line, route| routers.buckets(&request(line).route(route));
    assert_eq!(routed("GET /a/1", "/a/{id}"), routed("POST /a/2", "/a/{id}"));
    assert_ne!(routed("GET /a/1", "/a/{id}"), routed("GET /a", "/a"));
    assert_eq!(routed("GET /nowhere", ""), routed("GET /elsewhere", ""));

    let own = book(
        "limit = [{ name = 'a', per = ['route'], rate = '1/s', routes = ['/a/{*rest}', '/a/b'] }]",
    );
    let routed = |line, route| own.buckets(&request(line).route(route));
    assert_eq!(routed("GET /a/x", "/a/x"), routed("GET /a/y/z", "/a/y/z"));
    assert_ne!(routed("GET /a/x", ""), routed("GET /a/b", ""));
}

#[test]
fn a_missing_value_is_counted_by_address_in_a_bucket_that_no_value_names() {
    let book = per("['tenant']");
    let anonymous = book.checks(&from("65.66.67.68"))[0];
    assert!(anonymous.is_fallback);
    assert_ne!([anonymous.id], *book.buckets(&from("65.66.67.69")));
    for lookalike in ["65.66.67.68", "ABCD"] {
        let named = book.checks(&from("65.66.67.68").tenant(lookalike))[0];
        assert!(named.id != anonymous.id && !named.is_fallback);
    }
    assert_eq!(book.buckets(&Identity::new().user("a")), book.buckets(&Identity::new().user("b")));
}

#[test]
fn one_subjects_buckets_share_a_tag_and_come_narrowest_first() {
    let book = book(
        "limit = [
            { name = 'all', per = [], rate = '4/s' },
            { name = 'tenant', per = ['tenant'], rate = '2/s' },
            { name = 'paths', per = ['tenant', 'route'], rate = '3/s', routes = ['/x'] },
            { name = 'key', per = ['api_key'], rate = '1/s' },
        ]",
    );
    let caller = request("GET /x").tenant("acme").api_key("k");
    assert_eq!(book.met(&caller), "key=1 tenant=2 paths=3 all=4");
    let buckets = book.buckets(&caller);
    assert_eq!(buckets[1].tag(), buckets[2].tag());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn value_lists_share_a_bucket_only_if_they_are_equal(text in "[a:,\n]{3,6}", cuts in (1..3usize, 1..3usize)) {
        let book = per("['tenant', 'user']");
        let cut = |at| book.buckets(&Identity::new().tenant(&text[..at]).user(&text[at..]));
        prop_assert_eq!(cut(cuts.0) == cut(cuts.1), cuts.0 == cuts.1);
    }

    #[test]
    fn nothing_outside_per_changes_the_bucket(
        ip: IpAddr, noise: [String; 6], order in Just([0, 1]).prop_shuffle(),
    ) {
        let book = per("['tenant', 'region']");
        let [key, user, plan, method, path, route] = noise;
        let mut noisy = Identity::new().ip(ip).api_key(key).user(user).plan(plan);
        for at in order {
            let (name, value) = [("tenant", "acme"), ("region", "eu")][at];
            noisy = noisy.attribute(name, value);
        }
        let plain = Identity::new().tenant("acme").attribute("region", "eu");
        prop_assert_eq!(book.buckets(&noisy.method(method).path(path).route(route)), book.buckets(&plain));
    }

    #[test]
    fn the_order_of_limits_and_routes_changes_no_bucket(
        routes in Just(vec!["/a/{x}", "/{y}/b", "GET /a/{z}", "/{*rest}"]).prop_shuffle(),
        names in Just(vec!["p", "q", "r"]).prop_shuffle(),
    ) {
        let buckets = |names: &[&str], routes: &[&str]| {
            let limit = |name| format!("[[limit]]\nname = '{name}'\nper = ['route']\nrate = '1/s'\nroutes = {routes:?}\n");
            let mut all = book(&names.iter().map(limit).collect::<String>()).buckets(&request("GET /a/b"));
            all.sort();
            all
        };
        prop_assert_eq!(buckets(&names, &routes), buckets(&["p", "q", "r"], &["GET /a/{renamed}"]));
    }
}

//! Which buckets requests get. The tests of the language itself are in `tests/policy`.

mod buckets;
mod live;
mod shaping;
mod spellings;

use std::{net::IpAddr, sync::Arc};

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use super::Rulebook;
use crate::{
    Identity, Limits, Outcome, Policy, Scope,
    gauge::{Checks, Role},
    rules::Rule,
    store::BucketId,
};

const IDENTITY: &str =
    r#"identity = { tenant = "code", user = "code", plan = "code", region = "code" }"#;

fn policy(toml: &str) -> Arc<Policy> {
    Arc::new(Policy::from_toml(&format!("{IDENTITY}\n{toml}")).unwrap())
}

fn book(toml: &str) -> Rulebook {
    Rulebook::compile(policy(toml), &[])
}

/// A rulebook with live rules, written as a JSON array.
fn book_with(toml: &str, rules: Value) -> Rulebook {
    Rulebook::compile(policy(toml), &serde_json::from_value::<Vec<Rule>>(rules).unwrap())
}

fn from(ip: &str) -> Identity {
    Identity::new().ip(ip.parse::<IpAddr>().unwrap())
}

/// A request such as `GET /`, from one fixed address.
fn request(line: &str) -> Identity {
    let (method, path) = line.split_once(' ').unwrap();
    from("192.0.2.1").method(method).path(path)
}

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

impl Rulebook {
    fn run(&self, identity: &Identity, limits: Limits<'_>) -> (Outcome, Checks) {
        let mut checks = Checks::new();
        (self.select(identity, Scope { cost: None, limits }, &mut checks), checks)
    }

    fn outcome(&self, identity: &Identity) -> Outcome {
        self.run(identity, Limits::Matching).0
    }

    fn checks(&self, identity: &Identity) -> Checks {
        let (outcome, checks) = self.run(identity, Limits::Matching);
        assert_eq!(outcome, Outcome::Admitted, "{identity:?}");
        checks
    }

    fn buckets(&self, identity: &Identity) -> Vec<BucketId> {
        self.checks(identity).iter().map(|check| check.id).collect()
    }

    /// `name=count` for each limit among `checks`.
    fn show(&self, checks: &Checks) -> String {
        let gauges = checks.iter().map(|check| check.gauge(self.gauges()));
        let main = gauges.filter(|gauge| gauge.role == Role::Main);
        main.map(|gauge| format!("{}={}", gauge.name, gauge.quota)).collect::<Vec<_>>().join(" ")
    }

    fn met(&self, identity: &Identity) -> String {
        self.show(&self.checks(identity))
    }

    /// The size of each of the request's buckets.
    fn sizes(&self, identity: &Identity) -> Vec<f64> {
        self.checks(identity).iter().map(|check| check.gauge(self.gauges()).meter.size).collect()
    }
}

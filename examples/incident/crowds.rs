//! Who sends what.

use std::net::Ipv4Addr;

use rand::{random_range, random_ratio};
use ratelimit_core::{Attribute, Identity};
use ratelimit_testbed::{drill::Fleet, fixture::Node};

const TENANTS: u8 = 50;
const KEYS_A_TENANT: u8 = 10;
/// What a tenant usually sends each second. One request in twenty is for a coupon.
const USUAL: f64 = 40.0;
const USUAL_COUPONS: f64 = USUAL * TENANTS as f64 / 20.0;
const HOSTILE_NETWORKS: u8 = 16;

/// A kind of traffic.
pub struct Crowd {
    pub name: &'static str,
    pub per_second: f64,
    /// What the policy allows it each second; none for those who stay within their limits.
    pub limit: Option<f64>,
    pub request: Box<dyn Fn() -> Identity>,
}

/// The customers, and then the attackers. The attacking tenants' buckets are on `doomed`.
pub fn crowds(fleet: &Fleet, doomed: &Node) -> [Crowd; 4] {
    let tenant_there = |name: &str| {
        let digest = |tenant: &String| Identity::new().tenant(tenant).digest(&Attribute::Tenant);
        let is_there = |tenant: &String| digest(tenant).is_some_and(|it| fleet.holds(doomed, it));
        (0..).map(|n| format!("{name}-{n}")).find(is_there).unwrap_or_default()
    };
    let (flooder, guesser) = (tenant_there("flooder"), tenant_there("guesser"));
    [
        Crowd {
            name: "customers",
            per_second: USUAL * f64::from(TENANTS),
            limit: None,
            request: Box::new(|| {
                let n = random_range(0..TENANTS);
                request_of(&format!("tenant-{n}"), n, random_ratio(1, 20))
            }),
        },
        Crowd {
            name: "tenant x240",
            per_second: 240.0 * USUAL,
            limit: Some(500.0),
            request: Box::new(move || request_of(&flooder, TENANTS, false)),
        },
        Crowd {
            name: "coupons x40",
            per_second: 39.0 * USUAL_COUPONS,
            limit: Some(100.0),
            request: Box::new(move || request_of(&guesser, TENANTS + 1, true)),
        },
        Crowd {
            name: "198.18/16",
            per_second: 4000.0,
            limit: Some(100.0 * f64::from(HOSTILE_NETWORKS)),
            request: Box::new(|| {
                let network = 16 * random_range(0..HOSTILE_NETWORKS);
                let ip = Ipv4Addr::new(198, 18, network, rand::random());
                Identity::new().ip(ip).method("GET").path("/v1/products")
            }),
        },
    ]
}

/// A request with one of the tenant's keys, each of which is used from a network of its own.
fn request_of(tenant: &str, number: u8, for_a_coupon: bool) -> Identity {
    let key = random_range(0..KEYS_A_TENANT);
    let caller = Identity::new().tenant(tenant).api_key(format!("{tenant}/{key}"));
    let caller = caller.ip(Ipv4Addr::new(10, number, key, 1));
    match for_a_coupon {
        true => caller.method("POST").path("/v1/coupons/apply"),
        false => caller.method("GET").path("/v1/products"),
    }
}

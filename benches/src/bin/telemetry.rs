//! A local decision with all telemetry on, beside the same with it off.

use std::{net::Ipv4Addr, time::Duration};

use ratelimit_benches::{
    Target,
    load::{Spread, keys, nanos_each, now},
    section, take_turns,
};
use ratelimit_core::{Clock, Identity, Limiter, Policy};

const CALLS: usize = 2_000_000;
const ROOMY: &str = "rate = '1000/hour'\nburst = 100000000";
const SPENT: &str = "rate = '1/hour'";

fn policy(attributes: &[&str], rate: &str) -> Policy {
    let limit = |per| format!("[[limit]]\nname = '{per}'\nper = ['{per}']\n{rate}\n");
    let limits: String = attributes.iter().map(limit).collect();
    Policy::from_toml(&format!("[identity]\ntenant = 'code'\n{limits}"))
        .unwrap_or_else(|error| panic!("{error}"))
}

fn compare(
    work: &str,
    policy: &Policy,
    subjects: usize,
    identify: impl Fn(usize) -> Identity + Sync,
) {
    let [on, off] = [true, false].map(|on| Limiter::builder(policy.clone()).telemetry(on).build());
    for threads in [1, 2] {
        let picks: Vec<_> =
            (0..threads).map(|seed| Spread::Uniform.picks(subjects, CALLS, seed)).collect();
        let time = |limiter: &Limiter| {
            nanos_each(&picks, |&pick| now(limiter.check(&identify(pick), 1)).is_allowed())
        };
        // The first run fills the tables.
        let _ = [&on, &off].map(time);
        let [on, off] = take_turns([&mut || time(&on), &mut || time(&off)]);
        let work = format!("{work}, {threads} threads");
        // A quarter longer is four fifths of the speed.
        on.print_cost(&work, "ns", ("telemetry off", &off), Target::AtLeast(0.8));
    }
}

/// On a clock that makes it 40,000 checks a second, few enough for each to be looked at closely.
fn compare_unsampled(
    policy: &Policy,
    subjects: usize,
    identify: impl Fn(usize) -> Identity + Sync,
) {
    let (clock, picks) =
        (Clock::manual(Duration::from_secs(1 << 30)), [Spread::Uniform.picks(subjects, CALLS, 1)]);
    let [on, off] = [true, false]
        .map(|on| Limiter::builder(policy.clone()).clock(clock.clone()).telemetry(on).build());
    let time = |limiter: &Limiter| {
        nanos_each(&picks, |&pick| {
            clock.advance(Duration::from_micros(25));
            now(limiter.check(&identify(pick), 1)).is_allowed()
        })
    };
    let [on, off] = take_turns([&mut || time(&on), &mut || time(&off)]);
    let work = "Three limits, all five subjects, at 40,000 checks a second";
    on.print_cost(work, "ns", ("telemetry off", &off), Target::None);
}

fn main() {
    section("Telemetry");
    let (keys, tenants) = (keys(100_000), keys(500));
    let key = |pick: usize| Identity::new().api_key(&keys[pick]);
    let request = |pick: usize| {
        let ip = Ipv4Addr::from_bits(0xc612_0000 + pick as u32);
        key(pick).tenant(&tenants[pick % 500]).ip(ip).method("GET").route("/v1/products/{id}")
    };
    let (one, three) = (["api_key"], ["api_key", "tenant", "ip"]);
    compare("One hot key", &policy(&one, ROOMY), 1, key);
    compare("100,000 keys", &policy(&one, ROOMY), keys.len(), key);
    compare("100,000 keys, refused", &policy(&one, SPENT), keys.len(), key);
    compare("100,000 keys, all five subjects", &policy(&one, ROOMY), keys.len(), request);
    compare("Three limits, all five subjects", &policy(&three, ROOMY), keys.len(), request);
    compare_unsampled(&policy(&three, ROOMY), keys.len(), request);
}

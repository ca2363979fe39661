//! `Limiter::check` on the in-memory store, beside governor.

use std::{hint::black_box, net::Ipv4Addr, num::NonZeroU32, process::Command};

use ratelimit_benches::{
    Samples, Target,
    load::{ALGORITHMS, Spread, keys, nanos_each, now, time_each},
    rounds, section, take_turns, wanted,
};
use ratelimit_core::{Clock, Digest, Identity, Limiter, Policy};
use ratelimit_testbed::drill;
use spin::mutex::SpinMutex;

const CALLS: usize = 1_500_000;

/// Roomy enough to admit every call, and slow enough that no bucket refills and is dropped.
const ROOMY: &str = "rate = '1000/hour'\nburst = 100000000";

fn limiter(policy: &str, capacity: usize) -> Limiter {
    let policy = Policy::from_toml(policy).unwrap_or_else(|error| panic!("{error}"));
    let builder = Limiter::builder(policy);
    if capacity > 1_000_000 { builder.capacity(capacity + capacity / 10) } else { builder }.build()
}

fn per_key(fields: &str) -> String {
    format!("[[limit]]\nname = 'key'\nper = ['api_key']\n{fields}\n")
}

fn governor() -> governor::DefaultKeyedRateLimiter<String> {
    let [rate, burst] = [1000, 100_000_000].map(|n| NonZeroU32::new(n).expect("not zero"));
    governor::RateLimiter::keyed(governor::Quota::per_hour(rate).allow_burst(burst))
}

/// The identity is made inside the timing, as an app would for each request.
#[inline]
fn check(limiter: &Limiter, key: &str) -> bool {
    now(limiter.check(&Identity::new().api_key(key), 1)).is_allowed()
}

fn beside_governor(subjects: usize, target: f64) {
    let keys = keys(subjects);
    let (ours, theirs) = (limiter(&per_key(ROOMY), subjects), governor());
    for key in &keys {
        assert!(check(&ours, key) && theirs.check_key(key).is_ok());
    }
    for threads in [1, 2] {
        let arrivals: Vec<_> =
            (0..threads).map(|seed| Spread::Uniform.arrivals(&keys, CALLS, seed)).collect();
        let [ours, theirs] = take_turns([
            &mut || nanos_each(&arrivals, |key| assert!(check(&ours, key))),
            &mut || nanos_each(&arrivals, |key| assert!(theirs.check_key(key).is_ok())),
        ]);
        let work = format!("{subjects} keys, {threads} threads");
        ours.print_cost(&work, "ns", ("governor", &theirs), Target::AtLeast(target));
    }
}

/// What any check must do that names a bucket alike on every instance and never keeps the key.
fn floor() {
    let (keys, clock, theirs) = (keys(1), Clock::system(), governor());
    let (arrivals, bucket) =
        ([Spread::Uniform.arrivals(&keys, CALLS, 1)], SpinMutex::<_>::new(None));
    let [ours, theirs] = take_turns([
        &mut || {
            nanos_each(&arrivals, |key| {
                let visit = (Digest::of_api_key(key), clock.now());
                bucket.lock().replace(visit)
            })
        },
        &mut || nanos_each(&arrivals, |key| theirs.check_key(key)),
    ]);
    let work = "Only a key's digest, the clock and one lock";
    ours.print_cost(work, "ns", ("governor's whole check", &theirs), Target::None);
}

/// Run in a process of its own, so that no freed memory is there to reuse.
fn print_bytes_a_key(of_ours: bool) {
    let keys = keys(1_000_000);
    let (ours, theirs) = (limiter(&per_key("rate = '10/hour'"), 0), governor());
    let resident_bytes = || drill::resident_bytes().expect("this is Linux") as f64;
    let before = resident_bytes();
    for key in &keys {
        assert!(if of_ours { check(&ours, key) } else { theirs.check_key(key).is_ok() });
    }
    let kept = if of_ours { ours.health().buckets } else { theirs.len() };
    println!("{}", (resident_bytes() - before) / kept as f64);
}

fn bytes_a_key(whose: &str) -> f64 {
    let this = std::env::current_exe().expect("this program has a path");
    let output = Command::new(this).env("BYTES_A_KEY", whose).output().expect("it runs");
    String::from_utf8_lossy(&output.stdout).trim().parse().expect("it prints a number")
}

fn algorithms() {
    let keys = keys(100_000);
    for (name, fields) in ALGORITHMS {
        let ours = limiter(&per_key(fields), 0);
        let arrivals = [Spread::Uniform.arrivals(&keys, CALLS / 3, 1)];
        let [time] = take_turns([&mut || {
            nanos_each(&arrivals, |key| {
                let identity = Identity::new().api_key(key);
                // A leaky bucket's wait is not the limiter's own time.
                drop(ours.current().begin(&identity, Default::default()));
            })
        }]);
        time.print(&format!("{name}, 100000 keys"), "ns", Target::None);
    }
}

fn large_policies() {
    let routes = |count: usize| -> String {
        let limit = |n| {
            format!(
                "[[limit]]\nname = 'r{n}'\nper = ['ip']\n{ROOMY}\nroutes = ['GET /v1/r{n}/{{id}}']\n"
            )
        };
        (0..count).map(limit).collect()
    };
    let blocks = |count: u32| -> String {
        let block =
            |n: u32| format!("[[block]]\nip = '{}/24'\n", Ipv4Addr::from(0x0b00_0000 + (n << 9)));
        routes(10) + &(0..count).map(block).collect::<String>()
    };
    let time = |policy: String, routes: usize| {
        let ours = limiter(&policy, 0);
        let paths: Vec<_> = (0..routes).map(|n| format!("/v1/r{n}/42")).collect();
        let picks = [Spread::Uniform.picks(1000, CALLS / 3, 1)];
        move || {
            nanos_each(&picks, |&pick| {
                let ip = Ipv4Addr::from(0x0b00_0100 + ((pick as u32) << 9));
                let identity = Identity::new().ip(ip).method("GET").path(&paths[pick % routes]);
                assert!(now(ours.check(&identity, 1)).is_allowed());
            })
        }
    };
    let [few, many, blocked] = take_turns([
        &mut time(routes(10), 10),
        &mut time(routes(1000), 1000),
        &mut time(blocks(100_000), 10),
    ]);
    many.print_cost("1000 route limits", "ns", ("10 route limits", &few), Target::AtLeast(0.5));
    blocked.print_cost("100000 blocked ranges", "ns", ("none", &few), Target::None);
}

/// Ten million addresses through a table of a million, beside one that is spent.
fn flood() {
    for algorithm in ["token_bucket", "sliding_window", "sliding_log"] {
        let [mut each, mut stall] = <[Samples; 2]>::default();
        for _ in 0..rounds().min(3) {
            let fields = format!("per = ['ip']\nrate = '2/hour'\nalgorithm = '{algorithm}'");
            let ours = limiter(&format!("[[limit]]\nname = 'ip'\n{fields}"), 0);
            let admits =
                |ip: u32| now(ours.check(&Identity::new().ip(Ipv4Addr::from(ip)), 1)).is_allowed();
            assert_eq!([admits(1), admits(1), admits(1)], [true, true, false]);
            let (mean, longest) =
                time_each(2..10_000_002, |ip| assert!(admits(ip), "a newcomer was locked out"));
            assert!(!admits(1), "the flood freed a spent address");
            assert!(ours.health().buckets <= ours.health().capacity);
            each.push(mean);
            stall.push(longest);
        }
        let work = format!("10M first-seen addresses, table of 1M, {algorithm}, with a timer");
        each.print(&work, "ns", Target::None);
        stall.print("The longest of those checks", "ms", Target::AtMost(1.0));
    }
    // What the machine itself adds, by taking the core away.
    let idle = || time_each(0..10_000_000, |_| (0..100).for_each(|n| _ = black_box(n))).1;
    take_turns([&mut { idle }])[0].print("The longest of as many idle loops", "ms", Target::None);
}

fn main() {
    if let Ok(whose) = std::env::var("BYTES_A_KEY") {
        return print_bytes_a_key(whose == "ours");
    }
    section("In memory");
    for (name, subjects, target) in
        [("hot", 1, 1.0), ("100k", 100_000, 2.0), ("10m", 10_000_000, 2.0)]
    {
        if wanted(name) {
            beside_governor(subjects, target);
        }
    }
    if wanted("bytes") {
        let [ours, theirs] =
            take_turns([&mut || bytes_a_key("ours"), &mut || bytes_a_key("theirs")]);
        ours.print_cost(
            "Memory a key, 1M keys",
            "bytes",
            ("governor", &theirs),
            Target::AtLeast(2.0),
        );
    }
    for (name, part) in [
        ("floor", floor as fn()),
        ("algorithms", algorithms),
        ("policies", large_policies),
        ("flood", flood),
    ] {
        if wanted(name) {
            part();
        }
    }
}

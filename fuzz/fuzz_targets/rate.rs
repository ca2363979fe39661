//! Rates and their parts mean one thing, however they are written.
#![no_main]

use std::{
    fmt::{Debug, Display},
    str::FromStr,
    time::Duration,
};

use libfuzzer_sys::fuzz_target;
use ratelimit_core::{
    Checking, Clock, Identity, Limiter, Policy, Quota, Scope,
    policy::{Allowance, Burst, OnFailure, Period, Share},
};

fn read<T: FromStr + Display + Debug + PartialEq>(text: &str) -> Option<T> {
    let value = text.parse::<T>().ok()?;
    // A capital M could be a month, and is refused.
    let capitals = text.to_ascii_uppercase().replace('M', "m");
    for same in [value.to_string(), capitals, format!(" {text} ")] {
        assert_eq!(same.parse().ok().as_ref(), Some(&value), "{same:?}");
    }
    Some(value)
}

fuzz_target!(|text: &str| {
    read::<Allowance>(text);
    read::<Burst>(text);
    read::<OnFailure>(text);
    read::<Period>(text);
    read::<Share>(text);
    let Some(quota) = read::<Quota>(text) else { return };

    let clock = Clock::manual(Duration::from_secs(1_800_000_000));
    let builder = Limiter::builder(Policy::per_ip(quota)).clock(clock.clone());
    let limiter = builder.telemetry(false).capacity(16).build();
    let check = |cost| {
        let scope = Scope { cost: Some(cost), ..Scope::default() };
        match limiter.current().begin(&Identity::new().ip([203, 0, 113, 7]), scope) {
            Checking::Ready(decision) => decision,
            Checking::Waiting(_) => panic!("there is nothing to wait for"),
        }
    };
    assert!(quota.count() == 0 || check(quota.count()).is_allowed());
    let refused = check(1);
    assert!(!refused.is_allowed());
    assert_eq!(refused.retry_after().is_some(), quota.count() > 0);
    if let Some(wait) = refused.retry_after() {
        clock.advance(wait);
        assert!(check(1).is_allowed(), "refused after waiting {wait:?}");
    }
});

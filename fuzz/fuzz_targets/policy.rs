//! Any text is refused with a short message, or is a policy that can be stored and enforced.
#![no_main]

use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use ratelimit_core::{Checking, Clock, Identity, Limiter, Policy, Scope};

fuzz_target!(|text: &str| {
    let parsed = Policy::from_toml(text);
    // Inside a multi-line string, a line ending is part of the value.
    if !text.contains(['\r', '\u{feff}']) && !text.contains("'''") && !text.contains("\"\"\"") {
        let windows = Policy::from_toml(&format!("\u{feff}{}", text.replace('\n', "\r\n")));
        assert_eq!(windows.as_ref().ok(), parsed.as_ref().ok());
    }
    let policy = match parsed {
        Ok(policy) => policy,
        Err(error) => {
            let message = error.to_string();
            assert!(message.len() < 2_000 && !message.contains(char::is_control), "{message:?}");
            assert!(error.line().is_none_or(|line| (1..=text.split('\n').count()).contains(&line)));
            return;
        }
    };
    assert_eq!(Policy::from_toml(policy.to_toml()).as_ref(), Ok(&policy));
    assert!(policy.limits().iter().all(|limit| limit.to_string().ends_with('.')));

    let caller = Identity::new().ip([203, 0, 113, 7]).api_key("k").tenant("acme").plan("pro");
    let request = caller.method("POST").path("/v1/coupons/apply");
    let explanation = policy.explain(&request);
    let clock = Clock::manual(Duration::from_secs(1_800_000_000));
    let limiter = Limiter::builder(policy).clock(clock).telemetry(false).capacity(64).build();
    let Checking::Ready(decision) = limiter.current().begin(&request, Scope::default()) else {
        panic!("there is nothing to wait for");
    };
    if decision.is_allowed() {
        let explained = explanation.limits.iter().filter(|limit| limit.allowance.is_some());
        assert!(explained.map(|limit| &*limit.name).eq(decision.limits().map(|limit| limit.name)));
    }
});

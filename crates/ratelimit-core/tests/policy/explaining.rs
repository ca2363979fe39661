//! Policies in plain words.

use ratelimit_core::{Digest, Identity, Outcome, Policy};

use crate::EVERYTHING;

#[test]
fn each_limit_explains_itself() {
    let policy = Policy::from_toml(EVERYTHING).unwrap();
    let limits = policy.limits().iter().map(ToString::to_string);
    let said: Vec<_> = limits.chain(policy.routes().iter().map(ToString::to_string)).collect();
    assert_eq!(
        said,
        [
            "Each API key gets 100/s, or 5 times that for 10s, except on GET /docs/{*page}. \
             Plan internal gets no limit and pro gets 1000/s. \
             A request with no API key is counted by client address. \
             Refusal number 100 within a minute lowers it to 1/s for 10min.",
            "Each combination of client address and user gets 5/10min, in an exact sliding window, \
             on POST /login. A request with no user is not counted. \
             Only responses with status 401 or 403 count. The store decides every admission. \
             If the store fails, every request gets 503.",
            "Each tenant gets 2 in flight at once, on /orgs/{org}/export. \
             Plan pro gets 20 in flight at once. \
             A request with no tenant is counted by client address.",
            "All callers together get 10/s, evenly paced by delays of up to 2s, \
             only where the app checks this limit by name.",
            "Each tenant gets 10000/month, in fixed windows aligned to UTC, \
             when plan is free or trial. A request with no tenant is counted by client address. \
             It only reports, and never refuses.",
            "A request to POST /reports costs 10.",
            "A request to /health meets no limit.",
        ]
    );
}

#[test]
fn a_request_is_told_which_buckets_it_meets_and_why_not_the_others() {
    let policy = Policy::from_toml(EVERYTHING).unwrap();
    let caller = Identity::new().ip([203, 0, 113, 7]).api_key("sk_1").plan("pro").method("GET");
    assert_eq!(
        policy.explain(&caller.clone().path("/orgs/acme/export/")).to_string(),
        format!(
            "It costs 1, and meets 2 of 5 limits.
  meets key: 1000/s on plan pro for api_key {}
  meets exports: 20 at once on plan pro for address 203.0.113.7 (no tenant)
  skips login: the request is on none of its routes
  skips trial: it applies only when plan is free or trial
  skips mail: it applies only where the app checks it by name",
            Digest::of_api_key("sk_1")
        )
    );
    assert_eq!(policy.explain(&caller.clone().path("/health")).outcome, Outcome::Exempt);
    assert_eq!(policy.explain(&caller.ip([198, 18, 0, 1])).summary, "A block refuses it.");
}

//! The headers that tell a client how it stands with its limits.

use std::{cell::Cell, cmp::Reverse, time::Duration};

use http::{
    HeaderMap, HeaderName, HeaderValue, StatusCode,
    header::{Entry, RETRY_AFTER},
};
use ratelimit_core::{Decision, LimitStatus, policy::Headers};

use super::number::{digits, number};

const POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
const STANDING: HeaderName = HeaderName::from_static("ratelimit");
const LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");

/// The largest integer in a structured field (RFC 9651).
const MAX_INTEGER: u64 = 999_999_999_999_999;

/// The `RateLimit` and `X-RateLimit-*` headers of one decision, as its policy's `headers` chooses.
///
/// Shadow limits are left out, and so are global ones unless they refuse.
#[derive(Debug, Clone)]
#[must_use]
pub struct RateLimitHeaders {
    ietf: Option<Lists>,
    legacy: Option<Legacy>,
}

/// The limit that matters most.
#[derive(Debug, Clone, Copy)]
struct Legacy {
    limit: u64,
    remaining: u64,
    reset: u64,
}

impl RateLimitHeaders {
    pub(crate) const NONE: Self = Self { ietf: None, legacy: None };

    /// The headers for `decision`.
    #[inline]
    pub fn of(decision: &Decision) -> Self {
        match decision.current().policy().headers() {
            Headers::None => Self::NONE,
            choice => Self::describing(decision, choice),
        }
    }

    fn describing(decision: &Decision, choice: Headers) -> Self {
        let wait = if decision.is_allowed() { None } else { decision.retry_after().map(seconds) };
        // No bucket is read for a request that can never fit: all that is known is who has no room.
        let is_hopeless = !decision.is_allowed() && wait.is_none();
        let (mut lists, mut tightest) = (None, None);
        for mut limit in decision.limits() {
            if limit.shadow || (!limit.exceeded && (limit.global || is_hopeless)) {
                continue;
            }
            if is_hopeless {
                limit.remaining = 0;
            }
            if choice != Headers::Legacy {
                lists.get_or_insert_with(Lists::new).add(&limit, wait);
            }
            if choice != Headers::Ietf && tightest.is_none_or(|it| slack(&limit) < slack(&it)) {
                tightest = Some(limit);
            }
        }
        Self { ietf: lists, legacy: tightest.map(|limit| Legacy::of(&limit, decision.time())) }
    }

    /// Adds them to a response's headers.
    ///
    /// If another decision's are there, the lists gain items, and `X-RateLimit-*` describes
    /// whichever limit has less left.
    pub fn add_to(mut self, headers: &mut HeaderMap) {
        self.move_to(StatusCode::OK, headers);
    }

    #[inline]
    pub(crate) fn move_to(&mut self, status: StatusCode, headers: &mut HeaderMap) {
        let count = 2 * usize::from(self.ietf.is_some()) + 3 * usize::from(self.legacy.is_some());
        if count > 0 {
            self.insert(count, status, headers);
        }
    }

    fn insert(&mut self, count: usize, status: StatusCode, headers: &mut HeaderMap) {
        // A map that is full would panic on insertion.
        if headers.try_reserve(count).is_err() {
            return;
        }
        let was_refused = status == StatusCode::TOO_MANY_REQUESTS;
        if let Some(mut lists) = self.ietf.take() {
            if was_refused && let Some(wait) = headers.get(RETRY_AFTER).and_then(parse) {
                lists.shorten_windows_to(wait);
            }
            extend_list(headers, POLICY, &lists.policy);
            extend_list(headers, STANDING, &lists.standing);
            lists.recycle();
        }
        if let Some(Legacy { limit, remaining, reset }) = self.legacy.take() {
            match headers.entry(REMAINING) {
                Entry::Vacant(entry) => drop(entry.insert(number(remaining))),
                Entry::Occupied(mut entry) => {
                    if was_refused || parse(entry.get()).is_some_and(|theirs| theirs <= remaining) {
                        return;
                    }
                    entry.insert(number(remaining));
                }
            }
            headers.insert(LIMIT, number(limit));
            headers.insert(RESET, number(reset));
        }
    }
}

/// Least for the limit that refused for longest, else for the one with least left.
#[inline]
fn slack(limit: &LimitStatus<'_>) -> (Option<u64>, Reverse<Duration>) {
    ((!limit.exceeded).then_some(limit.remaining), Reverse(limit.reset_after))
}

impl Legacy {
    #[inline]
    fn of(limit: &LimitStatus<'_>, now: Duration) -> Self {
        // Nobody knows when a request in flight will end.
        let after = if limit.window.is_some() { limit.reset_after } else { Duration::from_secs(1) };
        let reset = seconds(now.saturating_add(after));
        Self { limit: limit.quota, remaining: limit.remaining, reset }
    }
}

/// Two structured lists with an item for each limit. A policy allows only names that are tokens.
#[derive(Debug, Clone, Default)]
struct Lists {
    policy: Vec<u8>,
    standing: Vec<u8>,
}

thread_local! {
    /// Emptied lists, for this thread's next response.
    static SPARE: Cell<Lists> = const { Cell::new(Lists { policy: Vec::new(), standing: Vec::new() }) };
}

impl Lists {
    #[inline]
    fn new() -> Self {
        SPARE.try_with(Cell::take).unwrap_or_default()
    }

    /// `wait` is the response's `Retry-After`.
    #[inline]
    fn add(&mut self, limit: &LimitStatus<'_>, wait: Option<u64>) {
        let Self { policy, standing } = self;
        for list in [&mut *policy, &mut *standing] {
            if !list.is_empty() {
                list.extend_from_slice(b", ");
            }
            list.extend_from_slice(limit.name.as_bytes());
        }
        parameter(standing, b'a', limit.remaining);
        let Some(window) = limit.window else {
            parameter(policy, b'q', limit.quota);
            policy.extend_from_slice(b";qu=\"concurrent-requests\"");
            return;
        };
        parameter(policy, b'q', quota_for_whole_seconds(limit.quota, window));
        parameter(policy, b'w', seconds(window));
        // Where waiting cannot help, no window says otherwise.
        if wait.is_some() || !limit.exceeded {
            parameter(standing, b'w', seconds(limit.reset_after).min(wait.unwrap_or(u64::MAX)));
        }
    }

    /// For a request that this decision admitted and a later one refused.
    #[cold]
    fn shorten_windows_to(&mut self, wait: u64) {
        let shorten = |item: &str| match item.split_once(";w=") {
            Some((rest, window)) => {
                format!("{rest};w={}", window.parse().unwrap_or(wait).min(wait))
            }
            None => item.to_owned(),
        };
        let items: Vec<_> =
            String::from_utf8_lossy(&self.standing).split(", ").map(shorten).collect();
        self.standing = items.join(", ").into();
    }

    #[inline]
    fn recycle(mut self) {
        self.policy.clear();
        self.standing.clear();
        // It fails only while the thread ends.
        let _ = SPARE.try_with(|spare| spare.set(self));
    }
}

#[inline]
fn parameter(list: &mut Vec<u8>, key: u8, value: u64) {
    list.extend_from_slice(&[b';', key, b'=']);
    list.extend_from_slice(digits(value.min(MAX_INTEGER), &mut itoa::Buffer::new()).as_bytes());
}

/// Adds items on the same line, since many clients read only a header's first.
#[inline(always)]
fn extend_list(headers: &mut HeaderMap, name: HeaderName, items: &[u8]) {
    let Ok(value) = HeaderValue::from_bytes(items) else { return };
    match headers.entry(name) {
        Entry::Vacant(entry) => drop(entry.insert(value)),
        Entry::Occupied(mut entry) => {
            let joined = [entry.get().as_bytes(), b", ", items].concat();
            *entry.get_mut() = HeaderValue::try_from(joined).unwrap_or(value);
        }
    }
}

/// Windows are stated in whole seconds, so 10 in 100 ms becomes 100 in one.
#[inline]
fn quota_for_whole_seconds(quota: u64, window: Duration) -> u64 {
    match window.subsec_nanos() {
        0 => quota,
        _ => {
            let stated = u128::from(quota) * u128::from(seconds(window)) * 1_000_000_000;
            (stated / window.as_nanos()).try_into().unwrap_or(u64::MAX)
        }
    }
}

/// Whole seconds, rounded up.
#[inline]
pub(super) fn seconds(span: Duration) -> u64 {
    span.as_secs().saturating_add(u64::from(span.subsec_nanos() > 0))
}

fn parse(value: &HeaderValue) -> Option<u64> {
    value.to_str().ok()?.parse().ok()
}

//! How much a limit admits.

use std::{fmt, str::FromStr, time::Duration};

use super::{Period, PolicyError, error::quoted, text::written_as_text};
use crate::store::Meter;

const RATE_HINT: &str = "write a rate as \"100/s\", \"1000/min\", \"5/10min\" or \"10000/day\"";

/// So many requests, or units of cost, in a period.
///
/// ```
/// # use ratelimit_core::policy::Quota;
/// assert_eq!("2 per minute".parse(), Ok(Quota::per_minute(2)));
/// assert_eq!(Quota::per_minute(2).to_string(), "2/min");
/// ```
///
/// A count of zero refuses everything. The `per_` constructors hold a count at
/// [`Quota::MAX_COUNT`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Quota {
    count: u64,
    period: Period,
}

impl Quota {
    /// The largest count: a million million.
    pub const MAX_COUNT: u64 = Meter::MAX_COUNT;

    /// `count` in each `period`, which runs from a millisecond to ten years.
    pub fn new(count: u64, period: impl Into<Period>) -> Result<Self, PolicyError> {
        if count > Self::MAX_COUNT {
            return Err(too_large());
        }
        Ok(Self { count, period: period.into().checked()? })
    }

    /// `count` a second.
    pub const fn per_second(count: u64) -> Self {
        Self::capped(count, Period::Fixed(Duration::from_secs(1)))
    }

    /// `count` a minute.
    pub const fn per_minute(count: u64) -> Self {
        Self::capped(count, Period::Fixed(Duration::from_secs(60)))
    }

    /// `count` an hour.
    pub const fn per_hour(count: u64) -> Self {
        Self::capped(count, Period::Fixed(Duration::from_secs(3600)))
    }

    /// `count` a day: by default, a calendar day in UTC.
    pub const fn per_day(count: u64) -> Self {
        Self::capped(count, Period::DAY)
    }

    /// `count` a month: by default, a calendar month in UTC.
    pub const fn per_month(count: u64) -> Self {
        Self::capped(count, Period::Months(1))
    }

    const fn capped(count: u64, period: Period) -> Self {
        Self { count: if count > Self::MAX_COUNT { Self::MAX_COUNT } else { count }, period }
    }

    /// How many are admitted in each period.
    pub fn count(self) -> u64 {
        self.count
    }

    /// The time that they are counted over.
    pub fn period(self) -> Period {
        self.period
    }

    /// The average number a second.
    pub(crate) fn pace(self) -> f64 {
        self.count as f64 / self.period.duration().as_secs_f64()
    }
}

impl FromStr for Quota {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let word =
            || text.to_ascii_lowercase().find("per").map(|at| (&text[..at], &text[at + 3..]));
        let Some((count, period)) = text.split_once('/').or_else(word) else {
            return Err(PolicyError::new(format!("{} has no period", quoted(text)), RATE_HINT));
        };
        let count = count.trim().to_ascii_lowercase();
        let nouns = ["requests", "request", "reqs", "req", "r"];
        let number = nouns.iter().find_map(|noun| count.strip_suffix(noun)).unwrap_or(&count);
        Self::new(whole_number(number, RATE_HINT)?, period.parse::<Period>()?)
    }
}

impl fmt::Display for Quota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.count, self.period)
    }
}

written_as_text!(Quota, "a rate such as \"100/s\"", {
    "type": "string",
    "examples": ["100/s", "1000/min", "5/10min", "10000/day"],
});

/// Reads `10000`, `10_000`, `10,000`, `10 000` or `10k`.
pub(super) fn whole_number(text: &str, hint: &str) -> Result<u64, PolicyError> {
    let text = text.trim();
    let (number, scale) = text.strip_suffix(['k', 'K']).map_or((text, 1), |number| (number, 1000));
    let groups: Vec<_> = number.split(['_', ',', ' ', '\u{a0}', '\u{202f}']).collect();
    // `1,5` and `0,500` are fractions to half the world, so only true thousands pass.
    let thousands = match groups.as_slice() {
        [first, rest @ ..] if !rest.is_empty() => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && rest.iter().all(|group| group.len() == 3)
        }
        _ => true,
    };
    let digits = groups.concat();
    if !thousands || digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(PolicyError::new(format!("{} is not a whole number", quoted(text)), hint));
    }
    let number = digits.parse::<u64>().ok().and_then(|number| number.checked_mul(scale));
    number.filter(|number| *number <= Quota::MAX_COUNT).ok_or_else(too_large)
}

fn too_large() -> PolicyError {
    PolicyError::new("the number is too large", format!("use at most {}", Quota::MAX_COUNT))
}

/// What a limit, a plan or an override lets one subject have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Allowance {
    /// A rate, written `"100/s"`.
    Rate(Quota),
    /// So many requests in flight at once, written as a bare number.
    Concurrent(u64),
    /// No limit, written `"unlimited"`.
    Unlimited,
}

impl Allowance {
    /// The rate, if it is one.
    pub fn quota(self) -> Option<Quota> {
        match self {
            Self::Rate(quota) => Some(quota),
            Self::Concurrent(_) | Self::Unlimited => None,
        }
    }

    /// Orders the allowances of one limit from strict to generous.
    pub(crate) fn generosity(self) -> f64 {
        match self {
            Self::Rate(quota) => quota.pace(),
            Self::Concurrent(count) => count as f64,
            Self::Unlimited => f64::INFINITY,
        }
    }
}

impl From<Quota> for Allowance {
    fn from(quota: Quota) -> Self {
        Self::Rate(quota)
    }
}

impl FromStr for Allowance {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        if text.trim().eq_ignore_ascii_case("unlimited") {
            return Ok(Self::Unlimited);
        }
        whole_number(text, RATE_HINT)
            .map(Self::Concurrent)
            .or_else(|_| text.parse().map(Self::Rate))
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rate(quota) => quota.fmt(f),
            Self::Concurrent(count) => count.fmt(f),
            Self::Unlimited => f.write_str("unlimited"),
        }
    }
}

written_as_text!(Allowance, "a rate such as \"100/s\", or \"unlimited\"", {
    "type": ["string", "integer"],
    "examples": ["100/s", "1000/min", "5/10min", "10000/day", "unlimited"],
});

//! How far a token bucket may run ahead of its rate.

use std::{fmt, str::FromStr, time::Duration};

use super::{
    Period, PolicyError, Quota, error::quoted, period::Span, quota::whole_number,
    text::written_as_text,
};

const HINT: &str = "write a bucket size such as 200, or a peak such as \"5x for 10s\"";
const MAX_TIMES: f64 = 1_000_000.0;

/// How much more than its rate a token bucket admits after a quiet spell.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Burst {
    /// The bucket's size: this many may come at once.
    Size(u64),
    /// Up to `times` the rate, for as long as `lasting`. Written `"5x for 10s"`.
    Peak {
        /// The multiple of the rate, above 1.
        times: f64,
        /// How long a full bucket keeps that up.
        lasting: Duration,
    },
}

impl Burst {
    pub(super) fn check(self) -> Result<(), PolicyError> {
        match self {
            Self::Size(0) => Err(PolicyError::new(
                "a bucket of size 0 admits nothing",
                "`burst = 1` allows no burst; `rate = \"0/s\"` refuses everything",
            )),
            Self::Size(size) => Quota::new(size, Period::DAY).map(drop),
            Self::Peak { times, lasting } if times > 1.0 && times <= MAX_TIMES => {
                Period::Fixed(lasting).checked().map(drop)
            }
            Self::Peak { .. } => Err(PolicyError::new(
                format!("a peak is more than 1 and at most {MAX_TIMES} times the rate"),
                HINT,
            )),
        }
    }
}

impl FromStr for Burst {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let Some(at) = text.to_ascii_lowercase().find("for") else {
            return whole_number(text, HINT).map(Self::Size);
        };
        let multiple = text[..at].trim();
        let times = multiple.strip_suffix(['x', 'X', '×']).and_then(|n| n.trim().parse().ok());
        let times = times.ok_or_else(|| {
            PolicyError::new(format!("{} is not a multiple such as 5x", quoted(multiple)), HINT)
        })?;
        Ok(Self::Peak { times, lasting: text[at + 3..].parse::<Period>()?.duration() })
    }
}

impl fmt::Display for Burst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Size(size) => size.fmt(f),
            Self::Peak { times, lasting } => write!(f, "{times}x for {}", Span(*lasting)),
        }
    }
}

written_as_text!(Burst, "a bucket size, or a peak such as \"5x for 10s\"", {
    "type": ["integer", "string"],
    "examples": [200, "5x for 10s"],
});

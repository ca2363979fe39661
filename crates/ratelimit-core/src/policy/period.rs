//! Spans of time, as rates and settings write them.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{PolicyError, error::quoted, text::written_as_text};

const DAY: u64 = 86_400;
const UNITS: [(u128, &str); 5] =
    [(86_400_000, "day"), (3_600_000, "hour"), (60_000, "min"), (1000, "s"), (1, "ms")];
const UNIT_HINT: &str = "use s, min, hour, day, month or year, or a duration such as 90s";

/// The time that a [`Quota`](super::Quota) counts over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Period {
    /// A fixed length of time.
    Fixed(Duration),
    /// Calendar months in a fixed window. Elsewhere a month is 30 days, and twelve are 365.
    Months(u32),
}

impl Period {
    pub(super) const DAY: Self = Self::Fixed(Duration::from_secs(DAY));
    const SHORTEST: Duration = Duration::from_millis(1);
    const LONGEST: Duration = Duration::from_secs(10 * 366 * DAY);

    /// How long it is.
    pub fn duration(self) -> Duration {
        match self {
            Self::Fixed(duration) => duration,
            Self::Months(months) => Duration::from_secs(
                (u64::from(months / 12) * 365 + u64::from(months % 12) * 30) * DAY,
            ),
        }
    }

    pub(super) fn checked(self) -> Result<Self, PolicyError> {
        let duration = self.duration();
        let cause = match duration {
            Duration::ZERO => "the length of time is zero",
            _ if duration > Self::LONGEST => "the length of time is over ten years",
            _ if !duration.as_nanos().is_multiple_of(Self::SHORTEST.as_nanos()) => {
                "the length of time is not a whole number of milliseconds"
            }
            _ => return Ok(self),
        };
        Err(PolicyError::new(cause, "use anything from 1ms to 10 years, such as 1s or 10min"))
    }
}

impl From<Duration> for Period {
    fn from(duration: Duration) -> Self {
        Self::Fixed(duration)
    }
}

impl FromStr for Period {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let text = text.trim();
        let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = Some(&text[..text.len() - unit.len()]).filter(|digits| !digits.is_empty());
        let months = |each: u32| {
            let count = number.map_or(1, |digits| digits.parse().unwrap_or(u32::MAX));
            Self::Months(count.saturating_mul(each))
        };
        let period = match unit.trim().to_lowercase().as_str() {
            "m" if unit.ends_with('M') => {
                return Err(PolicyError::new("`M` may mean minute or month", "write min or month"));
            }
            "mo" | "month" | "months" => months(1),
            "y" | "yr" | "yrs" | "year" | "years" => months(12),
            _ if number.is_some() => Self::Fixed(duration(text, text)?),
            _ if text.starts_with(char::is_alphabetic) => {
                Self::Fixed(duration(&format!("1{text}"), text)?)
            }
            _ => return Err(not_a_duration(text)),
        };
        period.checked()
    }
}

fn duration(text: &str, written: &str) -> Result<Duration, PolicyError> {
    humantime::parse_duration(&text.to_lowercase()).map_err(|error| match error {
        humantime::DurationError::UnknownUnit { unit, .. } if unit.is_empty() => {
            PolicyError::new(format!("{} has no unit", quoted(written)), UNIT_HINT)
        }
        humantime::DurationError::UnknownUnit { unit, .. } => {
            PolicyError::new(format!("unknown unit {}", quoted(&unit)), UNIT_HINT)
        }
        _ => not_a_duration(written),
    })
}

fn not_a_duration(text: &str) -> PolicyError {
    PolicyError::new(format!("{} is not a length of time", quoted(text)), UNIT_HINT)
}

/// Writes `min` or `10min`; the alternate form writes `1min` too.
impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, unit) = match *self {
            Self::Months(months) if months % 12 == 0 => (u128::from(months / 12), "year"),
            Self::Months(months) => (months.into(), "month"),
            Self::Fixed(duration) if duration.subsec_nanos() % 1_000_000 != 0 => {
                (duration.as_nanos(), "ns")
            }
            Self::Fixed(duration) => {
                let millis = duration.as_millis();
                let whole = UNITS.into_iter().find(|(each, _)| millis % each == 0);
                whole.map_or((millis, "ms"), |(each, unit)| (millis / each, unit))
            }
        };
        match count {
            1 if !f.alternate() => f.write_str(unit),
            2.. if unit.len() > 2 && unit != "min" => write!(f, "{count}{unit}s"),
            _ => write!(f, "{count}{unit}"),
        }
    }
}

/// A duration in a setting, such as `3ms`. Unlike a period, it may be under a millisecond.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Span(pub(super) Duration);

impl Span {
    /// Reads a `Duration` or an `Option<Duration>`.
    pub(super) fn read<'de, D: Deserializer<'de>, T: From<Duration>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        Self::deserialize(deserializer).map(|span| span.0.into())
    }

    /// Writes a `Duration` or an `Option<Duration>`.
    pub(super) fn write<S: Serializer, T: Copy + Into<Option<Duration>>>(
        duration: &T,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        (*duration).into().map(Self).serialize(serializer)
    }

    /// Refuses a duration in `field` that is zero or over `longest`.
    pub(super) fn check(
        field: &str,
        duration: Option<Duration>,
        longest: Duration,
    ) -> Result<(), PolicyError> {
        match duration {
            Some(duration) if duration.is_zero() || duration > longest => Err(PolicyError::new(
                format!("`{field}` is out of range"),
                format!("use more than zero and at most {}", Self(longest)),
            )
            .at(field)),
            _ => Ok(()),
        }
    }
}

impl FromStr for Span {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        if text.trim_end().ends_with('M') {
            return text.parse().map(|period: Period| Self(period.duration()));
        }
        duration(text, text).map(Self)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", Period::Fixed(self.0))
    }
}

written_as_text!(Span, "a duration such as \"50ms\"", {
    "type": "string",
    "examples": ["50ms", "10s", "10min"],
});

//! The `[store]` table: how long to wait for the store, and what to do without it.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    PolicyError,
    error::{quoted, refuse_if},
    period::Span,
    text::{is_default, written_as_text},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_millis(3);
const DEFAULT_MAX_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// How long to wait for the store, and what to do without it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a [store] table")]
pub struct StoreSettings {
    /// After this long, a bucket not seen before is served on credit. Default: 3ms.
    #[serde(deserialize_with = "Span::read", serialize_with = "Span::write")]
    #[serde(skip_serializing_if = "is_default")]
    #[cfg_attr(feature = "schema", schemars(with = "Span"))]
    pub(super) timeout: Option<Duration>,
    /// No request waits longer than this for the store. Default: 50ms.
    #[serde(deserialize_with = "Span::read", serialize_with = "Span::write")]
    #[serde(skip_serializing_if = "is_default")]
    #[cfg_attr(feature = "schema", schemars(with = "Span"))]
    pub(super) max_wait: Option<Duration>,
    /// What limits do while the store cannot answer. Default: degrade.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) on_failure: OnFailure,
    /// The part of each limit that one degraded instance admits. Default: from the fleet's size.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) degraded_share: Option<Share>,
}

impl StoreSettings {
    /// After this long, a bucket not seen before is served on credit.
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT.min(self.max_wait()))
    }

    /// No request waits longer than this for the store.
    pub fn max_wait(&self) -> Duration {
        self.max_wait.unwrap_or(DEFAULT_MAX_WAIT.max(self.timeout.unwrap_or_default()))
    }

    /// What limits do while the store cannot answer, unless they say otherwise.
    pub fn on_failure(&self) -> OnFailure {
        self.on_failure
    }

    /// The part of each limit that one degraded instance admits, if the policy fixes it.
    pub fn degraded_share(&self) -> Option<Share> {
        self.degraded_share
    }

    pub(super) fn check(&self) -> Result<(), PolicyError> {
        Span::check("timeout", self.timeout, LONGEST_WAIT)?;
        Span::check("max_wait", self.max_wait, LONGEST_WAIT)?;
        refuse_if(
            self.timeout() > self.max_wait(),
            "timeout",
            "`timeout` is longer than `max_wait`",
            "no request waits beyond `max_wait`: raise it, or lower `timeout`",
        )?;
        OnFailure::check(Some(self.on_failure))
    }
}

/// What a limit does while its store cannot answer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum OnFailure {
    /// Each instance enforces its share of the limit by itself.
    #[default]
    Degrade,
    /// Admit everything.
    Allow,
    /// Refuse everything, with 503.
    Deny,
    /// Admit this many in a hundred. Written `"allow 80%"`.
    AllowPercent(u8),
}

impl OnFailure {
    const HINT: &str = "write a whole percentage up to 100, as in \"allow 80%\"";

    pub(crate) fn check(on_failure: Option<Self>) -> Result<(), PolicyError> {
        let over = matches!(on_failure, Some(Self::AllowPercent(101..)));
        refuse_if(over, "on_failure", "the percentage is over 100", Self::HINT)
    }
}

impl FromStr for OnFailure {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let lower = text.trim().to_ascii_lowercase();
        match (lower.as_str(), lower.strip_prefix("allow").map(str::trim)) {
            ("degrade", _) => Ok(Self::Degrade),
            ("allow", _) => Ok(Self::Allow),
            ("deny", _) => Ok(Self::Deny),
            (_, Some(part)) if !part.starts_with(char::is_alphabetic) => {
                let percent = percentage(part).filter(|percent| *percent <= 100);
                percent.map(Self::AllowPercent).ok_or_else(|| not_a_percentage(part, Self::HINT))
            }
            _ => Err(PolicyError::unknown(
                "failure handling",
                text,
                &["degrade", "allow", "deny", "allow 80%"],
            )),
        }
    }
}

impl fmt::Display for OnFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Degrade => f.write_str("degrade"),
            Self::Allow => f.write_str("allow"),
            Self::Deny => f.write_str("deny"),
            Self::AllowPercent(percent) => write!(f, "allow {percent}%"),
        }
    }
}

written_as_text!(OnFailure, "\"degrade\", \"allow\", \"deny\" or \"allow 80%\"", {
    "type": "string",
    "examples": ["degrade", "allow", "deny", "allow 80%"],
});

/// A part of a limit, above 0% and at most 100%. Written `"10%"`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Share(f64);

impl Share {
    const HINT: &str = "write more than 0% and at most 100%, as in \"10%\"";

    /// So many hundredths of a limit.
    pub fn percent(percent: f64) -> Result<Self, PolicyError> {
        let in_range = percent > 0.0 && percent <= 100.0;
        let share = in_range.then_some(Self(percent));
        share.ok_or_else(|| PolicyError::new("the share is out of range", Self::HINT))
    }

    /// The share as a number up to 1.
    pub fn fraction(self) -> f64 {
        self.0 / 100.0
    }
}

impl FromStr for Share {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        Self::percent(percentage(text).ok_or_else(|| not_a_percentage(text, Self::HINT))?)
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}

written_as_text!(Share, "a percentage such as \"10%\"", { "type": "string", "examples": ["10%"] });

fn percentage<T: FromStr>(text: &str) -> Option<T> {
    text.trim().strip_suffix('%')?.trim_end().parse().ok()
}

fn not_a_percentage(text: &str, hint: &str) -> PolicyError {
    PolicyError::new(format!("{} is not a percentage that fits here", quoted(text)), hint)
}

//! Moments, as operators read them.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use crate::{
    as_text::serde_as_text,
    clock::{Micros, SECOND, micros},
};

/// The last second that RFC 3339 can write.
const LATEST: Micros = 253_402_300_799 * SECOND;

/// A moment on the store's clock, written as RFC 3339 in UTC.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(Micros);

impl Time {
    pub(super) fn new(since_epoch: Micros) -> Self {
        Self(since_epoch.min(LATEST))
    }

    pub(super) fn plus(self, duration: Duration) -> Self {
        Self::new(self.0.saturating_add(micros(duration)))
    }

    pub(super) fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    pub(super) fn as_micros(self) -> Micros {
        self.0
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        Self::UNIX_EPOCH + Duration::from_micros(time.0)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_micros((*self).into()).fmt(f)
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn parse(text: &str) -> Result<Time, humantime::TimestampError> {
    let since_epoch = humantime::parse_rfc3339(text)?.duration_since(SystemTime::UNIX_EPOCH);
    Ok(Time::new(micros(since_epoch.unwrap_or_default())))
}

serde_as_text!(Time, parse);

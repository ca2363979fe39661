//! Names that sort by age.

use std::{fmt, str::FromStr};

use super::Time;
use crate::{as_text::serde_as_text, clock::Micros};

const DIGITS: usize = 22;

/// Names a rule, an audit entry or an instance, with 22 hexadecimal digits. Older ones sort first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    pub(super) at: Micros,
    pub(super) chance: u32,
}

impl Id {
    pub(super) const FIRST: Self = Self { at: 0, chance: 0 };

    pub(super) fn new(at: Micros) -> Self {
        Self { at, chance: fastrand::u32(..) }
    }

    /// When the thing that it names was made.
    pub fn time(self) -> Time {
        Time::new(self.at)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:014x}{:08x}", self.at, self.chance)
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The text is not an [`Id`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("an id is {DIGITS} hexadecimal digits")]
pub struct NotAnId;

impl FromStr for Id {
    type Err = NotAnId;

    fn from_str(text: &str) -> Result<Self, NotAnId> {
        let bits = u128::from_str_radix(text, 16).map_err(|_| NotAnId)?;
        let id = Self { at: (bits >> 32) as u64, chance: bits as u32 };
        (text.len() == DIGITS && id.to_string() == text).then_some(id).ok_or(NotAnId)
    }
}

serde_as_text!(Id);

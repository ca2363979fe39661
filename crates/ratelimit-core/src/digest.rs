//! Fixed-size stand-ins for attribute values.

use std::{fmt, str::FromStr};

use siphasher::sip128::{SipHasher13, SipHasher24};

use crate::as_text::serde_as_text;

// Part of the stored format: another key would rename every bucket.
const KEY: (u64, u64) = (u64::from_le_bytes(*b"tower-ra"), u64::from_le_bytes(*b"telimit1"));
const TEXT_PREFIX: &str = "digest:";

/// 128 bits that stand for a value of any length, the same on every instance.
///
/// It is written as `digest:` and 32 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(u64, u64);

impl Digest {
    /// The digest that stands for `key` in Redis, logs, metrics and admin replies.
    #[inline]
    pub fn of_api_key(key: impl AsRef<[u8]>) -> Self {
        let hash = SipHasher24::new_with_keys(KEY.0, KEY.1).hash(key.as_ref());
        Self(hash.h1, hash.h2)
    }

    /// The digest of a value that is no secret, which needs fewer rounds.
    #[inline]
    pub(crate) fn of(value: &[u8]) -> Self {
        let hash = SipHasher13::new_with_keys(KEY.0, KEY.1).hash(value);
        Self(hash.h1, hash.h2)
    }

    /// One digest for an ordered pair.
    #[inline]
    pub(crate) fn followed_by(self, next: Self) -> Self {
        Self::of([self.bits().to_le_bytes(), next.bits().to_le_bytes()].as_flattened())
    }

    /// A twin with the same tag, for a value that stands in for a missing one of another kind.
    #[inline]
    pub(crate) fn stand_in(self) -> Self {
        Self(self.0 ^ !0xff, !self.1)
    }

    #[inline]
    pub(crate) fn bits(self) -> u128 {
        u128::from(self.0) | u128::from(self.1) << 64
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{TEXT_PREFIX}{:032x}", self.bits())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The text is not a [`Digest`]. It is not repeated, since it may be an API key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a digest is `digest:` followed by 32 hexadecimal digits")]
pub struct NotADigest;

impl FromStr for Digest {
    type Err = NotADigest;

    fn from_str(text: &str) -> Result<Self, NotADigest> {
        let digits = text.strip_prefix(TEXT_PREFIX).filter(|digits| digits.len() == 32);
        let bits = u128::from_str_radix(digits.ok_or(NotADigest)?, 16).map_err(|_| NotADigest)?;
        Ok(Self(bits as u64, (bits >> 64) as u64))
    }
}

serde_as_text!(Digest);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_round_trips_and_hides_the_key() {
        let digest = Digest::of_api_key("sk_live_secret");
        assert_eq!(digest.to_string().parse(), Ok(digest));
        assert!(!digest.to_string().contains("secret"));
        assert_eq!("sk_live_secret".parse::<Digest>(), Err(NotADigest));
    }

    #[test]
    fn pairs_keep_their_order_and_boundary() {
        let pair =
            |a: &str, b: &str| Digest::of(a.as_bytes()).followed_by(Digest::of(b.as_bytes()));
        assert_ne!(pair("a", "b"), pair("b", "a"));
        assert_ne!(pair("a:b", "c"), pair("a", "b:c"));
    }
}

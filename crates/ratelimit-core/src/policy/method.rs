//! HTTP methods, as limits tell them apart.

use std::str::FromStr;

use super::PolicyError;

/// The methods that a policy can name. HEAD counts as GET, so it is not among them.
const NAMES: [&str; 19] = [
    "GET",
    "POST",
    "PUT",
    "DELETE",
    "PATCH",
    "OPTIONS",
    "CONNECT",
    "TRACE",
    "QUERY",
    "PURGE",
    "SEARCH",
    "REPORT",
    "PROPFIND",
    "PROPPATCH",
    "MKCOL",
    "COPY",
    "MOVE",
    "LOCK",
    "UNLOCK",
];
/// So many of [`NAMES`] get a bucket of their own under `per = ["method"]`.
const STANDARD: u8 = 8;

/// A method that a policy can name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Method(u8);

impl Method {
    /// The method with this name, in any letter case.
    #[inline]
    pub(crate) fn of(name: &[u8]) -> Option<Self> {
        let known = NAMES.iter().position(|known| known.as_bytes().eq_ignore_ascii_case(name));
        known.or_else(|| name.eq_ignore_ascii_case(b"HEAD").then_some(0)).map(|at| Self(at as u8))
    }

    pub(crate) fn name(self) -> &'static str {
        NAMES[usize::from(self.0)]
    }

    /// The value of the `method` attribute. Unusual methods share one, or each would be a fresh
    /// bucket.
    pub(crate) fn bucket_name(method: Option<Self>) -> &'static str {
        method.filter(|method| method.0 < STANDARD).map_or("other", Self::name)
    }

    /// Refuses HEAD at the start of `text`, where it would quietly hand GET the same privilege.
    pub(super) fn refuse_head(text: &str) -> Result<(), PolicyError> {
        match text.split_whitespace().next() {
            Some(word) if word.eq_ignore_ascii_case("HEAD") => Err(PolicyError::new(
                "HEAD counts as GET, so it cannot be treated differently",
                "write GET, which covers both",
            )),
            _ => Ok(()),
        }
    }
}

impl FromStr for Method {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        Self::of(text.trim().as_bytes()).ok_or_else(|| PolicyError::unknown("method", text, &NAMES))
    }
}

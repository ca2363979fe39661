//! Lines of access logs: common and combined, and the JSON of Caddy and Traefik.

mod common;
mod json;

use std::{net::IpAddr, ops::Range, time::Duration};

use http::{HeaderName, HeaderValue, Method, Uri};
use jiff::Timestamp;

use crate::reported;

/// The formats, as a phrase.
pub(crate) const FORMATS: &str =
    "the common and combined formats of nginx and Apache, and the JSON of Caddy and Traefik";

/// From 1971 to 2200. Any other time is a clock that was never set, or no time at all.
const PLAUSIBLE_SECONDS: Range<u64> = 31_536_000..7_258_118_400;

/// One logged request.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Entry {
    /// Since the Unix epoch.
    pub(crate) time: Duration,
    /// Where it came from.
    pub(crate) peer: IpAddr,
    /// Its method.
    pub(crate) method: Method,
    /// Its target.
    pub(crate) uri: Uri,
    /// Those of its headers that are logged and wanted.
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
    /// The user that the server authenticated.
    pub(crate) user: Option<Box<[u8]>>,
    /// The status of its response.
    pub(crate) status: u16,
}

/// Why a line is not replayed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("it is in no known format")]
    Format,
    #[error("its time cannot be read")]
    Time,
    #[error("it has no client IP address")]
    Address,
    #[error("it has no valid method and path")]
    Request,
    #[error("its status cannot be read")]
    Status,
    #[error("it is over 1 MiB long")]
    TooLong,
}

/// Reads lines of any of the formats.
#[derive(Debug, Default)]
pub(crate) struct Parser {
    wanted: Vec<HeaderName>,
    last_time: common::LastTime,
}

impl Parser {
    /// A parser that keeps only the `wanted` headers.
    pub(crate) fn new(wanted: Vec<HeaderName>) -> Self {
        Self { wanted, ..Self::default() }
    }

    /// Reads one line, which has no line ending.
    pub(crate) fn parse(&mut self, line: &[u8]) -> Result<Entry, Unreadable> {
        match line.first() {
            Some(b'{') => json::parse(line, &self.wanted),
            _ => common::parse(line, &self.wanted, &mut self.last_time),
        }
    }
}

fn since_epoch(time: Timestamp) -> Result<Duration, Unreadable> {
    plausible(time.as_duration().try_into().ok())
}

fn plausible(time: Option<Duration>) -> Result<Duration, Unreadable> {
    time.filter(|time| PLAUSIBLE_SECONDS.contains(&time.as_secs())).ok_or(Unreadable::Time)
}

fn method_and_uri(method: &[u8], uri: &[u8]) -> Result<(Method, Uri), Unreadable> {
    Method::from_bytes(method).ok().zip(reported::target(uri)).ok_or(Unreadable::Request)
}

fn status(text: &[u8]) -> Result<u16, Unreadable> {
    // Caddy and Traefik log 0 for a request that got no response.
    let digits = str::from_utf8(text).ok().filter(|it| it.len() == 3 || *it == "0");
    digits.and_then(|digits| digits.parse().ok()).ok_or(Unreadable::Status)
}

/// A field that a server has logged as absent, or has blanked out, is no value.
fn present(value: &[u8]) -> Option<&[u8]> {
    (!matches!(value, b"" | b"-" | b"\"\"" | b"REDACTED")).then_some(value)
}

fn header(name: &HeaderName, value: &[u8]) -> Option<(HeaderName, HeaderValue)> {
    Some((name.clone(), HeaderValue::from_bytes(present(value)?).ok()?))
}

#[cfg(test)]
mod tests;

//! The common log format, and the combined one that extends it:
//!
//! ```text
//! 203.0.113.7 - ops [10/Oct/2026:13:55:36 +0200] "GET /a HTTP/1.1" 200 12 "referer" "agent" "forwarded for"
//! ```

use std::{borrow::Cow, net::IpAddr, time::Duration};

use http::HeaderName;
use jiff::Timestamp;
use memchr::{memchr, memchr_iter, memchr2, memrchr};

use super::{Entry, Unreadable, header, method_and_uri, present, since_epoch, status};
use crate::reported::address;

/// The quoted fields after the size. The third is in the format that nginx ships with.
const TRAILING: [&str; 3] = ["referer", "user-agent", "x-forwarded-for"];

/// Neighbouring lines mostly share their second.
#[derive(Debug, Default)]
pub(super) struct LastTime {
    text: Vec<u8>,
    time: Option<Duration>,
}

impl LastTime {
    fn read(&mut self, text: &[u8]) -> Result<Duration, Unreadable> {
        if self.text != text {
            let iso = |_| str::from_utf8(text).ok()?.parse().ok();
            let time = Timestamp::strptime("%d/%b/%Y:%H:%M:%S%.f %z", text).map_or_else(iso, Some);
            self.time = time.and_then(|time| since_epoch(time).ok());
            text.clone_into(&mut self.text);
        }
        self.time.ok_or(Unreadable::Time)
    }
}

pub(super) fn parse(
    line: &[u8],
    wanted: &[HeaderName],
    last_time: &mut LastTime,
) -> Result<Entry, Unreadable> {
    // A client chooses its user name, but cannot put a bare quote in it.
    let quote = memchr_iter(b'"', line).find(|at| line[..*at].ends_with(b"] "));
    let (before, rest) = line.split_at(quote.ok_or(Unreadable::Format)?);
    let bracket = memrchr(b'[', before).ok_or(Unreadable::Format)?;
    let time = last_time.read(&before[bracket + 1..before.len() - 2])?;
    let (peer, user) = client(&before[..bracket]).ok_or(Unreadable::Address)?;

    let (request, rest) = quoted(rest).ok_or(Unreadable::Format)?;
    let request = unescape(request);
    let (method, target) = word(&request);
    let protocol = memrchr(b' ', target).filter(|at| target[*at..].starts_with(b" HTTP/"));
    let (method, uri) = method_and_uri(method, &target[..protocol.unwrap_or(target.len())])?;

    let (code, rest) = word(rest.trim_ascii_start());
    let status = status(code)?;

    let (mut headers, mut rest) = (Vec::new(), word(rest).1);
    if wanted.iter().any(|name| TRAILING.contains(&name.as_str())) {
        for field in TRAILING {
            let Some((value, after)) = quoted(rest.trim_ascii_start()) else { break };
            let name = wanted.iter().find(|name| *name == field);
            headers.extend(name.and_then(|name| header(name, &unescape(value))));
            rest = after;
        }
    }
    let user = present(user).map(|user| unescape(user).into());
    Ok(Entry { time, peer, method, uri, headers, user, status })
}

/// The address and the user. A virtual host, or the prefix of syslog or Docker, may come first.
fn client(mut text: &[u8]) -> Option<(IpAddr, &[u8])> {
    let mut is_first = true;
    while !text.is_empty() {
        let (first, rest) = word(text);
        let (ident, user) = word(rest);
        let ip = |word| str::from_utf8(word).ok().and_then(address);
        // Hardly any server asks identd, so a dash tells the client from an address in a prefix.
        if (ident == b"-" || is_first && ip(ident).is_none())
            && let Some(ip) = ip(first)
        {
            return Some((ip, user.trim_ascii()));
        }
        (text, is_first) = (rest, false);
    }
    None
}

/// What comes before the first space, and what follows the spaces there.
fn word(text: &[u8]) -> (&[u8], &[u8]) {
    let (word, rest) = text.split_at(text.iter().position(|it| *it == b' ').unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

/// The inside of the quotes that `text` starts with, and what follows them.
fn quoted(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = text.strip_prefix(b"\"")?;
    let mut end = 0;
    loop {
        end += memchr2(b'"', b'\\', text.get(end..)?)?;
        if text[end] == b'"' {
            return Some((&text[..end], &text[end + 1..]));
        }
        end += 2;
    }
}

/// Undoes the `\x22` of nginx and the `\"` of Apache.
fn unescape(mut text: &[u8]) -> Cow<'_, [u8]> {
    if memchr(b'\\', text).is_none() {
        return text.into();
    }
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    let mut plain = Vec::with_capacity(text.len());
    while let [first, ..] = *text {
        let (byte, width) = match *text {
            [b'\\', b'x', high, low, ..]
                if let (Some(high), Some(low)) = (digit(high), digit(low)) =>
            {
                (high << 4 | low, 4)
            }
            [b'\\', escaped @ (b'"' | b'\\'), ..] => (escaped, 2),
            _ => (first, 1),
        };
        plain.push(byte);
        text = &text[width..];
    }
    plain.into()
}

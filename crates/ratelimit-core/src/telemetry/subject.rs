//! The ways in which reports group requests, and the bounded text that they show for each.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Attribute, Decision, Digest, Identity,
    policy::{Cidr, Method},
};

const LONGEST_TEXT: usize = 128;

/// What a report groups requests by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SubjectKind {
    /// The customer.
    Tenant,
    /// The method and the route's pattern.
    Route,
    /// The /24 or /48 around the client's address.
    Network,
    /// The API key's digest.
    ApiKey,
    /// The client's address; for IPv6, its prefix.
    Ip,
}

impl SubjectKind {
    /// Every kind, in order.
    pub const ALL: [Self; 5] = [Self::Tenant, Self::Route, Self::Network, Self::ApiKey, Self::Ip];

    /// The name of the attribute that a rule would match it by.
    pub fn name(self) -> &'static str {
        ["tenant", "route", "network", "api_key", "ip"][self as usize]
    }
}

/// One request's value of one kind. It is only written out when it earns a row.
#[derive(Debug, Clone, Copy, Hash)]
pub(super) enum Subject<'a> {
    Text(&'a [u8]),
    Route(Option<Method>, &'a str),
    Range(Cidr),
    Key(Digest),
}

impl Subject<'_> {
    pub(super) fn text(&self) -> Arc<str> {
        self.to_string().into()
    }
}

impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => write_bounded(text, f),
            Self::Route(method, pattern) => {
                method.map_or(Ok(()), |method| write!(f, "{} ", method.name()))?;
                write_bounded(pattern.as_bytes(), f)
            }
            Self::Range(range) => range.fmt(f),
            Self::Key(digest) => digest.fmt(f),
        }
    }
}

/// Text that is too long or no UTF-8 ends in part of its digest, so that no two look the same.
fn write_bounded(text: &[u8], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let shown = String::from_utf8_lossy(&text[..text.len().min(LONGEST_TEXT)]);
    f.write_str(&shown)?;
    if shown.as_bytes() != text {
        write!(f, "\u{fffd}{:08x}", Digest::of(text).bits() as u32)?;
    }
    Ok(())
}

/// Whether a subject in a report is the client's very text, and so can be named in a rule.
pub fn is_verbatim(subject: &str) -> bool {
    !subject.contains('\u{fffd}')
}

/// One request's value of each kind that it has.
#[derive(Debug)]
pub(super) struct Subjects<'a>([Option<Subject<'a>>; SubjectKind::ALL.len()]);

impl<'a> Subjects<'a> {
    pub(super) fn of(identity: &'a Identity, decision: &'a Decision) -> Self {
        let (book, ip) = (decision.current.book(), identity.client_ip());
        let has_route = identity.raw_path().or(identity.value(&Attribute::Route)).is_some();
        let route = has_route.then(|| {
            let pattern = book.route_label(identity);
            let method = identity.value(&Attribute::Method).filter(|_| pattern.starts_with('/'));
            Subject::Route(method.and_then(Method::of), pattern)
        });
        let ipv6_prefix = book.policy().identity().ipv6_prefix();
        Self([
            identity.value(&Attribute::Tenant).map(Subject::Text),
            route,
            ip.map(|ip| Subject::Range(Cidr::network_of(ip))),
            identity.digest(&Attribute::ApiKey).map(Subject::Key),
            ip.map(|ip| Subject::Range(Cidr::around(ip, 32, ipv6_prefix))),
        ])
    }

    pub(super) fn get(&self, kind: SubjectKind) -> Option<&Subject<'a>> {
        self.0[kind as usize].as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_and_broken_text_is_bounded_and_told_apart() {
        let long = |last: &str| ("é".repeat(5_000) + last).into_bytes();
        let texts = [long("a"), long("b"), b"\xfe".into(), b"\xff".into()];
        let shown = texts.map(|text| Subject::Text(&text).text());
        assert!(shown.iter().all(|text| text.len() < 160 && !is_verbatim(text)));
        assert!(shown[0] != shown[1] && shown[2] != shown[3]);
        assert_eq!(&*Subject::Text("<é>".as_bytes()).text(), "<é>");
    }
}

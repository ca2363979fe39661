//! The client's address, as trusted proxies report it.
//!
//! A proxy adds its entry at the right, and the client wrote whatever came before. So headers are
//! read from the right, where nothing that a client wrote can change how an entry is parsed.

use std::{
    cell::Cell,
    net::{IpAddr, Ipv4Addr},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use http::{HeaderMap, HeaderName, header::FORWARDED};
use ratelimit_core::policy::IdentitySettings;

/// Longer chains of trusted proxies are not followed further.
const MAX_HOPS: usize = 32;
const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

static COMMON: [HeaderName; 3] = [X_FORWARDED_FOR, FORWARDED, HeaderName::from_static("x-real-ip")];
static HAS_WARNED: AtomicBool = AtomicBool::new(false);

pub(super) struct Proxies {
    header: HeaderName,
}

impl Proxies {
    pub(super) fn new(settings: &IdentitySettings) -> Self {
        Self { header: settings.client_ip_header().parse().unwrap_or(X_FORWARDED_FOR) }
    }

    /// The rightmost entry that is no trusted proxy, if that is an address. If all are trusted,
    /// the request began at the leftmost.
    pub(super) fn client(
        &self,
        settings: &IdentitySettings,
        headers: &HeaderMap,
    ) -> Option<IpAddr> {
        let has_parameters = self.header == FORWARDED;
        let lines = headers.get_all(&self.header).into_iter().rev();
        let mut client = None;
        for entry in lines.flat_map(|line| from_the_right(line.as_bytes(), b',')).take(MAX_HOPS) {
            let hop = address(if has_parameters { forwarded_for(entry)? } else { entry })?;
            client = Some(hop);
            if !settings.trusts(hop) {
                break;
            }
        }
        client
    }

    /// Says, once, that what looks like a proxy is not trusted: its clients all share a bucket.
    #[inline]
    pub(super) fn note_untrusted(&self, peer: IpAddr, headers: &HeaderMap) {
        if HAS_WARNED.load(Relaxed) || !is_private(peer) || !is_time_to_look() {
            return;
        }
        let forwards = |name: &&HeaderName| **name == self.header || COMMON.contains(name);
        if let Some(header) = headers.keys().find(forwards)
            && !HAS_WARNED.swap(true, Relaxed)
        {
            let peer = peer.to_canonical();
            tracing::warn!(
                "`{header}` from {peer} is ignored, so all clients behind it count as one. If it \
                 is your proxy, set trusted_proxies = [\"{peer}\"] and client_ip_header = \
                 \"{header}\" under [identity]"
            );
        }
    }
}

/// Inside a private network the hint may never be due, so after a thread's first requests only one
/// in 61 pays for the search.
#[inline]
fn is_time_to_look() -> bool {
    thread_local!(static SEEN: Cell<u64> = const { Cell::new(0) });
    let seen = SEEN.replace(SEEN.get() + 1);
    seen < 1000 || seen.is_multiple_of(61)
}

#[inline]
fn is_private(ip: IpAddr) -> bool {
    // 100.64.0.0/10, which cloud load balancers and clusters use.
    let is_shared = |ip: Ipv4Addr| ip.to_bits() >> 22 == 0x6440_0000 >> 22;
    match ip.to_canonical() {
        IpAddr::V4(ip) => {
            ip.is_private() || ip.is_loopback() || ip.is_link_local() || is_shared(ip)
        }
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unique_local() || ip.is_unicast_link_local(),
    }
}

/// The pieces between separators, last first. A separator inside quotes does not count: a proxy
/// may quote the client's `Host` there.
fn from_the_right(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let is_escaped =
            |at: usize| text[..at].iter().rev().take_while(|it| **it == b'\\').count() % 2 == 1;
        let mut is_quoted = false;
        let cut = (0..text.len()).rfind(|at| {
            is_quoted ^= text[*at] == b'"' && !is_escaped(*at);
            text[*at] == separator && !is_quoted
        });
        rest = cut.map(|at| &text[..at]);
        Some(text[cut.map_or(0, |at| at + 1)..].trim_ascii())
    })
}

/// The one `for` parameter of an element of `Forwarded` (RFC 7239).
fn forwarded_for(element: &[u8]) -> Option<&[u8]> {
    let mut values = from_the_right(element, b';').filter_map(|pair| {
        let (name, value) = pair.split_at_checked(4)?;
        name.eq_ignore_ascii_case(b"for=").then(|| unquoted(value))
    });
    values.next().filter(|_| values.next().is_none())
}

pub(super) fn unquoted(value: &[u8]) -> &[u8] {
    value.strip_prefix(b"\"").and_then(|value| value.strip_suffix(b"\"")).unwrap_or(value)
}

/// An address, with or without brackets and a port.
fn address(entry: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(entry).ok()?;
    match text.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?.0.parse().ok(),
        None => text.parse().ok().or_else(|| text.rsplit_once(':')?.0.parse().ok()),
    }
}

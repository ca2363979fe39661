//! Targets and addresses as other servers report them.

use std::net::{IpAddr, SocketAddr};

use http::Uri;
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

/// What proxies and their logs let through, but a `Uri` may not hold.
const STRAY: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// Reads a path with its query, a whole URL or `*`. `None` if it is none of these, or over 64 KiB.
///
/// Stray bytes are percent-encoded: the other server took the request, so it must be counted.
pub(crate) fn target(target: &[u8]) -> Option<Uri> {
    let encoded = || Uri::try_from(percent_encode(target, STRAY).to_string());
    let uri = Uri::try_from(target).or_else(|_| encoded()).ok()?;
    // A bare word parses as a host.
    uri.path_and_query().is_some().then_some(uri)
}

/// An address, with or without a port.
pub(crate) fn address(text: &str) -> Option<IpAddr> {
    let text = text.trim_ascii();
    text.parse().ok().or_else(|| text.parse().ok().map(|socket: SocketAddr| socket.ip()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stray_bytes_do_not_hide_the_path() {
        for byte in 0..=u8::MAX {
            let in_query = target(&[b"/login?", &[byte][..]].concat());
            assert_eq!(in_query.as_ref().map(Uri::path), Some("/login"), "{byte}");
            let in_path = target(&[b"/a/", &[byte][..]].concat());
            assert!(in_path.is_some_and(|uri| uri.path().starts_with("/a/")), "{byte}");
        }
    }

    #[test]
    fn a_url_has_a_path_and_a_bare_word_has_none() {
        assert_eq!(target(b"https://shop.example/login?a").unwrap().path(), "/login");
        assert_eq!(target(b"//login").unwrap().path(), "//login");
        assert_eq!(target(b"*").unwrap().path(), "*");
        assert_eq!([target(b"login"), target(b"v1/login"), target(b"")], [None, None, None]);
    }
}

//! Ranges of addresses.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr},
    str::FromStr,
};

use ipnet::{IpNet, Ipv4Net};

use super::{PolicyError, text::written_as_text};

/// A CIDR range, or one address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Cidr(pub(crate) IpNet);

impl Cidr {
    /// The range with so many leading bits of `ip`.
    #[inline]
    pub(crate) fn around(ip: IpAddr, ipv4_bits: u8, ipv6_bits: u8) -> Self {
        let bits = if ip.is_ipv4() { ipv4_bits } else { ipv6_bits };
        Self(IpNet::new(ip, bits).map_or(ip.into(), |range| range.trunc()))
    }

    /// What the `network` attribute is for a client at `ip`.
    #[inline]
    pub(crate) fn network_of(ip: IpAddr) -> Self {
        Self::around(ip, 24, 48)
    }

    /// Sorts `ranges` and drops those inside another, as [`Cidr::any_contains`] needs them.
    pub(crate) fn make_disjoint(ranges: &mut Vec<Self>) {
        ranges.sort_unstable();
        ranges.dedup_by(|inner, outer| outer.0.contains(&inner.0));
    }

    #[inline]
    pub(crate) fn any_contains(disjoint: &[Self], ip: IpAddr) -> bool {
        let before = &disjoint[..disjoint.partition_point(|range| range.0.addr() <= ip)];
        before.last().is_some_and(|range| range.0.contains(&ip))
    }
}

impl FromStr for Cidr {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let text = text.trim();
        // The address goes through `std`, which refuses the `010` that others read as octal.
        let range = match text.split_once('/') {
            None => text.parse::<IpAddr>().ok().map(IpNet::from),
            Some((ip, bits)) => (ip.parse().ok().zip(bits.parse().ok()))
                .and_then(|(ip, bits)| IpNet::new(ip, bits).ok()),
        };
        let range = range.ok_or_else(|| {
            PolicyError::new(
                "this is no address or CIDR range",
                "write \"203.0.113.7\", \"10.0.0.0/8\" or \"2001:db8::/32\"",
            )
        })?;
        // Clients' addresses are unmapped, so a mapped range would never match.
        let mapped = |ip: Ipv4Addr| Ipv4Net::new(ip, range.prefix_len().checked_sub(96)?).ok();
        Ok(Self(match range.addr().to_canonical() {
            IpAddr::V4(ip) if range.addr().is_ipv6() => mapped(ip).map_or(range, IpNet::V4).trunc(),
            _ => range.trunc(),
        }))
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.prefix_len() == self.0.max_prefix_len() {
            self.0.addr().fmt(f)
        } else {
            self.0.fmt(f)
        }
    }
}

written_as_text!(Cidr, "an address or a CIDR range", {
    "type": "string",
    "examples": ["10.0.0.0/8", "203.0.113.7", "2001:db8::/32"],
});

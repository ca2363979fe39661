//! Who was over one limit, and how often.

use std::{fmt::Write, net::IpAddr};

use foldhash::HashMap;
use ipnet::IpNet;
use ratelimit_core::{Attribute, Identity, Policy, policy::Limit};

/// Beyond so many, the half that was refused least is forgotten.
const MAX_SUBJECTS: usize = 100_000;
const MAX_VALUE_BYTES: usize = 200;

#[derive(Clone, Copy)]
pub(super) struct Refusals {
    pub(super) count: u64,
    /// In Unix seconds.
    pub(super) first: u64,
    pub(super) last: u64,
}

pub(super) struct Subjects {
    /// The limit's `per` attributes that say who, as opposed to what for.
    who: Vec<Attribute>,
    ipv6_prefix: u8,
    pub(super) total: u64,
    pub(super) each: HashMap<Box<str>, Refusals>,
    /// Whether any was forgotten, so that counts may be too low.
    pub(super) is_partial: bool,
    label: String,
}

impl Subjects {
    pub(super) fn new(limit: &Limit, policy: &Policy) -> Self {
        let who = limit.per.iter().filter(|it| !matches!(it, Attribute::Route | Attribute::Method));
        let mut who: Vec<_> = who.cloned().collect();
        // Of a limit that all share, it is still worth knowing whom it hit.
        who.extend(who.is_empty().then_some(Attribute::Ip));
        let (ipv6_prefix, each) = (policy.identity().ipv6_prefix(), HashMap::default());
        Self { who, ipv6_prefix, total: 0, each, is_partial: false, label: String::new() }
    }

    pub(super) fn add(&mut self, identity: &Identity, second: u64) {
        self.total += 1;
        // Writing to a string cannot fail.
        let _ = self.write_label(identity);
        if let Some(known) = self.each.get_mut(self.label.as_str()) {
            *known = Refusals { count: known.count + 1, last: second, ..*known };
            return;
        }
        if self.each.len() == MAX_SUBJECTS {
            self.forget_half();
        }
        let refusals = Refusals { count: 1, first: second, last: second };
        self.each.insert(self.label.as_str().into(), refusals);
    }

    fn write_label(&mut self, identity: &Identity) -> std::fmt::Result {
        let (label, ip) = (&mut self.label, identity.client_ip());
        label.clear();
        for attribute in &self.who {
            label.push_str(if label.is_empty() { "" } else { ", " });
            match (attribute, identity.value(attribute), ip) {
                (_, Some(text), _) => {
                    let text = String::from_utf8_lossy(&text[..text.len().min(MAX_VALUE_BYTES)]);
                    write!(label, "{attribute} {text}")?;
                }
                (Attribute::ApiKey, ..) if let Some(digest) = identity.digest(attribute) => {
                    write!(label, "api_key {digest}")?;
                }
                (Attribute::Network, _, Some(ip)) => {
                    write!(label, "network {}", around(ip, if ip.is_ipv4() { 24 } else { 48 }))?;
                }
                // The address also stands in for a missing attribute.
                (_, _, Some(IpAddr::V4(ip))) => write!(label, "ip {ip}")?,
                (_, _, Some(ip)) => write!(label, "ip {}", around(ip, self.ipv6_prefix))?,
                (_, _, None) => write!(label, "no {attribute}")?,
            }
        }
        Ok(())
    }

    fn forget_half(&mut self) {
        let rank = |it: &Refusals| (it.count, it.last);
        let mut ranks: Vec<_> = self.each.values().map(rank).collect();
        let median = *ranks.select_nth_unstable(MAX_SUBJECTS / 2).1;
        self.each.retain(|_, refusals| rank(refusals) > median);
        self.is_partial = true;
    }
}

fn around(ip: IpAddr, bits: u8) -> IpNet {
    IpNet::new(ip, bits).map_or(ip.into(), |range| range.trunc())
}

#[cfg(test)]
mod tests {
    use ratelimit_core::Quota;

    use super::*;

    #[test]
    fn a_flood_of_subjects_is_bounded_and_hides_no_heavy_one() {
        let policy = Policy::per_ip(Quota::per_hour(1));
        let mut subjects = Subjects::new(&policy.limits()[0], &policy);
        for number in [7, 7, 7].into_iter().chain(100..250_000) {
            subjects.add(&Identity::new().ip(u32::to_be_bytes(number)), number.into());
        }
        assert!(subjects.each.len() <= MAX_SUBJECTS && subjects.is_partial);
        assert_eq!((subjects.total, subjects.each["ip 0.0.0.7"].count), (249_903, 3));
    }
}

//! What is worked out about one request, once for all of its limits.

use std::net::IpAddr;

use super::{
    Rulebook,
    routes::{self, Hit, Hits, RouteId},
    spelling::CANONICAL,
};
use crate::{
    Attribute, Digest, Identity,
    policy::{Cidr, Method},
};

/// Where a request keeps an attribute's digest for the next limit that counts by it.
pub(super) type Slot = usize;

pub(super) const ADDRESS_SLOT: Slot = 0;
/// The slot of a digest that is not kept. So is any beyond the first few.
pub(super) const NO_SLOT: Slot = Slot::MAX;

pub(super) struct Request<'a> {
    pub(super) book: &'a Rulebook,
    pub(super) identity: &'a Identity,
    pub(super) hits: &'a [Hit],
    digests: [Option<Digest>; 6],
}

impl Rulebook {
    /// The patterns that the request meets, most specific first. They are kept in `room`.
    #[inline]
    pub(super) fn hits<'a>(&self, identity: &Identity, room: &'a mut Hits) -> &'a [Hit] {
        if !self.routes.is_empty()
            && let Some((method, path)) = method_and_path(identity)
        {
            self.routes.find(method, path, room);
        }
        room
    }
}

impl<'a> Request<'a> {
    #[inline]
    pub(super) fn new(book: &'a Rulebook, identity: &'a Identity, hits: &'a [Hit]) -> Self {
        Self { book, identity, hits, digests: [None; _] }
    }

    /// The digest of an attribute's value, for a limit that covers `own_routes`.
    #[inline(always)]
    pub(super) fn digest(
        &mut self,
        attribute: &Attribute,
        slot: Slot,
        own_routes: &[RouteId],
    ) -> Option<Digest> {
        if let Some(Some(known)) = self.digests.get(slot) {
            return Some(*known);
        }
        let digest = match quick_digest(self.identity, attribute) {
            Some(digest) => digest,
            None => self.work_out(attribute, own_routes)?,
        };
        if let Some(kept) = self.digests.get_mut(slot) {
            *kept = Some(digest);
        }
        Some(digest)
    }

    fn work_out(&self, attribute: &Attribute, own_routes: &[RouteId]) -> Option<Digest> {
        let Self { book, identity, .. } = self;
        Some(match attribute {
            Attribute::Ip => digest_of(Cidr::around(identity.client_ip()?, 32, book.ipv6_prefix)),
            Attribute::Network => digest_of(Cidr::network_of(identity.client_ip()?)),
            Attribute::Method => Digest::of(self.method_name().as_bytes()),
            Attribute::Route => match self.own_route(own_routes) {
                Some(route) => book.routes.get(route).digest,
                None => Digest::of(identity.value(attribute).unwrap_or_default()),
            },
            _ => return None,
        })
    }

    /// The value of the `method` attribute.
    pub(super) fn method_name(&self) -> &'static str {
        Method::bucket_name(self.identity.value(&Attribute::Method).and_then(Method::of))
    }

    /// The most specific of a limit's patterns that the request meets. The canonical reading
    /// goes first, so that every spelling of a path gets the same one.
    pub(super) fn own_route(&self, own_routes: &[RouteId]) -> Option<RouteId> {
        let own = routes::among(self.hits, own_routes);
        own.min_by_key(|hit| hit.readings & CANONICAL == 0).map(|hit| hit.route)
    }
}

/// The digest of a value that `identity` holds in the very form that it is counted in.
#[inline(always)]
pub(super) fn quick_digest(identity: &Identity, attribute: &Attribute) -> Option<Digest> {
    match (attribute, identity.client_ip()) {
        (Attribute::ApiKey, _) => identity.digest(&Attribute::ApiKey),
        (Attribute::Ip, Some(IpAddr::V4(ip))) => Some(Digest::of(&ip.octets())),
        (Attribute::Ip | Attribute::Network | Attribute::Method | Attribute::Route, _) => None,
        _ => identity.digest(attribute),
    }
}

fn digest_of(Cidr(range): Cidr) -> Digest {
    match range.addr() {
        IpAddr::V4(ip) => Digest::of(&ip.octets()),
        IpAddr::V6(ip) => Digest::of(&ip.octets()),
    }
}

/// Where the request goes. Without a path, a `route` such as `POST /carts/{id}` serves as one.
pub(super) fn method_and_path(identity: &Identity) -> Option<(Option<&[u8]>, &[u8])> {
    let method = identity.value(&Attribute::Method);
    if let Some(path) = identity.raw_path() {
        return Some((method, path));
    }
    let route = identity.value(&Attribute::Route)?;
    Some(match route.iter().position(|byte| *byte == b' ') {
        Some(space) => (method.or(Some(&route[..space])), &route[space + 1..]),
        None => (method, route),
    })
}

//! What is worked out about one request, once for all of its limits.

use std::net::IpAddr;

use super::{
    Rulebook,
    routes::{self, Hits, RouteId, Routes},
    spelling::CANONICAL,
};
use crate::{
    Attribute, Digest, Identity,
    policy::{Cidr, Method},
};

pub(super) struct Request<'a> {
    pub(super) identity: &'a Identity,
    pub(super) hits: Hits,
    ipv6_prefix: u8,
    /// The digests of the values that several limits are likely to count by.
    address: Option<Digest>,
    tenant: Option<Digest>,
    user: Option<Digest>,
}

impl<'a> Request<'a> {
    #[inline]
    pub(super) fn new(book: &Rulebook, identity: &'a Identity) -> Self {
        let ipv6_prefix = book.ipv6_prefix;
        let mut request = Self {
            identity,
            hits: Hits::new(),
            ipv6_prefix,
            address: None,
            tenant: None,
            user: None,
        };
        if !book.routes.is_empty()
            && let Some((method, path)) = method_and_path(identity)
        {
            book.routes.find(method, path, &mut request.hits);
        }
        request
    }

    /// The digest of the client's address, or for IPv6 of its prefix.
    #[inline]
    pub(super) fn address(&mut self) -> Option<Digest> {
        if self.address.is_none() {
            self.address = Some(match self.identity.client_ip()? {
                IpAddr::V4(ip) => Digest::of(&ip.octets()),
                ip => digest_of(Cidr::around(ip, 32, self.ipv6_prefix)),
            });
        }
        self.address
    }

    /// The digest of an attribute's value, for a limit that covers `own_routes`.
    #[inline]
    pub(super) fn digest(
        &mut self,
        attribute: &Attribute,
        own_routes: &[RouteId],
        routes: &Routes,
    ) -> Option<Digest> {
        let identity = self.identity;
        let known = match attribute {
            Attribute::ApiKey => return identity.digest(&Attribute::ApiKey),
            Attribute::Ip => return self.address(),
            Attribute::Tenant => &mut self.tenant,
            Attribute::User => &mut self.user,
            _ => return self.rarer_digest(attribute, own_routes, routes),
        };
        *known = known.or_else(|| identity.digest(attribute));
        *known
    }

    fn rarer_digest(
        &self,
        attribute: &Attribute,
        own_routes: &[RouteId],
        routes: &Routes,
    ) -> Option<Digest> {
        let identity = self.identity;
        match attribute {
            Attribute::Network => identity.client_ip().map(Cidr::network_of).map(digest_of),
            Attribute::Method => Some(Digest::of(self.method_name().as_bytes())),
            Attribute::Route => Some(match self.own_route(own_routes) {
                Some(route) => routes.get(route).digest,
                None => Digest::of(identity.value(attribute).unwrap_or_default()),
            }),
            _ => identity.digest(attribute),
        }
    }

    /// The value of the `method` attribute.
    pub(super) fn method_name(&self) -> &'static str {
        Method::bucket_name(self.identity.value(&Attribute::Method).and_then(Method::of))
    }

    /// The most specific of a limit's patterns that the request meets. The canonical reading
    /// goes first, so that every spelling of a path gets the same one.
    pub(super) fn own_route(&self, own_routes: &[RouteId]) -> Option<RouteId> {
        let own = routes::among(&self.hits, own_routes);
        own.min_by_key(|hit| hit.readings & CANONICAL == 0).map(|hit| hit.route)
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

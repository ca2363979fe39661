//! Policies written in Rust.

use std::time::Duration;

use super::{
    Document, Headers, Limit, Match, OnFailure, Policy, PolicyError, RouteRule, Share, Source,
};
use crate::Attribute;

/// Says in code whatever a policy file can say. Nothing is checked until [`build`](Self::build).
///
/// ```
/// # use ratelimit_core::policy::{Limit, Policy, Quota, Source};
/// let policy = Policy::builder()
///     .attribute("tenant", [Source::Code])
///     .limit(Limit::new("tenant", Quota::per_second(500)).per(["tenant"]))
///     .exempt("GET /health")
///     .build()?;
/// # Ok::<(), ratelimit_core::policy::PolicyError>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct PolicyBuilder {
    document: Document,
    trusted_proxies: Vec<String>,
}

impl PolicyBuilder {
    /// Adds a limit.
    pub fn limit(mut self, limit: Limit) -> Self {
        self.document.limit.push(limit);
        self
    }

    /// Sets what a request to `route` takes from each bucket.
    pub fn cost(self, route: impl Into<String>, cost: u64) -> Self {
        self.route(route.into(), Some(cost))
    }

    /// Frees `route` of every limit. Blocks still apply.
    pub fn exempt(self, route: impl Into<String>) -> Self {
        self.route(route.into(), None)
    }

    fn route(mut self, route: String, cost: Option<u64>) -> Self {
        self.document.route.push(RouteRule { routes: vec![route], cost, exempt: cost.is_none() });
        self
    }

    /// Refuses every request that matches.
    pub fn block(mut self, callers: Match) -> Self {
        self.document.block.push(callers);
        self
    }

    /// Lets every request that matches skip all limits, unless it is blocked.
    pub fn allow(mut self, callers: Match) -> Self {
        self.document.allow.push(callers);
        self
    }

    /// Declares an attribute, and where its value comes from.
    pub fn attribute(
        mut self,
        attribute: impl Into<Attribute>,
        sources: impl IntoIterator<Item = Source>,
    ) -> Self {
        self.document.identity.sources.insert(attribute.into(), sources.into_iter().collect());
        self
    }

    /// Believes the forwarding headers of peers at these addresses or CIDR ranges.
    pub fn trusted_proxies(mut self, ranges: impl IntoIterator<Item: ToString>) -> Self {
        self.trusted_proxies.extend(ranges.into_iter().map(|range| range.to_string()));
        self
    }

    /// Sets the header in which trusted proxies name the client.
    pub fn client_ip_header(mut self, name: impl Into<String>) -> Self {
        self.document.identity.client_ip_header = name.into();
        self
    }

    /// Sets how many leading bits of an IPv6 address make one client.
    pub fn ipv6_prefix(mut self, bits: u8) -> Self {
        self.document.identity.ipv6_prefix = bits;
        self
    }

    /// Chooses the rate limit headers that responses carry.
    pub fn headers(mut self, headers: Headers) -> Self {
        self.document.headers = headers;
        self
    }

    /// Sets how long a bucket not seen before waits for the store, before it is served on credit.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.document.store.timeout = Some(timeout);
        self
    }

    /// Sets the longest that any request waits for the store.
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.document.store.max_wait = Some(max_wait);
        self
    }

    /// Sets what limits do while the store cannot answer.
    pub fn on_failure(mut self, on_failure: OnFailure) -> Self {
        self.document.store.on_failure = on_failure;
        self
    }

    /// Fixes the part of each limit that one degraded instance admits.
    pub fn degraded_share(mut self, share: Share) -> Self {
        self.document.store.degraded_share = Some(share);
        self
    }

    /// Checks the policy as a file is checked.
    pub fn build(self) -> Result<Policy, PolicyError> {
        let Self { mut document, trusted_proxies } = self;
        for (index, range) in trusted_proxies.iter().enumerate() {
            let at = |error: PolicyError| error.at(index).at("trusted_proxies").at("identity");
            document.identity.trusted_proxies.push(range.parse().map_err(at)?);
        }
        document.settle()?;
        let policy = Policy::from_document(document);
        super::check_size(policy.to_toml().len())?;
        Ok(policy)
    }
}

//! From a request to an identity, by a plan that is made once for each set of rules.

use std::{
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use http::{HeaderName, request::Parts};
use ratelimit_core::{Attribute, Current, Identity, Policy};

use super::{Rejection, framework, proxies::Proxies, source::Sources};

static REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub(crate) struct Reader {
    serial: u64,
    policy: Arc<Policy>,
    proxies: Proxies,
    attributes: Vec<Sources>,
    needs_path: bool,
}

impl Reader {
    /// Runs `read` with the reader for these rules.
    #[inline]
    pub(crate) fn with<T>(current: &Current, read: impl FnOnce(&Self) -> T) -> T {
        let uncached;
        read(match current.attachment(Self::new) {
            Some(reader) => reader,
            None => {
                uncached = Box::new(Self::new(current));
                &uncached
            }
        })
    }

    #[cold]
    fn new(current: &Current) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        let policy = current.policy();
        // Reports show a declared attribute before any limit uses it, but keys are left unread.
        let attributes = policy.identity().attributes().filter_map(|(attribute, _)| {
            let is_used = current.uses(attribute);
            (is_used || *attribute != Attribute::ApiKey)
                .then(|| Sources::new(policy, attribute, is_used))?
        });
        Self {
            serial: SERIAL.fetch_add(1, Relaxed),
            policy: Arc::clone(policy),
            proxies: Proxies::new(policy.identity()),
            attributes: attributes.collect(),
            needs_path: current.uses(&Attribute::Route),
        }
    }

    /// Greater for later rules, and never zero.
    #[inline]
    pub(crate) fn serial(&self) -> u64 {
        self.serial
    }

    #[inline]
    pub(crate) fn read(
        &self,
        request: &mut Parts,
        peer: Option<IpAddr>,
        identity: &mut Identity,
    ) -> Result<(), Rejection> {
        let settings = self.policy.identity();
        let from_proxy = peer.is_some_and(|peer| settings.trusts(peer));
        match peer {
            Some(proxy) if from_proxy => {
                identity.set_ip(self.proxies.client(settings, &request.headers).unwrap_or(proxy));
            }
            Some(client) => {
                self.proxies.note_untrusted(client, &request.headers);
                identity.set_ip(client);
            }
            None => {}
        }
        identity.set(&Attribute::Method, request.method.as_str().as_bytes());
        if let Some(route) = framework::matched_route(request) {
            identity.set(&Attribute::Route, route.as_bytes());
        }
        if self.needs_path {
            identity.set_path(framework::full_path(request));
        }
        if let Some(id) = request.headers.get(&REQUEST_ID) {
            identity.set_request_id(id.as_bytes());
        }
        for sources in &self.attributes {
            // A client would choose the best plan for itself.
            if from_proxy || sources.attribute != Attribute::Plan {
                sources.read(request, identity)?;
            }
        }
        Ok(())
    }
}

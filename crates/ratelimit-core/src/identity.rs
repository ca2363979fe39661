//! Who is asking, and for what.

use std::{fmt, net::IpAddr, ops::Range, sync::Arc};

use smallvec::SmallVec;

use crate::{Attribute, Digest};

/// Where a value lies in [`Identity::text`]. Empty means missing.
#[derive(Clone, Copy, Default)]
struct Span {
    start: u32,
    len: u32,
}

impl Span {
    #[inline]
    fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }
}

/// The attributes of one request or job.
///
/// ```
/// # use ratelimit_core::Identity;
/// let identity = Identity::new().tenant("acme").user("42").attribute("region", "eu");
/// ```
///
/// An empty value is a missing one. An API key is replaced by its [`Digest`] as it is set.
/// Values of ordinary length are held inline, so making an identity does not allocate.
#[derive(Clone, Default)]
pub struct Identity {
    ip: Option<IpAddr>,
    api_key: Option<Digest>,
    tenant: Span,
    user: Span,
    plan: Span,
    method: Span,
    path: Span,
    route: Span,
    request_id: Span,
    custom: SmallVec<[(Arc<str>, Span); 1]>,
    text: SmallVec<[u8; 96]>,
}

impl Identity {
    /// An identity with no attributes.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the client's address.
    #[inline]
    pub fn ip(mut self, ip: impl Into<IpAddr>) -> Self {
        self.set_ip(ip.into());
        self
    }

    /// Sets the API key.
    #[inline]
    pub fn api_key(mut self, key: impl AsRef<[u8]>) -> Self {
        self.api_key = digest_of_key(key.as_ref());
        self
    }

    /// Sets the API key by its digest, as an operator may name it. Never pass a client's text here.
    pub(crate) fn api_key_digest(mut self, digest: Digest) -> Self {
        self.api_key = Some(digest);
        self
    }

    /// Sets the tenant.
    #[inline]
    pub fn tenant(mut self, tenant: impl AsRef<[u8]>) -> Self {
        self.tenant = self.keep(tenant.as_ref());
        self
    }

    /// Sets the user.
    #[inline]
    pub fn user(mut self, user: impl AsRef<[u8]>) -> Self {
        self.user = self.keep(user.as_ref());
        self
    }

    /// Sets the plan.
    #[inline]
    pub fn plan(mut self, plan: impl AsRef<[u8]>) -> Self {
        self.plan = self.keep(plan.as_ref());
        self
    }

    /// Sets the HTTP method.
    #[inline]
    pub fn method(mut self, method: impl AsRef<str>) -> Self {
        self.method = self.keep(method.as_ref().as_bytes());
        self
    }

    /// Sets the path as the client sent it, without the query.
    #[inline]
    pub fn path(mut self, path: impl AsRef<str>) -> Self {
        self.set_path(path.as_ref());
        self
    }

    /// Sets the pattern that the app's router matched, such as `/users/{id}`.
    #[inline]
    pub fn route(mut self, pattern: impl AsRef<str>) -> Self {
        self.route = self.keep(pattern.as_ref().as_bytes());
        self
    }

    /// Sets any attribute by its name in the policy.
    pub fn attribute(mut self, name: impl Into<Attribute>, value: impl AsRef<[u8]>) -> Self {
        self.set(&name.into(), value.as_ref());
        self
    }

    /// Sets the client's address in place. IPv4 mapped into IPv6 is that IPv4 address.
    #[inline]
    pub fn set_ip(&mut self, ip: IpAddr) {
        self.ip = Some(ip.to_canonical());
    }

    /// Sets the path in place.
    #[inline]
    pub fn set_path(&mut self, path: &str) {
        self.path = self.keep(path.as_bytes());
    }

    /// Sets the id under which other logs know the request. Only its first 128 bytes are kept.
    #[inline]
    pub fn set_request_id(&mut self, id: &[u8]) {
        self.request_id = self.keep(&id[..id.len().min(128)]);
    }

    /// The id under which other logs know the request.
    pub fn request_id(&self) -> Option<&[u8]> {
        self.text(self.request_id)
    }

    /// Sets an attribute in place.
    ///
    /// `ip` and `network` both set the client's address; other text leaves it missing.
    #[inline]
    pub fn set(&mut self, attribute: &Attribute, value: &[u8]) {
        match attribute {
            Attribute::Ip | Attribute::Network => {
                let ip = str::from_utf8(value).ok().and_then(|text| text.parse::<IpAddr>().ok());
                self.ip = ip.map(|ip| ip.to_canonical());
            }
            Attribute::ApiKey => self.api_key = digest_of_key(value),
            Attribute::Tenant => self.tenant = self.keep(value),
            Attribute::User => self.user = self.keep(value),
            Attribute::Plan => self.plan = self.keep(value),
            Attribute::Method => self.method = self.keep(value),
            Attribute::Route => self.route = self.keep(value),
            Attribute::Custom(name) => {
                let span = self.keep(value);
                self.custom.retain(|(known, _)| known != name);
                self.custom.push((Arc::clone(name), span));
            }
        }
    }

    #[inline]
    fn keep(&mut self, value: &[u8]) -> Span {
        // Spans are 32 bits wide; a longer value is cut, which only ever shares a bucket.
        let room = u32::MAX as usize - self.text.len();
        let value = &value[..value.len().min(room)];
        let span = Span { start: self.text.len() as u32, len: value.len() as u32 };
        self.text.extend_from_slice(value);
        span
    }

    #[inline]
    fn text(&self, span: Span) -> Option<&[u8]> {
        self.text.get(span.range()).filter(|value| !value.is_empty())
    }

    /// Takes every attribute that `winner` has, and keeps the rest.
    pub fn merge(&mut self, winner: &Self) {
        self.ip = winner.ip.or(self.ip);
        self.api_key = winner.api_key.or(self.api_key);
        if let Some(path) = winner.text(winner.path) {
            self.path = self.keep(path);
        }
        if let Some(id) = winner.request_id() {
            self.set_request_id(id);
        }
        for (attribute, value) in winner.values() {
            self.set(&attribute, value);
        }
    }

    /// The client's address.
    #[inline]
    pub fn client_ip(&self) -> Option<IpAddr> {
        self.ip
    }

    /// The path as the client sent it.
    #[inline]
    pub fn raw_path(&self) -> Option<&[u8]> {
        self.text(self.path)
    }

    /// The text of an attribute. Addresses and API keys have none.
    #[inline]
    pub fn value(&self, attribute: &Attribute) -> Option<&[u8]> {
        self.text(match attribute {
            Attribute::Ip | Attribute::Network | Attribute::ApiKey => return None,
            Attribute::Tenant => self.tenant,
            Attribute::User => self.user,
            Attribute::Plan => self.plan,
            Attribute::Method => self.method,
            Attribute::Route => self.route,
            Attribute::Custom(name) => self.custom.iter().find(|(known, _)| known == name)?.1,
        })
    }

    /// The digest of the API key, or of an attribute's text.
    #[inline(always)]
    pub fn digest(&self, attribute: &Attribute) -> Option<Digest> {
        match attribute {
            Attribute::ApiKey => self.api_key,
            _ => self.value(attribute).map(Digest::of),
        }
    }

    /// Every attribute that has text.
    fn values(&self) -> impl Iterator<Item = (Attribute, &[u8])> {
        use Attribute::{Custom, Method, Plan, Route, Tenant, User};
        let custom = self.custom.iter().map(|(name, _)| Custom(Arc::clone(name)));
        [Tenant, User, Plan, Method, Route]
            .into_iter()
            .chain(custom)
            .filter_map(|attribute| self.value(&attribute).map(|value| (attribute, value)))
    }
}

#[inline]
fn digest_of_key(key: &[u8]) -> Option<Digest> {
    (!key.is_empty()).then(|| Digest::of_api_key(key))
}

/// Leaves the path out, since it may hold an API key.
impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Identity");
        fields.field("ip", &self.ip).field("api_key", &self.api_key);
        for (attribute, value) in self.values() {
            fields.field(attribute.name(), &String::from_utf8_lossy(value));
        }
        fields.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_value_is_a_missing_one() {
        let identity = Identity::new().tenant("").api_key("").attribute("region", "");
        for name in ["tenant", "api_key", "region"] {
            assert_eq!(identity.digest(&name.into()), None, "{name}");
        }
    }

    #[test]
    fn merging_replaces_only_what_the_winner_has() {
        let mut identity = Identity::new().tenant("header").user("7").attribute("region", "eu");
        identity.merge(&Identity::new().tenant("code").attribute("region", "us"));
        let value = |name: &str| identity.value(&name.into());
        assert_eq!(value("tenant"), Some(&b"code"[..]));
        assert_eq!(value("user"), Some(&b"7"[..]));
        assert_eq!(value("region"), Some(&b"us"[..]));
    }

    #[test]
    fn debug_output_holds_no_api_key() {
        let identity = Identity::new().api_key("sk_secret").path("/keys/sk_secret");
        assert!(!format!("{identity:?}").contains("sk_secret"));
    }
}

//! A request that somebody else received, told as names and values.
//!
//! The check API, Envoy's descriptors and the flags of `check` all speak this one vocabulary.

use http::{HeaderMap, HeaderName, HeaderValue, Method, Request};
use ratelimit_core::{Attribute, Current, Identity, Policy, policy::Source};
use smallvec::SmallVec;
use tower_ratelimit::{Rejection, steps};

use crate::reported;

const MAX_FIELDS: usize = 64;

/// What a name stands for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Field {
    Attribute(Attribute),
    /// With its query, if it has one.
    Path,
    /// `header:NAME`, from which the policy's `[identity]` may read attributes.
    Header(HeaderName),
}

/// Why a description makes no identity. It repeats no value, since any may be an API key.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("`{name}` is no attribute: did you mean `{meant}`?")]
    Misspelled { name: String, meant: String },
    #[error("`{0}` is given twice, with different values")]
    Twice(String),
    #[error("there are over {MAX_FIELDS} attributes")]
    TooMany,
    #[error("`ip` must be an IPv4 or IPv6 address")]
    Address,
    #[error("`method` must be an HTTP method, such as GET")]
    Method,
    #[error("`path` must start with a slash")]
    Path,
    #[error("`path` is over 64 KiB")]
    LongPath,
    #[error("a header's name or value is not valid in HTTP")]
    Header,
    /// The described request itself is at fault, not whoever described it.
    #[error(transparent)]
    Rejected(#[from] Rejection),
}

impl Field {
    /// `None` for a name that `policy` has no use for. Callers outlive policies, so that is no
    /// fault, unless it is a slip for a name that it has.
    pub(crate) fn named(name: &str, policy: &Policy) -> Result<Option<Self>, Fault> {
        if let Some(header) = name.strip_prefix("header:") {
            return header.trim().parse().map(|it| Some(Self::Header(it))).or(Err(Fault::Header));
        }
        let attribute = match name {
            "path" => return Ok(Some(Self::Path)),
            "network" | "remote_address" => Attribute::Ip,
            _ => Attribute::from(name),
        };
        if !matches!(attribute, Attribute::Custom(_))
            || !policy.identity().sources(&attribute).is_empty()
        {
            return Ok(Some(Self::Attribute(attribute)));
        }
        let declared = policy.identity().attributes().map(|(attribute, _)| attribute.name());
        let mut known = ["ip", "method", "path", "route"].into_iter().chain(declared);
        match known.find(|known| letters(known).eq(letters(name))) {
            Some(meant) => {
                let name = name.chars().take(64).collect();
                Err(Fault::Misspelled { name, meant: meant.to_owned() })
            }
            None => Ok(None),
        }
    }

    /// Whether `attribute` may take its value from this field.
    pub(crate) fn supplies(&self, attribute: &Attribute, policy: &Policy) -> bool {
        let mut sources = policy.identity().sources(attribute).iter();
        match self {
            Self::Attribute(Attribute::Ip) => {
                matches!(attribute, Attribute::Ip | Attribute::Network)
            }
            Self::Attribute(own) => own == attribute,
            Self::Path => *attribute == Attribute::Route || sources.any(is_in_target),
            Self::Header(name) => sources.any(|source| header_of(source) == Some(name.as_str())),
        }
    }
}

fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| !b"-_ :".contains(byte)).map(|byte| byte.to_ascii_lowercase())
}

/// The header that a source is read from.
pub(crate) fn header_of(source: &Source) -> Option<&str> {
    match source {
        Source::Header(name) => Some(name),
        Source::Bearer => Some("authorization"),
        Source::Cookie(_) => Some("cookie"),
        Source::Query(_) | Source::Path(_) | Source::Code => None,
    }
}

fn is_in_target(source: &Source) -> bool {
    matches!(source, Source::Path(_) | Source::Query(_))
}

/// The fields of one request.
#[derive(Debug, Clone, Default)]
pub(crate) struct Description<'a>(SmallVec<[(Field, &'a str); 6]>);

impl<'a> Description<'a> {
    /// Adds a value by its name. An empty value is a missing one.
    pub(crate) fn add(&mut self, name: &str, value: &'a str, policy: &Policy) -> Result<(), Fault> {
        let Some(field) = Field::named(name, policy)?.filter(|_| !value.is_empty()) else {
            return Ok(());
        };
        match self.get(&field) {
            Some(known) if known == value => return Ok(()),
            Some(_) if !matches!(field, Field::Header(_)) => return Err(Fault::Twice(name.into())),
            _ if self.0.len() == MAX_FIELDS => return Err(Fault::TooMany),
            _ => self.0.push((field, value)),
        }
        Ok(())
    }

    /// Takes from `other` the fields that it lacks.
    pub(crate) fn fill_from(&mut self, other: &Self) {
        let own = self.0.len();
        for entry in &other.0 {
            if self.0[..own].iter().all(|(field, _)| *field != entry.0) {
                self.0.push(entry.clone());
            }
        }
    }

    pub(crate) fn get(&self, wanted: &Field) -> Option<&'a str> {
        self.0.iter().find(|(field, _)| field == wanted).map(|(_, value)| *value)
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &(Field, &'a str)> {
        self.0.iter()
    }

    /// The identity that the layer would give the request. Attributes beat what headers say.
    pub(crate) fn identify(&self, current: &Current) -> Result<Identity, Fault> {
        let (mut identity, mut headers) = (Identity::new(), HeaderMap::new());
        let (mut peer, mut method, mut uri) = (None, None, None);
        for (field, value) in self.fields() {
            match field {
                Field::Attribute(Attribute::Ip) => {
                    peer = Some(reported::address(value).ok_or(Fault::Address)?)
                }
                Field::Attribute(Attribute::Method) => {
                    method = Some(Method::try_from(*value).or(Err(Fault::Method))?);
                }
                // As a header's value would be, so that both name the same bucket.
                Field::Attribute(attribute) => {
                    identity.set(attribute, value.trim_ascii().as_bytes())
                }
                Field::Path => {
                    let fault =
                        || if value.starts_with('/') { Fault::LongPath } else { Fault::Path };
                    uri = Some(reported::target(value.as_bytes()).ok_or_else(fault)?);
                }

                Field::Header(name) => {
                    let value = HeaderValue::from_bytes(value.as_bytes()).or(Err(Fault::Header))?;
                    headers.append(name, value);
                }
            }
        }
        if let Some(method) = method.as_ref().or(uri.as_ref().and(Some(&Method::GET))) {
            identity.set(&Attribute::Method, method.as_str().as_bytes());
        }
        let mut sources = current.policy().identity().attributes().flat_map(|(_, all)| all);
        if headers.is_empty() && !(uri.is_some() && sources.any(is_in_target)) {
            peer.inspect(|ip| identity.set_ip(*ip));
            uri.inspect(|uri| identity.set_path(uri.path()));
            return Ok(identity);
        }
        let (mut request, ()) = Request::new(()).into_parts();
        let has_path = uri.is_some();
        (request.uri, request.headers) = (uri.unwrap_or_default(), headers);
        let mut read = steps::identify(current, &mut request, peer)?;
        if !has_path {
            read.set_path("");
            read.set(&Attribute::Method, b"");
        }
        read.merge(&identity);
        Ok(read)
    }
}

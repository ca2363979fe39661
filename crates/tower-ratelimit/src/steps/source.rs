//! Finds one attribute's value in a request.
//!
//! Spellings that an app would take for one value are read as one, or each would get a bucket.

use std::borrow::Cow;

use http::{
    HeaderName,
    header::{AUTHORIZATION, COOKIE, HOST},
    request::Parts,
};
use percent_encoding::percent_decode;
use ratelimit_core::{
    Attribute, Identity, Policy,
    policy::{PathParameter, Source},
};

use super::{Rejection, framework};

/// Everywhere that one attribute may come from.
pub(super) struct Sources {
    pub(super) attribute: Attribute,
    /// Whether a limit or rule looks at it, so that two values are a way round that.
    is_used: bool,
    places: Vec<(Source, Place)>,
}

enum Place {
    Header(HeaderName),
    /// What follows the scheme in `Authorization`.
    Credentials {
        bearer_only: bool,
    },
    /// HTTP/2 has it in the URI, and HTTP/1 in a header.
    Host,
    Query(String),
    Cookie(String),
    Path(String, Box<PathParameter>),
}

impl Sources {
    /// `None` if the attribute never comes from a request.
    pub(super) fn new(policy: &Policy, attribute: &Attribute, is_used: bool) -> Option<Self> {
        let place = |source: &Source| {
            Some(match source {
                Source::Header(name) if AUTHORIZATION == **name => {
                    Place::Credentials { bearer_only: false }
                }
                Source::Header(name) if HOST == **name => Place::Host,
                Source::Header(name) => Place::Header(name.parse().ok()?),
                Source::Bearer => Place::Credentials { bearer_only: true },
                Source::Query(name) => Place::Query(name.clone()),
                Source::Cookie(name) => Place::Cookie(name.clone()),
                Source::Path(name) => {
                    Place::Path(name.clone(), Box::new(PathParameter::new(policy, name)))
                }
                Source::Code => return None,
            })
        };
        let sources = policy.identity().sources(attribute).iter();
        let places: Vec<_> = sources.filter_map(|it| Some((it.clone(), place(it)?))).collect();
        (!places.is_empty()).then(|| Self { attribute: attribute.clone(), is_used, places })
    }

    /// Sets the attribute if the request has it, and refuses a request that has it twice over.
    #[inline]
    pub(super) fn read(
        &self,
        request: &mut Parts,
        identity: &mut Identity,
    ) -> Result<(), Rejection> {
        let mut routed = Vec::new();
        for (_, place) in &self.places {
            if let Place::Path(name, _) = place {
                routed.append(&mut framework::path_parameter(request, name));
            }
        }
        let (mut first, mut rival) = (None, None);
        for (source, place) in &self.places {
            place.for_each_value(request, &routed, |value| match &first {
                _ if value.is_empty() => {}
                None => first = Some((source, value)),
                Some((_, known)) if *known != value => rival = Some(source),
                Some(_) => {}
            });
        }
        match (first, rival) {
            (Some((source, _)), Some(rival)) if self.is_used => {
                return Err(Rejection::conflict(&self.attribute, [source, rival]));
            }
            (Some((_, value)), _) => identity.set(&self.attribute, &value),
            (None, _) => {}
        }
        Ok(())
    }
}

impl Place {
    /// `routed` holds what the app's router found for the attribute's path parameters.
    #[inline]
    fn for_each_value<'a>(
        &self,
        request: &'a Parts,
        routed: &'a [Vec<u8>],
        mut found: impl FnMut(Cow<'a, [u8]>),
    ) {
        let lines = |name: &HeaderName| {
            request.headers.get_all(name).into_iter().map(|line| line.as_bytes().trim_ascii())
        };
        match self {
            Self::Header(name) => lines(name).map(Cow::from).for_each(found),
            Self::Credentials { bearer_only } => {
                for (scheme, credentials) in lines(&AUTHORIZATION).map(scheme_and_credentials) {
                    if !bearer_only || scheme.eq_ignore_ascii_case(b"bearer") {
                        found(credentials.into());
                    }
                }
            }
            Self::Host => {
                let in_uri = request.uri.host().map(str::as_bytes);
                lines(&HOST).chain(in_uri).map(host_name).for_each(found);
            }
            Self::Query(name) => {
                let query = request.uri.query().unwrap_or_default();
                for (_, value) in
                    form_urlencoded::parse(query.as_bytes()).filter(|it| it.0 == *name)
                {
                    found(match value {
                        Cow::Borrowed(text) => text.as_bytes().into(),
                        Cow::Owned(text) => text.into_bytes().into(),
                    });
                }
            }
            Self::Cookie(name) => {
                let cookies = lines(&COOKIE).flat_map(|line| line.split(|byte| *byte == b';'));
                cookies.filter_map(|cookie| cookie_value(cookie, name)).for_each(found);
            }
            Self::Path(_, in_policy) => {
                routed.iter().for_each(|value| found(value.into()));
                if !in_policy.is_absent() {
                    let values = in_policy.values(framework::full_path(request));
                    values.into_iter().map(Cow::from).for_each(found);
                }
            }
        }
    }
}

/// A line of one word has credentials and no scheme.
fn scheme_and_credentials(line: &[u8]) -> (&[u8], &[u8]) {
    let (scheme, rest) = line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(0));
    (scheme, rest.trim_ascii_start())
}

/// In lower case, with no port and no final dot.
fn host_name(authority: &[u8]) -> Cow<'_, [u8]> {
    let port = authority.iter().rposition(|byte| !byte.is_ascii_digit());
    let host = port.filter(|at| authority[*at] == b':').map_or(authority, |at| &authority[..at]);
    let host = host.strip_suffix(b".").unwrap_or(host);
    match host.iter().any(u8::is_ascii_uppercase) {
        true => host.to_ascii_lowercase().into(),
        false => host.into(),
    }
}

/// Cookie libraries strip quotes and decode percent signs, in names too.
fn cookie_value<'a>(cookie: &'a [u8], name: &str) -> Option<Cow<'a, [u8]>> {
    let mut halves = cookie.splitn(2, |byte| *byte == b'=').map(<[u8]>::trim_ascii);
    let (key, value) = (halves.next()?, halves.next()?);
    let is_named = key == name.as_bytes() || percent_decode(key).eq(name.bytes());
    is_named.then(|| percent_decode(super::proxies::unquoted(value)).into())
}

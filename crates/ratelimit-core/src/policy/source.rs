//! Where an attribute's value comes from.

use std::{fmt, str::FromStr};

use super::{PolicyError, text::written_as_text};

const HINT: &str = "use \"header:NAME\", \"bearer\", \"query:NAME\", \"cookie:NAME\", \
                    \"path:NAME\" or \"code\"";
const MAX_NAME_BYTES: usize = 256;

/// Where an attribute's value comes from.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Source {
    /// A request header. In a policy, its name is valid and in lower case.
    Header(String),
    /// The token of `Authorization: Bearer`.
    Bearer,
    /// A query parameter.
    Query(String),
    /// A cookie.
    Cookie(String),
    /// A parameter of the route, such as `org` in `/orgs/{org}`.
    Path(String),
    /// The app's own code.
    Code,
}

/// Its errors do not repeat the text: people write the key itself where its source belongs.
impl FromStr for Source {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let (kind, name) = text.split_once(':').map_or((text, None), |(k, n)| (k, Some(n.trim())));
        let named = |name: &str, fits: bool| {
            let fits = fits && (1..=MAX_NAME_BYTES).contains(&name.len());
            fits.then(|| name.to_owned())
                .ok_or_else(|| PolicyError::new("the name after the colon is not valid", HINT))
        };
        match (kind.trim().to_ascii_lowercase().as_str(), name) {
            ("bearer", None) => Ok(Self::Bearer),
            ("code", None) => Ok(Self::Code),
            ("header", Some(name)) => header_name(name).map(Self::Header),
            ("query", Some(name)) => named(name, !name.contains(['=', '&'])).map(Self::Query),
            ("cookie", Some(name)) => named(name, is_token(name)).map(Self::Cookie),
            ("path", Some(name)) => named(name, !name.contains(['{', '}', '/'])).map(Self::Path),
            _ => Err(PolicyError::new("unknown source", HINT)),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Bearer => f.write_str("bearer"),
            Self::Query(name) => write!(f, "query:{name}"),
            Self::Cookie(name) => write!(f, "cookie:{name}"),
            Self::Path(name) => write!(f, "path:{name}"),
            Self::Code => f.write_str("code"),
        }
    }
}

written_as_text!(Source, "a source such as \"header:x-api-key\"", {
    "type": "string",
    "examples": ["header:x-api-key", "bearer", "query:key", "cookie:session", "path:org", "code"],
});

/// A header's name in lower case.
pub(super) fn header_name(name: &str) -> Result<String, PolicyError> {
    let name = name.trim();
    if is_token(name) && name.len() <= MAX_NAME_BYTES {
        return Ok(name.to_ascii_lowercase());
    }
    Err(PolicyError::new(
        "this is not the name of a header",
        "give the name alone, with no spaces or colon, such as x-api-key",
    ))
}

/// Whether this is a `token` of RFC 9110.
fn is_token(text: &str) -> bool {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !text.is_empty() && text.bytes().all(fits)
}

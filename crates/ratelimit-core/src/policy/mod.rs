//! The policy language: limits, whom they count, and what is blocked, exempt or costly.
//!
//! A [`Policy`] comes from TOML or from a [`PolicyBuilder`]. Either way it is checked whole, so a
//! policy that exists is one that can be enforced.

mod builder;
mod burst;
mod document;
pub(crate) mod error;
mod explain;
mod identity;
pub(crate) mod limit;
mod locate;
mod matching;
mod method;
mod network;
pub(crate) mod pattern;
mod period;
mod quota;
mod redact;
mod source;
mod store;
pub(crate) mod text;
mod validate;

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    str::FromStr,
};

use serde::Deserialize;
use toml::de::{DeTable, Deserializer};

use self::document::Document;
pub use self::{
    builder::PolicyBuilder,
    burst::Burst,
    document::{Headers, RouteRule},
    error::PolicyError,
    identity::IdentitySettings,
    limit::{Algorithm, IfMissing, Limit, Penalty},
    matching::Match,
    period::Period,
    quota::{Allowance, Quota},
    source::Source,
    store::{OnFailure, Share, StoreSettings},
};
pub(crate) use self::{matching::Value, method::Method, network::Cidr, pattern::Pattern};
use crate::Attribute;
pub use crate::rulebook::{Explanation, LimitExplanation, PathParameter};

const FORMAT_VERSION: u32 = 1;

/// A checked set of limits, with the settings around them.
///
/// ```
/// # use ratelimit_core::policy::Policy;
/// let policy = Policy::from_toml(r#"
///     [[limit]]
///     name = "key"
///     per = ["api_key"]
///     rate = "100/s"
/// "#)?;
/// # Ok::<(), ratelimit_core::policy::PolicyError>(())
/// ```
///
/// It holds API keys only as digests. Two policies are equal if they say the same, however they
/// were written.
#[derive(Clone)]
pub struct Policy {
    document: Document,
    text: String,
    path: Option<PathBuf>,
}

impl Policy {
    /// The size of the largest policy, in bytes of TOML.
    pub const MAX_BYTES: usize = 10 << 20;
    /// The most limits that a policy can have.
    pub const MAX_LIMITS: usize = 10_000;

    /// One limit, named `ip`, that gives each client address this quota.
    pub fn per_ip(quota: Quota) -> Self {
        let limit = Limit::new("ip", quota).per([Attribute::Ip]);
        Self::from_document(Document { limit: vec![limit], ..Document::default() })
    }

    /// Starts a policy in code.
    pub fn builder() -> PolicyBuilder {
        PolicyBuilder::default()
    }

    /// Reads a policy from TOML. Text that says nothing at all is refused.
    pub fn from_toml(source: &str) -> Result<Self, PolicyError> {
        check_size(source.len())?;
        let root = DeTable::parse(source).map_err(|error| locate::syntax_error(source, &error))?;
        if root.get_ref().is_empty() {
            let hint = "add a [[limit]], or write `version = 1` for a policy without any";
            return Err(PolicyError::new("the policy is empty", hint));
        }
        // First, since a newer format may have fields that would be reported as mistakes.
        check_version(root.get_ref()).map_err(|error| locate::locate(source, error))?;
        let text = redact::redact(source, root.get_ref());
        let mut document = Document::deserialize(Deserializer::from(root))
            .map_err(|error| locate::shape_error(source, &error))?;
        document.settle().map_err(|error| locate::locate(source, error))?;
        // Digests can be longer than keys, and other instances must be able to read this text.
        check_size(text.len())?;
        document.version = Some(FORMAT_VERSION);
        Ok(Self { document, text, path: None })
    }

    /// Reads a policy from a TOML file, which a limiter then reloads whenever it changes.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, PolicyError> {
        let path = path.as_ref();
        let policy =
            read(path).and_then(|source| Self::from_toml(&source)).map_err(|mut error| {
                error.0.file = Some(path.to_owned());
                error
            })?;
        // Not canonical: a symbolic link may later point elsewhere.
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Ok(Self { path: Some(path), ..policy })
    }

    fn from_document(document: Document) -> Self {
        let document = Document { version: Some(FORMAT_VERSION), ..document };
        // Every value of a checked document has a TOML form.
        let text = toml::to_string(&document).unwrap_or_default();
        Self { document, text, path: None }
    }

    /// The policy as TOML: as it was written, comments included, with digests for API keys.
    pub fn to_toml(&self) -> &str {
        &self.text
    }

    /// The file that it was read from.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The limits, as they were listed.
    pub fn limits(&self) -> &[Limit] {
        &self.document.limit
    }

    /// The limit with this name.
    pub fn limit(&self, name: &str) -> Option<&Limit> {
        self.limits().iter().find(|limit| limit.name == name)
    }

    /// The routes that cost other than 1, or are exempt.
    pub fn routes(&self) -> &[RouteRule] {
        &self.document.route
    }

    /// The callers that are always refused.
    pub fn blocks(&self) -> &[Match] {
        &self.document.block
    }

    /// The callers that skip every limit.
    pub fn allows(&self) -> &[Match] {
        &self.document.allow
    }

    /// How a request's attributes are found.
    pub fn identity(&self) -> &IdentitySettings {
        &self.document.identity
    }

    /// How long to wait for the store, and what to do without it.
    pub fn store(&self) -> &StoreSettings {
        &self.document.store
    }

    /// Which rate limit headers responses carry.
    pub fn headers(&self) -> Headers {
        self.document.headers
    }

    /// The JSON Schema of policy files, for editors.
    #[cfg(feature = "schema")]
    pub fn json_schema() -> serde_json::Value {
        let generator = schemars::generate::SchemaSettings::draft07().into_generator();
        generator.into_root_schema_for::<Document>().to_value()
    }
}

impl PartialEq for Policy {
    fn eq(&self, other: &Self) -> bool {
        self.document == other.document
    }
}

impl std::fmt::Debug for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (f.debug_struct("Policy").field("path", &self.path).field("limits", &self.limits()))
            .finish_non_exhaustive()
    }
}

impl FromStr for Policy {
    type Err = PolicyError;

    fn from_str(source: &str) -> Result<Self, PolicyError> {
        Self::from_toml(source)
    }
}

fn check_size(bytes: usize) -> Result<(), PolicyError> {
    if bytes <= Policy::MAX_BYTES {
        return Ok(());
    }
    Err(PolicyError::new(
        format!("the policy is too large: the limit is {} MiB", Policy::MAX_BYTES >> 20),
        "one [[block]] takes a whole list, and CIDR ranges replace many addresses",
    ))
}

fn check_version(root: &DeTable<'_>) -> Result<(), PolicyError> {
    let version = root.get("version").and_then(|value| value.get_ref().as_integer());
    let (cause, hint) = match version.map(|n| i128::from_str_radix(n.as_str(), n.radix())) {
        None | Some(Ok(1)) => return Ok(()),
        Some(Ok(..1)) => ("there is no such format", "write `version = 1`, or leave it out"),
        Some(_) => (
            "the policy is in a newer format than this release reads",
            "upgrade, or write it for `version = 1`; the field names the format, not a revision",
        ),
    };
    Err(PolicyError::new(cause, hint).at("version"))
}

fn read(path: &Path) -> Result<String, PolicyError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(Policy::MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| {
            PolicyError::new(format!("cannot read it: {error}"), "check the path and permissions")
        })?;
    check_size(bytes.len())?;
    String::from_utf8(bytes).map_err(|fault| {
        let valid = &fault.as_bytes()[..fault.utf8_error().valid_up_to()];
        let mut error =
            PolicyError::new("the file is not UTF-8", "save it as UTF-8, as TOML requires");
        error.0.line = Some(valid.split(|byte| *byte == b'\n').count());
        error
    })
}

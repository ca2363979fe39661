//! The shape of a policy file.

use serde::{Deserialize, Serialize};

#[cfg(feature = "schema")]
use super::text::List;
use super::{
    IdentitySettings, Limit, Match, StoreSettings,
    text::{is_default, list, written_as_keywords},
};

/// A tower-ratelimit policy.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Policy"))]
#[serde(default, deny_unknown_fields)]
pub(super) struct Document {
    /// The version of the file's format. Default: 1.
    #[serde(skip_serializing_if = "is_default")]
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 1)))]
    pub(super) version: Option<u32>,
    /// Which rate limit headers responses carry. Default: both.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) headers: Headers,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) identity: IdentitySettings,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) store: StoreSettings,
    /// The limits. A request is admitted only if every limit that it meets admits it.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) limit: Vec<Limit>,
    /// Routes that cost other than 1, or are exempt.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) route: Vec<RouteRule>,
    /// Callers that are always refused.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) block: Vec<Match>,
    /// Callers that skip every limit.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) allow: Vec<Match>,
}

/// What requests to some routes cost.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a [[route]] table")]
#[non_exhaustive]
pub struct RouteRule {
    /// The routes.
    #[serde(rename = "match", deserialize_with = "list")]
    #[cfg_attr(feature = "schema", schemars(with = "List<String>"))]
    pub routes: Vec<String>,
    /// How much one request takes from each bucket.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cost: Option<u64>,
    /// Requests meet no limit. Blocks still apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exempt: bool,
}

/// Which rate limit headers responses carry.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Headers {
    /// `RateLimit` and `RateLimit-Policy`.
    Ietf,
    /// `X-RateLimit-Limit`, `X-RateLimit-Remaining` and `X-RateLimit-Reset`.
    Legacy,
    /// Both kinds.
    #[default]
    Both,
    /// Neither. A refusal still has `Retry-After`.
    None,
}

written_as_keywords!(Headers, "kind of headers", {
    Ietf = "ietf",
    Legacy = "legacy",
    Both = "both",
    None = "none",
});

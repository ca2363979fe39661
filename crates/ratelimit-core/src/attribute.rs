//! The names that a policy counts by.

use std::{convert::Infallible, fmt, sync::Arc};

use crate::as_text::serde_as_text;

/// Something known about a request, as named in `per`, `when` and `match`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Attribute {
    /// The client's address; for IPv6, its prefix.
    Ip,
    /// The /24 or /48 around the client's address.
    Network,
    /// The HTTP method.
    Method,
    /// The route pattern that the path matched.
    Route,
    /// The API key, kept only as a digest.
    ApiKey,
    /// The customer.
    Tenant,
    /// The signed-in user.
    User,
    /// The customer's plan.
    Plan,
    /// Any other name. Make one with [`Attribute::from`], which knows the names above.
    Custom(Arc<str>),
}

impl Attribute {
    const BUILT_IN: [Self; 8] = [
        Self::Ip,
        Self::Network,
        Self::Method,
        Self::Route,
        Self::ApiKey,
        Self::Tenant,
        Self::User,
        Self::Plan,
    ];

    /// The name as a policy file writes it.
    pub fn name(&self) -> &str {
        match self {
            Self::Ip => "ip",
            Self::Network => "network",
            Self::Method => "method",
            Self::Route => "route",
            Self::ApiKey => "api_key",
            Self::Tenant => "tenant",
            Self::User => "user",
            Self::Plan => "plan",
            Self::Custom(name) => name,
        }
    }
}

impl From<&str> for Attribute {
    fn from(name: &str) -> Self {
        let built_in = Self::BUILT_IN.into_iter().find(|attribute| attribute.name() == name);
        built_in.unwrap_or_else(|| Self::Custom(name.into()))
    }
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

serde_as_text!(Attribute, |name: &str| Ok::<_, Infallible>(name.into()));

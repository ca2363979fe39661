//! Whom a block, an allow, a `when` or an override is about.

use std::{collections::BTreeMap, fmt, net::IpAddr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{
    Cidr, IdentitySettings, Method, PolicyError,
    error::{check_each, refuse_if},
    pattern::check_route,
    text::{self, List},
};
use crate::{Attribute, Digest, Identity};

const MAX_VALUE_BYTES: usize = 1024;

/// A set of requests: those that have, for every attribute named, one of its values.
///
/// ```
/// # use ratelimit_core::policy::Match;
/// let trials = Match::new().with("plan", ["free", "trial"]).with("ip", ["198.18.0.0/16"]);
/// ```
///
/// `ip` and `network` take addresses and CIDR ranges, and `route` takes patterns. `api_key` takes
/// keys or their digests, and keeps only digests. An empty match is every request.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Match(Vec<(Attribute, Vec<Value>)>);

/// One value in a [`Match`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Value {
    Range(Cidr),
    Key(Digest),
    /// Also an address or a digest that did not parse, for validation to point at.
    Text(String),
}

impl Value {
    pub(super) fn new(attribute: &Attribute, text: &str) -> Self {
        let trimmed = text.trim();
        let parsed = match (attribute, trimmed.parse::<IpAddr>()) {
            (Attribute::Network, Ok(ip)) => Some(Self::Range(Cidr::network_of(ip.to_canonical()))),
            (Attribute::Ip | Attribute::Network, _) => text.parse().ok().map(Self::Range),
            (Attribute::ApiKey, _) if trimmed.is_empty() => None,
            (Attribute::ApiKey, _) if trimmed.starts_with("digest:") => {
                Some(trimmed.parse().map_or(Self::Text("digest:".to_owned()), Self::Key))
            }
            (Attribute::ApiKey, _) => Some(Self::Key(Digest::of_api_key(trimmed))),
            _ => None,
        };
        parsed.unwrap_or_else(|| Self::Text(trimmed.to_owned()))
    }

    pub(crate) fn as_range(&self) -> Option<Cidr> {
        if let Self::Range(range) = self { Some(*range) } else { None }
    }

    pub(crate) fn as_key(&self) -> Option<Digest> {
        if let Self::Key(digest) = self { Some(*digest) } else { None }
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    fn check(&self, attribute: &Attribute) -> Result<(), PolicyError> {
        let Self::Text(text) = self else { return Ok(()) };
        match attribute {
            _ if text.is_empty() || text.len() > MAX_VALUE_BYTES => Err(PolicyError::new(
                format!("a value has 1 to {MAX_VALUE_BYTES} bytes"),
                "an empty value is a missing one, which nothing matches",
            )),
            Attribute::Ip | Attribute::Network => text.parse::<Cidr>().map(drop),
            Attribute::Method => text.parse::<Method>().map(drop),
            Attribute::Route => check_route(text),
            Attribute::ApiKey => Err(PolicyError::new(
                "a digest is `digest:` followed by 32 hexadecimal digits",
                "copy the whole digest, or give the key itself",
            )),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Range(range) => range.fmt(f),
            Self::Key(digest) => digest.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Match {
    /// Every request.
    pub fn new() -> Self {
        Self::default()
    }

    /// Narrows it to requests whose `attribute` has one of these `values`.
    pub fn with(
        mut self,
        attribute: impl Into<Attribute>,
        values: impl IntoIterator<Item: AsRef<str>>,
    ) -> Self {
        let attribute = attribute.into();
        let values = values.into_iter().map(|text| Value::new(&attribute, text.as_ref())).collect();
        match self.0.binary_search_by(|(known, _)| known.cmp(&attribute)) {
            Ok(at) => self.0[at].1 = values,
            Err(at) => self.0.insert(at, (attribute, values)),
        }
        self
    }

    /// Whether it names no attribute, and so is every request.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The attributes that it names.
    pub fn attributes(&self) -> impl Iterator<Item = &Attribute> {
        self.0.iter().map(|(attribute, _)| attribute)
    }

    /// The one subject that it describes, as an operator names a caller.
    ///
    /// Each attribute needs exactly one value. A range stands for its first address, and `path`
    /// sets the request's path.
    pub fn to_identity(&self) -> Result<Identity, PolicyError> {
        let mut identity = Identity::new();
        for (attribute, values) in self.clauses() {
            let [value] = values else {
                let error = PolicyError::new("a subject has one value", "leave the others out");
                return Err(error.at(attribute.name()));
            };
            identity = match value {
                Value::Range(range) => identity.ip(range.0.addr()),
                Value::Key(digest) => identity.api_key_digest(*digest),
                Value::Text(path) if attribute.name() == "path" => identity.path(path),
                Value::Text(text) => {
                    value.check(attribute).map_err(|error| error.at(attribute.name()))?;
                    identity.attribute(attribute.clone(), text)
                }
            };
        }
        Ok(identity)
    }

    pub(crate) fn clauses(&self) -> impl Iterator<Item = (&Attribute, &[Value])> {
        self.0.iter().map(|(attribute, values)| (attribute, values.as_slice()))
    }

    pub(crate) fn check(&self, identity: &IdentitySettings) -> Result<(), PolicyError> {
        self.clauses().try_for_each(|(attribute, values)| {
            let name = attribute.name();
            identity.check_supplies(attribute).map_err(|error| error.at(name))?;
            refuse_if(values.is_empty(), name, "an empty list matches nobody", "give it a value")?;
            check_each(name, values, |value| value.check(attribute))
        })
    }

    /// Checks a block or an allow.
    pub(crate) fn check_listed(
        &self,
        identity: &IdentitySettings,
        allows: bool,
    ) -> Result<(), PolicyError> {
        if self.is_empty() {
            return Err(PolicyError::new(
                "it names nobody, and would apply to everybody",
                "name an attribute, such as ip = \"198.18.0.0/16\"",
            ));
        }
        self.check(identity)?;
        let names_methods = |attribute: &Attribute| {
            allows && matches!(attribute, Attribute::Method | Attribute::Route)
        };
        self.clauses().filter(|clause| names_methods(clause.0)).try_for_each(
            |(attribute, values)| {
                check_each(attribute.name(), values, |value| {
                    Method::refuse_head(&value.to_string())
                })
            },
        )
    }
}

/// In words: `plan is free or trial and ip is 198.18.0.0/16`.
impl fmt::Display for Match {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clauses = self.clauses().map(|(attribute, values)| {
            format!("{attribute} is {}", super::explain::listed(values, "or"))
        });
        f.write_str(&clauses.collect::<Vec<_>>().join(" and "))
    }
}

impl Serialize for Match {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Written {
            One(String),
            Many(Vec<String>),
        }

        serializer.collect_map(self.clauses().map(|(attribute, values)| match values {
            [value] => (attribute, Written::One(value.to_string())),
            _ => (attribute, Written::Many(values.iter().map(Value::to_string).collect())),
        }))
    }
}

/// A value as it is written: text, or a whole number such as a user's id.
struct Written(String);

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text::parse(deserializer, "text or a whole number").map(Self)
    }
}

impl<'de> Deserialize<'de> for Match {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const EXPECTED: &str = "attributes with their values, such as { tenant = \"acme\" }";
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Match;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(EXPECTED)
            }

            // serde's own error would repeat the text, which may be an API key.
            fn visit_str<E: de::Error>(self, _: &str) -> Result<Match, E> {
                Err(E::invalid_type(de::Unexpected::Other("text"), &self))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Match, A::Error> {
                let mut clauses = BTreeMap::new();
                while let Some((attribute, List(texts))) = map.next_entry()? {
                    let values = texts.iter().map(|Written(text)| Value::new(&attribute, text));
                    let values = values.collect();
                    if clauses.insert(attribute, values).is_some() {
                        return Err(de::Error::custom("an attribute is named twice"));
                    }
                }
                Ok(Match(clauses.into_iter().collect()))
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

#[cfg(feature = "schema")]
impl schemars::JsonSchema for Match {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Match".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let value = serde_json::json!({ "type": ["string", "integer"] });
        schemars::json_schema!({
            "description": "Requests that have, for every attribute named, one of its values.",
            "type": "object",
            "additionalProperties": { "anyOf": [value, { "type": "array", "items": value }] },
        })
    }
}

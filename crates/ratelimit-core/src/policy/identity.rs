//! The `[identity]` table: how a request's attributes are found.

use std::{collections::BTreeMap, fmt, net::IpAddr, str::FromStr};

use ipnet::IpNet;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{
    Cidr, PolicyError, Source,
    error::{nearest, quoted, refuse_if},
    limit::check_name,
    source::header_name,
    text::{self, List},
};
use crate::Attribute;

const SETTINGS: [&str; 3] = ["trusted_proxies", "client_ip_header", "ipv6_prefix"];
const FROM_THE_REQUEST: [&str; 4] = ["ip", "network", "method", "route"];
const WELL_KNOWN: [&str; 4] = ["api_key", "tenant", "user", "plan"];
const MAX_ATTRIBUTES: usize = 32;
const MAX_SOURCES: usize = 16;
const MAX_PROXIES: usize = 10_000;

/// How a request's attributes are found.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(default))]
pub struct IdentitySettings {
    /// The proxies whose forwarding headers are believed. Default: none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(feature = "schema", schemars(with = "List<Cidr>"))]
    pub(super) trusted_proxies: Vec<Cidr>,
    /// The header in which trusted proxies name the client.
    pub(super) client_ip_header: String,
    /// How many leading bits of an IPv6 address make one client.
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 128)))]
    pub(super) ipv6_prefix: u8,
    /// Where each attribute comes from.
    #[serde(flatten)]
    #[cfg_attr(feature = "schema", schemars(with = "BTreeMap<String, List<Source>>"))]
    pub(super) sources: BTreeMap<Attribute, Vec<Source>>,
}

impl Default for IdentitySettings {
    fn default() -> Self {
        Self {
            trusted_proxies: Vec::new(),
            client_ip_header: "x-forwarded-for".to_owned(),
            ipv6_prefix: 56,
            sources: [(Attribute::ApiKey, vec![Source::Header("x-api-key".to_owned())])].into(),
        }
    }
}

impl IdentitySettings {
    /// Every declared attribute with its sources. `api_key` is always among them.
    pub fn attributes(&self) -> impl Iterator<Item = (&Attribute, &[Source])> {
        self.sources.iter().map(|(attribute, sources)| (attribute, sources.as_slice()))
    }

    /// Where one attribute comes from.
    pub fn sources(&self, attribute: &Attribute) -> &[Source] {
        self.sources.get(attribute).map_or(&[], Vec::as_slice)
    }

    /// The proxies whose forwarding headers are believed.
    pub fn trusted_proxies(&self) -> impl ExactSizeIterator<Item = IpNet> {
        self.trusted_proxies.iter().map(|range| range.0)
    }

    /// Whether `peer` is a trusted proxy.
    #[inline]
    pub fn trusts(&self, peer: IpAddr) -> bool {
        Cidr::any_contains(&self.trusted_proxies, peer.to_canonical())
    }

    /// The header in which trusted proxies name the client, in lower case.
    pub fn client_ip_header(&self) -> &str {
        &self.client_ip_header
    }

    /// How many leading bits of an IPv6 address make one client.
    pub fn ipv6_prefix(&self) -> u8 {
        self.ipv6_prefix
    }

    /// Refuses an attribute that nothing supplies, since it would silently always be missing.
    pub(crate) fn check_supplies(&self, attribute: &Attribute) -> Result<(), PolicyError> {
        let name = attribute.name();
        if FROM_THE_REQUEST.contains(&name) || self.sources.contains_key(attribute) {
            return Ok(());
        }
        let known = FROM_THE_REQUEST.into_iter().chain(self.sources.keys().map(Attribute::name));
        let guess = match name {
            "key" | "token" => Some("api_key"),
            "path" | "url" | "endpoint" => Some("route"),
            _ if WELL_KNOWN.contains(&name) => None,
            _ => nearest(name, known),
        };
        let name = quoted(name);
        let declare = format!(
            "declare {name} under [identity] as \"header:NAME\", or as \"code\" if the app sets it"
        );
        let hint = match guess {
            Some(guess) => format!("did you mean `{guess}`? If not, {declare}"),
            None => declare,
        };
        Err(PolicyError::new(format!("nothing supplies the attribute {name}"), hint))
    }

    /// Checks the settings, puts header names in lower case and sorts the proxies.
    pub(super) fn settle(&mut self) -> Result<(), PolicyError> {
        self.client_ip_header =
            header_name(&self.client_ip_header).map_err(|error| error.at("client_ip_header"))?;
        refuse_if(
            !(1..=128).contains(&self.ipv6_prefix),
            "ipv6_prefix",
            "an IPv6 prefix has 1 to 128 bits",
            "56 covers a home or an office, 64 one subnet",
        )?;
        refuse_if(
            self.trusted_proxies.len() > MAX_PROXIES,
            "trusted_proxies",
            &format!("there are over {MAX_PROXIES} trusted proxies"),
            "join them into CIDR ranges",
        )?;
        Cidr::make_disjoint(&mut self.trusted_proxies);
        for (count, (attribute, sources)) in self.sources.iter_mut().enumerate() {
            let name = attribute.name();
            check_declarable(name).map_err(|error| error.at(name))?;
            check_count(count + 1).map_err(|error| error.at(name))?;
            refuse_if(
                !(1..=MAX_SOURCES).contains(&sources.len()),
                name,
                &format!("an attribute has 1 to {MAX_SOURCES} sources"),
                "write \"code\" for one that is never read from a request",
            )?;
            for source in sources {
                *source = source.to_string().parse().map_err(|e: PolicyError| e.at(name))?;
            }
        }
        Ok(())
    }
}

fn check_count(attributes: usize) -> Result<(), PolicyError> {
    if attributes <= MAX_ATTRIBUTES {
        return Ok(());
    }
    Err(PolicyError::new(
        format!("there are over {MAX_ATTRIBUTES} attributes"),
        "declare only those that limits and rules use",
    ))
}

/// Any name declares an attribute, so a mistyped setting has to be told from a new name.
fn check_declarable(name: &str) -> Result<(), PolicyError> {
    if FROM_THE_REQUEST.contains(&name) || name == "path" {
        return Err(PolicyError::new(
            format!("`{name}` is built in and takes no source"),
            "remove it; behind a proxy, set `trusted_proxies` and `client_ip_header`",
        ));
    }
    if name == "headers" {
        return Err(super::locate::unknown_field(name, &[]));
    }
    let plain = |name: &str| name.to_ascii_lowercase().replace(['-', '_'], "");
    let is_slip = |known: &&str| {
        let slips = match *known {
            "api_key" => 1,
            _ if SETTINGS.contains(known) => 3,
            _ => 0,
        };
        name != *known && strsim::damerau_levenshtein(&plain(name), &plain(known)) <= slips
    };
    check_name(name)?;
    match SETTINGS.into_iter().chain(WELL_KNOWN).chain(FROM_THE_REQUEST).find(is_slip) {
        Some(meant) => Err(PolicyError::unknown("field", name, &[meant])),
        None if SETTINGS.contains(&name) => Err(PolicyError::new(
            format!("`{name}` is a setting"),
            "give the attribute another name",
        )),
        None => Ok(()),
    }
}

/// A key of the table. It is checked as it is read, so that an error points at the key.
struct Key(String);

impl FromStr for Key {
    type Err = PolicyError;

    fn from_str(name: &str) -> Result<Self, PolicyError> {
        if !SETTINGS.contains(&name) {
            check_declarable(name)?;
        }
        Ok(Self(name.to_owned()))
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text::parse(deserializer, "the name of an attribute")
    }
}

impl<'de> Deserialize<'de> for IdentitySettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = IdentitySettings;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an [identity] table")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut all = IdentitySettings::default();
                while let Some(Key(key)) = map.next_key()? {
                    match key.as_str() {
                        "trusted_proxies" => all.trusted_proxies = map.next_value::<List<_>>()?.0,
                        "client_ip_header" => all.client_ip_header = map.next_value()?,
                        "ipv6_prefix" => all.ipv6_prefix = map.next_value()?,
                        name => {
                            all.sources.insert(name.into(), map.next_value::<List<_>>()?.0);
                            check_count(all.sources.len()).map_err(de::Error::custom)?;
                        }
                    }
                }
                Ok(all)
            }
        }

        deserializer.deserialize_map(Visitor)
    }
}

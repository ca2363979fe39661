//! Reading a Redis URL.
//!
//! No message here quotes the URL: in a malformed one, any part may be a piece of the password.

use std::{fmt, path::PathBuf};

use percent_encoding::percent_decode_str;
use url::Host;

use crate::{address::Address, tls::TlsFiles};

/// All that a URL says.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Location {
    pub seeds: Vec<Address>,
    pub login: Login,
    pub database: u8,
    /// If set, the seeds are Sentinels.
    pub sentinel: Option<Sentinel>,
    pub secure: bool,
    pub tls: TlsFiles,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Sentinel {
    /// What the Sentinels call the primary.
    pub name: String,
    pub login: Login,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Login {
    pub username: Option<String>,
    pub password: Option<String>,
}

impl Login {
    /// Without a password fred sends no login at all, and would act as the default user.
    pub(crate) fn is_incomplete(&self) -> bool {
        self.username.is_some() && self.password.is_none()
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").finish_non_exhaustive()
    }
}

type Parsed<T> = Result<T, &'static str>;

impl Location {
    pub(crate) fn parse(url: &str) -> Parsed<Self> {
        const SCHEMES: &str =
            "it must start with redis://, rediss://, redis+sentinel:// or rediss+sentinel://";
        let (scheme, rest) = url.trim().split_once("://").ok_or(SCHEMES)?;
        let scheme = scheme.to_ascii_lowercase();
        let plain_scheme = scheme.strip_suffix("+sentinel");
        let secure = match plain_scheme.unwrap_or(&scheme) {
            "redis" | "valkey" => false,
            "rediss" | "valkeys" => true,
            _ => return Err(SCHEMES),
        };

        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        if login.contains(['/', '?', '#']) || rest.contains('#') {
            return Err("in a password or an option, write / ? # @ as %2F %3F %23 %40");
        }
        let (username, password) = login.split_once(':').unwrap_or((login, ""));
        let login = Login { username: decode(username)?, password: decode(password)? };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));

        let mut path = path.split('/').filter(|segment| !segment.is_empty());
        let mut location = Self { login, secure, ..Self::default() };
        if plain_scheme.is_some() {
            let name = decode(path.next().unwrap_or_default())?
                .ok_or("it must name the primary, as in redis+sentinel://HOST:26379/mymaster")?;
            location.sentinel = Some(Sentinel { name, ..Sentinel::default() });
        }
        location.database = match (path.next().map_or(Ok(0), str::parse), path.next()) {
            (Ok(database), None) => database,
            _ => return Err("its path must end in a database number from 0 to 255, or in none"),
        };
        let default_port = if location.sentinel.is_some() { 26379 } else { 6379 };
        location.seeds = hosts
            .split(',')
            .map(|host| address(host.trim(), default_port))
            .collect::<Parsed<_>>()?;
        for option in query.split('&').filter(|option| !option.is_empty()) {
            location.set_option(option)?;
        }
        Ok(location)
    }

    fn set_option(&mut self, option: &str) -> Parsed<()> {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        let value = decode(value)?;
        let given = value.is_some();
        match (name, &mut self.sentinel) {
            ("ca", _) => self.tls.ca = value.map(PathBuf::from),
            ("cert", _) => self.tls.certificate = value.map(PathBuf::from),
            ("key", _) => self.tls.key = value.map(PathBuf::from),
            ("sentinel_username", Some(sentinel)) => sentinel.login.username = value,
            ("sentinel_password", Some(sentinel)) => sentinel.login.password = value,
            _ => {
                return Err("it has an unknown option; there are ca, cert and key, and for \
                            Sentinel also sentinel_username and sentinel_password");
            }
        }
        if given { Ok(()) } else { Err("one of its options has no value") }
    }

    /// The seeds, for a message.
    pub(crate) fn describe(&self) -> String {
        self.seeds.iter().map(Address::to_string).collect::<Vec<_>>().join(", ")
    }
}

fn address(text: &str, default_port: u16) -> Parsed<Address> {
    const HOST: &str = "a host must be a name, an IPv4 address, or an IPv6 address in brackets";
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()),
        _ => (text, Some(default_port)),
    };
    let host = match Host::parse(host).map_err(|_| HOST)? {
        Host::Ipv6(ip) => ip.to_string(),
        host => host.to_string(),
    };
    let port = port.filter(|&port| port != 0).ok_or("a port must be a number from 1 to 65535")?;
    Ok(Address { host, port })
}

fn decode(text: &str) -> Parsed<Option<String>> {
    let text = percent_decode_str(text).decode_utf8().map_err(|_| "write % as %25")?;
    Ok((!text.is_empty()).then(|| text.into_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_hosts_of_every_form() {
        let location =
            Location::parse(" REDIS://Cache.internal,10.0.0.5:7000, [::1]:7001,[::2]/\n");
        assert_eq!(
            location.unwrap().describe(),
            "cache.internal:6379, 10.0.0.5:7000, [::1]:7001, [::2]:6379"
        );
    }

    #[test]
    fn reads_logins_databases_and_options() {
        let url =
            "rediss+sentinel://app:p@ss:w%2Frd+@a,b:1/main/3?ca=/a%20b.pem&sentinel_password=x+y";
        let location = Location::parse(url).unwrap();
        assert_eq!(location.describe(), "a:26379, b:1");
        assert_eq!(location.login.username.as_deref(), Some("app"));
        assert_eq!(location.login.password.as_deref(), Some("p@ss:w/rd+"));
        assert_eq!((location.database, location.secure), (3, true));
        assert_eq!(location.tls.ca, Some("/a b.pem".into()));
        assert!(!format!("{location:?}").contains("p@ss"));
        let sentinel = location.sentinel.unwrap();
        assert_eq!((&*sentinel.name, sentinel.login.password.as_deref()), ("main", Some("x+y")));
    }

    #[test]
    fn names_what_is_wrong() {
        for (url, cause) in [
            ("", "must start with"),
            ("localhost:6379", "must start with"),
            ("http://localhost", "must start with"),
            ("redis://", "a host must be"),
            ("redis://a,,b", "a host must be"),
            ("redis://::1", "in brackets"),
            ("redis://a b", "a host must be"),
            ("redis://a:70000", "a port must be"),
            ("redis://a:0", "a port must be"),
            ("redis://a/256", "database number"),
            ("redis://a/0/1", "database number"),
            ("redis://:pa/ss@a", "%2F"),
            ("redis://:%ff@a", "%25"),
            ("redis+sentinel://a/main?sentinel_password=pa@ss", "%40"),
            ("redis://a?timeout=1", "unknown option"),
            ("redis://a?sentinel_password=x", "unknown option"),
            ("rediss://a?ca=", "no value"),
            ("redis+sentinel://a", "name the primary"),
        ] {
            let error = Location::parse(url).unwrap_err();
            assert!(error.contains(cause), "{url}: {error}");
        }
    }
}

//! Configuring a [`RedisStore`].

use std::path::PathBuf;

use crate::{
    RedisStore,
    connection::Dialer,
    discovery::Discovery,
    keys::Keys,
    location::{Location, Login},
    tls::TlsFiles,
};

/// Configures a [`RedisStore`]. Made by [`RedisStore::builder`].
#[derive(Debug, Clone)]
#[must_use]
pub struct RedisStoreBuilder {
    location: Result<Location, &'static str>,
    prefix: String,
}

/// Why a [`RedisStore`] could never work as configured. It never holds a password.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The URL is malformed.
    #[error("bad Redis URL: {0}")]
    Url(&'static str),
    /// The prefix cannot start a key.
    #[error("bad Redis key prefix: it must be 1 to 64 ASCII letters, digits or any of - _ . : /")]
    Prefix,
    /// A certificate or a key cannot be used.
    #[error("bad Redis TLS settings: {0}")]
    Tls(String),
    /// A server was reached, and it refused us or we refused it.
    #[error("cannot use {0}")]
    Refused(String),
}

impl RedisStoreBuilder {
    pub(crate) fn new(url: &str) -> Self {
        Self { location: Location::parse(url), prefix: "rl".into() }
    }

    /// What every key starts with; `rl` by default. Limiters share their counters and rules when
    /// they share a Redis and a prefix.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// The password, in place of the URL's. It needs no percent-encoding.
    pub fn password(self, password: impl Into<String>) -> Self {
        self.edit(|location| location.login.password = Some(password.into()))
    }

    /// A PEM file of the authorities to trust, in place of the system's.
    pub fn ca_certificate(self, path: impl Into<PathBuf>) -> Self {
        self.edit(|location| location.tls.ca = Some(path.into()))
    }

    /// PEM files of the certificate to show to the server, and of its private key.
    pub fn client_certificate(self, chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.edit(|location| {
            location.tls.certificate = Some(chain.into());
            location.tls.key = Some(key.into());
        })
    }

    fn edit(mut self, edit: impl FnOnce(&mut Location)) -> Self {
        if let Ok(location) = &mut self.location {
            edit(location);
        }
        self
    }

    /// Connects, on the current Tokio runtime.
    ///
    /// A Redis that cannot be reached is no error: it is logged, the limiter serves degraded, and
    /// the store keeps trying.
    ///
    /// # Errors
    ///
    /// A malformed URL or prefix, and a refused password or certificate.
    pub async fn connect(self) -> Result<RedisStore, ConnectError> {
        let location = self.location.map_err(ConnectError::Url)?;
        let keys = Keys::new(&self.prefix).ok_or(ConnectError::Prefix)?;
        let sentinel_login = location.sentinel.as_ref().map(|sentinel| &sentinel.login);
        if location.login.is_incomplete() || sentinel_login.is_some_and(Login::is_incomplete) {
            return Err(ConnectError::Url(
                "it names a user but no password; write USER:PASSWORD@HOST or :PASSWORD@HOST",
            ));
        }
        let tls = match location.secure {
            true => Some(location.tls.load().map_err(ConnectError::Tls)?),
            false if location.tls == TlsFiles::default() => None,
            false => return Err(ConnectError::Tls("certificates need a rediss:// URL".into())),
        };
        let discovery = Discovery::start(Dialer { location, tls })
            .await
            .map_err(|failure| ConnectError::Refused(failure.to_string()))?;
        Ok(RedisStore::new(keys, discovery))
    }
}

//! Where a server listens.

use std::{fmt, net::IpAddr};

/// A host name or a bare IP address, and a port.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// An address that the server here has named. A node that does not know its own host, or is
    /// told to hide it, leaves it empty.
    pub(crate) fn peer(&self, host: &str, port: u16) -> Self {
        Self { host: if host.is_empty() { &self.host } else { host }.to_owned(), port }
    }

    pub(crate) fn is_ip(&self) -> bool {
        self.host.parse::<IpAddr>().is_ok()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

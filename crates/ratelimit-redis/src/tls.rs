//! Certificates.

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use fred::{
    prelude::TlsConfig,
    rustls::{
        ClientConfig, RootCertStore,
        crypto::{CryptoProvider, ring},
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

/// Paths of PEM files.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct TlsFiles {
    /// The authorities to trust in place of the system's.
    pub ca: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl TlsFiles {
    #[allow(deprecated, reason = "an app that wants post-quantum TLS installs a provider")]
    pub(crate) fn load(&self) -> Result<TlsConfig, String> {
        // rustls panics if it must choose a provider and the app links two.
        let provider = CryptoProvider::get_default().cloned();
        let provider = provider.unwrap_or_else(|| Arc::new(ring::default_provider()));
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_root_certificates(self.roots()?);
        let config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(path)) => {
                let key = read("an unencrypted private key", path, |pem| {
                    PrivateKeyDer::from_pem_slice(pem).ok()
                })?;
                builder
                    .with_client_auth_cert(certificates(certificate)?, key)
                    .map_err(|error| format!("the client certificate and its key: {error}"))?
            }
            _ => return Err("a client certificate needs both `cert` and `key`".into()),
        };
        Ok(config.into())
    }

    fn roots(&self) -> Result<RootCertStore, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca {
            Some(path) => certificates(path)?,
            None => fred::rustls_native_certs::load_native_certs().certs,
        });
        if roots.is_empty() {
            return Err("there is no certificate authority to trust; name one with `ca`".into());
        }
        Ok(roots)
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    read("a certificate", path, |pem| {
        let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
        all.ok().filter(|all| !all.is_empty())
    })
}

/// `parse` gives no cause, since the PEM reader's errors quote the file, which may hold a key.
fn read<T>(what: &str, path: &Path, parse: impl Fn(&[u8]) -> Option<T>) -> Result<T, String> {
    let error =
        |cause: &dyn Display| format!("cannot read {what} from {}: {cause}", path.display());
    let bytes = fs::read(path).map_err(|cause| error(&cause))?;
    let pem = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    parse(pem).ok_or_else(|| error(&"expected one in PEM form, saved as ASCII or UTF-8"))
}

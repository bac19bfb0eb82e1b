//! Sets up outgoing connections, and tells their failures apart.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, ensure};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::{Deserialize, Serialize};
use ureq::{
    Agent,
    tls::{Certificate, RootCerts, TlsConfig},
};

/// The certificates that a client trusts in place of the system's, in PEM.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Certificates(String);

impl Certificates {
    /// Takes PEM, which is checked when a client is made.
    pub fn from_pem(pem: &str) -> Self {
        Self(pem.into())
    }

    /// Reads and checks a file.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let read = || {
            let certificates = Self(fs::read_to_string(path)?);
            certificates.roots().map(|_| certificates)
        };
        read().with_context(|| path.display().to_string())
    }

    fn roots(&self) -> anyhow::Result<RootCerts> {
        let read = CertificateDer::pem_slice_iter(self.0.as_bytes()).collect::<Result<Vec<_>, _>>()?;
        ensure!(!read.is_empty(), "it holds no certificate in PEM");
        Ok(read.iter().map(|der| Certificate::from_der(der).to_owned()).into())
    }
}

/// An HTTP agent that trusts some certificates, or else the system's.
pub fn agent(trusted: Option<&Certificates>) -> anyhow::Result<Agent> {
    let roots = trusted.map_or(Ok(RootCerts::PlatformVerifier), Certificates::roots)?;
    // A proxy or a redirect would see the token.
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .max_redirects(0)
        .max_idle_connections(256)
        .max_idle_connections_per_host(256);
    let config = config.tls_config(TlsConfig::builder().root_certs(roots).build());
    Ok(config.timeout_connect(Some(Duration::from_secs(10))).build().into())
}

/// Whether a call failed before any of it left, so that sending it again cannot double it.
pub fn was_not_sent(error: &ureq::Error) -> bool {
    use std::io::ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable};
    match error {
        ureq::Error::Io(error) => matches!(error.kind(), ConnectionRefused | HostUnreachable | NetworkUnreachable),
        ureq::Error::Timeout(phase) => matches!(phase, ureq::Timeout::Resolve | ureq::Timeout::Connect),
        other => matches!(other, ureq::Error::HostNotFound | ureq::Error::ConnectionFailed),
    }
}

/// Advice for the user, if a call failed in its TLS handshake.
pub fn tls_advice(error: &ureq::Error) -> Option<&'static str> {
    use rustls::{CertificateError::*, Error::*};
    let cause = match error {
        ureq::Error::Protocol(_) => return Some("write its address with https:// if it serves TLS"),
        ureq::Error::Io(error) => error.get_ref()?.downcast_ref()?,
        _ => return None,
    };
    match cause {
        InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            Some("call it by a name that its certificate has")
        }
        InvalidCertificate(UnknownIssuer | BadSignature) => {
            Some("give the certificate of its authority with --ca-file, or log in with a current login file")
        }
        InvalidCertificate(_) => Some("its certificate must be current, and must not be an authority's (CA:TRUE)"),
        InvalidMessage(_) => Some("if it serves no TLS, write its address with http://"),
        _ => None,
    }
}

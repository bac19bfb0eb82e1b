//! TLS to PostgreSQL, with `sslmode` and `sslrootcert` as libpq understands them.

use std::sync::Arc;

use anyhow::{Context, bail};
use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

/// The value of `sslrootcert` that means the operating system's authorities.
const SYSTEM_ROOTS: &str = "system";

/// How much of the server's certificate is checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CertificateCheck {
    Nothing,
    Issuer,
    IssuerAndName,
}

/// Whether to use TLS and what to check, given the values of `sslmode` and `sslrootcert`.
pub(super) fn requirements(mode: Option<&str>, roots: Option<&str>) -> anyhow::Result<(SslMode, CertificateCheck)> {
    use CertificateCheck::{Issuer, IssuerAndName, Nothing};
    let issuer_if_given = if roots.is_some() { Issuer } else { Nothing };
    Ok(match mode.unwrap_or("prefer") {
        "disable" => (SslMode::Disable, Nothing),
        // Anybody can get a certificate from a public authority, so with those only the name says anything.
        _ if roots == Some(SYSTEM_ROOTS) => (SslMode::Require, IssuerAndName),
        "verify-ca" if roots.is_none() => (SslMode::Require, IssuerAndName),
        "verify-ca" => (SslMode::Require, Issuer),
        "verify-full" => (SslMode::Require, IssuerAndName),
        "require" => (SslMode::Require, issuer_if_given),
        "allow" | "prefer" => (SslMode::Prefer, issuer_if_given),
        _ => bail!("sslmode must be disable, prefer, require, verify-ca or verify-full"),
    })
}

/// A TLS connector that checks this much, against the authorities in the file `roots` or else the system's.
pub(super) fn connector(check: CertificateCheck, roots: Option<&str>) -> anyhow::Result<MakeRustlsConnect> {
    let provider = CryptoProvider::get_default().context("no cryptography is installed")?.clone();
    let full_verifier = match check {
        CertificateCheck::Nothing => None,
        CertificateCheck::Issuer | CertificateCheck::IssuerAndName => Some(full_verifier(roots, provider.clone())?),
    };
    let verifier = Arc::new(SslModeVerifier { full_verifier, check, provider: provider.clone() });
    let config = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth();
    Ok(MakeRustlsConnect::new(config))
}

/// A verifier of both the issuer and the name.
fn full_verifier(roots: Option<&str>, provider: Arc<CryptoProvider>) -> anyhow::Result<Arc<dyn ServerCertVerifier>> {
    match roots {
        None | Some(SYSTEM_ROOTS) => Ok(Arc::new(rustls_platform_verifier::Verifier::new(provider)?)),
        Some(file) => verifier_from_pem(file, provider)
            .with_context(|| format!("sslrootcert: {file} is not a certificate in PEM")),
    }
}

fn verifier_from_pem(file: &str, provider: Arc<CryptoProvider>) -> anyhow::Result<Arc<dyn ServerCertVerifier>> {
    let mut roots = RootCertStore::empty();
    for root in CertificateDer::pem_file_iter(file)? {
        roots.add(root?)?;
    }
    Ok(WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build()?)
}

/// Checks as much of a certificate as `sslmode` asks for.
#[derive(Debug)]
struct SslModeVerifier {
    /// `None` if nothing is checked.
    full_verifier: Option<Arc<dyn ServerCertVerifier>>,
    check: CertificateCheck,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for SslModeVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        let Some(verifier) = &self.full_verifier else { return Ok(ServerCertVerified::assertion()) };
        match verifier.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            Err(Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
                if self.check == CertificateCheck::Issuer =>
            {
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::{CertificateCheck::*, *};

    #[test]
    fn sslmode_and_sslrootcert_decide_what_is_checked() {
        let rows = [
            (None, None, SslMode::Prefer, Nothing),
            (None, Some("ca.pem"), SslMode::Prefer, Issuer),
            (None, Some("system"), SslMode::Require, IssuerAndName),
            (Some("disable"), Some("system"), SslMode::Disable, Nothing),
            (Some("require"), None, SslMode::Require, Nothing),
            (Some("require"), Some("ca.pem"), SslMode::Require, Issuer),
            (Some("verify-ca"), Some("ca.pem"), SslMode::Require, Issuer),
            (Some("verify-ca"), Some("system"), SslMode::Require, IssuerAndName),
            (Some("verify-ca"), None, SslMode::Require, IssuerAndName),
            (Some("verify-full"), Some("ca.pem"), SslMode::Require, IssuerAndName),
        ];
        for (mode, roots, ssl_mode, check) in rows {
            assert_eq!(requirements(mode, roots).unwrap(), (ssl_mode, check), "{mode:?} with {roots:?}");
        }
        assert!(requirements(Some("yes"), None).is_err());
    }
}

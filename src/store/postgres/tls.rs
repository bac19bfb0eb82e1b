//! TLS to PostgreSQL, with `sslmode`, `sslrootcert`, `sslcert` and `sslkey` as libpq understands them.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, bail};
use rustls::{ClientConfig, crypto::CryptoProvider, sign::SingleCertAndKey};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    client_certificate,
    options::ConnectionOptions,
    server_certificate::{CertificateCheck, SslModeVerifier},
};

/// The value of `sslrootcert` that means the operating system's authorities.
const SYSTEM_ROOTS: &str = "system";

/// Whether to use TLS, what to ask of the server, and what to show it.
#[derive(Clone)]
pub(super) struct TlsSettings {
    /// Whether TLS is off, preferred or required.
    pub mode: SslMode,
    without_client_certificate: ClientConfig,
    /// The files of the client's certificate and of its key.
    client_files: Option<(PathBuf, PathBuf)>,
}

impl TlsSettings {
    /// Takes the settings from the options, and from the default files in `~/.postgresql`.
    pub fn new(options: &ConnectionOptions) -> anyhow::Result<Self> {
        let default_file = |name| Some(dirs::home_dir()?.join(".postgresql").join(name));
        let default_roots = default_file("root.crt").filter(|file| file.exists());
        let roots = options.get("sslrootcert").or(default_roots.as_deref().and_then(Path::to_str));
        let (mode, check) = requirements(options.get("sslmode"), roots)?;

        let provider = CryptoProvider::get_default().context("no cryptography is installed")?.clone();
        let roots_file = roots.filter(|roots| *roots != SYSTEM_ROOTS).map(Path::new);
        let verifier = SslModeVerifier::new(check, roots_file, provider.clone())?;
        let without_client_certificate = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();

        let file = |option, default| options.get(option).map(PathBuf::from).or_else(|| default_file(default));
        let client_files = file("sslcert", "postgresql.crt").zip(file("sslkey", "postgresql.key"));
        Ok(Self { mode, without_client_certificate, client_files })
    }

    /// A connector for one attempt in `mode`. It reads the client's files again, so a renewed certificate needs no restart.
    ///
    /// As in libpq, a certificate file that does not exist means that none is shown.
    pub fn connector(&self, mode: SslMode) -> anyhow::Result<MakeRustlsConnect> {
        let mut config = self.without_client_certificate.clone();
        if let Some((certificate, key)) = &self.client_files
            && mode != SslMode::Disable
            && certificate.exists()
        {
            let identity = client_certificate::read(certificate, key, config.crypto_provider())?;
            config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
        }
        Ok(MakeRustlsConnect::new(config))
    }
}

/// Whether to use TLS and what to check, given the values of `sslmode` and `sslrootcert`.
fn requirements(mode: Option<&str>, roots: Option<&str>) -> anyhow::Result<(SslMode, CertificateCheck)> {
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

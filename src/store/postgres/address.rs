//! A `postgres://` URL, with TLS as libpq understands it. No error here repeats the URL, for it may hold a password.

use std::{fmt, str::FromStr, sync::Arc};

use anyhow::{Context, bail, ensure};
use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use tokio_postgres::{
    Config,
    config::{Host, SslMode, TargetSessionAttrs},
};
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Clone)]
pub struct Address {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

impl FromStr for Address {
    type Err = anyhow::Error;

    fn from_str(url: &str) -> anyhow::Result<Self> {
        let form = "write it like postgres://USER@HOST:5432/DATABASE?sslmode=verify-full";
        ensure!(url.starts_with("postgres://") || url.starts_with("postgresql://"), "--log is not a URL; {form}");
        ensure!(url.matches('@').count() <= 1, "--log has more than one @; write the others as %40");
        let (base, query) = url.rsplit_once('?').filter(|(_, query)| !query.contains('@')).unwrap_or((url, ""));
        let is_ours = |flavor_resource: &&str| {
            flavor_resource.starts_with("sslmode=") || flavor_resource.starts_with("sslrootcert=")
        };
        let (ours, others): (Vec<_>, Vec<_>) = query.split('&').partition(is_ours);
        let ours = ours.join("&");
        let option = |name: &str| {
            form_urlencoded::parse(ours.as_bytes()).filter(|(key, _)| key == name).last().map(|(_, value)| value)
        };
        let config = format!("{base}?{}", others.join("&"))
            .parse::<Config>()
            .ok()
            .filter(|config| !config.get_hosts().is_empty());
        let mut config = config.with_context(|| format!("--log is malformed, or has an unknown option; {form}"))?;

        let setting = |name, variable| option(name).map(String::from).or(std::env::var(variable).ok());
        let usual = dirs::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|file| file.exists());
        let roots = setting("sslrootcert", "PGSSLROOTCERT").or(usual.map(|file| file.display().to_string()));
        let mode = setting("sslmode", "PGSSLMODE");
        let (ssl_mode, checks_issuer, checks_name) = match mode.as_deref().unwrap_or("prefer") {
            "disable" => (SslMode::Disable, false, false),
            "verify-full" => (SslMode::Require, true, true),
            // Anybody can get a certificate from a public authority, so there only the name says anything.
            "verify-ca" => (SslMode::Require, true, roots.as_deref().is_none_or(|roots| roots == "system")),
            _ if roots.as_deref() == Some("system") => (SslMode::Require, true, true),
            "allow" | "prefer" => (SslMode::Prefer, roots.is_some(), false),
            "require" => (SslMode::Require, roots.is_some(), false),
            _ => bail!("sslmode must be disable, prefer, require, verify-ca or verify-full"),
        };
        if let Some(password) = std::env::var("PGPASSWORD").ok().filter(|_| config.get_password().is_none()) {
            config.password(password);
        }
        // A standby may be behind, which would look like a loss.
        config.ssl_mode(ssl_mode).target_session_attrs(TargetSessionAttrs::ReadWrite).application_name("fairlog");
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(std::time::Duration::from_secs(2)));

        let provider = CryptoProvider::get_default().context("no cryptography is installed")?.clone();
        let issuers = checks_issuer.then(|| issuers(roots.as_deref(), provider.clone())).transpose()?;
        let verifier = Arc::new(Verifier { issuers, checks_name, provider: provider.clone() });
        let tls = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        Ok(Self {
            config,
            tls: MakeRustlsConnect::new(
                tls.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth(),
            ),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = |host: &Host| match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(path) => path.display().to_string(),
        };
        let hosts: Vec<String> = self.config.get_hosts().iter().map(host).collect();
        write!(
            f,
            "the database {} at {}",
            self.config.get_dbname().or(self.config.get_user()).unwrap_or_default(),
            hosts.join(",")
        )
    }
}

fn issuers(file: Option<&str>, provider: Arc<CryptoProvider>) -> anyhow::Result<Arc<dyn ServerCertVerifier>> {
    let Some(file) = file.filter(|file| *file != "system") else {
        return Ok(Arc::new(rustls_platform_verifier::Verifier::new(provider)?));
    };
    let read = || {
        let mut roots = RootCertStore::empty();
        CertificateDer::pem_file_iter(file)?.try_for_each(|root| anyhow::Ok(roots.add(root?)?))?;
        anyhow::Ok(WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build()?)
    };
    Ok(read().with_context(|| format!("sslrootcert: {file} is not a certificate in PEM"))?)
}

/// Checks as much as `sslmode` asks for.
#[derive(Debug)]
struct Verifier {
    issuers: Option<Arc<dyn ServerCertVerifier>>,
    checks_name: bool,
    provider: Arc<CryptoProvider>,
}

type Signed = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        match self.issuers.as_ref().map(|issuers| issuers.verify_server_cert(own, chain, name, ocsp, now)) {
            Some(Err(Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })))
                if !self.checks_name =>
            {
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict.unwrap_or(Ok(ServerCertVerified::assertion())),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        crypto::verify_tls12_signature(message, own, signed, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        crypto::verify_tls13_signature(message, own, signed, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

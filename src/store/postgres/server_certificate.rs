//! Checks the server's certificate as far as `sslmode` asks, and says what to do about one that is refused.

use std::{io, path::Path, sync::Arc};

use anyhow::Context;
use rustls::{
    CertificateError::{BadSignature, NotValidForName, NotValidForNameContext, UnknownIssuer},
    DigitallySignedStruct, Error, OtherError, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use x509_cert::{
    Certificate, TbsCertificate, Version,
    der::{Decode, Encode},
    ext::pkix::BasicConstraints,
};

/// How much of the server's certificate is checked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CertificateCheck {
    Nothing,
    Issuer,
    IssuerAndName,
}

/// Checks as much of a certificate as `sslmode` asks for.
#[derive(Debug)]
pub(super) struct SslModeVerifier {
    /// A verifier of both the issuer and the name, or `None` if nothing is checked.
    full_verifier: Option<Arc<dyn ServerCertVerifier>>,
    check: CertificateCheck,
    provider: Arc<CryptoProvider>,
}

impl SslModeVerifier {
    /// A verifier that checks this much, against the authorities in the file `roots` or else the system's.
    pub fn new(check: CertificateCheck, roots: Option<&Path>, provider: Arc<CryptoProvider>) -> anyhow::Result<Self> {
        let full_verifier: Option<Arc<dyn ServerCertVerifier>> = match (check, roots) {
            (CertificateCheck::Nothing, _) => None,
            (_, None) => Some(Arc::new(rustls_platform_verifier::Verifier::new(provider.clone())?)),
            (_, Some(file)) => Some(
                verifier_from_pem(file, provider.clone())
                    .with_context(|| format!("sslrootcert: {} is not a certificate in PEM", file.display()))?,
            ),
        };
        Ok(Self { full_verifier, check, provider })
    }
}

fn verifier_from_pem(file: &Path, provider: Arc<CryptoProvider>) -> anyhow::Result<Arc<WebPkiServerVerifier>> {
    let mut roots = RootCertStore::empty();
    for root in CertificateDer::pem_file_iter(file)? {
        roots.add(root?)?;
    }
    Ok(WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build()?)
}

/// rustls cannot read a certificate of version 1, even for its key alone. So where a certificate goes unchecked, the
/// handshake's signature is checked against a key that is read here.
impl ServerCertVerifier for SslModeVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(verifier) = &self.full_verifier else { return Ok(ServerCertVerified::assertion()) };
        match verifier.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            Err(Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
                if self.check == CertificateCheck::Issuer =>
            {
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict.map_err(|error| match explain(&error, certificate, &name.to_str()) {
                Some(words) => Error::Other(OtherError(Arc::new(io::Error::other(words)))),
                None => error,
            }),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let supported = &self.provider.signature_verification_algorithms;
        let Some(fields) = fields_of(certificate).filter(is_version_1) else {
            return crypto::verify_tls12_signature(message, certificate, signature, supported);
        };
        let key = fields.subject_public_key_info.subject_public_key.raw_bytes();
        let of_scheme = supported.mapping.iter().filter(|(scheme, _)| *scheme == signature.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| *algorithms);
        if algorithms.any(|algorithm| algorithm.verify_signature(key, message, signature.signature()).is_ok()) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let supported = &self.provider.signature_verification_algorithms;
        match fields_of(certificate).filter(is_version_1).and_then(|it| it.subject_public_key_info.to_der().ok()) {
            Some(key) => crypto::verify_tls13_signature_with_raw_key(message, &key.into(), signature, supported),
            None => crypto::verify_tls13_signature(message, certificate, signature, supported),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

/// Why a certificate was refused and what to do, where rustls's own error does not say.
fn explain(error: &Error, certificate: &CertificateDer<'_>, host: &str) -> Option<String> {
    let kind = if host.parse::<std::net::IpAddr>().is_ok() { "IP" } else { "DNS" };
    let name = format!("subjectAltName={kind}:{host}");
    let fields = fields_of(certificate)?;
    if is_version_1(&fields) {
        return Some(format!(
            "the server's certificate is of X.509 version 1, which psql can check and fairlog cannot; issue it again \
             with the extension {name}, which makes it version 3"
        ));
    }
    if matches!(fields.get::<BasicConstraints>(), Ok(Some((_, constraints))) if constraints.ca) {
        return Some(format!(
            "the server's certificate is a certificate authority's, as `openssl req -x509` makes by default, which psql \
             allows and fairlog does not; issue it again with the extensions basicConstraints=CA:FALSE and {name}"
        ));
    }
    match error {
        Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => Some(format!(
            "{error}; psql may fall back on the common name (CN), and fairlog does not; connect by a name that the \
             certificate lists, or issue it again with the extension {name}"
        )),
        Error::InvalidCertificate(UnknownIssuer) => {
            Some(format!("{error}; set sslrootcert to a file with the certificate of {}", fields.issuer))
        }
        _ => None,
    }
}

fn fields_of(certificate: &CertificateDer<'_>) -> Option<TbsCertificate> {
    Some(Certificate::from_der(certificate).ok()?.tbs_certificate)
}

fn is_version_1(fields: &TbsCertificate) -> bool {
    fields.version == Version::V1
}

//! The certificate with which fairlog proves to PostgreSQL who it is.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use anyhow::{Context, ensure};
use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use x509_cert::{
    Certificate,
    der::{Decode, Encode},
};

/// Reads a certificate, any intermediate ones after it, and its key.
pub(super) fn read(
    certificate_file: &Path,
    key_file: &Path,
    provider: &CryptoProvider,
) -> anyhow::Result<CertifiedKey> {
    let (chain, public_key) = read_chain(certificate_file)
        .with_context(|| format!("sslcert: {} is not a certificate in PEM", certificate_file.display()))?;
    let key = read_key(key_file).and_then(|key| Ok(provider.key_provider.load_private_key(key)?));
    let key = key.with_context(|| format!("sslkey: {} cannot be used", key_file.display()))?;
    // rustls has such a check, but it refuses X.509 version 1, which the server accepts.
    ensure!(
        key.public_key().is_none_or(|own| *own == *public_key),
        "sslkey: {} is not the key of {}",
        key_file.display(),
        certificate_file.display()
    );
    Ok(CertifiedKey::new(chain, key))
}

/// The certificates, and the public key of the first.
fn read_chain(file: &Path) -> anyhow::Result<(Vec<CertificateDer<'static>>, Vec<u8>)> {
    let chain = CertificateDer::pem_file_iter(file)?.collect::<Result<Vec<_>, _>>()?;
    let first = Certificate::from_der(chain.first().context("it has none")?)?;
    let public_key = first.tbs_certificate.subject_public_key_info.to_der()?;
    Ok((chain, public_key))
}

fn read_key(file: &Path) -> anyhow::Result<PrivateKeyDer<'static>> {
    let metadata = fs::metadata(file)?;
    ensure!(metadata.is_file(), "it is not a plain file");
    // As in libpq, root may share a key with a group, which is how a secret is mounted in Kubernetes.
    let forbidden_bits = if metadata.uid() == 0 { 0o037 } else { 0o077 };
    ensure!(metadata.mode() & forbidden_bits == 0, "others have access to it; run chmod 600 on it");
    let bytes = fs::read(file)?;
    // The parser's own error is dropped, since it could quote the key.
    let key = PrivateKeyDer::from_pem_slice(&bytes).ok().or_else(|| PrivateKeyDer::try_from(bytes).ok());
    key.context("it is not a key in PEM or DER; if it has a passphrase, remove that with `openssl pkey`")
}

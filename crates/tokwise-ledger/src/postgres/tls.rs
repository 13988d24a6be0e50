//! The `ssl…` settings. They mean what they mean to `psql`, except that `verify-ca` checks the host's name too.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokwise::json::BYTE_ORDER_MARK;

use super::settings::Settings;
use crate::Failure;

pub(super) struct Tls {
    pub mode: SslMode,
    pub config: ClientConfig,
}

impl Tls {
    pub fn take_from(settings: &mut Settings) -> Result<Self, Failure> {
        let roots = settings.take("sslrootcert");
        let (mode, must_verify) = match settings.take("sslmode").as_deref() {
            Some("disable") => (SslMode::Disable, false),
            None | Some("allow" | "prefer") if roots.is_none() => (SslMode::Prefer, false),
            Some("require") if roots.is_none() => (SslMode::Require, false),
            None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => (SslMode::Require, true),
            Some(_) => return Err("sslmode: expected disable, allow, prefer, require, verify-ca or verify-full".into()),
        };
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let builder = if must_verify {
            builder.with_root_certificates(trusted(roots.as_deref())?)
        } else {
            let verifier = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
            builder.dangerous().with_custom_certificate_verifier(verifier)
        };

        let key = settings.take("sslkey").map(PathBuf::from).or_else(|| usual_file("postgresql.key"));
        let identity = match settings.take("sslcert") {
            // As in `psql`, a certificate that is not there is not offered.
            Some(certificate) if !Path::new(&certificate).exists() => None,
            Some(certificate) => Some(identity(certificate.as_ref(), key, &provider)?),
            // A file that nobody named may be meant for another database, so one that we cannot use is no error.
            None => usual_file("postgresql.crt").and_then(|certificate| identity(&certificate, key, &provider).ok()),
        };
        let config = match identity {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
            None => builder.with_no_client_auth(),
        };
        Ok(Self { mode, config })
    }
}

fn usual_file(name: &str) -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(".postgresql").join(name)).filter(|file| file.exists())
}

/// Everything of this kind in a PEM file, which must hold some. `setting` names the file in an error.
fn read_pem<T: PemObject>(setting: &str, file: &Path, kind: &str) -> Result<Vec<T>, Failure> {
    let read = || -> Result<Vec<T>, Failure> {
        let bytes = std::fs::read(file)?;
        let found: Vec<T> =
            T::pem_slice_iter(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes)).collect::<Result<_, _>>()?;
        if found.is_empty() { Err(format!("it holds no {kind} in PEM").into()) } else { Ok(found) }
    };
    read().map_err(|cause| format!("{setting}: {}: {cause}", file.display()).into())
}

fn trusted(roots: Option<&str>) -> Result<RootCertStore, Failure> {
    let of_system = || rustls_native_certs::load_native_certs().certs;
    let of_file = |file: &Path| read_pem("sslrootcert", file, "certificate");
    let certificates = match roots {
        Some("system") => of_system(),
        Some(file) => of_file(file.as_ref())?,
        None => [of_system(), usual_file("root.crt").and_then(|file| of_file(&file).ok()).unwrap_or_default()].concat(),
    };
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates);
    if store.is_empty() {
        return Err(format!("sslrootcert: no certificate in {}", roots.unwrap_or("the system's store")).into());
    }
    Ok(store)
}

/// The client's certificate and key. The server checks that they belong together: rustls would refuse the
/// certificates of version 1 that the recipe in PostgreSQL's manual makes.
fn identity(certificate: &Path, key: Option<PathBuf>, provider: &CryptoProvider) -> Result<CertifiedKey, Failure> {
    let chain = read_pem("sslcert", certificate, "certificate")?;
    let file = key.ok_or("sslcert needs sslkey, the file of its key")?;
    let key = read_pem::<PrivateKeyDer>("sslkey", &file, "unencrypted key")?.swap_remove(0);
    let key =
        provider.key_provider.load_private_key(key).map_err(|cause| format!("sslkey: {}: {cause}", file.display()))?;
    Ok(CertifiedKey::new(chain, key))
}

/// `prefer` and `require` encrypt without asking who the server is.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

type Checked = Result<HandshakeSignatureValid, rustls::Error>;

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked {
        verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked {
        verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

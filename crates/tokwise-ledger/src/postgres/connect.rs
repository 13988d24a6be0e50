//! From a URL to a pool of connections. `sslmode` and `sslrootcert`, and their variables, mean what they mean
//! to `psql`, except that `verify-ca` checks the host's name too.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Manager, Pool};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use url::Url;

use crate::Failure;

const CONNECTIONS: usize = 8;
/// The options of a URL that choose a database or a schema.
const CHOOSING: [&str; 6] = ["host", "hostaddr", "port", "dbname", "user", "options"];

/// The pool, and a name that tells this ledger from any other and holds no password.
pub(super) fn pool(location: &str) -> Result<(Pool, String), Failure> {
    // No error repeats the URL, since it may hold a password.
    let hint = "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded";
    let is_postgres = |url: &Url| matches!(url.scheme(), "postgres" | "postgresql") && url.has_authority();
    let mut url = Url::parse(location).ok().filter(is_postgres).ok_or(hint)?;
    // An `@` past the host shows a password that was cut in two by a `/`, `?` or `#`.
    if url.path().contains('@') || url.fragment().is_some() || url.query_pairs().any(|(key, _)| key.contains('@')) {
        return Err(hint.into());
    }
    let option = |name: &str| {
        let stated = url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned());
        stated.or_else(|| std::env::var(format!("PG{}", name.to_uppercase())).ok()).filter(|value| !value.is_empty())
    };
    let (mode, roots) = (option("sslmode").unwrap_or("prefer".into()), option("sslrootcert"));
    let must_verify = mode != "disable" && (mode.starts_with("verify-") || roots.is_some());

    retain_options(&mut url, |key| !matches!(key, "sslmode" | "sslrootcert"));
    url.query_pairs_mut().append_pair("sslmode", if must_verify { "require" } else { &mode });
    let mut config: tokio_postgres::Config = url.as_str().parse()?;
    config
        .application_name("tokwise")
        .tcp_user_timeout(Duration::from_secs(20))
        .keepalives_idle(Duration::from_secs(30));
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    let tls = tokio_postgres_rustls::MakeRustlsConnect::new(tls(must_verify, roots.as_deref())?);
    let pool = Pool::builder(Manager::new(config, tls)).max_size(CONNECTIONS).build()?;

    retain_options(&mut url, |key| CHOOSING.contains(&key));
    // It fails only for a URL with no host, which has no password either.
    let _ = url.set_password(None);
    Ok((pool, url.into()))
}

/// Keeps their spelling, since PostgreSQL does not read `+` as a space.
fn retain_options(url: &mut Url, is_kept: impl Fn(&str) -> bool) {
    let pairs = url.query().unwrap_or_default().split('&');
    let kept: Vec<_> = pairs.filter(|pair| pair.split_once('=').is_some_and(|(key, _)| is_kept(key))).collect();
    url.set_query(Some(kept.join("&")).filter(|query| !query.is_empty()).as_deref());
}

fn tls(must_verify: bool, roots: Option<&str>) -> Result<ClientConfig, Failure> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    if !must_verify {
        let verifier = Arc::new(AnyCertificate(provider.signature_verification_algorithms));
        return Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth());
    }
    let found = match roots.filter(|path| *path != "system") {
        Some(path) => rustls_native_certs::load_certs_from_paths(Some(path.as_ref()), None),
        None => rustls_native_certs::load_native_certs(),
    };
    let mut store = RootCertStore::empty();
    if store.add_parsable_certificates(found.certs).0 == 0 {
        return Err(format!("sslrootcert: no certificate in {}", roots.unwrap_or("the system's store")).into());
    }
    Ok(builder.with_root_certificates(store).with_no_client_auth())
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

//! The HTTP clients that reach the providers, and the certificates that they trust.

use std::io;
use std::path::Path;
use std::time::Duration;

use reqwest::{Certificate, Client, ClientBuilder, Url};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokwise::json::BYTE_ORDER_MARK;

use crate::Meter;

/// The clients behind the proxy trust what these name: Node.js the first, and Python's `requests` the second.
/// One proxy serves both kinds, so each adds to the system's certificates.
const CERTIFICATE_VARIABLES: [&str; 2] = ["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"];

pub(super) struct Clients {
    /// It honours `HTTPS_PROXY` and its kin.
    outward: Client,
    /// A proxy of the user's network cannot reach this machine's loopback.
    loopback: Client,
    has_certificates: bool,
}

impl Clients {
    pub fn new(meter: &Meter) -> io::Result<Self> {
        // It fails only where the program has chosen a provider already.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let named = named_certificates(meter);
        let both = |has_certificates: bool| -> reqwest::Result<Self> {
            let builder =
                || if has_certificates { plain().tls_certs_merge(named.clone()) } else { plain().tls_certs_only([]) };
            Ok(Self { outward: builder().build()?, loopback: builder().no_proxy().build()?, has_certificates })
        };
        // The first fails where there is no certificate at all, and an `http://` upstream needs none.
        both(true)
            .or_else(|_| both(false))
            .map_err(|error| io::Error::other(format!("cannot make an HTTP client: {error}")))
    }

    pub fn to(&self, url: &Url) -> &Client {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
        if is_loopback { &self.loopback } else { &self.outward }
    }

    /// Why a request failed, and what mends a missing certificate. The URL is left out, since it may hold a key.
    pub fn explain(&self, failure: reqwest::Error) -> String {
        let failure = failure.without_url();
        let causes = std::iter::successors(Some(&failure as &dyn std::error::Error), |cause| cause.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        if !cause.contains("UnknownIssuer") {
            return cause;
        }
        let lack = if self.has_certificates { "its issuer is not trusted" } else { "this system has no certificates" };
        format!("{cause}; {lack}, and NODE_EXTRA_CA_CERTS or REQUESTS_CA_BUNDLE names a file of them")
    }
}

fn plain() -> ClientBuilder {
    let patient = Client::builder().connect_timeout(Duration::from_secs(30));
    patient.redirect(reqwest::redirect::Policy::none()).retry(reqwest::retry::never())
}

/// A variable that cannot be used gets a warning and stops nothing, as in Node.js.
fn named_certificates(meter: &Meter) -> Vec<Certificate> {
    let mut found = Vec::new();
    for variable in CERTIFICATE_VARIABLES {
        let Some(path) = std::env::var_os(variable).filter(|path| !path.is_empty()) else { continue };
        match certificates_in(path.as_ref()) {
            Ok(certificates) => found.extend(certificates),
            Err(cause) => meter.notice(&format!("{variable} is ignored: {}: {cause}", path.display())),
        }
    }
    found
}

fn certificates_in(path: &Path) -> Result<Vec<Certificate>, Box<dyn std::error::Error>> {
    let all = if path.is_dir() {
        rustls_native_certs::load_certs_from_paths(None, Some(path)).certs
    } else {
        let bytes = std::fs::read(path)?;
        CertificateDer::pem_slice_iter(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes))
            .collect::<Result<_, _>>()?
    };
    // One certificate that rustls cannot use would otherwise void all the others.
    let usable = all.iter().filter(|&certificate| RootCertStore::empty().add(certificate.clone()).is_ok());
    let usable: Vec<_> = usable.map(|certificate| Certificate::from_der(certificate)).collect::<Result<_, _>>()?;
    if usable.is_empty() { Err("it holds no certificate in PEM".into()) } else { Ok(usable) }
}

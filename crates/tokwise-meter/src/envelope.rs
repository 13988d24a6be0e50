//! All of a request but its body. It holds the key, so it stays in memory, and only while pings may follow.

use std::sync::Arc;

use axum::http::header::ACCEPT;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use reqwest::Url;
use tokwise::Host;
use tokwise::prune::PROVIDER_CLEARING_BETA;
use tokwise::traffic::Credentials;
use tokwise::watch::Sender;
use tokwise_ledger::Labels;

use crate::headers::{is_sub_agent, list, session, text};

/// The label by which the users of a shared ledger are told apart, so that each one's own pauses are learned.
const USER_LABEL: &str = "user";
/// These describe the client's own body, which an edit replaces.
pub(crate) const ABOUT_THE_BODY: [&str; 6] =
    ["content-length", "transfer-encoding", "content-encoding", "content-md5", "content-digest", "digest"];
/// With one of these, a server would take a ping for a retry, and give the old answer.
const ABOUT_ONE_ATTEMPT: [&str; 3] = ["idempotency-key", "x-idempotency-key", "x-client-request-id"];

/// Where a request goes, and under which names it is booked.
pub struct Envelope {
    /// `None` where the caller sends the request some other way.
    pub url: Option<Url>,
    /// The catalogue's name for who is at that URL, perhaps with a region.
    pub(crate) host: Option<String>,
    pub(crate) headers: HeaderMap,
    pub(crate) labels: Labels,
    pub(crate) session: Option<String>,
    /// Whether pings may be sent for it.
    pub has_api_key: bool,
}

impl Envelope {
    /// `stated_host` is who the user says is behind a URL that does not tell.
    pub(crate) fn new(url: Option<Url>, stated_host: Option<&str>, headers: HeaderMap, labels: Labels) -> Self {
        let session = session(&headers);
        let host = url.as_ref().and_then(|url| Host::at_url(url.as_str())).or(stated_host.map(Into::into));
        let credentials = Credentials {
            authorization: text(&headers, "authorization"),
            api_key: text(&headers, "x-api-key"),
            betas: &list(&headers, "anthropic-beta").join(","),
        };
        Self { has_api_key: credentials.are_an_api_key(host.as_deref()), url, host, headers, labels, session }
    }

    /// For a request that another HTTP library sends. A header that is not valid could not be sent either.
    pub fn from_raw<'h>(url: &str, headers: impl Iterator<Item = (&'h [u8], &'h [u8])>, labels: Labels) -> Self {
        let parse = |(name, value)| HeaderName::from_bytes(name).ok().zip(HeaderValue::from_bytes(value).ok());
        Self::new(url.parse().ok(), None, headers.filter_map(parse).collect(), labels)
    }

    pub(crate) fn sender(self: &Arc<Self>) -> Sender {
        let mut sender = Sender::default();
        // A port tells two gateways on one machine apart.
        let host = self.url.as_ref().and_then(|url| Some((url.host_str()?, url.port())));
        sender.host =
            host.map(|(name, port)| port.map_or(name.into(), |port| format!("{name}:{port}"))).unwrap_or_default();
        // A sub-agent never waits for a person, so its pauses are learned apart.
        let kind = if is_sub_agent(&self.headers) { "sub-agent" } else { "agent" };
        sender.user = format!("{kind} {}", self.labels.get(USER_LABEL).unwrap_or_default());
        sender.has_api_key = self.has_api_key;
        sender.envelope = Some(self.clone());
        sender
    }

    /// The host's name for the books. One that the catalogue lacks goes by its domain.
    pub(crate) fn host_to_book(&self) -> Option<&str> {
        let listed = self.host.as_deref().and_then(|host| host.split('/').next());
        listed.or(self.url.as_ref().and_then(Url::host_str))
    }

    /// The request's own headers, as far as they hold for its ping.
    pub fn headers_of_ping(&self, needs_beta_header: bool) -> HeaderMap {
        let mut headers = self.headers.clone();
        ABOUT_THE_BODY.iter().chain(&ABOUT_ONE_ATTEMPT).for_each(|name| _ = headers.remove(*name));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        if needs_beta_header {
            add_beta(&mut headers);
        }
        headers
    }
}

pub(crate) fn add_beta(headers: &mut HeaderMap) {
    let mut betas = list(headers, "anthropic-beta");
    if !betas.iter().any(|beta| beta == PROVIDER_CLEARING_BETA) {
        betas.push(PROVIDER_CLEARING_BETA.into());
        HeaderValue::try_from(betas.join(",")).map(|value| headers.insert("anthropic-beta", value)).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_never_taken_for_a_key() {
        let cases: [(&[&str], bool); 8] = [
            (&["x-api-key: k"], true),
            (&["Authorization: Bearer sk-ant-api03-k"], true),
            (&["authorization: Bearer k", "x-api-key: k"], true),
            (&[], false),
            (&["authorization: Bearer sk-ant-oat01-k"], false),
            (&["x-api-key: sk-ant-oat01-k"], false),
            (&["x-api-key: k", "anthropic-beta: a, oauth-2025-04-20"], false),
            (&["authorization: Bearer eyJhbGciOi", "x-api-key: unused"], false),
        ];
        for (lines, is_key) in cases {
            let headers = lines.iter().filter_map(|line| line.split_once(": "));
            let headers = headers.map(|(name, value)| (name.as_bytes(), value.as_bytes()));
            assert_eq!(Envelope::from_raw("", headers, Labels::default()).has_api_key, is_key, "{lines:?}");
        }
    }
}

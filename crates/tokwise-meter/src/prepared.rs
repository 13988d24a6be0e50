//! A request on its way through the meter: as it came, and as it leaves.

use std::sync::Arc;

use jiff::Timestamp;
use reqwest::Url;
use tokwise::Api;
use tokwise::prune::Reason;
use tokwise::traffic::without_stream;
use tokwise::watch::{Pending, Ping};

use crate::Envelope;

/// A POST as the client sent it.
pub struct Incoming<'r> {
    /// The path of its URL.
    pub path: &'r str,
    /// Its `Content-Encoding`, or empty.
    pub encoding: &'r str,
    /// See [`is_signed`](tokwise::traffic::is_signed). Such a body is measured, and never edited.
    pub is_signed: bool,
    /// Its bytes.
    pub body: &'r [u8],
    /// Its URL, headers and labels.
    pub envelope: Arc<Envelope>,
}

/// How the meter has changed a request.
#[derive(Default)]
pub(crate) struct Edit {
    pub body: Option<Arc<Vec<u8>>>,
    pub needs_beta_header: bool,
}

/// Takes the edit as soon as it is decided, so that the request can leave while it is being remembered.
pub(crate) type Dispatch = tokio::sync::oneshot::Sender<Edit>;

/// A request that is ready to be sent.
#[non_exhaustive]
pub struct Prepared {
    /// The body to send, uncompressed, in place of the original; `None` where nothing changed.
    pub body: Option<Vec<u8>>,
    /// Whether [`tokwise::prune::PROVIDER_CLEARING_BETA`] must be in the `anthropic-beta` header.
    pub needs_beta_header: bool,
    /// Why something new was cleared, or why not. `None` for a request that passes unread.
    pub reason: Option<Reason>,
    /// What it is sent in, and booked under.
    pub envelope: Arc<Envelope>,
    /// For a ping, the last moment at which it may be sent.
    pub(crate) send_by: Option<Timestamp>,
    pub(crate) api: Api,
    pub(crate) was_edited: bool,
    pub(crate) pending: Option<Pending>,
    /// For a response that does not name it.
    pub(crate) model: Option<String>,
    /// It only fetches the answer with this id, whose cost belongs to the request that began it.
    pub(crate) fetches: Option<String>,
}

impl Prepared {
    pub(crate) fn unmeasured(api: Api, envelope: Arc<Envelope>) -> Self {
        Self {
            body: None,
            needs_beta_header: false,
            reason: None,
            envelope,
            send_by: None,
            api,
            was_edited: false,
            pending: None,
            model: None,
            fetches: None,
        }
    }

    /// Where to send it. A ping's answer is never streamed, which some hosts tell by the path.
    pub fn url(&self) -> Option<Url> {
        let mut url = self.envelope.url.clone()?;
        if self.send_by.is_some() {
            url.set_path(&without_stream(url.path()));
        }
        Some(url)
    }

    /// Whether a ping that is sent now would still find its entry.
    pub fn is_in_time(&self, now: Timestamp) -> bool {
        self.send_by.is_none_or(|latest| now <= latest)
    }

    /// For a request that fetches the answer with this id; see [`answer_asked_for`](tokwise::traffic::answer_asked_for).
    pub fn fetching(id: &str) -> Self {
        let envelope = Envelope::new(None, None, Default::default(), Default::default());
        Self { fetches: Some(id.into()), ..Self::unmeasured(Api::OpenAiResponses, envelope.into()) }
    }

    pub(crate) fn of_ping(ping: Ping) -> Option<Self> {
        let envelope = ping.sender.envelope?.downcast().ok()?;
        Some(Self {
            body: Some(ping.body),
            needs_beta_header: ping.needs_beta_header,
            send_by: Some(ping.send_by),
            was_edited: true,
            pending: Some(ping.pending),
            ..Self::unmeasured(Api::Anthropic, envelope)
        })
    }
}

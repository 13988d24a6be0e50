//! One request and its answer, apart from how they travel. The proxy and the Python transport both run this.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use tokwise::prune::Reason;
use tokwise::watch::{Outcome, Pending, Watcher};
use tokwise::{Api, Request, Usage, UsageReader};
use tokwise_ledger::{Entry, Labels, Writer};

use crate::compression;

/// The largest body, once unpacked, that is read. A larger one passes unmeasured.
pub(crate) const LARGEST_BODY: usize = 64 << 20;
/// After OpenAI's path for answers, this asks for a summary. It is billed, but never pruned.
const COMPACTION: &str = "/compact";
/// Past this many different notices, no more are told.
const MOST_NOTICES: usize = 256;

/// Something for the user to see. It never holds a key, a query string or a prompt's text.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A request was answered and booked.
    Answered(Api, &'a Outcome),
    /// A request to this model, with this many results cleared, reported no usage and was booked as unknown.
    Unreported(Api, &'a str, u64),
    /// The provider refused a request with this status.
    Refused(Api, u16),
    /// The provider could not be reached, for this reason.
    Unreachable(&'a str),
    /// Told once, however often it applies.
    Notice(&'a str),
}

type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

/// Measures and prunes requests, and books their answers. Its calls block, and it may be used from many threads.
pub struct Meter {
    watcher: Watcher,
    pub(crate) books: Option<Writer>,
    listeners: Vec<Listener>,
    told: Mutex<HashSet<String>>,
}

/// A request that is ready to be sent.
#[non_exhaustive]
pub struct Prepared {
    /// The body to send, uncompressed, in place of the original; `None` where nothing changed.
    pub body: Option<Vec<u8>>,
    /// Whether [`tokwise::prune::PROVIDER_CLEARING_BETA`] must be in the `anthropic-beta` header.
    pub needs_beta_header: bool,
    api: Api,
    pending: Option<Pending>,
    /// For a response that does not name it.
    model: Option<String>,
}

impl Prepared {
    pub(crate) fn unmeasured(api: Api) -> Self {
        Self { body: None, needs_beta_header: false, api, pending: None, model: None }
    }
}

/// A response, read as its bytes pass.
pub struct Answer {
    status: u16,
    encoding: String,
    /// Compressed bytes are kept, and unpacked only once the client has them all.
    compressed: Vec<u8>,
    reader: UsageReader,
}

impl Answer {
    /// `encoding` is its `Content-Encoding`, or empty.
    pub fn new(status: u16, encoding: &str) -> Self {
        Self { status, encoding: encoding.into(), compressed: Vec::new(), reader: UsageReader::new() }
    }

    /// Takes its next bytes, as they travel.
    pub fn feed(&mut self, bytes: &[u8]) {
        match compression::is_plain(&self.encoding) {
            _ if self.status >= 300 || self.compressed.len() + self.reader.held_bytes() > LARGEST_BODY => {}
            true => self.reader.feed(bytes),
            false => self.compressed.extend_from_slice(bytes),
        }
    }

    fn usage(mut self) -> Option<Usage> {
        if let Ok(decoder) = compression::decoder(&self.encoding, &self.compressed) {
            let (mut decoder, mut chunk) = (decoder.take(LARGEST_BODY as u64), vec![0; 1 << 14]);
            // A stream that was cut short still gives what came before the cut.
            while let Ok(length @ 1..) = decoder.read(&mut chunk) {
                self.reader.feed(&chunk[..length]);
            }
        }
        self.reader.finish().ok().flatten()
    }
}

impl Meter {
    /// Without `books`, nothing is stored.
    pub fn new(watcher: Watcher, books: Option<Writer>) -> Self {
        Self { watcher, books, listeners: Vec::new(), told: Mutex::default() }
    }

    /// Tells `listener` each event. It must not block.
    #[must_use]
    pub fn with_listener(mut self, listener: Listener) -> Self {
        self.listeners.push(listener);
        self
    }

    pub(crate) fn watcher(&self) -> &Watcher {
        &self.watcher
    }

    pub(crate) fn tell(&self, event: &Event) {
        self.listeners.iter().for_each(|listener| listener(event));
    }

    pub(crate) fn notice(&self, text: &str) {
        let mut told = self.told.lock().unwrap_or_else(PoisonError::into_inner);
        // Notices that differ only in their figures are one.
        if told.len() < MOST_NOTICES && told.insert(text.replace(|each: char| each.is_ascii_digit() || each == ',', ""))
        {
            drop(told);
            self.tell(&Event::Notice(text));
        }
    }

    /// The API that bills a request to this URL path.
    pub fn api_at(path: &str) -> Option<Api> {
        Api::at_path(path.trim_end_matches(COMPACTION)).map(|(api, _)| api)
    }

    /// Measures and prunes a request to a URL path. `None` if no answer is generated there.
    /// A body that cannot be read or counted is left as it is.
    pub fn prepare(&self, path: &str, encoding: &str, body: &[u8]) -> Option<Prepared> {
        let api = Self::api_at(path)?;
        Some(self.try_prepare(api, path, encoding, body).unwrap_or_else(|cause| {
            self.notice(&format!("a request passes unchanged and unmeasured, since {cause}"));
            Prepared::unmeasured(api)
        }))
    }

    fn try_prepare(&self, api: Api, path: &str, encoding: &str, body: &[u8]) -> Result<Prepared, String> {
        let mut unpacked = Cow::Borrowed(body);
        if !compression::is_plain(encoding) {
            let mut bytes = Vec::new();
            let read = compression::decoder(encoding, body)
                .and_then(|decoder| decoder.take(LARGEST_BODY as u64 + 1).read_to_end(&mut bytes));
            unpacked = read.map(|_| bytes.into()).map_err(|_| "it cannot be unpacked")?;
        }
        if unpacked.len() > LARGEST_BODY {
            return Err(too_large());
        }
        let mut request = Request::parse_as(&unpacked, api).map_err(|error| match error {
            tokwise::Error::Syntax { cause, .. } | tokwise::Error::Shape { cause, .. } => {
                format!("it cannot be read as {api} ({cause})")
            }
            other => other.to_string(),
        })?;
        match Api::at_path(path) {
            Some((_, Some(model))) => request.set_model(model.to_owned()),
            Some(_) => {}
            None => return Ok(Prepared { model: request.model().map(Into::into), ..Prepared::unmeasured(api) }),
        }
        // A tokenizer's own message could quote the text.
        let outgoing = self
            .watcher
            .send(&request, Timestamp::now())
            .map_err(|_| "its tokenizer failed; `tokwise count --model` shows why")?;
        match outgoing.reason {
            Reason::PrefixBound => self.notice(&format!(
                "{} binds its reasoning to the history, so no history is edited; --cache-ttl 1h and --provider-clearing serve Claude there",
                outgoing.pending.model()
            )),
            Reason::Window | Reason::StateOutOfReach => self.notice(&outgoing.reason.to_string()),
            _ => {}
        }
        outgoing.notes.iter().for_each(|note| self.notice(note));
        Ok(Prepared {
            body: outgoing.body,
            needs_beta_header: outgoing.needs_beta_header,
            pending: Some(outgoing.pending),
            ..Prepared::unmeasured(api)
        })
    }

    /// Books a request once its answer has ended, whole or not. `None` is a request that never reached the provider.
    pub fn settle(&self, prepared: Prepared, answer: Option<Answer>, labels: &Labels) -> Option<Outcome> {
        let Prepared { api, pending, model, .. } = prepared;
        let book = |entry: Entry| self.books.as_ref().map(|books| books.book(entry.labelled(labels)));
        let answer = match answer {
            Some(answer) if answer.status < 300 => answer,
            refusal => {
                pending.into_iter().for_each(|pending| self.watcher.abandon(pending));
                refusal.iter().for_each(|refusal| self.tell(&Event::Refused(api, refusal.status)));
                return None;
            }
        };
        let catalogue = self.watcher.tokwise().catalogue();
        let outcome = match (answer.usage(), pending) {
            (Some(usage), Some(pending)) => pending.settle(usage, catalogue),
            (Some(mut usage), None) => {
                usage.model = usage.model.or(model);
                Outcome::untouched(usage, catalogue, Timestamp::now())
            }
            (None, pending) => {
                book(Entry::unreported_request(api, pending.as_ref()));
                let (model, cleared) = pending.as_ref().map_or(("", 0), |sent| (sent.model(), sent.cleared_results()));
                self.tell(&Event::Unreported(api, model, cleared));
                return None;
            }
        };
        book(Entry::request(api, &outcome));
        self.tell(&Event::Answered(api, &outcome));
        Some(outcome)
    }

    /// Books what is queued. Later requests are not booked.
    pub fn finish(&self) {
        self.books.iter().for_each(Writer::finish);
    }
}

pub(crate) fn too_large() -> String {
    format!("it is larger than the limit of {} MiB", LARGEST_BODY >> 20)
}

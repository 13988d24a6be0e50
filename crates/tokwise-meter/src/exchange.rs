//! One request and its answer, apart from how they travel. The proxy and the Python transport both run this.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use rust_decimal::Decimal;
use tokwise::prune::Reason;
use tokwise::watch::{Outcome, Outgoing, Pending, Ping, Watcher};
use tokwise::{Api, Request};
use tokwise_ledger::{Entry, Labels, Writer};

use crate::unpruned::{Reasons, Unpruned, calls_for_a_notice};
use crate::{Answer, Envelope, Event, LABEL_HEADER, MissingMarks, Unreported, compression, paths};

/// The largest body, once unpacked, that is read. A larger one passes unmeasured.
pub(crate) const LARGEST_BODY: usize = 64 << 20;
/// Past this many different notices, no more are told.
const MOST_NOTICES: usize = 256;
/// Missing marks are told of once they have cost ten cents, or else at the end.
const NOTABLE_USD: Decimal = Decimal::from_parts(10, 0, 0, false, 2);
const SENT_AGAIN: &str = "the provider refused a request that we had changed, so it goes again as the client wrote it";

type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

/// Measures and prunes requests, and books their answers. Its calls block, and it may be used from many threads.
pub struct Meter {
    watcher: Watcher,
    pub(crate) books: Option<Writer>,
    listeners: Vec<Listener>,
    told: Mutex<HashSet<String>>,
    reasons: Mutex<Reasons>,
    missing_marks: Mutex<MissingMarks>,
}

/// A POST as the client sent it.
pub struct Incoming<'r> {
    /// The path of its URL.
    pub path: &'r str,
    /// Its `Content-Encoding`, or empty.
    pub encoding: &'r str,
    /// See [`is_signed`](crate::is_signed). Such a body is measured, and never edited.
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
type Dispatch = tokio::sync::oneshot::Sender<Edit>;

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
    send_by: Option<Timestamp>,
    api: Api,
    was_edited: bool,
    pending: Option<Pending>,
    /// For a response that does not name it.
    model: Option<String>,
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
        }
    }

    /// Whether a ping that is sent now would still find its entry.
    pub fn is_in_time(&self, now: Timestamp) -> bool {
        self.send_by.is_none_or(|latest| now <= latest)
    }

    fn of_ping(ping: Ping) -> Option<Self> {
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

/// How a request has ended, unless it was simply refused or never sent.
pub enum Settled {
    /// The provider reported its usage.
    Answered(Box<Outcome>),
    /// It did not.
    Unreported(Unreported),
    /// It was refused, perhaps for something that we added. Prepare it and send it once more, and it goes without.
    SendAgain,
}

impl Meter {
    /// Without `books`, nothing is stored.
    pub fn new(watcher: Watcher, books: Option<Writer>) -> Self {
        Self {
            watcher,
            books,
            listeners: Vec::new(),
            told: Mutex::default(),
            reasons: Mutex::default(),
            missing_marks: Mutex::default(),
        }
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

    /// `labels`, with those that a request states in [`LABEL_HEADER`] on top.
    pub fn labels_with(&self, labels: &Labels, stated: &str) -> Labels {
        let mut all = labels.clone();
        for label in stated.split(',').filter(|label| !label.trim().is_empty()) {
            if let Err(cause) = all.add(label) {
                self.notice(&format!("a label in {LABEL_HEADER} is ignored: {cause}"));
            }
        }
        all
    }

    /// Notes a POST to a path that has no [`metered_api`](crate::metered_api), in case it calls a model all the same.
    pub fn let_pass(&self, path: &str) {
        if let Some(kind) = paths::unmetered_call(path) {
            self.notice(&format!("calls to {kind} pass unmetered, so their cost is not in the ledger"));
            self.tell(&Event::Unmetered);
        }
    }

    /// Measures and prunes a request that came at this time. A body that cannot be read or counted is left as it is.
    pub fn prepare(&self, api: Api, incoming: &Incoming, at: Timestamp) -> Prepared {
        self.prepare_and_dispatch(api, incoming, at, None)
    }

    /// The edited body goes to `dispatch`, and not into the result. For a request that is signed or cannot be read,
    /// `dispatch` is dropped unused.
    pub(crate) fn prepare_and_dispatch(
        &self,
        api: Api,
        incoming: &Incoming,
        at: Timestamp,
        dispatch: Option<Dispatch>,
    ) -> Prepared {
        self.try_prepare(api, incoming, at, dispatch).unwrap_or_else(|cause| {
            self.pass_unchanged(&cause);
            Prepared::unmeasured(api, incoming.envelope.clone())
        })
    }

    fn try_prepare(
        &self,
        api: Api,
        incoming: &Incoming,
        at: Timestamp,
        dispatch: Option<Dispatch>,
    ) -> Result<Prepared, String> {
        let &Incoming { path, encoding, is_signed, body, ref envelope } = incoming;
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
        let mut request = parse(&unpacked, Some(api))?;
        match Api::at_path(path) {
            Some((_, Some(model))) => request.set_model(model.to_owned()),
            Some(_) => {}
            None => {
                let model = request.model().map(Into::into);
                return Ok(Prepared { model, ..Prepared::unmeasured(api, envelope.clone()) });
            }
        }
        if is_signed && self.watcher.edits() {
            return self.prepared(self.watcher.send_unedited(&request, at), api, unpacked.len(), envelope);
        }
        let mut was_edited = false;
        let outgoing = self.watcher.decide(&envelope.sender(), &request, at).map(|mut decided| {
            was_edited = decided.body.is_some();
            if let Some(dispatch) = dispatch {
                drop(dispatch.send(Edit { body: decided.body.take(), needs_beta_header: decided.needs_beta_header }));
            }
            decided.remember()
        });
        Ok(Prepared { was_edited, ..self.prepared(outgoing, api, unpacked.len(), envelope)? })
    }

    /// For a caller who has only a body, and keeps the time. `model` is for an API that names it in the path.
    /// `None` for a body that cannot be read, which should be sent as it is.
    pub fn prepare_body(
        &self,
        body: &[u8],
        model: Option<&str>,
        envelope: Envelope,
        at: Timestamp,
    ) -> Option<Prepared> {
        let envelope = Arc::new(envelope);
        let prepared = parse(body, None).and_then(|mut request| {
            model.into_iter().for_each(|model| request.set_model(model));
            let outgoing = self.watcher.send_from(&envelope.sender(), &request, at);
            self.prepared(outgoing, request.api(), body.len(), &envelope)
        });
        prepared.inspect_err(|cause| self.pass_unchanged(cause)).ok()
    }

    pub(crate) fn pass_unchanged(&self, cause: &str) {
        self.notice(&format!("a request passes unchanged and unmeasured, since {cause}"));
    }

    fn prepared(
        &self,
        outgoing: tokwise::Result<Outgoing>,
        api: Api,
        bytes: usize,
        envelope: &Arc<Envelope>,
    ) -> Result<Prepared, String> {
        // A tokenizer's own message could quote the text.
        let outgoing = outgoing.map_err(|_| "its tokenizer failed; `tokwise count --model` shows why")?;
        self.tell_reason(&outgoing, bytes);
        outgoing.notes.iter().for_each(|note| self.notice(note));
        self.tell_watchers_notices();
        Ok(Prepared {
            was_edited: outgoing.body.is_some(),
            body: outgoing.body,
            needs_beta_header: outgoing.needs_beta_header,
            reason: Some(outgoing.reason),
            pending: Some(outgoing.pending),
            ..Prepared::unmeasured(api, envelope.clone())
        })
    }

    /// When [`pings`](Self::pings) should next be called.
    pub fn next_ping_at(&self) -> Option<Timestamp> {
        self.watcher.next_ping_at()
    }

    /// The pings to send at once. Each is settled as a request is.
    pub fn pings(&self, at: Timestamp) -> Vec<Prepared> {
        let pings = self.watcher.pings(at);
        self.tell_watchers_notices();
        pings.into_iter().filter_map(Prepared::of_ping).collect()
    }

    fn tell_watchers_notices(&self) {
        self.watcher.take_notices().iter().for_each(|notice| self.tell(&Event::Notice(notice)));
    }

    /// `bytes` is the size of the request's body.
    fn tell_reason(&self, outgoing: &Outgoing, bytes: usize) {
        let reason = outgoing.reason;
        if calls_for_a_notice(reason) {
            self.notice(&reason.to_string());
        }
        if reason == Reason::Off {
            return;
        }
        if outgoing.pending.cleared_results() > 0 || reason == Reason::ProviderClears {
            return self.reasons().note_clearing();
        }
        let request = Unpruned { reason, model: outgoing.pending.model().into() };
        let is_news = self.reasons().note(&request, bytes);
        if is_news {
            self.tell(&Event::Unpruned(&request));
        }
    }

    fn reasons(&self) -> MutexGuard<'_, Reasons> {
        self.reasons.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Books a request once its answer has ended, whole or not. `None` is a request that never reached the provider.
    pub fn settle(&self, prepared: Prepared, answer: Option<Answer>, at: Timestamp) -> Option<Settled> {
        let settled = match answer {
            Some(answer) if !answer.is_refusal() => Some(self.book(prepared, answer, at)),
            Some(refusal) => self.refuse(prepared, refusal.status),
            None => {
                prepared.pending.into_iter().for_each(|pending| self.watcher.abandon(pending));
                None
            }
        };
        self.tell_watchers_notices();
        settled
    }

    fn refuse(&self, prepared: Prepared, status: u16) -> Option<Settled> {
        let may_be_our_fault = prepared.pending.as_ref().is_some_and(|pending| pending.may_have_caused(status));
        prepared.pending.into_iter().for_each(|pending| self.watcher.refuse(pending, status));
        if may_be_our_fault {
            self.notice(SENT_AGAIN);
        } else if prepared.send_by.is_some() {
            self.notice(&format!("the provider answered a ping with {status}, so that conversation gets no more"));
        } else {
            self.tell(&Event::Refused(prepared.api, status));
        }
        may_be_our_fault.then_some(Settled::SendAgain)
    }

    fn book(&self, prepared: Prepared, answer: Answer, at: Timestamp) -> Settled {
        let Prepared { api, pending, model, was_edited, envelope, .. } = prepared;
        let book = |entry: Entry| {
            let session = envelope.session.as_deref().unwrap_or_default();
            self.books
                .as_ref()
                .inspect(|books| books.book(entry.at(at).labelled(&envelope.labels).in_session(session)));
        };
        let catalogue = self.watcher.tokwise().catalogue();
        let has_begun = answer.has_begun;
        let outcome = match (answer.usage(), pending) {
            (Some(usage), Some(pending)) => pending.settle(usage, catalogue),
            (Some(mut usage), None) => {
                usage.model = usage.model.or(model);
                Outcome::untouched(usage, catalogue, at)
            }
            (None, pending) => {
                let sent = pending.as_ref();
                book(Entry::unreported_request(api, sent));
                let worst_case_usd = sent.and_then(Pending::expected_loss);
                let unreported = Unreported {
                    api,
                    model: sent.map(|sent| sent.model().into()).or(model).unwrap_or_default(),
                    conversation: sent.map(Pending::conversation).unwrap_or_default(),
                    is_worst_case: was_edited || worst_case_usd.is_some(),
                    cleared_results: sent.map_or(0, Pending::cleared_results),
                    worst_case_usd,
                    worst_case_by_remedy: sent.map(Pending::expected_loss_by_remedy).unwrap_or_default(),
                    is_ping: sent.is_some_and(Pending::is_ping),
                };
                // An answer that never began, as when we are told to end, is no fault of the provider's.
                if let Some(pending) = pending.filter(|_| has_begun) {
                    pending.settle_unreported();
                }
                self.tell(&Event::Unreported(&unreported));
                return Settled::Unreported(unreported);
            }
        };
        book(Entry::request(api, &outcome));
        self.tell(&Event::Answered(api, &outcome));
        outcome.marks_would_save_usd.inspect(|&saving| self.note_missing_marks(saving));
        Settled::Answered(outcome.into())
    }

    fn note_missing_marks(&self, saving_usd: Decimal) {
        let mut missing = self.missing_marks.lock().unwrap_or_else(PoisonError::into_inner);
        missing.requests += 1;
        missing.saving_usd += saving_usd;
        if !missing.was_told && missing.saving_usd >= NOTABLE_USD {
            self.tell(&Event::MissingMarks(*missing));
            missing.was_told = true;
        }
    }

    /// Ends the pings, and books what is queued. Later requests are not booked.
    pub fn finish(&self, at: Timestamp) {
        self.watcher.finish(at);
        self.books.iter().for_each(Writer::finish);
        let verdict = self.reasons().take_verdict();
        verdict.inspect(|request| self.tell(&Event::NeverPruned(request)));
        let missing = std::mem::take(&mut *self.missing_marks.lock().unwrap_or_else(PoisonError::into_inner));
        if missing.saving_usd > Decimal::ZERO {
            self.tell(&Event::MissingMarks(missing));
        }
    }
}

/// The error completes "a request passes unchanged, since …". It names no place, which could quote the text.
fn parse(body: &[u8], api: Option<Api>) -> Result<Request<'_>, String> {
    let expected = api.map_or("a request".into(), |api| api.to_string());
    Request::parse_as(body, api).map_err(|error| match error {
        tokwise::Error::Syntax { cause, .. } | tokwise::Error::Shape { cause, .. } => {
            format!("it cannot be read as {expected} ({cause})")
        }
        tokwise::Error::Tokenizer { .. } | tokwise::Error::Catalogue(_) | tokwise::Error::Stored(_) => {
            error.to_string()
        }
        _ => format!("it cannot be read as {expected}"),
    })
}

pub(crate) fn too_large() -> String {
    format!("it is larger than the limit of {} MiB", LARGEST_BODY >> 20)
}

//! One request and its answer, apart from how they travel. The proxy and the Python transport both run this.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use tokwise::budget::Spending;
use tokwise::prune::Reason;
use tokwise::traffic::{self, LABEL_HEADER, address};
use tokwise::watch::{Outgoing, Watcher};
use tokwise::{Api, Endpoint, Request};
use tokwise_ledger::{Labels, Writer};

use crate::background::Background;
use crate::prepared::{Dispatch, Edit};
use crate::unpruned::{Reasons, Unpruned, calls_for_a_notice};
use crate::{Allowance, Envelope, Event, Incoming, MissingMarks, Prepared, compression};

/// The largest body, once unpacked, that is read. A larger one passes unmeasured.
pub(crate) const LARGEST_BODY: usize = 64 << 20;
/// Past this many different notices, no more are told.
const MOST_NOTICES: usize = 256;

type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

/// Measures and prunes requests, and books their answers. Its calls block, and it may be used from many threads.
pub struct Meter {
    pub(crate) watcher: Watcher,
    pub(crate) books: Option<Writer>,
    pub(crate) allowance: Option<Arc<Allowance>>,
    listeners: Vec<Listener>,
    told: Mutex<HashSet<String>>,
    reasons: Mutex<Reasons>,
    pub(crate) missing_marks: Mutex<MissingMarks>,
    pub(crate) background: Mutex<Background>,
}

impl Meter {
    /// Without `books`, nothing is stored.
    pub fn new(watcher: Watcher, books: Option<Writer>) -> Self {
        Self {
            watcher,
            books,
            allowance: None,
            listeners: Vec::new(),
            told: Mutex::default(),
            reasons: Mutex::default(),
            missing_marks: Mutex::default(),
            background: Mutex::default(),
        }
    }

    /// Counts its requests against these budgets. Ask [`admit`](Self::admit) before each.
    #[must_use]
    pub fn with_allowance(self, allowance: Option<Arc<Allowance>>) -> Self {
        Self { allowance, ..self }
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

    /// Notes a POST to a path that has no [`metered_api`](traffic::metered_api), in case it calls a model all the same.
    pub fn let_pass(&self, path: &str, labels: &Labels) {
        if let Some(kind) = traffic::unmetered_call(path) {
            self.notice(&format!("calls to {kind} pass unmetered, so their cost is not in the ledger"));
            self.tell(&Event::Unmetered);
            self.spend(labels, Spending::of_unmetered(), Timestamp::now());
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
            Prepared { model: traffic::model_in(incoming.path), ..Prepared::unmeasured(api, incoming.envelope.clone()) }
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
        let endpoint = Endpoint::at(path);
        let mut request = parse(&unpacked, endpoint.map_or(Some(api), |endpoint| endpoint.api))?;
        let api = request.api();
        address(&mut request, path, envelope.host.as_deref());
        if endpoint.is_none() {
            let model = request.model().map(Into::into);
            return Ok(Prepared { model, ..Prepared::unmeasured(api, envelope.clone()) });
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
            address(&mut request, envelope.url.as_ref().map_or("", |url| url.path()), envelope.host.as_deref());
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
        let outgoing = outgoing.map_err(|_| "its tokenizer failed; counting a text for that model shows why")?;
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
        let is_within_budget = |ping: &Prepared| self.check_budgets(&ping.envelope.labels, at).is_ok();
        let (allowed, others): (Vec<_>, _) =
            pings.into_iter().filter_map(Prepared::of_ping).partition(is_within_budget);
        others.into_iter().for_each(|ping| _ = self.settle(ping, None, at));
        allowed
    }

    pub(crate) fn tell_watchers_notices(&self) {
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

    pub(crate) fn reasons(&self) -> MutexGuard<'_, Reasons> {
        self.reasons.lock().unwrap_or_else(PoisonError::into_inner)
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

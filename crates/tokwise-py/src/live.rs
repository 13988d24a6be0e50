//! The proxy's own meter, for the HTTP transport and the watcher. Moments are seconds since 1970, and `None` is now.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use jiff::Timestamp;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use serde_json::Value;
use tokwise::bindings::{Settings, answered_fields, note_reason, unreported_fields};
use tokwise::budget::{Budget, OverBudget};
use tokwise::prune::{PROVIDER_CLEARING_BETA, Reason};
use tokwise::watch::Watcher;
use tokwise::{Api, Tokwise, keep, prune, traffic};
use tokwise_ledger::{Labels, Ledger, Writer};
use tokwise_meter::{Allowance, Answer, Envelope, Event, Incoming, Prepared, Settled, Unpruned};

use crate::books;
use crate::convert::{BudgetError, moment, options, plain, wrong};
use crate::engine::{Engine, hint};

/// A name and a value.
type Header = (Vec<u8>, Vec<u8>);

#[pyclass(frozen, module = "tokwise._native")]
pub struct Meter {
    /// Shared only so that a forked child can leak it.
    meter: Arc<tokwise_meter::Meter>,
    process: u32,
    labels: Labels,
    /// Gathered here, since other threads must not wait for the GIL to tell them.
    notices: Arc<Mutex<Vec<String>>>,
}

/// What a meter is made from. It has been checked, and nothing has been opened.
#[pyclass(frozen, module = "tokwise._native")]
pub struct Setup {
    tokwise: Tokwise,
    options: prune::Options,
    keeping: keep::Options,
    ledger: Option<OsString>,
    labels: Labels,
    budgets: Vec<Budget>,
    /// It outlives a meter, so that closing a transport and using it again does not refill its budgets.
    allowance: Option<Arc<Allowance>>,
    process: u32,
}

/// One request or ping that is under way.
#[pyclass(module = "tokwise._native")]
pub struct Exchange {
    prepared: Mutex<Option<Prepared>>,
    answer: Option<Answer>,
    /// With these it books itself, where the caller drops a response without closing it.
    meter: Weak<tokwise_meter::Meter>,
    process: u32,
    /// The caller's own time, at which it is booked.
    at: Option<Timestamp>,
    #[pyo3(get)]
    body: Option<Vec<u8>>,
    #[pyo3(get)]
    beta: Option<&'static str>,
    /// Once it is settled: it was refused, perhaps for something that we added, and would go without next time.
    #[pyo3(get)]
    should_be_sent_again: bool,
}

#[pymethods]
impl Setup {
    /// An empty `ledger` is the usual one.
    #[new]
    #[pyo3(signature = (engine, settings, *, keeps_cache, risk_usd, ledger, labels, budgets))]
    fn new(
        engine: &Engine,
        settings: &[u8],
        keeps_cache: bool,
        risk_usd: Option<f64>,
        ledger: Option<OsString>,
        labels: Vec<String>,
        budgets: Vec<String>,
    ) -> PyResult<Self> {
        let mut keeping = if keeps_cache { keep::Options::auto() } else { keep::Options::off() };
        keeping.risk_usd = risk_usd.unwrap_or(keeping.risk_usd);
        let mut all = Labels::default();
        labels.iter().try_for_each(|label| all.add(label)).map_err(|cause| wrong("labels", cause))?;
        let budgets: Result<Vec<Budget>, _> = budgets.iter().map(|budget| budget.parse()).collect();
        let budgets = budgets.map_err(|cause| wrong("budget", cause))?;
        let setup = Self {
            tokwise: engine.tokwise.clone(),
            options: options::<Settings>(settings)?.into_options(),
            keeping,
            ledger,
            labels: all,
            allowance: Allowance::of(budgets.clone()),
            budgets,
            process: std::process::id(),
        };
        setup.ledger().map(|_| setup)
    }
}

impl Setup {
    fn ledger(&self) -> PyResult<Option<Ledger>> {
        self.ledger.as_deref().map(books::open).transpose()
    }

    /// A forked child gets one of its own, or it would take its siblings' entries for counted already.
    fn allowance(&self) -> Option<Arc<Allowance>> {
        if self.process == std::process::id() { self.allowance.clone() } else { Allowance::of(self.budgets.clone()) }
    }
}

/// The status, the headers and the body with which a call to this path is refused for its budget.
#[pyfunction]
pub fn refusal(path: &str, message: String) -> (u16, Vec<(&'static str, &'static str)>, String) {
    let body = OverBudget(message).body(traffic::api_of_call(path).unwrap_or(Api::OpenAiChat));
    (OverBudget::STATUS, OverBudget::HEADERS.into(), body)
}

#[pymethods]
impl Meter {
    #[new]
    fn new(setup: &Setup) -> PyResult<Self> {
        let ledger = setup.ledger()?;
        let notices = Arc::new(Mutex::new(Vec::new()));
        let gathered = notices.clone();
        let note = move |text: &str| gathered.lock().unwrap_or_else(PoisonError::into_inner).push(text.to_owned());

        let watcher = Watcher::new(setup.tokwise.clone(), setup.options.clone()).with_keeping(setup.keeping.clone());
        let watcher = ledger.iter().fold(watcher, |watcher, ledger| watcher.with_store(Arc::new(ledger.clone())));
        let meter = tokwise_meter::Meter::new(watcher, ledger.map(|ledger| Writer::start(ledger, None, note.clone())));
        let listener = move |event: &Event| warning(event).iter().for_each(|text| note(text));
        let meter = meter.with_allowance(setup.allowance()).with_listener(Arc::new(listener)).into();
        Ok(Self { meter, process: std::process::id(), labels: setup.labels.clone(), notices })
    }

    #[staticmethod]
    fn reads(path: &str) -> bool {
        traffic::metered_api(path).is_some()
    }

    /// Whether a request to this path may fetch an answer that ran in the background.
    #[staticmethod]
    fn may_fetch(path: &str) -> bool {
        traffic::answer_asked_for(path).is_some()
    }

    fn fetch(&self, path: &str) -> Option<Exchange> {
        traffic::answer_asked_for(path).map(|id| self.exchange(Prepared::fetching(id), None))
    }

    #[staticmethod]
    fn is_signed(authorization: &str, signature_input: &str, query: &str) -> bool {
        traffic::is_signed(authorization, signature_input, query)
    }

    /// Raises where a POST to this path calls a model, and a budget is spent. `None` is the path of any such call.
    fn admit(&self, py: Python, path: Option<&str>, labels: &str, at: Option<f64>) -> PyResult<()> {
        if path.is_some_and(|path| traffic::api_of_call(path).is_none()) {
            return Ok(());
        }
        let labels = self.meter.labels_with(&self.labels, labels);
        let at = moment(at)?;
        py.detach(|| self.meter.admit(&labels, at)).map_err(|refusal| BudgetError::new_err(refusal.to_string()))
    }

    fn let_pass(&self, path: &str, labels: &str) {
        self.meter.let_pass(path, &self.meter.labels_with(&self.labels, labels));
    }

    /// `labels` is the value of the request's label header, and `headers` are all of its names and values.
    #[pyo3(signature = (body, *, url, path, encoding, is_signed, can_ping, labels, headers))]
    #[expect(clippy::too_many_arguments, reason = "Python passes them by keyword")]
    fn prepare(
        &self,
        py: Python,
        body: &[u8],
        url: &str,
        path: &str,
        encoding: &str,
        is_signed: bool,
        can_ping: bool,
        labels: &str,
        headers: Vec<(PyBackedBytes, PyBackedBytes)>,
    ) -> Option<Exchange> {
        let api = traffic::metered_api(path)?;
        let headers = headers.iter().map(|(name, value)| (&**name, &**value));
        let mut envelope = Envelope::from_raw(url, headers, self.meter.labels_with(&self.labels, labels));
        envelope.has_api_key &= can_ping;
        let incoming = Incoming { path, encoding, is_signed, body, envelope: envelope.into() };
        Some(self.exchange(py.detach(|| self.meter.prepare(api, &incoming, Timestamp::now())), None))
    }

    /// `None` for a body that cannot be read.
    #[pyo3(signature = (body, *, model, url, has_api_key, at))]
    fn prepare_body(
        &self,
        py: Python,
        body: &[u8],
        model: Option<&str>,
        url: &str,
        has_api_key: bool,
        at: f64,
    ) -> PyResult<Option<Exchange>> {
        let at = moment(Some(at))?;
        let mut envelope = Envelope::from_raw(url, std::iter::empty(), self.labels.clone());
        envelope.has_api_key = has_api_key;
        let prepared = py.detach(|| self.meter.prepare_body(body, model, envelope, at));
        Ok(prepared.map(|prepared| self.exchange(prepared, Some(at))))
    }

    /// In microseconds, which a float cannot hold exactly.
    fn next_ping_at(&self, py: Python) -> Option<i64> {
        py.detach(|| self.meter.next_ping_at()).map(|at| (at.as_nanosecond() + 999).div_euclid(1_000) as i64)
    }

    fn pings(&self, py: Python, at: Option<f64>) -> PyResult<Vec<Exchange>> {
        let now = moment(at)?;
        let pings = py.detach(|| self.meter.pings(now));
        Ok(pings.into_iter().map(|ping| self.exchange(ping, at.map(|_| now))).collect())
    }

    /// Books the exchange, and returns the fields of its outcome. A second call does nothing.
    fn settle<'py>(&self, py: Python<'py>, exchange: &mut Exchange) -> PyResult<Bound<'py, PyAny>> {
        let reason = exchange.read(|prepared| prepared.reason);
        let mut fields = py.detach(|| exchange.settle(&self.meter)).and_then(outcome_fields);
        if let Some(fields) = &mut fields {
            note_reason(fields, reason, live_hint);
        }
        plain(py, &fields)
    }

    fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.notices.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn finish(&self, py: Python, at: Option<f64>) -> PyResult<()> {
        let at = moment(at)?;
        if self.process == std::process::id() {
            py.detach(|| self.meter.finish(at));
        }
        Ok(())
    }
}

impl Meter {
    fn exchange(&self, mut prepared: Prepared, at: Option<Timestamp>) -> Exchange {
        Exchange {
            body: prepared.body.take(),
            beta: prepared.needs_beta_header.then_some(PROVIDER_CLEARING_BETA),
            prepared: Mutex::new(Some(prepared)),
            answer: None,
            meter: Arc::downgrade(&self.meter),
            process: self.process,
            at,
            should_be_sent_again: false,
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        // Its threads and connections are the parent's.
        if self.process != std::process::id() {
            std::mem::forget(self.meter.clone());
        }
    }
}

/// What the log says of an event, if anything. A passing reason is in each outcome instead.
fn warning(event: &Event) -> Option<String> {
    let why = |request: &Unpruned| request.explain(live_hint(request.reason));
    match event {
        Event::Notice(text) | Event::Budget(text) => Some((*text).into()),
        Event::Unpruned(request) if request.is_lasting() => Some(format!("nothing will be cleared: {}", why(request))),
        Event::NeverPruned(request) if !request.was_warned_of() => {
            Some(format!("nothing was cleared: {}", why(request)))
        }
        Event::MissingMarks(missing) if !missing.was_told => {
            let saving = missing.saving_usd.round_sf(3).unwrap_or(missing.saving_usd);
            Some(format!("cache marks would have saved about ${saving} so far; cache='auto' adds them"))
        }
        _ => None,
    }
}

/// A transport sees the provider's reports, and must not risk its 400, so some hints differ from a pruner's.
fn live_hint(reason: Reason) -> Option<&'static str> {
    match reason {
        Reason::PrefixBound => Some("policy='auto' with provider_clearing=True has Claude's server clear instead"),
        Reason::NoMargin => Some("risk and risk_usd widen that"),
        Reason::CacheIsWarm => Some("risk widens that"),
        _ => hint(reason),
    }
}

fn outcome_fields(settled: Settled) -> Option<Value> {
    match settled {
        Settled::Answered(outcome) => Some(answered_fields(&outcome)),
        Settled::Unreported(request) => Some(unreported_fields(&request)),
        Settled::SendAgain => None,
    }
}

impl Exchange {
    fn settle(&mut self, meter: &tokwise_meter::Meter) -> Option<Settled> {
        let prepared = self.prepared.get_mut().ok()?.take()?;
        let settled = meter.settle(prepared, self.answer.take(), self.at.unwrap_or_else(Timestamp::now));
        self.should_be_sent_again = matches!(settled, Some(Settled::SendAgain));
        settled
    }

    /// `None` once it is settled.
    fn read<T>(&self, read: impl FnOnce(&Prepared) -> Option<T>) -> Option<T> {
        self.prepared.lock().ok()?.as_ref().and_then(read)
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if let Some(meter) = self.meter.upgrade().filter(|_| self.process == std::process::id()) {
            self.settle(&meter);
        }
    }
}

#[pymethods]
impl Exchange {
    /// The URL and the headers of a ping; `None` if it would now come late.
    fn address_of_ping(&self) -> Option<(String, Vec<Header>)> {
        self.read(|ping| {
            let url = ping.url().filter(|_| ping.is_in_time(Timestamp::now()))?;
            let headers = ping.envelope.headers_of_ping(ping.needs_beta_header);
            let headers = headers.iter().map(|(name, value)| (name.as_str().into(), value.as_bytes().into()));
            Some((url.as_str().into(), headers.collect()))
        })
    }

    #[getter]
    fn url(&self) -> Option<String> {
        self.read(|prepared| prepared.url().map(Into::into))
    }

    fn note_not_sent(&mut self) {
        self.answer = None;
    }

    /// Notes that the provider may have the request, and so may bill it, though no answer has begun.
    fn await_answer(&mut self) {
        self.answer.get_or_insert_with(Answer::awaited);
    }

    fn begin(&mut self, status: u16, encoding: &str) {
        self.answer = Some(Answer::new(status, encoding));
    }

    fn feed(&mut self, chunk: &[u8]) {
        self.answer.iter_mut().for_each(|answer| answer.feed(chunk));
    }
}

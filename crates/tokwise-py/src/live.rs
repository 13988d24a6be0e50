//! The proxy's own meter, for the HTTP transport.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tokwise::prune::PROVIDER_CLEARING_BETA;
use tokwise::watch::Watcher;
use tokwise_ledger::{Labels, Ledger, Writer};
use tokwise_meter::{Answer, Event, Prepared};

use crate::convert::{InputError, plain};
use crate::engine::{Engine, Policy};

#[pyclass(frozen, module = "tokwise._native")]
pub struct Meter {
    /// Shared only so that a forked child can leak it.
    meter: Arc<tokwise_meter::Meter>,
    process: u32,
    labels: Labels,
    /// Gathered here, since other threads must not wait for the GIL to tell them.
    notices: Arc<Mutex<Vec<String>>>,
}

/// One request that is under way.
#[pyclass(module = "tokwise._native")]
pub struct Exchange {
    prepared: Mutex<Option<Prepared>>,
    answer: Option<Answer>,
    #[pyo3(get)]
    body: Option<Vec<u8>>,
    #[pyo3(get)]
    beta: Option<&'static str>,
}

#[pymethods]
impl Meter {
    /// An empty `ledger` is the usual one.
    #[new]
    fn new(engine: &Engine, policy: &Policy, ledger: Option<OsString>, labels: Vec<String>) -> PyResult<Self> {
        let ((ledger, labels), notices) = (books(ledger, &labels)?, Arc::new(Mutex::new(Vec::new())));
        let gathered = notices.clone();
        let note = move |text: &str| gathered.lock().unwrap_or_else(PoisonError::into_inner).push(text.to_owned());

        let watcher = ledger.iter().fold(Watcher::new(engine.tokwise.clone(), policy.0.clone()), |watcher, ledger| {
            watcher.with_store(Arc::new(ledger.clone()))
        });
        let meter = tokwise_meter::Meter::new(watcher, ledger.map(|ledger| Writer::start(ledger, None, note.clone())));
        let listener = move |event: &Event| {
            if let Event::Notice(text) = event {
                note(text)
            }
        };
        Ok(Self { meter: meter.with_listener(Arc::new(listener)).into(), process: std::process::id(), labels, notices })
    }

    /// Raises what the constructor would, and opens nothing.
    #[staticmethod]
    fn check(ledger: Option<OsString>, labels: Vec<String>) -> PyResult<()> {
        books(ledger, &labels).map(drop)
    }

    #[staticmethod]
    fn reads(path: &str) -> bool {
        tokwise_meter::Meter::api_at(path).is_some()
    }

    fn prepare(&self, py: Python, path: &str, encoding: &str, body: &[u8]) -> Option<Exchange> {
        let mut prepared = py.detach(|| self.meter.prepare(path, encoding, body))?;
        let beta = prepared.needs_beta_header.then_some(PROVIDER_CLEARING_BETA);
        Some(Exchange { body: prepared.body.take(), beta, prepared: Mutex::new(Some(prepared)), answer: None })
    }

    /// Books the exchange; a second call does nothing.
    fn settle<'py>(&self, py: Python<'py>, exchange: &mut Exchange) -> PyResult<Bound<'py, PyAny>> {
        let (prepared, answer) = (exchange.prepared.get_mut().ok().and_then(Option::take), exchange.answer.take());
        plain(py, &py.detach(|| self.meter.settle(prepared?, answer, &self.labels)))
    }

    fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.notices.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn finish(&self, py: Python) {
        if self.process == std::process::id() {
            py.detach(|| self.meter.finish());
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

fn books(ledger: Option<OsString>, labels: &[String]) -> PyResult<(Option<Ledger>, Labels)> {
    let mut all = Labels::default();
    labels.iter().try_for_each(|label| all.add(label)).map_err(PyValueError::new_err)?;
    let ledger = ledger.map(|name| if name.is_empty() { Ledger::usual() } else { Ledger::at(name) });
    Ok((ledger.transpose().map_err(|error| InputError::new_err(error.to_string()))?, all))
}

#[pymethods]
impl Exchange {
    fn begin(&mut self, status: u16, encoding: &str) {
        self.answer = Some(Answer::new(status, encoding));
    }

    fn feed(&mut self, chunk: &[u8]) {
        self.answer.iter_mut().for_each(|answer| answer.feed(chunk));
    }
}

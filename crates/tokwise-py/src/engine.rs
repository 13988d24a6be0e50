//! Counting, the gauge, pruning, fitting, usage and the catalogue. `reading` and `settings` are options as JSON.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyString;
use serde_json::json;
use tokwise::bindings::{self, Reading, Settings};
use tokwise::prune::{Item, Kind, Options, Reason, State};
use tokwise::results::{Listing, Priced, PruneReport, Served, UsageLine, with_hint};
use tokwise::{Image, Tokenizer, Tokwise, UsageReading, fit, pieces};
use tokwise_cli::setup::{CatalogueFile, load_tokenizer, today};

use crate::convert::{InputError, moment, options, plain, raise, raise_about, stored, wrong};
use crate::dump::Body;
use crate::reports;

/// A Python function from a text to its number of tokens.
struct Callable(Py<PyAny>, String);

impl Tokenizer for Callable {
    fn name(&self) -> &str {
        &self.1
    }

    fn count(&self, text: &str) -> Result<u64, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Python::attach(|py| self.0.call1(py, (text,))?.extract(py))?)
    }
}

#[pyclass(frozen, module = "tokwise._native")]
pub struct Engine {
    pub tokwise: Tokwise,
}

/// The content of an item that a policy plans for.
#[derive(FromPyObject)]
enum Size {
    Text(PyBackedStr),
    Tokens(u64),
}

fn item<'a>(kind: &str, size: &'a Size) -> PyResult<Item<'a>> {
    let kind = match kind {
        "preamble" => Kind::Preamble,
        "user" => Kind::UserTurn,
        "answer" => Kind::Answer,
        "call" => Kind::Call,
        "result" => Kind::Result,
        "kept-result" => Kind::KeptResult,
        "other" => Kind::Other,
        _ => return Err(wrong("items", "a kind is preamble, user, answer, call, result, kept-result or other")),
    };
    Ok(match size {
        Size::Text(text) => Item::text(kind, text),
        Size::Tokens(tokens) => Item::sized(kind, *tokens),
    })
}

fn read_state(json: Option<&str>) -> PyResult<Option<State>> {
    json.map(bindings::read_state).transpose().map_err(|error| stored(format!("state: {error}")))
}

fn policy(settings: &[u8], at: Option<f64>) -> PyResult<Options> {
    let mut policy = options::<Settings>(settings)?.into_options();
    policy.at = moment(at)?;
    Ok(policy)
}

/// The keywords that bear on a reason for clearing nothing.
pub fn hint(reason: Reason) -> Option<&'static str> {
    match reason {
        Reason::PrefixBound => {
            Some("policy='auto' with provider_clearing=True (Anthropic) or unbound=True changes that")
        }
        Reason::TooFewTurns { .. } => Some("min_turns changes that"),
        Reason::NothingToClear => Some("protect, keep_requests and keep_tools change that"),
        Reason::BelowMinimum { .. } => Some("minimum changes that"),
        Reason::CacheIsWarm => Some("risk widens that, and uncached=True says that there is no cache"),
        _ => None,
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python, tokenizer: Option<Bound<PyAny>>, models: Option<PathBuf>) -> PyResult<Self> {
        let tokwise = CatalogueFile { models }.load().map_err(|error| InputError::new_err(format!("{error:#}")))?;
        let chosen = match tokenizer {
            Some(function) if function.is_callable() => {
                let name = function.getattr("__name__").and_then(|name| name.extract()).unwrap_or("custom".into());
                Some(Arc::new(Callable(function.unbind(), name)) as _)
            }
            Some(name) => {
                let name = name.extract::<PathBuf>()?.to_string_lossy().into_owned();
                Some(py.detach(|| load_tokenizer(&name, "".as_ref())).map_err(raise)?)
            }
            None => None,
        };
        Ok(Self { tokwise: chosen.into_iter().fold(tokwise, Tokwise::with_tokenizer) })
    }

    fn count(&self, py: Python, text: &Bound<PyString>, model: Option<&str>) -> PyResult<(u64, String, bool)> {
        let text = text.to_string_lossy();
        let (tokenizer, is_estimate) = self.tokwise.tokenizer_for_text(model).map_err(raise)?;
        let tokens = py
            .detach(|| tokenizer.count(&text))
            .map_err(|cause| raise(tokwise::Error::tokenizer(tokenizer.name(), cause)))?;
        Ok((tokens, tokenizer.name().into(), is_estimate))
    }

    fn cut(
        &self,
        py: Python,
        text: &Bound<PyString>,
        max_tokens: u64,
        keeps_end: bool,
        model: Option<&str>,
    ) -> PyResult<String> {
        let text = text.to_string_lossy();
        let (tokenizer, _) = self.tokwise.tokenizer_for_text(model).map_err(raise)?;
        let cut = if keeps_end { pieces::end } else { pieces::start };
        Ok(py.detach(|| cut(&text, max_tokens, &*tokenizer)).map_err(raise)?.text.into())
    }

    fn split(
        &self,
        py: Python,
        text: &Bound<PyString>,
        max_tokens: u64,
        overlap: u64,
        model: Option<&str>,
    ) -> PyResult<Vec<String>> {
        let text = text.to_string_lossy();
        let (tokenizer, _) = self.tokwise.tokenizer_for_text(model).map_err(raise)?;
        let pieces = py.detach(|| pieces::split(&text, max_tokens, overlap, &*tokenizer)).map_err(raise)?;
        Ok(pieces.into_iter().map(|piece| piece.text.into()).collect())
    }

    fn measure(
        &self,
        py: Python,
        body: Body,
        reading: &[u8],
        report: Option<&str>,
        window: Option<u64>,
        image_limit: Option<u64>,
    ) -> PyResult<Measurement> {
        let reading: Reading = options(reading)?;
        let report = report.map(reports::read).transpose()?;
        let measure = || self.tokwise.measure(&*reading.parse(body.json())?, report.as_ref());
        let mut history = py.detach(measure).map_err(raise_about("request"))?;
        if let Some(window) = window {
            history = history.with_window(window);
        }
        if let Some(limit) = image_limit {
            history = history.with_image_limit(limit);
        }
        Ok(Measurement { history: Mutex::new(history) })
    }

    /// Returns the body, the report and the new state.
    fn prune<'py>(
        &self,
        py: Python<'py>,
        body: Body,
        reading: &[u8],
        settings: &[u8],
        state: Option<&str>,
        at: Option<f64>,
    ) -> PyResult<(Vec<u8>, Bound<'py, PyAny>, Option<String>)> {
        let reading: Reading = options(reading)?;
        let policy = policy(settings, at)?;
        let mut state = read_state(state)?;
        let prune = || {
            let request = reading.parse(body.json())?;
            let pruned = self.tokwise.prune(&request, &policy, state.as_mut())?;
            let report = PruneReport::new(&self.tokwise, &request, &pruned)?.with_hint(hint(pruned.plan.reason()));
            Ok((pruned.body.into_owned(), report))
        };
        let (body, report) = py.detach(prune).map_err(raise_about("request"))?;
        Ok((body, plain(py, &report)?, state.map(|state| state.to_json())))
    }

    /// Returns the plan and the new state.
    fn plan<'py>(
        &self,
        py: Python<'py>,
        items: Vec<(String, Size)>,
        model: &str,
        settings: &[u8],
        state: Option<&str>,
        at: Option<f64>,
    ) -> PyResult<(Bound<'py, PyAny>, Option<String>)> {
        let items: Vec<Item> = items.iter().map(|(kind, size)| item(kind, size)).collect::<PyResult<_>>()?;
        let policy = policy(settings, at)?;
        let mut state = read_state(state)?;
        let plan = || {
            let plan = self.tokwise.plan(model, &items, &policy, state.as_mut())?;
            Ok(json!({
                "indices": plan.indices(),
                "reclaimed_tokens": plan.reclaimed_tokens()?,
                "reason": with_hint(plan.reason().to_string(), hint(plan.reason())),
                "reason_code": plan.reason().code(),
                "notes": plan.notes(),
            }))
        };
        let fields = py.detach(plan).map_err(raise)?;
        Ok((plain(py, &fields)?, state.map(|state| state.to_json())))
    }

    /// Returns the body and the report.
    fn fit<'py>(
        &self,
        py: Python<'py>,
        body: Body,
        reading: &[u8],
        max_tokens: u64,
        keep_tools: Vec<String>,
    ) -> PyResult<(Vec<u8>, Bound<'py, PyAny>)> {
        let reading: Reading = options(reading)?;
        let mut budget = fit::Options::new(max_tokens);
        budget.keep_tools = keep_tools;
        budget.at = Some(Timestamp::now());
        let fit = || {
            let request = reading.parse(body.json())?;
            let fitted = self.tokwise.fit(&request, &budget)?;
            Ok((fitted.body.to_vec(), json!(fitted)))
        };
        let (body, report) = py.detach(fit).map_err(raise_about("request"))?;
        Ok((body, plain(py, &report)?))
    }

    fn usage<'py>(
        &self,
        py: Python<'py>,
        response: &[u8],
        model: Option<&str>,
        host: Option<&str>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let reading = py.detach(|| UsageReading::of(response)).map_err(raise_about("response"))?;
        plain(py, &UsageLine::new(reading, Served { model, host }, self.tokwise.catalogue(), today()))
    }

    fn find_model<'py>(&self, py: Python<'py>, name: &str, host: Option<&str>) -> PyResult<Bound<'py, PyAny>> {
        plain(py, &self.tokwise.catalogue().find_on(host, name))
    }

    fn catalogue<'py>(&self, py: Python<'py>, host: Option<&str>) -> PyResult<Bound<'py, PyAny>> {
        plain(py, &Listing::of(self.tokwise.catalogue(), host))
    }
}

#[pyclass(frozen, module = "tokwise._native")]
pub struct Measurement {
    history: Mutex<tokwise::Measurement>,
}

#[pymethods]
impl Measurement {
    fn with_draft<'py>(
        &self,
        py: Python<'py>,
        text: &Bound<PyString>,
        images: Vec<Bound<'py, PyAny>>,
        at: Option<f64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let image = |image: &Bound<PyAny>| match image.extract::<&[u8]>() {
            Ok(file) => Ok(Image::from_file(file).unwrap_or(Image::unknown())),
            Err(_) => image
                .extract()
                .map(|(width, height)| Image::sized(width, height))
                .map_err(|_| wrong("images", "expected a file's bytes, or a width and a height")),
        };
        let text = text.to_string_lossy();
        let images = images.iter().map(image).collect::<PyResult<Vec<_>>>()?;
        let at = moment(at)?;
        let priced = py.detach(|| {
            let history = self.history.lock().unwrap_or_else(PoisonError::into_inner);
            Ok(Priced::new(history.with_draft(&text, &images)?, &history, None, at))
        });
        plain(py, &priced.map_err(raise)?)
    }
}

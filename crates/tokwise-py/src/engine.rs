//! Counting, the gauge, pruning and usage.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use jiff::Timestamp;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tokwise::cache::Lifetime;
use tokwise::prune::{Options, Reason, State};
use tokwise::results::{Priced, PruneReport, Served, UsageLine};
use tokwise::{Api, Encoding, Image, Report, Request, Tokenizer, Tokwise, Usage, UsageReading};
use tokwise_cli::setup::{CatalogueFile, load_tokenizer, today};

use crate::convert::{InputError, plain, raise, stored};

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
    chosen: Option<Arc<dyn Tokenizer>>,
}

fn parse<'a>(body: &'a [u8], api: Option<&str>, served: Served<'a>) -> PyResult<Request<'a>> {
    let api = api.map(str::parse::<Api>).transpose().map_err(|cause| PyValueError::new_err(format!("api: {cause}")))?;
    let mut request = Request::parse_as(body, api).map_err(raise)?;
    served.model.into_iter().for_each(|model| request.set_model(model));
    served.host.into_iter().for_each(|host| request.set_host(host));
    Ok(request)
}

/// `seconds` are those since 1970, and `None` is now.
pub fn moment(seconds: Option<f64>) -> PyResult<Timestamp> {
    let stated = seconds.map(|seconds| Timestamp::from_microsecond((seconds * 1e6).round() as i64));
    stated.unwrap_or_else(|| Ok(Timestamp::now())).map_err(|error| PyValueError::new_err(error.to_string()))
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
        Ok(Self { tokwise: chosen.iter().cloned().fold(tokwise, Tokwise::with_tokenizer), chosen })
    }

    fn count(
        &self,
        py: Python,
        text: &Bound<pyo3::types::PyString>,
        model: Option<&str>,
    ) -> PyResult<(u64, String, bool)> {
        let text = text.to_string_lossy();
        let (tokenizer, is_estimate) =
            match (model, self.chosen.clone().unwrap_or_else(|| Arc::new(Encoding::O200kBase))) {
                (Some(_), _) => {
                    self.tokwise.tokenizer_for(&self.tokwise.catalogue().resolve(model, None)).map_err(raise)?
                }
                (None, tokenizer) => (tokenizer.clone(), !tokenizer.is_exact()),
            };
        let tokens = py
            .detach(|| tokenizer.count(&text))
            .map_err(|cause| raise(tokwise::Error::tokenizer(tokenizer.name(), cause)))?;
        Ok((tokens, tokenizer.name().into(), is_estimate))
    }

    #[expect(clippy::too_many_arguments, reason = "they are keywords on the Python side")]
    fn measure(
        &self,
        py: Python,
        body: &[u8],
        api: Option<&str>,
        model: Option<&str>,
        host: Option<&str>,
        report: Option<&str>,
        window: Option<u64>,
        image_limit: Option<u64>,
    ) -> PyResult<Measurement> {
        let report: Option<Report> = report.map(serde_json::from_str).transpose().map_err(stored)?;
        let mut history = py.detach(|| {
            self.tokwise.measure(&*parse(body, api, Served { model, host })?, report.as_ref()).map_err(raise)
        })?;
        if let Some(window) = window {
            history = history.with_window(window);
        }
        if let Some(limit) = image_limit {
            history = history.with_image_limit(limit);
        }
        Ok(Measurement { history: Mutex::new(history) })
    }

    /// Returns the body, the report and the new state.
    #[expect(clippy::too_many_arguments, reason = "they are keywords on the Python side")]
    fn prune<'py>(
        &self,
        py: Python<'py>,
        body: &[u8],
        api: Option<&str>,
        model: Option<&str>,
        host: Option<&str>,
        policy: &Policy,
        state: Option<&str>,
        at: Option<f64>,
    ) -> PyResult<(Vec<u8>, Bound<'py, PyAny>, Option<String>)> {
        let read = |json: &str| if json.is_empty() { Ok(State::new()) } else { State::from_json(json.as_bytes()) };
        let mut state = state.map(read).transpose().map_err(stored)?;
        let mut options = policy.0.clone();
        options.at = moment(at)?;
        let (body, report) = py.detach(|| -> PyResult<_> {
            let request = parse(body, api, Served { model, host })?;
            let pruned = self.tokwise.prune(&request, &options, state.as_mut()).map_err(raise)?;
            let report = PruneReport::new(&self.tokwise, &request, &pruned).map_err(raise)?;
            let report = report.with_hint(hint(pruned.plan.reason()));
            Ok((pruned.body.into_owned(), report))
        })?;
        Ok((body, plain(py, &report)?, state.map(|state| state.to_json())))
    }

    fn usage<'py>(
        &self,
        py: Python<'py>,
        response: &[u8],
        model: Option<&str>,
        host: Option<&str>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let reading = py.detach(|| UsageReading::of(response)).map_err(raise)?;
        plain(py, &UsageLine::new(reading, Served { model, host }, self.tokwise.catalogue(), today()))
    }

    #[staticmethod]
    fn report_on_sending(py: Python, body: &[u8], api: Option<&str>, model: Option<&str>) -> PyResult<String> {
        py.detach(|| {
            serde_json::to_string(&Report::on_sending(&*parse(body, api, Served { model, host: None })?))
                .map_err(stored)
        })
    }

    /// Without a response it only checks the report.
    #[staticmethod]
    fn complete_report(report: &str, response: Option<&[u8]>) -> PyResult<String> {
        let usage = response.map(Usage::parse).transpose().map_err(raise)?.flatten();
        serde_json::to_string(&usage.iter().fold(serde_json::from_str(report).map_err(stored)?, Report::with_usage))
            .map_err(stored)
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
        text: &Bound<pyo3::types::PyString>,
        images: Vec<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let image = |image: &Bound<PyAny>| match image.extract::<&[u8]>() {
            Ok(file) => Ok(Image::from_file(file).unwrap_or(Image::unknown())),
            Err(_) => image.extract().map(|(width, height)| Image::sized(width, height)),
        };
        let text = text.to_string_lossy();
        let images = images.iter().map(image).collect::<PyResult<Vec<_>>>()?;
        let priced = py.detach(|| {
            let history = self.history.lock().unwrap_or_else(PoisonError::into_inner);
            Ok(Priced::new(history.with_draft(&text, &images)?, history.model(), None, today()))
        });
        plain(py, &priced.map_err(raise)?)
    }
}

#[pyclass(frozen, module = "tokwise._native")]
pub struct Policy(pub Options);

#[pymethods]
impl Policy {
    #[new]
    #[pyo3(signature = (policy, *, protect=None, keep_requests=None, minimum=None, min_turns=None, keep_tools=Vec::new(), risk=None, window=None, cache_ttl=None, provider_clearing=false, unbound=false, uncached=false))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords on the Python side")]
    fn new(
        policy: &str,
        protect: Option<u64>,
        keep_requests: Option<usize>,
        minimum: Option<u64>,
        min_turns: Option<usize>,
        keep_tools: Vec<String>,
        risk: Option<f64>,
        window: Option<u64>,
        cache_ttl: Option<&str>,
        provider_clearing: bool,
        unbound: bool,
        uncached: bool,
    ) -> PyResult<Self> {
        let mut options = match policy {
            "off" => Options::off(),
            "threshold" => Options::threshold(),
            "auto" => Options::auto(Timestamp::UNIX_EPOCH),
            _ => return Err(PyValueError::new_err("policy: expected 'off', 'threshold' or 'auto'")),
        };
        options.mark_lifetime = match cache_ttl {
            None => None,
            Some("1h") => Some(Lifetime::Long),
            Some("5m") => Some(Lifetime::Short),
            Some(_) => return Err(PyValueError::new_err("cache_ttl: expected '1h' or '5m'")),
        };
        if risk.is_some_and(|risk| !(risk.is_finite() && risk >= 0.0)) {
            return Err(PyValueError::new_err("risk: expected a percentage of 0 or more"));
        }
        options.protect = protect.unwrap_or(options.protect);
        options.keep_requests = keep_requests.unwrap_or(options.keep_requests);
        options.minimum = minimum.unwrap_or(options.minimum);
        options.min_turns = min_turns.unwrap_or(options.min_turns);
        options.risk_percent = risk.unwrap_or(options.risk_percent);
        options.keep_tools = keep_tools;
        options.window = window;
        options.provider_clearing = provider_clearing;
        options.unbound = unbound;
        if uncached {
            options.lifetime = Lifetime::None;
        }
        Ok(Self(options))
    }
}

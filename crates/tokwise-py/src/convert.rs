//! Errors and results, as Python sees them.

use jiff::Timestamp;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use pyo3::{IntoPyObjectExt, create_exception};
use serde_json::Value;

create_exception!(tokwise, TokwiseError, PyValueError, "The base of the errors that tokwise raises.");
create_exception!(
    tokwise,
    InputError,
    TokwiseError,
    "A request, response or catalogue cannot be used. The message names the place."
);
create_exception!(tokwise, TokenizerError, TokwiseError, "A tokenizer failed, so the count is unavailable.");
create_exception!(
    tokwise,
    StateError,
    TokwiseError,
    "A stored state or report is damaged, or is from a newer release."
);
create_exception!(
    tokwise,
    DoesNotFitError,
    TokwiseError,
    "What must stay of a request or a text has more tokens than were allowed."
);
create_exception!(tokwise, BudgetError, TokwiseError, "A budget of dollars is spent.");

pub fn raise(error: tokwise::Error) -> PyErr {
    match error {
        tokwise::Error::Tokenizer { .. } => TokenizerError::new_err(error.to_string()),
        tokwise::Error::Stored(_) => stored(error),
        tokwise::Error::DoesNotFit { .. } => DoesNotFitError::new_err(error.to_string()),
        _ => InputError::new_err(error.to_string()),
    }
}

/// The same, for an error that may be about the JSON in this argument.
pub fn raise_about(argument: &str) -> impl Fn(tokwise::Error) -> PyErr {
    move |error| match error {
        tokwise::Error::Syntax { .. } | tokwise::Error::Shape { .. } => wrong(argument, error),
        other => raise(other),
    }
}

pub fn wrong(argument: &str, cause: impl std::fmt::Display) -> PyErr {
    InputError::new_err(format!("{argument}: {cause}"))
}

/// Reads options that `python/tokwise` has checked and written as JSON.
pub fn options<T: serde::de::DeserializeOwned>(json: &[u8]) -> PyResult<T> {
    serde_json::from_slice(json).map_err(|error| wrong("options", error))
}

/// `seconds` are those since 1970, and `None` is now.
pub fn moment(seconds: Option<f64>) -> PyResult<Timestamp> {
    let stated = seconds.map(|seconds| Timestamp::from_microsecond((seconds * 1e6).round() as i64));
    stated.unwrap_or_else(|| Ok(Timestamp::now())).map_err(|error| wrong("at", error))
}

pub fn stored(error: impl ToString) -> PyErr {
    StateError::new_err(error.to_string())
}

/// Serializes to dicts, lists and scalars.
pub fn plain<'py>(py: Python<'py>, value: &impl serde::Serialize) -> PyResult<Bound<'py, PyAny>> {
    object(py, serde_json::to_value(value).map_err(|error| TokwiseError::new_err(error.to_string()))?)
}

fn object(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    match value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Number(number) => {
            number.as_i128().map_or_else(|| number.as_f64().into_bound_py_any(py), |whole| whole.into_bound_py_any(py))
        }
        Value::String(text) => text.into_bound_py_any(py),
        Value::Array(items) => {
            Ok(PyList::new(py, items.into_iter().map(|item| object(py, item)).collect::<PyResult<Vec<_>>>()?)?
                .into_any())
        }
        Value::Object(members) => {
            let dict = PyDict::new(py);
            members.into_iter().try_for_each(|(key, member)| dict.set_item(key, object(py, member)?))?;
            Ok(dict.into_any())
        }
    }
}

//! Errors and results, as Python sees them.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyString};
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

pub fn raise(error: tokwise::Error) -> PyErr {
    match error {
        tokwise::Error::Tokenizer { .. } => TokenizerError::new_err(error.to_string()),
        tokwise::Error::Stored(_) => stored(error),
        _ => InputError::new_err(error.to_string()),
    }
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

/// Writes dicts, lists and scalars as JSON, several times as fast as Python's `json`. `None` for anything else.
#[pyfunction]
pub fn dump_plain(value: &Bound<PyAny>) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    write(value, 0, &mut out).map(|()| out)
}

fn write(value: &Bound<PyAny>, depth: usize, out: &mut Vec<u8>) -> Option<()> {
    let mut sequence = |brackets: &[u8; 2], members: &mut dyn Iterator<Item = (Option<Bound<PyAny>>, Bound<PyAny>)>| {
        out.push(brackets[0]);
        for (position, (key, member)) in members.enumerate() {
            out.extend((position > 0).then_some(b','));
            if let Some(key) = key {
                serde_json::to_writer(&mut *out, key.cast::<PyString>().ok()?.to_str().ok()?).ok()?;
                out.push(b':');
            }
            write(&member, depth + 1, out)?;
        }
        out.push(brackets[1]);
        Some(())
    };
    if depth > tokwise::json::MAX_DEPTH {
        None
    } else if let Ok(dict) = value.cast_exact::<PyDict>() {
        sequence(b"{}", &mut dict.iter().map(|(key, member)| (Some(key), member)))
    } else if let Ok(list) = value.cast_exact::<PyList>() {
        sequence(b"[]", &mut list.iter().map(|item| (None, item)))
    } else if let Ok(text) = value.cast_exact::<PyString>() {
        serde_json::to_writer(out, text.to_str().ok()?).ok()
    } else if let Ok(float) = value.cast_exact::<PyFloat>() {
        serde_json::to_writer(out, &serde_json::Number::from_f64(float.value())?).ok()
    } else if let Ok(flag) = value.extract::<Option<bool>>() {
        serde_json::to_writer(out, &flag).ok()
    } else {
        serde_json::to_writer(out, &value.cast_exact::<PyInt>().ok()?.extract::<i64>().ok()?).ok()
    }
}

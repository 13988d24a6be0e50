//! Writes what Python holds as JSON, several times as fast as Python's `json`.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};
use serde_json::Value;

/// JSON that stays on this side, since a copy of a large request would take a tenth as long as counting it.
#[pyclass(frozen, module = "tokwise._native")]
pub struct Dumped {
    json: Vec<u8>,
}

#[pymethods]
impl Dumped {
    fn __bytes__(&self) -> &[u8] {
        &self.json
    }
}

/// A request as an argument.
#[derive(FromPyObject)]
pub enum Body {
    Dumped(Py<Dumped>),
    Bytes(PyBackedBytes),
}

impl Body {
    pub fn json(&self) -> &[u8] {
        match self {
            Self::Dumped(dumped) => &dumped.get().json,
            Self::Bytes(bytes) => bytes,
        }
    }
}

/// `None` for anything but dicts, lists and scalars.
#[pyfunction]
pub fn dump_plain(value: &Bound<PyAny>) -> Option<Dumped> {
    let mut json = Vec::new();
    write(value, 0, &mut json).map(|()| Dumped { json })
}

fn write(value: &Bound<PyAny>, depth: usize, out: &mut Vec<u8>) -> Option<()> {
    if depth > tokwise::json::MAX_DEPTH {
        return None;
    }
    if let Ok(text) = value.cast_exact::<PyString>() {
        json_escape_simd::escape_into(text.to_str().ok()?, out);
    } else if let Ok(dict) = value.cast_exact::<PyDict>() {
        out.push(b'{');
        for (position, (key, member)) in dict.iter().enumerate() {
            out.extend((position > 0).then_some(b','));
            write(key.cast_exact::<PyString>().ok()?, depth, out)?;
            out.push(b':');
            write(&member, depth + 1, out)?;
        }
        out.push(b'}');
    } else if let Ok(list) = value.cast_exact::<PyList>() {
        out.push(b'[');
        for (position, item) in list.iter().enumerate() {
            out.extend((position > 0).then_some(b','));
            write(&item, depth + 1, out)?;
        }
        out.push(b']');
    } else {
        serde_json::to_writer(out, &scalar(value)?).ok()?;
    }
    Some(())
}

fn scalar(value: &Bound<PyAny>) -> Option<Value> {
    if value.is_none() {
        Some(Value::Null)
    } else if let Ok(flag) = value.cast_exact::<PyBool>() {
        Some(flag.is_true().into())
    } else if let Ok(float) = value.cast_exact::<PyFloat>() {
        serde_json::Number::from_f64(float.value()).map(Value::Number)
    } else {
        value.cast_exact::<PyInt>().ok()?.extract::<i64>().ok().map(Value::from)
    }
}

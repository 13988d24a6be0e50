//! The ledger.

use std::ffi::{OsStr, OsString};

use jiff::tz::TimeZone;
use pyo3::prelude::*;
use tokwise_ledger::{Ledger, Query};

use crate::convert::{InputError, moment, plain, wrong};

/// An empty `location` is the usual one.
pub fn open(location: &OsStr) -> PyResult<Ledger> {
    let ledger = if location.is_empty() { Ledger::usual() } else { Ledger::at(location) };
    ledger.map_err(|error| InputError::new_err(error.to_string()))
}

/// What `tokwise savings --json` prints.
#[pyfunction]
pub fn ledger_sums<'py>(
    py: Python<'py>,
    location: OsString,
    by: Option<&str>,
    since: Option<f64>,
    until: Option<f64>,
    zone: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    let mut query = Query::default();
    query.by = by.map(str::parse).transpose().map_err(|cause| wrong("by", cause))?;
    query.since = since.map(|seconds| moment(Some(seconds))).transpose()?;
    query.until = until.map(|seconds| moment(Some(seconds))).transpose()?;
    let zone = zone.map(TimeZone::get).transpose().map_err(|cause| wrong("timezone", cause))?;
    query.zone = Some(zone.unwrap_or_else(TimeZone::system));
    let ledger = open(&location)?;
    plain(py, &py.detach(|| ledger.savings(&query)).map_err(|error| InputError::new_err(error.to_string()))?)
}

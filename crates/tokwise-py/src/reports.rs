//! Stored reports, which travel as their JSON.

use pyo3::prelude::*;
use tokwise::bindings::{Reading, StatedUsage};
use tokwise::{Report, Usage};

use crate::convert::{moment, options, raise_about, stored};
use crate::dump::Body;

pub fn read(json: &str) -> PyResult<Report> {
    serde_json::from_str(json).map_err(stored)
}

fn write(report: &Report) -> PyResult<String> {
    serde_json::to_string(report).map_err(stored)
}

#[pyfunction]
pub fn report_on_sending(py: Python, body: Body, reading: &[u8], at: Option<f64>) -> PyResult<String> {
    let reading: Reading = options(reading)?;
    let report = py.detach(|| reading.parse(body.json()).map(|request| Report::on_sending(&request)));
    write(&report.map_err(raise_about("request"))?.sent_at(moment(at)?))
}

/// Without a response it only checks the report.
#[pyfunction]
pub fn report_with_response(report: &str, response: Option<&[u8]>) -> PyResult<String> {
    let usage = response.map(Usage::parse).transpose().map_err(raise_about("response"))?.flatten();
    write(&usage.iter().fold(read(report)?, Report::with_usage))
}

#[pyfunction]
pub fn report_with_usage(report: &str, usage: &[u8]) -> PyResult<String> {
    write(&read(report)?.with_usage(&options::<StatedUsage>(usage)?.into_usage()))
}

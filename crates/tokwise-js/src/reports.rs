//! Stored reports, which travel as their JSON.

use tokwise::bindings::{Reading, StatedUsage};
use tokwise::{Error, Report, Usage};
use wasm_bindgen::prelude::*;

use crate::convert::{Result, argument, moment, to_json};

pub fn read(json: &str) -> Result<Report> {
    Ok(serde_json::from_str(json).map_err(|error| Error::Stored(format!("the stored report: {error}")))?)
}

#[wasm_bindgen(js_name = reportOnSending)]
pub fn on_sending(body: &[u8], reading: &str, at: f64) -> Result<String> {
    Ok(to_json(&Report::on_sending(&*argument::<Reading>(reading)?.parse(body)?).sent_at(moment(at)?)))
}

#[wasm_bindgen(js_name = reportWithResponse)]
pub fn with_response(report: &str, response: &[u8]) -> Result<String> {
    Ok(to_json(&Usage::parse(response)?.iter().fold(read(report)?, Report::with_usage)))
}

#[wasm_bindgen(js_name = reportWithUsage)]
pub fn with_usage(report: &str, usage: &str) -> Result<String> {
    Ok(to_json(&read(report)?.with_usage(&argument::<StatedUsage>(usage)?.into_usage())))
}

//! Errors, arguments and results, as JavaScript sees them.

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokwise::prune::Reason;
use tokwise::{Encoding, Error};
use wasm_bindgen::JsValue;

/// It is thrown as JSON, of which `js/src/core.ts` makes an error of the right class.
pub enum Failure {
    Library(Error),
    OverBudget(tokwise::budget::OverBudget),
    /// The message names the argument.
    Argument(String),
}

pub type Result<T> = std::result::Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Library(error)
    }
}

impl From<Failure> for JsValue {
    fn from(failure: Failure) -> Self {
        let (kind, message) = match failure {
            Failure::Library(Error::Tokenizer { name, .. }) if is_missing(&name) => ("vocabulary", name),
            Failure::Library(error @ Error::Tokenizer { .. }) => ("tokenizer", error.to_string()),
            Failure::Library(error @ Error::Stored(_)) => ("state", error.to_string()),
            Failure::Library(error @ Error::DoesNotFit { .. }) => ("fit", error.to_string()),
            Failure::Library(error) => ("input", error.to_string()),
            Failure::OverBudget(refusal) => ("budget", refusal.to_string()),
            Failure::Argument(message) => ("input", message),
        };
        json!({"kind": kind, "message": message}).to_string().into()
    }
}

/// Whether this is a built-in tokenizer whose vocabulary has not been supplied yet.
pub fn is_missing(tokenizer: &str) -> bool {
    tokenizer.parse::<Encoding>().is_ok_and(|encoding| !encoding.is_loaded())
}

pub fn argument<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| Failure::Argument(format!("options: {error}")))
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("results are plain data")
}

pub fn moment(milliseconds: f64) -> Result<Timestamp> {
    Timestamp::from_millisecond(milliseconds as i64).map_err(|error| Failure::Argument(format!("at: {error}")))
}

/// The options that bear on a reason for clearing nothing.
pub fn hint(reason: Reason) -> Option<&'static str> {
    match reason {
        Reason::PrefixBound => Some("policy \"auto\" with providerClearing has Claude's server clear instead"),
        Reason::TooFewTurns { .. } => Some("minTurns changes that"),
        Reason::NothingToClear => Some("protect, keepRequests and keepTools change that"),
        Reason::BelowMinimum { .. } => Some("minimum changes that"),
        Reason::CacheIsWarm => Some("risk widens that"),
        Reason::NoMargin => Some("risk and riskUsd widen that"),
        _ => None,
    }
}

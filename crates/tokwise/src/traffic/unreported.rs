//! A request that ended without a usage.

use std::collections::BTreeMap;

use rust_decimal::Decimal;

use crate::Api;
use crate::keep::Remedy;
use crate::watch::Pending;

/// What is known of a request for which the provider reported no usage.
#[derive(Debug)]
#[non_exhaustive]
pub struct Unreported {
    /// Its API.
    pub api: Api,
    /// The model that was asked for; empty where the request could not be read.
    pub model: String,
    /// Who was asked, where known.
    pub host: Option<String>,
    /// Its conversation; empty likewise.
    pub conversation: String,
    /// Whether our edits, of this request or of earlier ones, may have saved or lost something on it.
    pub is_worst_case: bool,
    /// How many results were sent cleared.
    pub cleared_results: u64,
    /// What our edit is expected to have lost, as a negative amount. An expected gain is not claimed.
    pub worst_case_usd: Option<Decimal>,
    /// The same by remedy.
    pub worst_case_by_remedy: BTreeMap<Remedy, Option<Decimal>>,
    /// It is a ping.
    pub is_ping: bool,
}

impl Unreported {
    /// `sent` is `None` for a request that passed unread.
    pub fn of(api: Api, sent: Option<&Pending>, was_edited: bool) -> Self {
        let worst_case_usd = sent.and_then(Pending::expected_loss);
        Self {
            api,
            model: sent.map(Pending::model).unwrap_or_default().into(),
            host: sent.and_then(Pending::host).map(Into::into),
            conversation: sent.map(Pending::conversation).unwrap_or_default(),
            is_worst_case: was_edited || worst_case_usd.is_some(),
            cleared_results: sent.map_or(0, Pending::cleared_results),
            worst_case_usd,
            worst_case_by_remedy: sent.map(Pending::expected_loss_by_remedy).unwrap_or_default(),
            is_ping: sent.is_some_and(Pending::is_ping),
        }
    }
}

//! Totals by day, model and the like.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::gather::Charge;
use super::{Totals, moment, stated};
use crate::By;
use crate::thread::Thread;

/// The totals of the requests that share a key.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// `None` where the transcript does not tell.
    pub key: Option<String>,
    /// Their sums.
    #[serde(flatten)]
    pub totals: Totals,
}

#[derive(Default)]
pub(super) struct Rows(BTreeMap<String, Totals>);

impl Rows {
    pub fn add(&mut self, by: By, thread: &Thread, charge: &Charge, zone: &TimeZone) {
        let by_time = |key: fn(DateTime) -> String| {
            moment(charge.request.at).map(|at| key(zone.to_datetime(at))).unwrap_or_default()
        };
        let key = match by {
            By::Hour => by_time(|time| time.strftime("%F %H:00").to_string()),
            By::Day => by_time(|time| time.date().to_string()),
            By::Week => {
                by_time(|time| time.date().saturating_sub(time.weekday().to_monday_zero_offset().days()).to_string())
            }
            By::Month => by_time(|time| time.strftime("%Y-%m").to_string()),
            By::Model => charge.priced.served.model.name.clone(),
            By::Project => thread.project.clone(),
            By::Conversation => thread.id.clone(),
            By::Agent => thread.agent.into(),
        };
        self.0.entry(key).or_default().add(&charge.totals);
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(key, totals)| self.0.entry(key).or_default().add(&totals));
    }

    pub fn in_order(self) -> Vec<Row> {
        self.0.into_iter().map(|(key, totals)| Row { key: stated(&key), totals }).collect()
    }
}

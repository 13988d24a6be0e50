//! What to say where no request was found.

use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use tokwise_audit::{Audit, Place};

use super::words;
use crate::output;
use crate::sections::{Line, Section};

pub struct Nothing {
    pub finding: String,
    pub advice: String,
    /// They are there if the usual places were searched and held nothing at all.
    pub places: Option<Section>,
}

impl Nothing {
    /// `command` is the one to try again.
    pub fn of(audit: &Audit, command: &str, has_paths: bool, zone: &TimeZone) -> Self {
        let damaged = match audit.skipped_lines {
            0 => String::new(),
            lines => format!(", but {}", output::counted(lines, "damaged line")),
        };
        if let Some(newest) = audit.period.newest_request {
            let day = words::day(Some(newest), zone);
            return Self {
                finding: format!("No requests were found in this period{damaged}. The newest is of {day}."),
                advice: format!("Leave out --since and --until, or try --since {day}"),
                places: None,
            };
        }
        Self {
            finding: format!("No requests were found{}{damaged}.", if has_paths { " there" } else { "" }),
            advice: format!("To name a transcript or a folder: tokwise {command} PATH"),
            places: if has_paths { None } else { places() },
        }
    }

    pub fn for_terminal(&self, period: &str) -> String {
        let parts = [Some(format!("{}\n{period}", self.finding)), self.places.as_ref().map(Section::for_terminal)];
        parts.into_iter().flatten().chain([self.advice.clone()]).collect::<Vec<_>>().join("\n\n")
    }
}

/// Each agent's usual places, with `~` for the home folder.
fn places() -> Option<Section> {
    let mut places = tokwise_audit::usual_places();
    places.sort_by_key(|place| place.agent().to_lowercase());
    let home = std::env::home_dir().unwrap_or_default();
    let row = |place: &Place| {
        let path = PathBuf::from(place.to_string());
        let short = path.strip_prefix(&home).ok().filter(|_| home.is_absolute()).map(|rest| Path::new("~").join(rest));
        Line::new([place.agent().to_owned(), short.unwrap_or(path).display().to_string()])
    };
    Section::new("The places that were searched", &["Agent", "Place"], places.iter().map(row))
}

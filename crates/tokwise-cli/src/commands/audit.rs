use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use tokwise_audit::{By, Options, Transcripts};

use super::audit_view;
use crate::books::Period;
use crate::setup::CatalogueFile;
use crate::{DONE, Status, output, spreadsheet};

const CSV_COLUMNS: [&str; 9] = [
    "key",
    "requests",
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
    "cost_usd",
    "unpriced_requests",
    "unpriced_tokens",
];

/// Show where your coding agent's tokens went, and what would have saved them
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tokwise audit\n  tokwise audit --since 30d --details\n  tokwise audit --by project --csv"
)]
pub struct Audit {
    /// Transcripts of Claude Code, Codex, Gemini CLI or pi, or folders of them [default: each agent's usual folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Totals by day, month, model, project or conversation
    #[arg(long, value_name = "WHAT")]
    by: Option<By>,
    /// Show every cause, the dearest results and every remedy
    #[arg(long)]
    details: bool,
    #[command(flatten)]
    period: Period,
    /// Print everything as JSON
    #[arg(long)]
    json: bool,
    /// Print the totals as CSV [default rows: by day]
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    catalogue: CatalogueFile,
}

pub fn read(
    paths: &[PathBuf],
    by: Option<By>,
    period: &Period,
    catalogue: &CatalogueFile,
) -> Result<tokwise_audit::Audit> {
    let transcripts =
        if paths.is_empty() { Transcripts::find(&tokwise_audit::usual_folders()) } else { Transcripts::find(paths) }?;
    let mut options = Options::default();
    (options.since, options.until) = period.bounds()?;
    (options.by, options.zone) = (by, Some(period.zone()));
    let progress = output::progress(transcripts.bytes().max(1));
    let audit = transcripts.audit(&catalogue.load()?, &options, |bytes| progress.inc(bytes))?;
    progress.finish_and_clear();
    audit.unread_files.iter().for_each(output::warn);
    Ok(audit)
}

impl Audit {
    pub fn run(self) -> Result<Status> {
        let audit = read(&self.paths, self.by.or(self.csv.then_some(By::Day)), &self.period, &self.catalogue)?;
        if self.json {
            output::print_json(&audit)?;
        } else if self.csv {
            audit_view::caveats(&audit).iter().for_each(output::warn);
            spreadsheet::print(&CSV_COLUMNS, audit.rows.iter().map(|row| json!(row)))?;
        } else if audit.totals.requests == 0 {
            let place = if self.paths.is_empty() {
                "in the usual folders of Claude Code, Codex, Gemini CLI and pi"
            } else {
                "there"
            };
            let period = if self.period.is_limited() { " in this period" } else { "" };
            let damaged = if audit.skipped_lines > 0 {
                format!(", but {}", output::counted(audit.skipped_lines, "damaged line"))
            } else {
                String::new()
            };
            output::print(format!(
                "No requests{period} were found {place}{damaged}. To name a transcript or a folder: tokwise audit PATH"
            ))?;
        } else {
            output::print(audit_view::render(&audit, self.by.is_some(), self.details))?;
        }
        Ok(DONE)
    }
}

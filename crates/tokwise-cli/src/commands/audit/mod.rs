pub mod close_up;
pub mod nothing;
pub mod tables;
mod terminal;
pub mod words;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};
use tokwise::cache::BookedMiss;
use tokwise_audit::{By, Options, Row, Transcripts, Which};
use tokwise_ledger::Query;

use self::nothing::Nothing;
use self::terminal::View;
use crate::books::{LedgerName, Period};
use crate::setup::CatalogueFile;
use crate::{DONE, Status, limits, output, spreadsheet};

const CSV_COLUMNS: [&str; 10] = [
    "key",
    "requests",
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
    "cost_usd",
    "unpriced_requests",
    "unpriced_tokens",
    "incomplete_requests",
];
const CONVERSATIONS_CSV_COLUMNS: [&str; 3] = ["date", "project", "agent"];

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  tokwise audit\n  tokwise audit --last\n  tokwise audit --since today --by conversation\n  tokwise audit 3f2a9c01\n  tokwise audit --since 30d --details\n  tokwise audit --by project --csv"
)]
pub struct Audit {
    /// Transcripts, a database or folders of them [default: each agent's usual places]; or the start of a conversation's id
    #[arg(value_name = "PATH_OR_ID")]
    paths: Vec<PathBuf>,
    /// Show the newest conversation: its window, turns, cache misses and sub-agents
    #[arg(long)]
    last: bool,
    /// Totals by hour, day, week, month, model, project, agent or conversation
    #[arg(long, value_name = "WHAT")]
    by: Option<By>,
    /// Show every cause, the dearest results and every remedy
    #[arg(long)]
    details: bool,
    #[command(flatten)]
    sources: Sources,
    /// Print everything as JSON
    #[arg(long)]
    json: bool,
    /// Print the totals as CSV [default rows: by day]
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

// How `audit` and `report` read transcripts.
#[derive(clap::Args)]
pub struct Sources {
    #[command(flatten)]
    pub period: Period,
    /// Show whole commands, not only their programs' names. Commands can hold keys
    #[arg(long, conflicts_with = "private")]
    pub commands: bool,
    /// Number projects, files and scripts in the place of their names
    #[arg(long)]
    pub private: bool,
    #[command(flatten)]
    catalogue: CatalogueFile,
    #[command(flatten)]
    pub ledger: LedgerName,
}

impl Sources {
    pub fn read(&self, paths: &[PathBuf], mut options: Options) -> Result<tokwise_audit::Audit> {
        let transcripts = if paths.is_empty() { Transcripts::usual() } else { Transcripts::find(paths)? };
        (options.since, options.until) = self.period.bounds()?;
        options.zone = Some(self.period.zone());
        options.with_commands = self.commands;
        options.is_private = self.private;
        // The ledger only adds the causes of some misses, so the audit goes on without it.
        if !options.only_totals {
            options.booked_misses = self.booked_misses().inspect_err(|error| output::warn(error)).unwrap_or_default();
        }
        let progress = output::progress(transcripts.bytes().max(1));
        let audit = transcripts.audit(&self.catalogue.load()?, &options, |bytes| progress.inc(bytes));
        progress.finish_and_clear();
        let mut audit = match (audit, &options.conversation) {
            (Err(error), Some(Which::Id(id))) if error.kind() == ErrorKind::NotFound => {
                bail!(
                    "{id}: no such file or folder, and no conversation's id starts so; `--by conversation` lists them"
                )
            }
            (audit, _) => audit?,
        };
        audit.unread_files.iter().for_each(output::warn);
        // Transcripts that are named may be somebody else's, and the status line's limits are the user's own.
        if paths.is_empty() {
            let stored = limits::stored().inspect_err(|error| output::warn(format!("{error:#}")));
            audit.limits.splice(0..0, stored.unwrap_or_default());
        }
        Ok(audit)
    }

    fn booked_misses(&self) -> Result<Vec<BookedMiss>> {
        Ok(self.ledger.open()?.misses(&Query::default())?)
    }
}

impl Audit {
    pub fn run(self) -> Result<Status> {
        let (ids, paths): (Vec<PathBuf>, Vec<PathBuf>) = self.paths.iter().cloned().partition(|path| is_an_id(path));
        let mut options = Options::default();
        options.conversation = match (&ids[..], self.last) {
            ([], last) => last.then_some(Which::Last),
            ([id], false) => Some(Which::Id(id.to_string_lossy().into())),
            ([id, ..], _) => {
                bail!("{}: no such file or folder; as an id, only one conversation can be chosen", id.display())
            }
        };
        options.by = self.by.or(self.csv.then_some(By::Day));
        options.only_totals = self.csv || (self.by.is_some() && !self.details && !self.json);
        options.with_details = options.conversation.is_some();
        let audit = self.sources.read(&paths, options)?;
        let period = self.sources.period.words(audit.period.first_request.zip(audit.period.last_request))?;
        let zone = self.sources.period.zone();
        if self.json {
            output::print_json(&audit)?;
        } else if self.csv {
            output::tell(period);
            words::caveats(&audit).iter().for_each(output::warn);
            self.print_csv(&audit, &zone)?;
        } else if audit.totals.requests == 0 {
            let nothing = Nothing::of(&audit, "audit", !paths.is_empty(), &zone).for_terminal(&period);
            let limits = tables::limits(&audit.limits, Timestamp::now(), &zone, true);
            output::print(nothing + &limits.map(|it| format!("\n\n{}", it.for_terminal())).unwrap_or_default())?;
        } else {
            let view = View {
                audit: &audit,
                period,
                zone,
                by: self.by,
                in_detail: self.details,
                is_users_own: paths.is_empty(),
            };
            let chosen = if self.by.is_none() { view.render_chosen(self.sources.period.is_limited()) } else { None };
            output::print(chosen.unwrap_or_else(|| view.render()))?;
        }
        Ok(DONE)
    }

    fn print_csv(&self, audit: &tokwise_audit::Audit, zone: &TimeZone) -> Result<()> {
        if self.by != Some(By::Conversation) {
            return spreadsheet::print(&CSV_COLUMNS, audit.rows.iter().map(|row| json!(row)));
        }
        let by_id: HashMap<_, _> = audit.conversations.iter().rev().map(|it| (Some(&*it.id), it)).collect();
        let described = |row: &Row| -> Value {
            let mut fields = json!(row);
            if let Some(conversation) = by_id.get(&row.key.as_deref()) {
                fields["date"] = json!(conversation.started.map(|started| words::day(Some(started), zone)));
                fields["project"] = json!(conversation.project);
                fields["agent"] = json!(conversation.agent);
            }
            fields
        };
        let mut rows: Vec<&Row> = audit.rows.iter().collect();
        rows.sort_by_key(|row| Reverse((row.totals.cost_usd, row.totals.input_tokens)));
        spreadsheet::print(&[&CSV_COLUMNS[..], &CONVERSATIONS_CSV_COLUMNS].concat(), rows.into_iter().map(described))
    }
}

/// A file that is there wins, and so does anything that only a path would look like.
fn is_an_id(argument: &Path) -> bool {
    let text = argument.to_string_lossy();
    let is_like_a_path = text.starts_with(['.', '~', '/', '-'])
        || text.ends_with('/')
        || text.contains(['\\', '.'])
        || argument.parent().is_some_and(Path::is_dir);
    !text.is_empty() && !is_like_a_path && argument.symlink_metadata().is_err()
}

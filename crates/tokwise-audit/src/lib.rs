//! Where did a coding agent's tokens go, and what would have saved them?
//!
//! Reads the transcripts of Claude Code, Codex, Gemini CLI and pi, adds up what the providers reported, weighs
//! each part by how often it was sent again, and replays the conversations under each remedy.
//!
//! ```no_run
//! use tokwise_audit::{Options, Transcripts};
//!
//! let transcripts = Transcripts::find(&tokwise_audit::usual_folders())?;
//! let audit = transcripts.audit(&tokwise::Tokwise::new(), &Options::default(), |_bytes_read| {})?;
//! println!("{} requests", audit.totals.requests);
//! # Ok::<(), std::io::Error>(())
//! ```

mod explain;
mod files;
mod formats;
mod habits;
mod history;
mod needs;
mod replay;
mod report;
mod thread;

use std::collections::hash_map::Entry;
use std::io;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use tokwise::Tokwise;

pub use files::{Transcripts, usual_folders};
pub use report::{Audit, Cause, CauseKind, Conversation, DearResult, Point, Remedy, RemedyKind, Row, Totals};

use habits::Habits;
use report::Gathered;
use thread::Thread;

/// What the rows of an audit are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum By {
    /// The day of each request.
    Day,
    /// Its month.
    Month,
    /// Its model.
    Model,
    /// The folder that the agent worked in.
    Project,
    /// Its conversation. A sub-agent has one of its own.
    Conversation,
}

impl FromStr for By {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let all = [
            ("day", Self::Day),
            ("month", Self::Month),
            ("model", Self::Model),
            ("project", Self::Project),
            ("conversation", Self::Conversation),
        ];
        let found = all.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        found.map(|(_, by)| by).ok_or("expected day, month, model, project or conversation")
    }
}

/// Which requests to audit, and how. Start from the default, then set the fields.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The rows; `None` for none.
    pub by: Option<By>,
    /// The first moment.
    pub since: Option<Timestamp>,
    /// The first moment that is left out.
    pub until: Option<Timestamp>,
    /// The zone of days and months; `None` is UTC.
    pub zone: Option<TimeZone>,
}

impl Transcripts {
    /// Reads the files on all cores. `progress` is told the bytes of each file that has been read.
    ///
    /// # Errors
    /// If a file that was named cannot be read. One that was found in a folder is listed in the audit instead.
    pub fn audit(&self, tokwise: &Tokwise, options: &Options, progress: impl Fn(u64) + Sync) -> io::Result<Audit> {
        let read = self.read(progress)?;
        let mut threads = read.threads;
        count_each_request_once(&mut threads, options);
        let habits = habits::of_all(&threads, tokwise.catalogue());
        let gather = |mut gathered: Gathered, (thread, habits): (Thread, Option<Habits>)| {
            gathered.add(&thread, habits.as_ref(), tokwise, options);
            gathered
        };
        let gathered = threads
            .into_par_iter()
            .zip(habits)
            .fold(Gathered::default, gather)
            .reduce(Gathered::default, Gathered::merge);
        Ok(Audit {
            skipped_lines: read.skipped_lines,
            unread_files: read.unread_files,
            ..gathered.finish(tokwise.catalogue().date())
        })
    }
}

/// Of a request's copies, the one with the most output counts, and among equals the one in the longest thread.
fn count_each_request_once(threads: &mut [Thread], options: &Options) {
    threads.sort_by_key(|thread| std::cmp::Reverse(thread.requests.len()));
    let mut best: FxHashMap<u64, (u32, u32)> = FxHashMap::default();
    for (index, thread) in threads.iter().enumerate() {
        for (place, request) in thread.requests.iter().enumerate() {
            let output = |&(index, place): &(u32, u32)| threads[index as usize].requests[place as usize].figures.output;
            match best.entry(request.key) {
                Entry::Occupied(other) if output(other.get()) >= request.figures.output => {}
                entry => _ = entry.insert_entry((index as u32, place as u32)),
            }
        }
    }
    for (index, place) in best.into_values() {
        let request = &mut threads[index as usize].requests[place as usize];
        let is_after = |moment: Timestamp| request.at.map(|at| at >= moment.as_second());
        request.counts = options.since.is_none_or(|since| is_after(since) == Some(true))
            && options.until.is_none_or(|until| is_after(until) == Some(false));
    }
}

//! Where did a coding agent's tokens go, and what would have saved them?
//!
//! Reads the records of Claude Code, Codex, OpenCode and eight more agents, adds up what the providers reported,
//! weighs each part by how often it was sent again, and replays the conversations under each remedy.
//!
//! ```no_run
//! use tokwise_audit::{Options, Transcripts};
//!
//! let audit = Transcripts::usual().audit(&tokwise::Tokwise::new(), &Options::default(), |_bytes_read| {})?;
//! println!("{} requests", audit.totals.requests);
//! # Ok::<(), std::io::Error>(())
//! ```

mod agents;
mod builder;
mod burdens;
mod called;
mod choice;
mod compaction;
mod controls;
mod copies;
mod errands;
mod figures;
mod habits;
mod history;
mod limits;
mod misses;
mod names;
mod needs;
mod prices;
mod replay;
mod report;
mod running_totals;
mod shell;
mod sources;
mod thread;
mod voices;

use std::io;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rayon::prelude::*;
use tokwise::Tokwise;
use tokwise::cache::BookedMiss;

pub use choice::Which;
pub use controls::Setting;
pub use limits::Limit;
pub use report::{
    Advice, Audit, Cause, CauseKind, Conversation, DearResult, Detail, Filling, Gaps, Miss, NotInTranscript, Period,
    Point, Remedy, RemedyKind, RereadFile, Row, Totals, Turn,
};
#[doc(hidden)]
pub use report::{LAYERS, MakeUp};
pub use sources::{Place, Transcripts, usual_folders, usual_places};

use builder::Depth;
use called::Called;
use habits::Habits;
use misses::Booked;
use report::{Context, Gathered, moment};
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
    /// Its week, named by the date of the Monday.
    Week,
    /// Its hour.
    Hour,
    /// The agent that sent it.
    Agent,
}

impl FromStr for By {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, &'static str> {
        let all = [
            ("hour", Self::Hour),
            ("day", Self::Day),
            ("week", Self::Week),
            ("month", Self::Month),
            ("model", Self::Model),
            ("project", Self::Project),
            ("agent", Self::Agent),
            ("conversation", Self::Conversation),
        ];
        let found = all.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        found.map(|(_, by)| by).ok_or("expected hour, day, week, month, model, project, agent or conversation")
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
    /// Only the totals, rows and conversations are wanted. That leaves out causes and remedies, and is much faster.
    pub only_totals: bool,
    /// Only this conversation and its sub-agents are audited.
    pub conversation: Option<Which>,
    /// Each conversation gets its [`Detail`].
    pub with_details: bool,
    /// Results name their whole command, and not only its program. Commands can hold keys.
    pub with_commands: bool,
    /// Numbers take the place of the names of projects, files and scripts.
    pub is_private: bool,
    /// The misses in tokwise's own ledger, which knows causes that no transcript shows.
    #[doc(hidden)]
    pub booked_misses: Vec<BookedMiss>,
}

impl Options {
    fn depth(&self) -> Depth {
        if self.only_totals {
            Depth::Sizes
        } else if self.with_commands && !self.is_private {
            Depth::Commands
        } else {
            Depth::Text
        }
    }

    /// What has no time lies in no limited period.
    fn covers(&self, second: Option<i64>) -> bool {
        let is_from = |moment: Timestamp| second.map(|second| second >= moment.as_second());
        self.since.is_none_or(|since| is_from(since) == Some(true))
            && self.until.is_none_or(|until| is_from(until) == Some(false))
    }
}

impl Transcripts {
    /// Reads the files on all cores. `progress` is told the bytes of each file that has been read.
    ///
    /// # Errors
    /// If a file that was named cannot be read. One that was found in a folder is listed in the audit instead.
    /// If an id was asked for that no conversation has ([`NotFound`](io::ErrorKind::NotFound)), or that fits several.
    pub fn audit(&self, tokwise: &Tokwise, options: &Options, progress: impl Fn(u64) + Sync) -> io::Result<Audit> {
        let read = self.read(options.depth(), progress)?;
        let mut threads = read.threads;
        copies::give_copies_one_key(&mut threads);
        running_totals::add_what_is_missing(&mut threads, tokwise.catalogue());
        copies::count_each_request_once(&mut threads, options);

        // What is learned of the user comes from all threads, also where only one conversation is asked for.
        let habits = habits::of_all(&threads, tokwise.catalogue());
        let limits = limits::newest(&threads);
        let context = Context {
            tokwise,
            options,
            zone: options.zone.clone().unwrap_or(TimeZone::UTC),
            booked: Booked::new(&options.booked_misses),
            called: if options.only_totals { Called::default() } else { Called::in_any(&threads) },
        };
        let chosen = options.conversation.as_ref().map(|which| which.find(&threads)).transpose()?.flatten();
        let family = chosen.as_deref().map(|id| choice::family(id, &threads));
        let is_wanted = |thread: &Thread| family.as_ref().is_none_or(|family| family.contains(&thread.id));
        let mut wanted: Vec<_> = threads.into_iter().zip(habits).filter(|(thread, _)| is_wanted(thread)).collect();
        let newest = wanted.iter().flat_map(|(thread, _)| thread.all_requests()).filter_map(|request| request.at).max();

        let mut unread_files = read.unread_files;
        wanted.iter_mut().for_each(|(thread, _)| names::shorten_paths(thread));
        if options.is_private {
            names::hide(wanted.iter_mut().map(|(thread, _)| thread));
            unread_files.fill("a file could not be read".into());
        }

        let gather = |mut gathered: Gathered, (thread, habits): (Thread, Option<Habits>)| {
            gathered.add(&thread, habits.as_ref(), &context);
            gathered
        };
        let gathered =
            wanted.into_par_iter().fold(Gathered::default, gather).reduce(Gathered::default, Gathered::merge);
        let mut audit = gathered.finish(&context);
        audit.period.newest_request = moment(newest);
        Ok(Audit { chosen_conversation: chosen, skipped_lines: read.skipped_lines, unread_files, limits, ..audit })
    }
}

/// An agent's name for people, such as `Claude Code` for `claude-code`.
pub fn title_of_agent(name: &str) -> &str {
    agents::named(name).map_or(name, |agent| agent.title)
}

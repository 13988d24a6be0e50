//! An agent is one file here, and one row in [`AGENTS`].
//!
//! No vendor promises these formats, so a record of an unknown type is normal.

mod answers;
mod claude_code;
mod cline;
mod codex;
mod copilot_cli;
mod fields;
mod gemini_cli;
mod goose;
mod kilo;
mod kimi;
mod opencode;
mod pi;
mod qwen_code;
mod roo;
mod team;

use std::path::Path;

use tokwise::json::Json;

use crate::controls::Controls;
use crate::sources::{Contents, Database, Home, Pattern, Source};

/// The first agent that knows a file reads it, so one whose records look like another's comes before that one.
pub(crate) const AGENTS: [Agent; 12] = [
    qwen_code::AGENT,
    claude_code::AGENT,
    codex::AGENT,
    gemini_cli::AGENT,
    pi::AGENT,
    kilo::AGENT,
    opencode::AGENT,
    copilot_cli::AGENT,
    cline::AGENT,
    roo::AGENT,
    kimi::AGENT,
    goose::AGENT,
];

pub(crate) struct Agent {
    /// Its name in results.
    pub name: &'static str,
    /// Its name for people.
    pub title: &'static str,
    pub places: fn(&Home) -> Vec<Pattern>,
    layouts: &'static [Layout],
    /// The names of the providers through which other agents drive this one.
    driven_as: &'static [&'static str],
    pub controls: Controls,
}

/// One way in which an agent stores conversations. Each function gives `None` for what is not its agent's.
enum Layout {
    /// A file of JSON records, told by one that only this agent writes.
    Records(fn(Json, &Source) -> Option<Box<dyn Format>>),
    Database(fn(&Database) -> Option<Contents>),
    /// A folder whose files are one conversation together.
    Folder(fn(&Path) -> Option<ReadFolder>),
}

pub(crate) type ReadFolder = fn(&Source) -> Contents;

/// Reads the records of one file, in order.
pub(crate) trait Format {
    fn record(&mut self, record: Json);
    fn finish(self: Box<Self>) -> Contents;
}

/// For a file that is one document: its reader has all that it needs at once.
struct Documents<Read> {
    read: Read,
    contents: Contents,
}

fn each_document(read: impl FnMut(Json) -> Contents + 'static) -> Box<dyn Format> {
    Box::new(Documents { read, contents: Contents::default() })
}

impl<Read: FnMut(Json) -> Contents> Format for Documents<Read> {
    fn record(&mut self, record: Json) {
        self.contents.add((self.read)(record));
    }

    fn finish(self: Box<Self>) -> Contents {
        self.contents
    }
}

fn layouts() -> impl Iterator<Item = &'static Layout> {
    AGENTS.iter().flat_map(|agent| agent.layouts)
}

pub(crate) fn recognize(record: Json, source: &Source) -> Option<Box<dyn Format>> {
    layouts().find_map(|layout| if let Layout::Records(recognize) = layout { recognize(record, source) } else { None })
}

pub(crate) fn read_database(database: &Database) -> Option<Contents> {
    layouts().find_map(|layout| if let Layout::Database(read) = layout { read(database) } else { None })
}

pub(crate) fn reader_of_folder(folder: &Path) -> Option<ReadFolder> {
    layouts().find_map(|layout| if let Layout::Folder(recognize) = layout { recognize(folder) } else { None })
}

pub(crate) fn named(name: &str) -> Option<&'static Agent> {
    AGENTS.iter().find(|agent| agent.name == name)
}

/// The agent that another one drives when it names this provider.
pub(crate) fn driven_as(provider: &str) -> Option<&'static str> {
    let is_named = |name: &&str| name.eq_ignore_ascii_case(&provider.replace('_', "-"));
    AGENTS.iter().find(|agent| agent.driven_as.iter().any(is_named)).map(|agent| agent.name)
}

/// All of them, as a sentence lists them.
pub(crate) fn titles() -> String {
    let mut titles = AGENTS.map(|agent| agent.title);
    titles.sort_by_key(|title| title.to_lowercase());
    let [others @ .., last] = titles;
    format!("{} or {last}", others.join(", "))
}

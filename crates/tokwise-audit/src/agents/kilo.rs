//! Kilo was first a fork of Roo, and is now one of OpenCode. It has kept the records of each.

use tokwise::json::Json;

use super::{Agent, Format, Layout, opencode, roo};
use crate::controls::Controls;
use crate::sources::{Contents, Database, Home, Pattern, Source, file_name};

pub(super) const AGENT: Agent = Agent {
    name: "kilo",
    title: "Kilo",
    places,
    layouts: &[Layout::Database(read_database), Layout::Records(recognize_task)],
    driven_as: &[],
    controls: Controls::NONE,
};

const EXTENSION: &str = "kilocode.kilo-code";

fn places(home: &Home) -> Vec<Pattern> {
    [Pattern::all(home.data(), &["kilo/kilo*.db"]), roo::tasks_of(EXTENSION, home)].concat()
}

fn read_database(database: &Database) -> Option<Contents> {
    file_name(&database.source.path)
        .starts_with(AGENT.name)
        .then(|| opencode::read_database_as(AGENT.name, database))?
}

fn recognize_task(record: Json, source: &Source) -> Option<Box<dyn Format>> {
    let flavour = roo::Flavour { agent: AGENT.name, is_like_roo: true };
    roo::recognize_as(flavour, record, source).filter(|_| source.path.iter().any(|step| step == EXTENSION))
}

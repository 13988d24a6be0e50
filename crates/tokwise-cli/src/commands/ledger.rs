use std::path::PathBuf;

use anyhow::Result;
use tokwise::grouped;

use crate::books::LedgerName;
use crate::{DONE, Status, output};

const EXAMPLE: &str =
    "Example:\n  tokwise ledger import ~/.local/share/tokwise/ledger.db --ledger postgres://tokwise@db.example/books";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Ledger {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Copy the entries of a SQLite ledger in. Run twice, it adds nothing
    #[command(after_help = EXAMPLE)]
    Import {
        /// The SQLite ledger to copy from
        from: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        ledger: LedgerName,
    },
}

impl Ledger {
    pub fn run(self) -> Result<Status> {
        let Action::Import { from, json, ledger } = self.action;
        let ledger = ledger.open()?;
        let imported = ledger.import(from)?;
        if json {
            output::print_json(&imported)?;
        } else {
            let [added, all] = [imported.added, imported.added + imported.already_there].map(grouped);
            output::print(format!("Added {added} of {all} entries to {}.", output::plain(ledger.name())))?;
        }
        Ok(DONE)
    }
}

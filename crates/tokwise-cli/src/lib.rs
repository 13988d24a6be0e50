//! The `tokwise` command: arguments in; tables, JSON and HTML out.
//!
//! This crate has no public API. To use tokwise from Rust, see the [`tokwise`] crate.

mod books;
mod cache_folder;
mod commands;
mod files;
mod limits;
mod output;
mod sections;
// The Python package loads catalogues and tokenizers from files as the command does.
#[doc(hidden)]
pub mod setup;
mod spreadsheet;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};

use commands::*;

/// Gauge, prune and audit what LLM agents send.
#[derive(Parser)]
#[command(name = "tokwise", bin_name = "tokwise", version, propagate_version = true)]
#[command(
    after_help = "Exit status: 0 done, 1 unusable input, 2 a wrong call, 3 a limit of --check or --max is exceeded."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Audit(audit::Audit),
    Report(report::Report),
    Count(count::Count),
    Cut(cut::Cut),
    Split(cut::Split),
    Gauge(gauge::Gauge),
    Prune(prune::Prune),
    Fit(fit::Fit),
    Run(run::Run),
    Proxy(proxy::Proxy),
    Mcp(mcp::Mcp),
    Savings(savings::Savings),
    Ledger(ledger::Ledger),
    Statusline(statusline::Statusline),
    Usage(usage::Usage),
    Models(models::Models),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  tokwise completions bash > ~/.local/share/bash-completion/completions/tokwise")]
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

/// An exit status.
type Status = u8;
const DONE: Status = 0;
const UNUSABLE_INPUT: Status = 1;
const OVER_LIMIT: Status = 3;

/// Runs the command with these arguments, the first being its name, and returns its exit status.
#[doc(hidden)]
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli.command,
        Err(error) => {
            drop(error.print());
            return error.exit_code() as Status;
        }
    };
    let outcome = match command {
        Command::Count(command) => command.run(),
        Command::Cut(command) => command.run(),
        Command::Split(command) => command.run(),
        Command::Fit(command) => command.run(),
        Command::Gauge(command) => command.run(),
        Command::Prune(command) => command.run(),
        Command::Run(command) => command.run(),
        Command::Proxy(command) => command.run(),
        Command::Mcp(command) => command.run(),
        Command::Savings(command) => command.run(),
        Command::Ledger(command) => command.run(),
        Command::Audit(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Statusline(command) => command.run(),
        Command::Usage(command) => command.run(),
        Command::Models(command) => command.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tokwise", &mut script);
            output::print_bytes(&script).map(|()| DONE)
        }
    };
    outcome.unwrap_or_else(|error| {
        output::error(&error);
        UNUSABLE_INPUT
    })
}

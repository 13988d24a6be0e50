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

// Only the chosen command's arguments are built, which is a sixth of the time to start. So each command is described
// here, and a struct that is flattened into one has no doc comment, which would replace that description.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Show where your coding agent's tokens went, and what would have saved them
    Audit(audit::Audit),
    /// Write one self-contained HTML page from transcripts, the ledger or both
    Report(report::Report),
    /// Count the tokens of files, folders or stdin
    Count(count::Count),
    /// Print as much of a text as has at most N tokens
    Cut(cut::Cut),
    /// Split a text into pieces of at most N tokens
    Split(cut::Split),
    /// Show what a request costs, how sure that is, and what could not be counted
    Gauge(gauge::Gauge),
    /// Clear old tool results from a request
    Prune(prune::Prune),
    /// Fit a request to N tokens: old tool results go first, then the oldest turns
    Fit(fit::Fit),
    /// Run an agent behind a proxy of its own, and end with a summary
    Run(run::Run),
    /// Measure the requests of any agent, and if asked keep their cache warm and prune them
    Proxy(proxy::Proxy),
    /// Stand in front of a stdio MCP server, and book what each tool call saves or loses
    Mcp(mcp::Mcp),
    /// Show what was really saved, losses included
    Savings(savings::Savings),
    /// Look after a ledger
    Ledger(ledger::Ledger),
    /// Print one line for Claude Code's status line: fill, limits, the cache's clock and cost
    Statusline(statusline::Statusline),
    /// Read what responses report as their usage, and price it
    Usage(usage::Usage),
    /// Search the catalogue for windows, prices and tokenizers, or compare a request's cost on several models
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

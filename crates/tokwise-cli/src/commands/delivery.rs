//! Where `prune` and `fit` put the edited body, and their report.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use crate::{files, output};

#[derive(clap::Args)]
pub struct Delivery {
    /// Write the body here, which may be the input, and print the report
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Print the report, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

impl Delivery {
    /// `whole` is the report in words. Where the body takes stdout, stderr gets `brief` in its place.
    pub fn deliver(&self, body: &[u8], report: &impl Serialize, whole: &str, brief: &str) -> Result<()> {
        match self.output.as_ref().filter(|path| **path != *"-") {
            _ if self.dry_run => {}
            Some(path) => files::write_atomically(path, body)?,
            None => {
                output::print_bytes(body)?;
                output::tell(if self.json { serde_json::to_string(report)? } else { brief.into() });
                return Ok(());
            }
        }
        if self.json { output::print_json(report) } else { output::print(whole) }
    }
}

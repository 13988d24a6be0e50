use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::output::{self, dollars, number};
use crate::setup::CatalogueFile;
use crate::{DONE, Status, UNUSABLE_INPUT, files};
use tokwise::results::UsageLine;

/// Read what responses report as their usage, and price it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tokwise usage response.json stream.sse")]
pub struct Usage {
    /// Response bodies or saved event streams; - for stdin
    #[arg(value_name = "RESPONSE", required = true)]
    responses: Vec<PathBuf>,
    /// Price as this model, in place of the response's
    #[arg(long)]
    model: Option<String>,
    /// Print one JSON line a file
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    catalogue: CatalogueFile,
}

impl Usage {
    pub fn run(self) -> Result<Status> {
        let tokwise = self.catalogue.load()?;
        let mut lines = Vec::new();
        for path in &self.responses {
            let line = self.read(path, tokwise.catalogue()).unwrap_or_else(|error| {
                output::error(&error);
                UsageLine { error: Some(format!("{error:#}")), ..UsageLine::default() }
            });
            lines.push(UsageLine { file: Some(path.to_string_lossy().into()), ..line });
        }
        if self.json {
            lines.iter().try_for_each(output::print_json)?;
        } else if lines.iter().any(|line| line.error.is_none()) {
            output::print(render(&lines, tokwise.catalogue()))?;
        }
        Ok(if lines.iter().any(|line| line.error.is_some()) { UNUSABLE_INPUT } else { DONE })
    }

    fn read(&self, path: &Path, catalogue: &tokwise::Catalogue) -> Result<UsageLine> {
        let usage = tokwise::Usage::parse(&files::read(path)?).with_context(|| files::name(path))?;
        if usage.is_none() {
            output::warn(format!(
                "{}: reports no usage, as an error does, or a Chat Completions stream without stream_options.include_usage",
                files::name(path)
            ));
        }
        Ok(UsageLine::new(usage, self.model.as_deref(), catalogue, crate::setup::today()))
    }
}

fn render(lines: &[UsageLine], catalogue: &tokwise::Catalogue) -> String {
    let rows = lines.iter().filter(|line| line.error.is_none()).map(|line| {
        let figures = [
            line.input_tokens,
            line.cache_read_tokens,
            line.cache_write_tokens,
            line.output_tokens,
            line.reasoning_tokens,
        ];
        let beside = line.cost_leaves_out.iter().map(|what| format!(" + {what}")).collect::<String>();
        let names = [line.file.clone().unwrap_or_default(), line.model.clone().unwrap_or(output::UNKNOWN.into())];
        names.into_iter().chain(figures.map(number)).chain([dollars(line.cost_usd) + &beside]).collect()
    });
    let table = output::table(
        &["File", "Model", ">Input", ">Cache read", ">Cache write", ">Output", ">Reasoning", ">Cost"],
        rows,
    );
    format!(
        "{table}\n{}",
        output::styled(output::DIM, format!("Today's list prices, from the catalogue of {}.", catalogue.date()))
    )
}

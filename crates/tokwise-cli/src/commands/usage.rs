use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rust_decimal::Decimal;
use serde::Serialize;

use crate::output::{self, dollars, number};
use crate::setup::{CatalogueFile, today};
use crate::{DONE, Status, UNUSABLE_INPUT, files};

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

#[derive(Default, Serialize)]
struct Line {
    file: String,
    known: bool,
    model: Option<String>,
    input_tokens: Option<u64>,
    cache_read_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    output_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
    cost_usd: Option<Decimal>,
    cost_leaves_out: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Usage {
    pub fn run(self) -> Result<Status> {
        let tokwise = self.catalogue.load()?;
        let mut lines = Vec::new();
        for path in &self.responses {
            let line = self.read(path, tokwise.catalogue()).unwrap_or_else(|error| {
                output::error(&error);
                Line { error: Some(format!("{error:#}")), ..Line::default() }
            });
            lines.push(Line { file: path.to_string_lossy().into(), ..line });
        }
        if self.json {
            lines.iter().try_for_each(output::print_json)?;
        } else if lines.iter().any(|line| line.error.is_none()) {
            output::print(render(&lines, tokwise.catalogue()))?;
        }
        Ok(if lines.iter().any(|line| line.error.is_some()) { UNUSABLE_INPUT } else { DONE })
    }

    fn read(&self, path: &Path, catalogue: &tokwise::Catalogue) -> Result<Line> {
        let Some(usage) = tokwise::Usage::parse(&files::read(path)?).with_context(|| files::name(path))? else {
            output::warn(format!(
                "{}: reports no usage; a Chat Completions stream has one only with stream_options.include_usage",
                files::name(path)
            ));
            return Ok(Line::default());
        };
        let model = self.model.clone().or_else(|| usage.model.clone());
        Ok(Line {
            known: true,
            cost_usd: usage.cost(&catalogue.resolve(model.as_deref(), None), today()),
            model,
            input_tokens: Some(usage.input_tokens),
            cache_read_tokens: usage.cache_read_tokens,
            cache_write_tokens: usage.cache_write_tokens,
            output_tokens: usage.output_tokens,
            reasoning_tokens: usage.reasoning_tokens,
            cost_leaves_out: usage.cost_leaves_out,
            ..Line::default()
        })
    }
}

fn render(lines: &[Line], catalogue: &tokwise::Catalogue) -> String {
    let rows = lines.iter().filter(|line| line.error.is_none()).map(|line| {
        let figures = [
            line.input_tokens,
            line.cache_read_tokens,
            line.cache_write_tokens,
            line.output_tokens,
            line.reasoning_tokens,
        ];
        let beside = line.cost_leaves_out.iter().map(|what| format!(" + {what}")).collect::<String>();
        let names = [line.file.clone(), line.model.clone().unwrap_or(output::UNKNOWN.into())];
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

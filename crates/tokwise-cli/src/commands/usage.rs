use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokwise::results::{Served, UsageLine};
use tokwise::{BatchResult, Catalogue, CostBasis, UsageReading};

use crate::output::{self, DIM, YELLOW, dollars, number, plain, styled};
use crate::setup::{CatalogueFile, HostName, today};
use crate::{DONE, Status, UNUSABLE_INPUT, files};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tokwise usage response.json stream.sse batch_results.jsonl\n  \
    tokwise usage converse.json --host bedrock --model us.amazon.nova-pro-v1:0")]
pub struct Usage {
    /// Response bodies, saved streams, or a provider's files of batch results; - for stdin
    #[arg(value_name = "RESPONSE", required = true)]
    responses: Vec<PathBuf>,
    /// Price as this model, in place of the response's; a charge that the host states still holds
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    host: HostName,
    /// Print one JSON line a file; for a batch, one a result
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    catalogue: CatalogueFile,
}

impl Usage {
    pub fn run(self) -> Result<Status> {
        let tokwise = self.catalogue.load()?;
        let served = Served { model: self.model.as_deref(), host: self.host.get() };
        let mut lines = Vec::new();
        for path in &self.responses {
            let read = read(path, served, tokwise.catalogue()).unwrap_or_else(|error| vec![failed(&error)]);
            lines.extend(read.into_iter().map(|line| UsageLine { file: Some(path.to_string_lossy().into()), ..line }));
        }
        if self.json {
            lines.iter().try_for_each(output::print_json)?;
        } else if lines.iter().any(|line| line.error.is_none()) {
            output::print(render(&lines, tokwise.catalogue()))?;
        }
        Ok(if lines.iter().any(|line| line.error.is_some()) { UNUSABLE_INPUT } else { DONE })
    }
}

fn read(path: &Path, served: Served, catalogue: &Catalogue) -> Result<Vec<UsageLine>> {
    let bytes = files::read(path)?;
    if BatchResult::is_in(&bytes) {
        let read_line = |(number, line)| {
            let BatchResult { id, usage, .. } = BatchResult::parse(line);
            let line = match usage {
                Ok(Some(usage)) => UsageLine::priced(usage, served, catalogue, today()),
                Ok(None) => UsageLine::unknown("the result has no usage, as when its request has failed or expired"),
                Err(error) => failed(&files::error_on_line(path, number, error)),
            };
            UsageLine { id: Some(id), ..line }
        };
        return Ok(files::filled_lines(&bytes).map(read_line).collect());
    }
    let reading = UsageReading::of(&bytes).with_context(|| files::name(path))?;
    if reading.usage.is_none() && reading.running.is_none() {
        output::warn(format!(
            "{}: reports no usage, as an error does, or a Chat Completions stream without stream_options.include_usage",
            files::name(path)
        ));
    }
    Ok(vec![UsageLine::new(reading, served, catalogue, today())])
}

fn failed(error: &anyhow::Error) -> UsageLine {
    output::error(error);
    UsageLine { error: Some(format!("{error:#}")), ..UsageLine::default() }
}

fn render(lines: &[UsageLine], catalogue: &Catalogue) -> String {
    let lines: Vec<&UsageLine> = lines.iter().filter(|line| line.error.is_none()).collect();
    let mut rows: Vec<Vec<String>> = lines.iter().map(|line| row(line)).collect();
    if lines.iter().any(|line| line.id.is_some()) {
        rows.push(total(&lines));
    }
    let headings = ["File", "Model", ">Input", ">Cache read", ">Cache write", ">Output", ">Reasoning", ">Cost"];
    let mut text = vec![output::table(&headings, rows)];

    let causes: BTreeSet<&String> = lines.iter().filter_map(|line| line.cost_unknown_because.as_ref()).collect();
    text.extend(causes.into_iter().map(|cause| styled(YELLOW, plain(format!("Unknown, since {cause}.")))));
    let is_listed = |line: &&UsageLine| line.cost_basis.is_some_and(|basis| basis != CostBasis::Billed);
    if lines.iter().any(is_listed) {
        text.push(styled(DIM, format!("Today's list prices, from the catalogue of {}.", catalogue.date())));
    }
    let stand_ins = lines.iter().filter(|line| line.cost_basis == Some(CostBasis::MakersList));
    let stand_ins: BTreeSet<_> = stand_ins.filter_map(|line| line.host.as_ref().zip(line.model.as_ref())).collect();
    let caveat = |(host, model)| plain(format!("It has no price for {model} on {host}, so that is its maker's."));
    text.extend(stand_ins.into_iter().map(|stand_in| styled(YELLOW, caveat(stand_in))));
    text.join("\n")
}

fn row(line: &UsageLine) -> Vec<String> {
    let name = line.id.clone().flatten().or(line.file.clone()).unwrap_or_default();
    let on_host = line.host.iter().map(|host| format!(" on {host}")).collect::<String>();
    let model = format!("{}{on_host}", line.model.as_deref().unwrap_or(output::UNKNOWN));
    let billed = if line.cost_basis == Some(CostBasis::Billed) { " billed" } else { "" };
    let beside = line.cost_leaves_out.iter().map(|what| format!(" + {what}")).collect::<String>();
    let cost = format!("{}{billed}{beside}", dollars(line.cost_usd));
    [name, model].into_iter().chain(figures(line).map(number)).chain([cost]).collect()
}

fn figures(line: &UsageLine) -> [Option<u64>; 5] {
    [line.input_tokens, line.cache_read_tokens, line.cache_write_tokens, line.output_tokens, line.reasoning_tokens]
}

/// Each figure is summed over the lines that state it.
fn total(lines: &[&UsageLine]) -> Vec<String> {
    let sum = |column: usize| lines.iter().filter_map(|line| figures(line)[column]).reduce(u64::saturating_add);
    let cost = lines.iter().filter_map(|line| line.cost_usd).reduce(|sum, cost| sum.saturating_add(cost));
    let unpriced = lines.iter().filter(|line| line.cost_usd.is_none()).count();
    let beside = if unpriced > 0 && cost.is_some() { format!(" + {unpriced} unknown") } else { String::new() };
    ["Total".into(), String::new()]
        .into_iter()
        .chain((0..5).map(sum).map(number))
        .chain([dollars(cost) + &beside])
        .collect()
}

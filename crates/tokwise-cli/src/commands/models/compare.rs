//! What one request would cost on each of several models.

use anyhow::Result;
use rust_decimal::Decimal;
use serde::Serialize;
use tokwise::{Request, Tokwise, Usage};

use super::search::Found;
use crate::output::{self, DIM, UNKNOWN, dollars, styled, table};
use crate::setup::today;

#[derive(Serialize)]
struct Row {
    model: String,
    host: Option<String>,
    tokens: u64,
    is_estimate: bool,
    uncounted: Vec<String>,
    window: Option<u64>,
    /// With nothing read from the cache.
    input_cost_usd: Option<Decimal>,
    /// With all of it read from the cache.
    cached_input_cost_usd: Option<Decimal>,
    /// The uncached input, and the output that was asked about.
    cost_usd: Option<Decimal>,
}

/// `output_tokens` is the length of the answer that is priced beside the input.
pub fn print(request: &Request, models: &[Found], output_tokens: u64, tokwise: &Tokwise, as_json: bool) -> Result<()> {
    let mut rows =
        models.iter().map(|found| row(request, found, output_tokens, tokwise)).collect::<Result<Vec<_>>>()?;
    rows.sort_by_key(|row| (row.cost_usd.is_none(), row.cost_usd));
    if as_json {
        return output::print_json(&serde_json::json!({"output_tokens": output_tokens, "models": rows}));
    }
    let with_output = format!(">With {} of output", tokwise::grouped(output_tokens));
    let headings = ["Model", "Host", ">Tokens", ">Of its window", ">Input", ">If all cached", &with_output];
    output::print(table(&headings, rows.iter().map(cells)))?;
    let mut uncounted: Vec<&str> = rows.iter().flat_map(|row| &row.uncounted).map(String::as_str).collect();
    uncounted.sort_unstable();
    uncounted.dedup();
    if !uncounted.is_empty() {
        output::print(styled(output::YELLOW, output::plain(format!("+ leaves out: {}.", uncounted.join(", ")))))?;
    }
    output::print(styled(
        DIM,
        "Cheapest first, at today's list prices. Each model counts in its own way; ~ is an estimate.",
    ))
}

fn row(request: &Request, found: &Found, output_tokens: u64, tokwise: &Tokwise) -> Result<Row> {
    let mut conversation = (**request).clone();
    conversation.set_model(found.name.as_str());
    found.place.iter().for_each(|place| conversation.set_host(place.as_str()));
    let gauge = tokwise.gauge(&conversation)?;
    let usage = Usage::new(gauge.tokens, output_tokens);
    let mut cached = usage.clone();
    cached.cache_read_tokens = Some(gauge.tokens);
    Ok(Row {
        model: found.model.name.clone(),
        host: found.model.host.clone(),
        tokens: gauge.tokens,
        is_estimate: gauge.is_estimate,
        uncounted: gauge.uncounted,
        window: gauge.window,
        input_cost_usd: usage.input_cost(&found.model, today()),
        cached_input_cost_usd: cached.input_cost(&found.model, today()),
        cost_usd: usage.cost(&found.model, today()),
    })
}

fn cells(row: &Row) -> Vec<String> {
    let before = if row.is_estimate { "~" } else { "" };
    let after = if row.uncounted.is_empty() { "" } else { "+" };
    let fill = |window: u64| match 100 * row.tokens / window.max(1) {
        percent if row.tokens > window => format!("too large: {percent}%"),
        percent => format!("{percent}%"),
    };
    let names = [
        row.model.clone(),
        row.host.clone().unwrap_or_default(),
        format!("{before}{}{after}", tokwise::grouped(row.tokens)),
        row.window.map_or(UNKNOWN.into(), fill),
    ];
    // A cost is no surer than the count that it rests on.
    let cost = |usd: Option<Decimal>| usd.map_or(UNKNOWN.into(), |_| format!("{before}{}{after}", dollars(usd)));
    names.into_iter().chain([row.input_cost_usd, row.cached_input_cost_usd, row.cost_usd].map(cost)).collect()
}

use std::path::Path;

use anyhow::Result;
use rust_decimal::Decimal;
use serde_json::{Value, json};
use tokwise::grouped;
use tokwise_ledger::{By, Ledger, Measured, Modelled, Query, RemedySums, Row, Writer};

use crate::books::{LedgerName, Period, SPOOL_VARIABLE};
use crate::output::{self, BOLD, DIM, GREEN, RED, UNKNOWN, counted, dollars, styled, table};
use crate::{DONE, Status, spreadsheet};

const CSV_COLUMNS: &str = "basis key requests unreported_requests cut_short_requests unpriced_requests input_tokens cache_read_tokens cache_write_tokens \
    output_tokens cost_usd cache_misses cache_miss_usd calls before_tokens after_tokens net_tokens net_usd credited_tokens debt_tokens \
    worst_case_requests billed_requests billed_usd";
const REMEDY_CSV_COLUMNS: [&str; 6] = ["key", "requests", "unpriced_requests", "earned_usd", "cost_usd", "net_usd"];

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tokwise savings --by remedy --since 7d\n  tokwise savings --by label:team --csv")]
pub struct Savings {
    /// Rows by source, tool, model, host, conversation, session, remedy, miss, day or label:KEY
    #[arg(long, value_name = "WHAT")]
    by: Option<By>,
    #[command(flatten)]
    period: Period,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    ledger: LedgerName,
}

impl Savings {
    pub fn run(self) -> Result<Status> {
        let ledger = self.ledger.open()?;
        let mut query = Query::default();
        (query.since, query.until) = self.period.bounds()?;
        query.by = self.by.clone();
        query.zone = Some(self.period.zone());
        let savings = ledger.savings(&query)?;
        warnings(&self.ledger, &ledger).iter().for_each(output::warn);
        if self.json {
            output::print_json(&savings)?;
        } else if self.csv && self.by == Some(By::Remedy) {
            spreadsheet::print(&REMEDY_CSV_COLUMNS, savings.remedy_rows.iter().map(|row| json!(row)))?;
        } else if self.csv {
            let rows = csv_rows("measured", &savings.measured, &savings.measured_rows)
                .into_iter()
                .filter(|_| savings.measured.requests > 0);
            let more = csv_rows("modelled", &savings.modelled, &savings.modelled_rows)
                .into_iter()
                .filter(|_| savings.modelled.calls > 0);
            spreadsheet::print(&CSV_COLUMNS.split_whitespace().collect::<Vec<_>>(), rows.chain(more))?;
        } else {
            let measured = (savings.measured.requests > 0).then(|| measured(&savings.measured, &savings.measured_rows));
            let modelled = (savings.modelled.calls > 0)
                .then(|| modelled(&savings.modelled, &savings.modelled_rows, self.period.is_limited()));
            let remedies = (!savings.remedy_rows.is_empty()).then(|| remedies(&savings.remedy_rows));
            let sections: Vec<String> = measured.into_iter().chain(remedies).chain(modelled).collect();
            output::print(if sections.is_empty() {
                empty(ledger.name(), self.period.is_limited())
            } else {
                format!("{}\n\n{}", sections.join("\n\n"), styled(DIM, self.period.words(None)?))
            })?;
        }
        Ok(DONE)
    }
}

/// Why the ledger's sums may not be all that the user expects.
pub fn warnings(name: &LedgerName, ledger: &Ledger) -> Vec<String> {
    let is_missing = name.ledger.is_some() && !ledger.name().contains("://") && !Path::new(ledger.name()).exists();
    let missing = is_missing.then(|| format!("{}: there is no such file", ledger.name()));
    let left = Writer::left_in_spools(ledger, std::env::var_os(SPOOL_VARIABLE).map(Into::into));
    let waiting = (left > 0).then(|| {
        format!(
            "these sums leave out what waits in the spool ({}); the next `run`, `proxy` or `mcp` books it",
            if left == 1 { "1 entry".into() } else { format!("{} entries", grouped(left)) }
        )
    });
    missing.into_iter().chain(waiting).collect()
}

/// The rows, or the total where there are none, so that a column can be summed.
fn csv_rows<T: serde::Serialize>(basis: &str, total: &T, rows: &[Row<T>]) -> Vec<Value> {
    let mut values: Vec<Value> =
        if rows.is_empty() { vec![json!(total)] } else { rows.iter().map(|row| json!(row)).collect() };
    values.iter_mut().for_each(|value| value["basis"] = basis.into());
    values
}

fn empty(ledger: &str, is_limited: bool) -> String {
    format!(
        "The ledger {} has no entries{}. To fill it:\n\n  \
         tokwise run -- YOUR_AGENT      books each request, and what --cache auto and --policy auto save\n  \
         tokwise mcp -- YOUR_SERVER     books each tool call of an MCP server; put it in your client's configuration",
        output::plain(ledger),
        if is_limited { " in this period" } else { " yet" },
    )
}

pub fn signed(tokens: i128) -> String {
    format!("{}{}", if tokens > 0 { "+" } else { "" }, grouped(tokens))
}

fn keyed<'r, T>(total: &'r T, rows: &'r [Row<T>]) -> impl Iterator<Item = (String, &'r T)> {
    rows.iter().map(|row| (row.key.clone().unwrap_or("(none)".into()), &row.sums)).chain([("Total".into(), total)])
}

fn verdict(is_loss: bool, amount: String) -> String {
    if is_loss {
        styled(RED, format!("a net loss of {amount}"))
    } else {
        styled(GREEN, format!("a net saving of {amount}"))
    }
}

/// The net saving in dollars, marked where it is only the worst case.
pub fn net_saving(sums: &Measured) -> String {
    let is_worst_case = sums.worst_case_requests > 0 && sums.net_usd.is_some();
    format!("{}{}", if is_worst_case { "at worst " } else { "" }, dollars(sums.net_usd))
}

fn worst_case_note(total: &Measured) -> String {
    let requests = counted(total.worst_case_requests, "edited request");
    format!("For {requests} without usage the worst case is booked: any expected loss counts, and no gain does.")
}

pub fn prices(total: &Measured) -> String {
    match total.billed_requests {
        0 => "List prices.".into(),
        requests => format!(
            "List prices, but for {} that hosts billed for {}.",
            dollars(total.billed_usd),
            counted(requests, "request")
        ),
    }
}

fn measured(total: &Measured, rows: &[Row<Measured>]) -> String {
    let row = |(key, sums): (String, &Measured)| {
        let cached = sums.cache_read_tokens.zip(sums.input_tokens);
        let misses = match sums.cache_misses {
            Some(misses @ 1..) => format!("{} ({})", grouped(misses), dollars(sums.cache_miss_usd)),
            none => output::number(none),
        };
        vec![
            key,
            grouped(sums.requests),
            output::number(sums.input_tokens),
            cached.map_or(UNKNOWN.into(), |(read, input)| format!("{}%", 100 * read / input.max(1))),
            output::number(sums.output_tokens),
            dollars(sums.cost_usd),
            misses,
            sums.input_tokens.map_or(UNKNOWN.into(), |_| signed(sums.net_tokens)),
            net_saving(sums),
        ]
    };
    let heading = if total.worst_case_requests > 0 { "Through the proxy" } else { "Measured by the proxy" };
    let result = match total.net_usd {
        Some(net) if total.worst_case_requests > 0 => {
            let kind = if net < Decimal::ZERO { "loss" } else { "saving" };
            format!("the saving is unknown; the worst case is a net {kind} of {}", dollars(Some(net.abs())))
        }
        Some(net) if net.is_zero() && total.net_tokens == 0 => match total.unreported_requests {
            0 => "nothing was changed, so nothing was saved".into(),
            unknown => format!("the saving is unknown for {}, and nothing for the rest", counted(unknown, "request")),
        },
        Some(net) => verdict(net.is_sign_negative(), dollars(Some(net.abs()))),
        None => "the saving in dollars is unknown".into(),
    };
    let mut lines = vec![
        format!("{}: {result}", styled(BOLD, heading)),
        table(
            &["", ">Requests", ">Input", ">Cached", ">Output", ">Cost", ">Cache misses", ">Net tokens", ">Net saving"],
            keyed(total, rows).map(row),
        ),
        styled(
            DIM,
            format!(
                "{} Savings are against the same conversations untouched, after our own cache rewrites.",
                prices(total)
            ),
        ),
    ];
    lines.extend(caveats(total).into_iter().map(|caveat| styled(output::YELLOW, caveat)));
    if total.worst_case_requests > 0 {
        lines.push(styled(
            DIM,
            "OpenAI's chat streams report usage only where the client sets stream_options.include_usage.",
        ));
    }
    lines.join("\n")
}

/// What the measured sums lack.
pub fn caveats(total: &Measured) -> Vec<String> {
    let unpriced = (total.unpriced_requests > 0).then(|| {
        let unpriced = counted(total.unpriced_requests, "request");
        let unreported = grouped(total.unreported_requests);
        format!("The dollars leave out {unpriced} of unknown cost; {unreported} of them reported no usage at all.")
    });
    let cut_short = (total.cut_short_requests > 0)
        .then(|| format!("Of {} cut short, only the input is known.", counted(total.cut_short_requests, "request")));
    let worst_case = (total.worst_case_requests > 0).then(|| worst_case_note(total));
    unpriced.into_iter().chain(cut_short).chain(worst_case).collect()
}

fn remedies(rows: &[Row<RemedySums>]) -> String {
    let row = |Row { key, sums, .. }: &Row<RemedySums>| {
        let unpriced =
            (sums.unpriced_requests > 0).then(|| format!("leaves out {} unpriced", grouped(sums.unpriced_requests)));
        vec![
            key.clone().unwrap_or("(not recorded)".into()),
            grouped(sums.requests),
            dollars(sums.earned_usd),
            dollars(sums.cost_usd),
            dollars(sums.net_usd),
            unpriced.unwrap_or_default(),
        ]
    };
    [
        styled(BOLD, "By remedy"),
        table(&["", ">Requests", ">Earned", ">Cost", ">Net saving", ""], rows.iter().map(row)),
        styled(
            DIM,
            "A request counts under each remedy that bore on it. Every ping is a request, and all of it is cost.",
        ),
    ]
    .join("\n")
}

fn modelled(total: &Modelled, rows: &[Row<Modelled>], is_limited: bool) -> String {
    let row = |(key, sums): (String, &Modelled)| {
        let [calls, before, after, credited] =
            [sums.calls, sums.before_tokens, sums.after_tokens, sums.credited_tokens].map(grouped);
        vec![key, calls, before, after, signed(sums.net_tokens), credited, grouped(sums.debt_tokens)]
    };
    let debt = if is_limited || !rows.is_empty() { ">Change of debt" } else { ">Debt" };
    let uncapped = if total.full_file_calls > 0 {
        format!(" (uncapped for {})", counted(total.full_file_calls, "--full-file call"))
    } else {
        String::new()
    };
    [
        format!(
            "{}: {}",
            styled(BOLD, "Modelled for MCP tools"),
            verdict(total.net_tokens < 0, counted(total.net_tokens.abs(), "token"))
        ),
        table(&["", ">Calls", ">Before", ">After", ">Net", ">Credited", debt], keyed(total, rows).map(row)),
        styled(
            DIM,
            format!(
                "Not measured. The baseline is the files that a call touched, at most 4 times its response{uncapped}."
            ),
        ),
    ]
    .join("\n")
}

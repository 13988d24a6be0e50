//! What the page shows of the ledger.

use anyhow::Result;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use rust_decimal::Decimal;
use tokwise::grouped;
use tokwise_ledger::{By, Measured, Modelled, Query, RemedySums, Row, Savings};

use super::page::Day;
use crate::commands::audit::Sources;
use crate::commands::audit::words::Amount;
use crate::commands::savings;
use crate::output::{self, UNKNOWN, counted, dollars};
use crate::sections::{Line, Section, Tone};

pub struct Books {
    by_day: Savings,
    by_model: Savings,
    by_remedy: Savings,
    by_server: Savings,
    by_tool: Savings,
    pub warnings: Vec<String>,
}

impl Books {
    pub fn read(sources: &Sources) -> Result<Self> {
        let ledger = sources.ledger.open()?;
        let mut query = Query::default();
        (query.since, query.until) = sources.period.bounds()?;
        query.zone = Some(sources.period.zone());
        let mut by = |by: By| {
            query.by = Some(by);
            ledger.savings(&query)
        };
        let warnings = savings::warnings(&sources.ledger, &ledger);
        warnings.iter().for_each(output::warn);
        let name_on_page = if sources.private { "The ledger".into() } else { format!("The ledger {}", ledger.name()) };
        Ok(Self {
            by_day: by(By::Day)?,
            by_model: by(By::Model)?,
            by_remedy: by(By::Remedy)?,
            by_server: by(By::Source)?,
            by_tool: by(By::Tool)?,
            warnings: warnings.iter().map(|it| output::plain(it.replacen(ledger.name(), &name_on_page, 1))).collect(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.measured().is_none() && self.by_day.modelled.calls == 0
    }

    /// `None` where no request went through the proxy.
    pub fn measured(&self) -> Option<&Measured> {
        Some(&self.by_day.measured).filter(|sums| sums.requests > 0)
    }

    /// A moment of the first day with an entry, and one of the last.
    pub fn recorded(&self, zone: &TimeZone) -> Option<(Timestamp, Timestamp)> {
        let keys = self.by_day.measured_rows.iter().map(|row| &row.key);
        let keys = keys.chain(self.by_day.modelled_rows.iter().map(|row| &row.key));
        let start = |key: &Option<String>| key.as_ref()?.parse::<Date>().ok()?.to_zoned(zone.clone()).ok();
        let days: Vec<Timestamp> = keys.filter_map(start).map(|start| start.timestamp()).collect();
        days.iter().copied().min().zip(days.iter().copied().max())
    }

    pub fn days(&self) -> Vec<Day> {
        let day = |row: &Row<Measured>| {
            Day::new(row.key.as_ref()?, cost(&row.sums), counted(row.sums.requests, "request"), None)
        };
        self.by_day.measured_rows.iter().filter_map(day).collect()
    }

    pub fn sections(&self) -> Vec<Section> {
        let by_server = modelled("Savings modelled for MCP servers", "Server", &self.by_server).map(|section| {
            section.with_note(
                "In tokens, against the files that each call touched. Not measured, and never added to measured savings.",
            )
        });
        let by_tool = modelled("The same by tool", "Tool", &self.by_tool);
        [self.by_model(), remedies(&self.by_remedy.remedy_rows), by_server, by_tool].into_iter().flatten().collect()
    }

    fn by_model(&self) -> Option<Section> {
        let total = self.measured()?;
        let line = |name: String, sums: &Measured| Line {
            tone: tone(sums),
            ..Line::new([
                name,
                grouped(sums.requests),
                grouped(sums.unpriced_requests),
                grouped(sums.cut_short_requests),
                cost(sums).exact(),
                output::number(sums.cache_misses),
                sums.input_tokens.map_or(UNKNOWN.into(), |_| savings::signed(sums.net_tokens)),
                savings::net_saving(sums),
            ])
        };
        let rows = self.by_model.measured_rows.iter().map(|row| line(name(&row.key), &row.sums));
        let is_worst_case = total.worst_case_requests > 0;
        let title = if is_worst_case { "Savings through the proxy, at worst" } else { "Savings measured by the proxy" };
        let headings =
            ["Model", ">Requests", ">Unpriced", ">Cut short", ">Cost", ">Cache misses", ">Tokens saved", ">Net saving"];
        let section = Section::new(title, &headings, rows.chain([line("Total".into(), total)]))?.with_note(format!(
            "{} Savings are against the same conversations untouched, after our own cache rewrites.",
            savings::prices(total)
        ));
        Some(savings::caveats(total).into_iter().fold(section, Section::with_note))
    }
}

pub fn cost(sums: &Measured) -> Amount {
    Amount { usd: sums.cost_usd, has_unpriced: sums.unpriced_requests > 0 }
}

/// Green is kept for money that was measured to be saved, which a worst case is not.
pub fn tone(sums: &Measured) -> Option<Tone> {
    tone_of_dollars(sums.net_usd).filter(|tone| matches!(tone, Tone::Loss) || sums.worst_case_requests == 0)
}

fn tone_of_dollars(net: Option<Decimal>) -> Option<Tone> {
    net.filter(|net| !net.is_zero()).map(|net| if net > Decimal::ZERO { Tone::MeasuredSaving } else { Tone::Loss })
}

fn name(key: &Option<String>) -> String {
    key.clone().unwrap_or(UNKNOWN.into())
}

fn remedies(rows: &[Row<RemedySums>]) -> Option<Section> {
    let line = |Row { key, sums, .. }: &Row<RemedySums>| {
        let counts = [sums.requests, sums.unpriced_requests].map(grouped);
        let amounts = [sums.earned_usd, sums.cost_usd, sums.net_usd].map(dollars);
        Line { tone: tone_of_dollars(sums.net_usd), ..Line::new([name(key)].into_iter().chain(counts).chain(amounts)) }
    };
    let headings = ["Remedy", ">Requests", ">Unpriced", ">Earned", ">Its own cost", ">Net saving"];
    let section = Section::new("The same by remedy", &headings, rows.iter().map(line))?;
    Some(section.with_note("A request counts under each remedy that bore on it. Every ping is a request."))
}

fn modelled(title: &str, noun: &'static str, savings: &Savings) -> Option<Section> {
    let rows = savings.modelled_rows.iter().map(|row| modelled_line(name(&row.key), &row.sums));
    let total = (savings.modelled.calls > 0).then(|| modelled_line("Total".into(), &savings.modelled));
    Section::new(title, &[noun, ">Calls", ">Before", ">After", ">Credited", ">Tokens saved"], rows.chain(total))
}

fn modelled_line(name: String, sums: &Modelled) -> Line {
    let figures = [sums.calls, sums.before_tokens, sums.after_tokens, sums.credited_tokens].map(grouped);
    let cells = [name].into_iter().chain(figures).chain([savings::signed(sums.net_tokens)]);
    Line { tone: (sums.net_tokens < 0).then_some(Tone::Loss), ..Line::new(cells) }
}

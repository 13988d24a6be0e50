//! The audit for people. The page of `report` uses the same words.

use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use tokwise::grouped;
use tokwise_audit::{Audit, Cause, CauseKind, Remedy, RemedyKind, Totals};

use crate::output::{BOLD, DIM, GREEN, UNKNOWN, YELLOW, counted, dollars, number, styled, table};

const MOST_CAUSES: usize = 20;

pub fn render(audit: &Audit, has_rows: bool, in_detail: bool) -> String {
    let mut sections = vec![spent(audit)];
    if has_rows {
        sections.push(rows(audit));
    }
    if in_detail {
        sections.push(titled("Where it went", causes(&audit.causes, MOST_CAUSES, audit)));
        sections.extend(
            (!audit.mcp_servers.is_empty())
                .then(|| titled("Results by MCP server", causes(&audit.mcp_servers, MOST_CAUSES, audit))),
        );
        sections.extend((!audit.dearest_results.is_empty()).then(|| titled("The dearest results", dearest(audit))));
        sections.extend((!audit.remedies.is_empty()).then(|| titled("What would have helped", remedies(audit))));
    } else if !has_rows {
        sections.extend([titled("Where it went", causes(&audit.causes, 3, audit)), best_remedy(audit)]);
        sections.push(styled(DIM, "More: --details, --by day|month|model|project|conversation, or `tokwise report`."));
    }
    sections.join("\n\n")
}

fn titled(title: &str, body: String) -> String {
    format!("{}\n{body}", styled(BOLD, title))
}

pub fn cost(totals: &Totals) -> String {
    match (totals.cost_usd, totals.unpriced_requests) {
        (None, _) => "unpriced".into(),
        (cost, 0) => dollars(cost),
        (cost, _) => format!("{} + unpriced", dollars(cost)),
    }
}

pub fn cached(totals: &Totals) -> String {
    format!("{}%", 100 * totals.cache_read_tokens / totals.input_tokens.max(1))
}

pub fn caveats(audit: &Audit) -> Vec<String> {
    let totals = &audit.totals;
    let unpriced = format!(
        "{} with {} are unpriced: the catalogue lacks a price for them.",
        counted(totals.unpriced_requests, "request"),
        counted(totals.unpriced_tokens, "token")
    );
    let skipped = format!("Skipped {}.", counted(audit.skipped_lines, "damaged line"));
    let unread = format!("Could not read {}.", counted(audit.unread_files.len(), "file"));
    let all = [
        (totals.unpriced_requests, unpriced),
        (audit.skipped_lines, skipped),
        (audit.unread_files.len() as u64, unread),
    ];
    all.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text).collect()
}

pub fn prices_note(audit: &Audit) -> String {
    format!(
        "List prices on each request's day, from the catalogue of {}. A subscription is not billed by the token.",
        audit.prices_of
    )
}

fn spent(audit: &Audit) -> String {
    let totals = &audit.totals;
    let lines = [
        format!(
            "{} for {} in {}",
            styled(BOLD, cost(totals)),
            counted(totals.requests, "request"),
            counted(audit.conversations.len(), "conversation")
        ),
        format!(
            "{} tokens in, {} of them from the cache; {} out",
            grouped(totals.input_tokens),
            cached(totals),
            grouped(totals.output_tokens)
        ),
        styled(DIM, prices_note(audit)),
    ];
    lines
        .into_iter()
        .chain(caveats(audit).into_iter().map(|caveat| styled(YELLOW, caveat)))
        .collect::<Vec<_>>()
        .join("\n")
}

fn rows(audit: &Audit) -> String {
    let keyed = audit
        .rows
        .iter()
        .map(|row| (row.key.as_deref().unwrap_or(UNKNOWN), &row.totals))
        .chain([("Total", &audit.totals)]);
    let row = |(key, totals): (&str, &Totals)| {
        let figures = [
            Some(totals.requests),
            Some(totals.input_tokens),
            Some(totals.cache_read_tokens),
            totals.cache_write_tokens,
            Some(totals.output_tokens),
        ];
        [key.to_owned()].into_iter().chain(figures.map(number)).chain([cost(totals)]).collect()
    };
    table(&["", ">Requests", ">Input", ">Cache read", ">Cache write", ">Output", ">Cost"], keyed.map(row))
}

pub fn cause_name(cause: &Cause) -> String {
    match (cause.kind, cause.name.as_deref()) {
        (CauseKind::Results, tool) => format!("results of {}", tool.unwrap_or("unnamed tools")),
        (CauseKind::CacheMiss, why) => {
            let why = match why {
                Some("expired") => "the lifetime ran out",
                Some("model-changed") => "the model changed",
                Some("unknown") | None => "no cause in the transcript",
                Some(other) => other,
            };
            format!("{} cache {}: {why}", grouped(cause.count), if cause.count == 1 { "miss" } else { "misses" })
        }
        (kind, _) => kind.to_string(),
    }
}

/// A cause's part of the cost, from 0 to 1.
pub fn share(cause: &Cause, audit: &Audit) -> Option<f64> {
    cause.cost_usd?.checked_div(audit.totals.cost_usd?)?.to_f64()
}

pub fn estimate(amount: Option<Decimal>) -> String {
    amount.map_or("unpriced".into(), |amount| format!("~{}", dollars(Some(amount))))
}

fn causes(causes: &[Cause], most: usize, audit: &Audit) -> String {
    let row = |cause: &Cause| {
        let share = share(cause, audit).map(|share| format!("{:.0}%", 100.0 * share)).unwrap_or_default();
        vec![cause_name(cause), estimate(cause.cost_usd), share, format!("~{}", grouped(cause.tokens))]
    };
    let rest = (most == MOST_CAUSES && causes.len() > most)
        .then(|| vec![format!("and {} smaller, in --json", causes.len() - most)]);
    table(&["", ">Cost", ">Share", ">Tokens, as often as sent"], causes.iter().take(most).map(row).chain(rest))
}

fn dearest(audit: &Audit) -> String {
    let rows = audit.dearest_results.iter().map(|result| {
        let tool = result.tool.clone().unwrap_or(UNKNOWN.into());
        vec![
            tool,
            estimate(result.cost_usd),
            format!("~{}", grouped(result.tokens)),
            grouped(result.times_sent),
            result.conversation.clone(),
        ]
    });
    table(&["Tool", ">Cost", ">Tokens", ">Times sent", "Conversation"], rows)
}

pub fn change(remedy: &Remedy) -> String {
    let sign = if remedy.change_usd > Decimal::ZERO { "+" } else { "" };
    format!("about {sign}{} ({:+.1}%)", dollars(Some(remedy.change_usd)), remedy.change_percent)
}

pub fn dearer(remedy: &Remedy) -> String {
    format!("{} of {}", grouped(remedy.dearer_conversations), grouped(remedy.conversations))
}

/// The share of calls that would have needed a cleared result.
pub fn needy(remedy: &Remedy) -> Option<String> {
    remedy.needy_percent.map(|percent| format!("{percent:.2}% of {}", counted(remedy.calls, "call")))
}

pub fn replay_notes(audit: &Audit) -> Vec<String> {
    let [replayed, reported] = [audit.replayed_input_usd, audit.reported_input_usd].map(dollars);
    let bound = audit.remedies.iter().map(|remedy| remedy.prefix_bound_conversations).max().filter(|&count| count > 0);
    let bound = bound.map(|count| {
        format!("In {} on prefix-bound models, only the provider can clear.", counted(count, "conversation"))
    });
    let fit = format!(
        "Changes are to the input bill. Replayed unchanged, it comes to {replayed}, against {reported} reported."
    );
    let has_pings = audit.remedies.iter().any(|remedy| remedy.kind == RemedyKind::WarmCache);
    let pings = has_pings.then_some(if audit.is_subscriber {
        "Conversations that show a subscription are replayed without pings, which its terms do not allow."
    } else {
        "A warm cache is net of its pings. They need an API key: a subscription gets none, and gains less."
    });
    bound
        .into_iter()
        .chain(pings.map(String::from))
        .chain([
            fit,
            "A call that uses a name or a line of a cleared result is priced with a repeat. Other harm cannot be seen."
                .into(),
        ])
        .collect()
}

fn remedies(audit: &Audit) -> String {
    let rows = audit.remedies.iter().map(|remedy| {
        vec![
            remedy.kind.to_string(),
            change(remedy),
            dearer(remedy),
            needy(remedy).unwrap_or_default(),
            remedy.command.into(),
        ]
    });
    format!(
        "{}\n{}",
        table(&["", ">Change", ">Made dearer", ">Need a repeat", "To turn it on"], rows),
        styled(DIM, replay_notes(audit).join("\n"))
    )
}

fn best_remedy(audit: &Audit) -> String {
    let Some(best) = audit.remedies.first() else { return "Without prices, no remedy can be replayed.".into() };
    let verdict = if best.change_usd < Decimal::ZERO {
        let change = styled(GREEN, change(best));
        let repeats =
            needy(best).map(|needy| format!("\nThat is net of repeats: {needy} would have needed a cleared result."));
        format!(
            "{}: {change}, and {} conversations dearer{}\n  {}",
            best.kind,
            dearer(best),
            repeats.unwrap_or_default(),
            best.command
        )
    } else {
        "None of the remedies would have lowered the bill.".into()
    };
    titled("What would have helped", format!("{verdict}\n{}", styled(DIM, replay_notes(audit).join("\n"))))
}

//! What `run` says once its command has ended.

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use tokwise::grouped;
use tokwise::keep::Remedy;
use tokwise_meter::Event;

use crate::commands::proxy::{fewer_tokens, line, missing_marks, verdict};
use crate::output::{self, counted, dollars};

const MOST_WARNINGS: usize = 10;

#[derive(Default)]
pub struct Summary {
    /// Pings are among them.
    requests: u64,
    pings: u64,
    unpriced: u64,
    refused: u64,
    over_budget: u64,
    input: u64,
    cached: Option<u64>,
    output: Option<u64>,
    /// Requests that we changed, and that reported no usage.
    edited_unreported: u64,
    /// What they lost at worst, as a negative amount.
    worst_case: Decimal,
    unmetered: u64,
    cost: Decimal,
    saved_tokens: i128,
    saved: Option<Decimal>,
    /// It is `None` for a remedy of which no saving has a price.
    by_remedy: BTreeMap<Remedy, Option<Decimal>>,
    misses: u64,
    warnings: Vec<String>,
    why_nothing_was_cleared: Option<String>,
    missing_marks: Option<String>,
}

impl Summary {
    pub fn add(&mut self, event: &Event) {
        match event {
            Event::Answered(_, outcome) => {
                self.requests += 1;
                self.unpriced += u64::from(outcome.cost_usd.is_none());
                self.input += outcome.usage.input_tokens;
                outcome.usage.cache_read_tokens.inspect(|tokens| *self.cached.get_or_insert(0) += tokens);
                outcome.usage.output_tokens.inspect(|tokens| *self.output.get_or_insert(0) += tokens);
                self.cost += outcome.cost_usd.unwrap_or_default();
                // This figure is to show what clearing has done, so the reads of pings stay out of it.
                self.saved_tokens += if outcome.is_ping { 0 } else { i128::from(outcome.saved_tokens) };
                self.saved = outcome
                    .saved_usd
                    .filter(|saved| !saved.is_zero())
                    .map(|saved| saved + self.saved.unwrap_or_default())
                    .or(self.saved);
                self.pings += u64::from(outcome.is_ping);
                self.add_shares(&outcome.saved_by_remedy);
                self.misses += u64::from(outcome.miss.is_some());
            }
            Event::Unreported(request) => {
                self.requests += 1;
                self.unpriced += 1;
                self.pings += u64::from(request.is_ping);
                self.edited_unreported += u64::from(request.is_worst_case);
                self.worst_case += request.worst_case_usd.unwrap_or_default();
                self.add_shares(&request.worst_case_by_remedy);
            }
            Event::MissingMarks(missing) => self.missing_marks = Some(missing_marks(missing)),
            Event::Unmetered => self.unmetered += 1,
            Event::OverBudget => self.over_budget += 1,
            Event::Refused(..) => self.refused += 1,
            Event::Unpruned(request) if !request.is_lasting() => {}
            Event::NeverPruned(request) => {
                let reason = request.explain(None);
                self.warnings.retain(|warning| !warning.contains(&reason));
                self.why_nothing_was_cleared = Some(verdict(request));
            }
            other => {
                // A provider that is away can fail in many ways. Notices are few, and the last ones count entries.
                let has_room =
                    self.warnings.len() < MOST_WARNINGS || matches!(other, Event::Notice(_) | Event::Budget(_));
                self.warnings.extend(line(other).filter(|line| has_room && !self.warnings.contains(line)));
            }
        }
    }

    fn add_shares(&mut self, shares: &BTreeMap<Remedy, Option<Decimal>>) {
        for (&remedy, share) in shares {
            let sum = self.by_remedy.entry(remedy).or_default();
            *sum = share.map(|share| share + sum.unwrap_or_default()).or(*sum);
        }
    }

    fn remedies(&self) -> Option<String> {
        let describe = |(remedy, saved): (&Remedy, &Option<Decimal>)| match saved {
            Some(saved) if *saved < Decimal::ZERO => format!("{remedy} lost {}", dollars(Some(saved.abs()))),
            Some(_) => format!("{remedy} saved {}", dollars(*saved)),
            None => format!("{remedy} has no known price"),
        };
        let all: Vec<String> = self.by_remedy.iter().map(describe).collect();
        let caveat = if self.worst_case.is_zero() { "" } else { ", with the worst case where no usage was reported" };
        (!all.is_empty()).then(|| format!("By remedy{caveat}: {}.", all.join("; ")))
    }

    pub fn render(&self) -> String {
        let pings = (self.pings > 0).then(|| format!(" and {}", counted(self.pings, "ping")));
        let mut facts = vec![counted(self.requests - self.pings, "request") + &pings.unwrap_or_default()];
        if self.input > 0 {
            let cached =
                self.cached.map(|cached| format!(" ({}% cached)", 100 * cached / self.input)).unwrap_or_default();
            facts.push(format!("{} tokens in{cached}, {} out", grouped(self.input), output::number(self.output)));
        }
        facts.extend((self.unpriced < self.requests).then(|| format!("{} at list prices", dollars(Some(self.cost)))));
        facts.extend((self.unpriced > 0).then(|| format!("{} of unknown cost", grouped(self.unpriced))));
        facts.extend((self.refused > 0).then(|| format!("{} refused by the provider", grouped(self.refused))));
        facts.extend((self.over_budget > 0).then(|| format!("{} refused over a budget", grouped(self.over_budget))));
        if self.saved.is_some() || self.saved_tokens != 0 {
            let verb = if self.saved.is_some_and(|saved| saved.is_sign_negative()) { "lost" } else { "saved" };
            let amount = dollars(self.saved.map(|saved| saved.abs()));
            let tokens = (self.saved_tokens != 0).then(|| format!(" ({})", fewer_tokens(self.saved_tokens)));
            facts.push(format!("{verb} {amount}{}", tokens.unwrap_or_default()));
        }
        if self.edited_unreported > 0 {
            let loss = Some(self.worst_case.abs()).filter(|loss| !loss.is_zero());
            let worst = loss.map(|loss| format!(", at worst a loss of {}", dollars(Some(loss))));
            facts.push(format!(
                "{} edited to unknown effect{}",
                grouped(self.edited_unreported),
                worst.unwrap_or_default()
            ));
        }
        facts.extend(
            (self.unmetered > 0).then(|| format!("{} passed unmetered", counted(self.unmetered, "other call"))),
        );
        facts.extend(
            (self.misses > 0)
                .then(|| format!("{} that missed the cache (`tokwise savings --by miss`)", grouped(self.misses))),
        );
        if self.requests + self.refused + self.over_budget + self.unmetered == 0 && self.warnings.is_empty() {
            facts.push("the command may not read the base URLs".into());
        }
        let summary = format!("{} {}", output::styled(output::BOLD, "tokwise:"), facts.join("; "));
        let remedies = self.remedies();
        let remarks = [&self.why_nothing_was_cleared, &self.missing_marks, &remedies].into_iter().flatten();
        let lines = self.warnings.iter().chain(remarks).chain([&summary]);
        lines.map(String::as_str).collect::<Vec<_>>().join("\n")
    }
}

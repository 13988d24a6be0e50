//! The audit's figures in words, for the terminal and the page alike.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rust_decimal::Decimal;
use rust_decimal::prelude::ToPrimitive;
use serde::Serialize;
use tokwise::grouped;
use tokwise_audit::{Advice, Audit, Cause, Conversation, NotInTranscript, Totals, title_of_agent};

use crate::books::zone_name;
use crate::output::{UNKNOWN, counted, dollars, plain};

const MOST_REASONS: usize = 2;

/// Dollars, of which a part may be unknown.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub usd: Option<Decimal>,
    pub has_unpriced: bool,
}

impl Amount {
    pub fn is_partly_priced(self) -> bool {
        self.usd.is_some() && self.has_unpriced
    }

    pub fn exact(self) -> String {
        match self.usd {
            None => "unpriced".into(),
            known if self.has_unpriced => format!("{} + unpriced", dollars(known)),
            known => dollars(known),
        }
    }

    pub fn estimate(self) -> String {
        format!("{}{}", if self.usd.is_some() { "~" } else { "" }, self.exact())
    }
}

impl From<&Cause> for Amount {
    fn from(cause: &Cause) -> Self {
        Self { usd: cause.cost_usd, has_unpriced: cause.unpriced_tokens > 0 }
    }
}

impl From<&Totals> for Amount {
    fn from(totals: &Totals) -> Self {
        Self { usd: totals.cost_usd, has_unpriced: totals.unpriced_requests > 0 }
    }
}

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), |sum, next| Self {
            usd: sum.usd.into_iter().chain(next.usd).reduce(|one, other| one + other),
            has_unpriced: sum.has_unpriced || next.has_unpriced,
        })
    }
}

pub fn cost(totals: &Totals) -> String {
    Amount::from(totals).exact()
}

/// For the length of a bar, where what is unknown has none.
pub fn float(amount: Option<Decimal>) -> f64 {
    amount.and_then(|amount| amount.to_f64()).unwrap_or(0.0)
}

pub fn together<'t>(all: impl Iterator<Item = &'t Totals>) -> Totals {
    let mut sum = Totals::default();
    all.for_each(|totals| sum.add(totals));
    sum
}

/// It is empty where either is unknown.
pub fn share(part: Option<Decimal>, whole: Option<Decimal>) -> String {
    match part.zip(whole).and_then(|(part, whole)| part.checked_div(whole)?.to_f64()) {
        Some(share) if share > 0.0 && share < 0.005 => "<1%".into(),
        Some(share) => format!("{:.0}%", 100.0 * share),
        None => String::new(),
    }
}

/// A sum as a table shows it. Where some requests lack the figure, the true one is larger.
pub fn sum(known: Option<u64>, lacking: u64) -> String {
    known.map_or(UNKNOWN.into(), |tokens| grouped(tokens) + if lacking > 0 { "+" } else { "" })
}

/// The requests of which it is not known what the cache did.
pub fn lacking_cache_figures(totals: &Totals) -> u64 {
    totals.gaps.no_input + totals.gaps.no_cache_figures
}

pub fn input(totals: &Totals) -> String {
    sum(totals.known_input_tokens(), totals.gaps.no_input)
}

pub fn output(totals: &Totals) -> String {
    sum(totals.known_output_tokens(), totals.gaps.no_output + totals.gaps.stub_output)
}

/// The cache's share of the input that is known.
fn cached(totals: &Totals) -> String {
    let Some(read) = totals.known_cache_read_tokens() else { return "an unknown share".into() };
    let at_least = if totals.gaps.no_cache_figures > 0 { "at least " } else { "" };
    format!("{at_least}{}%", (100 * u128::from(read) / u128::from(totals.input_tokens.max(1))).min(100))
}

pub fn traffic(totals: &Totals) -> String {
    match totals.known_input_tokens() {
        Some(_) => {
            format!("{} tokens in, {} of them from the cache; {} out", input(totals), cached(totals), output(totals))
        }
        None => format!("Input unknown; {} tokens out", output(totals)),
    }
}

pub fn cost_is_for(audit: &Audit) -> String {
    format!(
        "for {} in {}",
        counted(audit.totals.requests, "request"),
        counted(audit.conversations.len(), "conversation")
    )
}

pub fn day(moment: Option<Timestamp>, zone: &TimeZone) -> String {
    moment.map_or(UNKNOWN.into(), |moment| zone.to_datetime(moment).date().to_string())
}

pub fn minute(moment: Option<Timestamp>, zone: &TimeZone) -> String {
    moment.map_or(UNKNOWN.into(), |moment| zone.to_datetime(moment).strftime("%F %R").to_string())
}

pub fn span(first: Option<Timestamp>, last: Option<Timestamp>, zone: &TimeZone) -> String {
    if first.is_none() {
        return "Its time was not recorded".into();
    }
    format!("{} to {} ({})", minute(first, zone), minute(last, zone), zone_name(zone))
}

/// The last part of its folder.
pub fn project(conversation: &Conversation) -> Option<&str> {
    let path = conversation.project.as_deref()?;
    path.rsplit(['/', '\\']).find(|name| !name.is_empty()).or(Some(path))
}

pub fn agent(conversation: &Conversation) -> String {
    format!("{}{}", title_of_agent(conversation.agent), if conversation.parent.is_some() { " sub-agent" } else { "" })
}

pub fn caveats(audit: &Audit) -> Vec<String> {
    let of_totals = caveats_of(&audit.totals, audit.not_in_transcript.as_ref(), &audit.unpriced_because);
    [of_totals, caveats_of_reading(audit)].concat()
}

/// What could not be read may belong to any conversation.
pub fn caveats_of_reading(audit: &Audit) -> Vec<String> {
    let skipped =
        (audit.skipped_lines > 0).then(|| format!("Skipped {}.", counted(audit.skipped_lines, "damaged line")));
    let files = audit.unread_files.len();
    let unread = (files > 0).then(|| format!("Could not read {}.", counted(files, "file")));
    skipped.into_iter().chain(unread).collect()
}

pub fn caveats_of(totals: &Totals, rest: Option<&NotInTranscript>, unpriced_because: &[String]) -> Vec<String> {
    let gaps = totals.gaps;
    let mut reasons: Vec<String> = unpriced_because.iter().take(MOST_REASONS).map(plain).collect();
    reasons.extend((unpriced_because.len() > MOST_REASONS).then(|| "more in --json".into()));
    let colon = if reasons.is_empty() { "" } else { ": " };
    let unpriced = format!("unpriced, with {}{colon}{}", counted(totals.unpriced_tokens, "token"), reasons.join("; "));
    let of_requests = [
        (totals.unpriced_requests, &*unpriced),
        (gaps.no_input, "recorded without the input"),
        (gaps.no_output, "recorded without the output"),
        (gaps.no_cache_figures, "recorded without the cache's figures, so any price is as if nothing was cached"),
        (
            gaps.stub_output,
            "recorded with only the output's stub from the stream's start, so output and cost are too low",
        ),
        (gaps.only_in_sums, "recorded only in sums, which show no misses and allow no replay"),
    ];
    let of_requests = of_requests.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| {
        format!("{} {} {what}.", counted(count, "request"), if count == 1 { "is" } else { "are" })
    });
    rest.into_iter().map(not_in_transcript).chain(of_requests).collect()
}

fn not_in_transcript(rest: &NotInTranscript) -> String {
    let amount = match rest.cost_usd {
        None => format!("{} without a price", counted(rest.unpriced_tokens, "token")),
        usd => Amount { usd, has_unpriced: rest.unpriced_tokens > 0 }.estimate(),
    };
    format!("By the client's own count, {amount} more is not in the transcript, such as its requests for titles.")
}

pub fn prices_note(audit: &Audit) -> String {
    format!(
        "List prices on each request's day, from the catalogue of {}. A subscription is not billed by the token.",
        audit.prices_of
    )
}

#[derive(Serialize)]
pub struct AdviceWords {
    pub title: String,
    pub change: String,
    /// `None` where it is about one conversation, which it makes cheaper.
    pub dearer: Option<String>,
    /// What to do with `text`.
    pub how: String,
    pub text: String,
    pub assumes: String,
}

impl AdviceWords {
    pub fn of(advice: &Advice) -> Self {
        let sign = if advice.change_usd > Decimal::ZERO { "+" } else { "" };
        let conversations = counted(advice.conversations, "conversation");
        Self {
            title: plain(format!("{advice}, in {}", title_of_agent(advice.agent))),
            change: format!("about {sign}{} ({:+.1}%)", dollars(Some(advice.change_usd)), advice.percent_of_cost),
            dearer: (advice.conversations > 1)
                .then(|| format!("{} of {conversations} dearer", grouped(advice.dearer_conversations))),
            how: advice.setting.place.map_or("Run:".into(), |place| format!("Add to {place}:")),
            text: plain(&advice.setting.text),
            assumes: format!("Assumes: {}", advice.assumes),
        }
    }
}

pub fn no_help(advice: &Advice) -> String {
    let words = AdviceWords::of(advice);
    format!("{}: {}", words.title, words.change)
}

pub fn without_advice(audit: &Audit) -> &'static str {
    if audit.replayed_input_usd.is_none() {
        "No remedy can be replayed without prices, and each request's figures of the cache."
    } else {
        "None of the remedies that reach these agents would have lowered the cost."
    }
}

pub fn base_of_advice(totals: &Totals) -> String {
    let base = if totals.unpriced_requests > 0 { "priced" } else { "whole" };
    format!("Percentages are of the {base} {}. The remedies overlap, so they do not add up.", dollars(totals.cost_usd))
}

pub fn replay_notes(audit: &Audit) -> Vec<String> {
    let Totals { unpriced_requests, gaps, .. } = audit.totals;
    let base = (!audit.advice.is_empty()).then(|| base_of_advice(&audit.totals));
    let fit = audit.replayed_input_usd.map(|replayed| {
        let reported = dollars(audit.reported_input_usd);
        format!("Replayed unchanged, the input comes to {}, against {reported} reported.", dollars(Some(replayed)))
    });
    let is_partial = fit.is_some() && unpriced_requests + gaps.no_cache_figures + gaps.only_in_sums > 0;
    let partial = is_partial.then(|| "What lacks a price or a request's figures of the cache is not replayed.".into());
    base.into_iter().chain(fit).chain(partial).collect()
}

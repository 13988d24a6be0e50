use std::path::Path;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use rust_decimal::Decimal;
use tokwise::json::{Document, Json, Kind};
use tokwise::{Catalogue, Usage, grouped};
use tokwise_audit::Limit;
use unicode_width::UnicodeWidthStr;

use crate::output::{self, UNKNOWN};
use crate::setup::CatalogueFile;
use crate::{DONE, Status, files, limits};

const BAR: usize = 10;
const SEPARATOR: &str = " · ";

#[derive(clap::Args)]
#[command(
    after_help = "Example, in Claude Code's settings.json:\n  \"statusLine\": {\"type\": \"command\", \"command\": \"tokwise statusline\", \"refreshInterval\": 30}"
)]
pub struct Statusline {
    #[command(flatten)]
    catalogue: CatalogueFile,
}

/// What a line that is too long gives up, the least missed first. A number that is cut short is a wrong one, so only
/// whole facts go.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Fact {
    Nothing,
    Model,
    Bar,
    CacheShare,
    Tokens,
    ResetOfEmptierLimit,
    Cost,
    Resets,
    EmptierLimit,
    PriceOfRebuilding,
    Clock,
    Limits,
}

const LEAST_MISSED_FIRST: [Fact; 12] = {
    use Fact::*;
    [
        Nothing,
        Model,
        Bar,
        CacheShare,
        Tokens,
        ResetOfEmptierLimit,
        Cost,
        Resets,
        EmptierLimit,
        PriceOfRebuilding,
        Clock,
        Limits,
    ]
};

struct Facts {
    now: Timestamp,
    model: Option<String>,
    tokens: Option<u64>,
    window: Option<u64>,
    percent: Option<f64>,
    cache_percent: Option<u64>,
    cost: Option<Decimal>,
    /// Those that have not reset since the client was told them.
    limits: Vec<Limit>,
    clock: Option<Clock>,
}

struct Clock {
    /// It is zero once the cache is cold.
    left: SignedDuration,
    price_of_rebuilding: Option<Decimal>,
}

impl Statusline {
    /// All that it shows is in the status on stdin, so the transcript's size does not matter.
    pub fn run(self) -> Result<Status> {
        let input = files::read(Path::new("-"))?;
        let document = Document::parse(&input).context("stdin")?;
        let status = document.root().expect(&[Kind::Object]).context("stdin")?;
        let now = Timestamp::now();
        let answered = last_answer(status);
        let stated = limits::of_status(status.get("rate_limits"), answered.unwrap_or(now).min(now));
        // The line is worth showing even where the audit cannot be left its limits.
        limits::store(&stated, answered.is_some()).unwrap_or_else(|error| output::warn(format!("{error:#}")));
        let tokwise = self.catalogue.load().ok();
        let facts = Facts::of(status, stated, tokwise.as_ref().map(|tokwise| tokwise.catalogue()), now);

        let columns = std::env::var("COLUMNS").ok().and_then(|columns| columns.trim().parse().ok());
        let width = columns.filter(|&width| width > 0).unwrap_or(usize::MAX);
        let mut lines = LEAST_MISSED_FIRST.into_iter().map(|last_dropped| facts.line(last_dropped));
        let line = lines.find(|line| line.width() <= width).unwrap_or_default();

        // The client shows colours, though it gives no terminal.
        let fullest = facts.limits.iter().map(|limit| limit.used_percent).chain(facts.percent).fold(0.0, f64::max);
        let alarm = Some(output::fill_style(fullest / 100.0)).filter(|style| {
            *style != output::GREEN && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        });
        output::print_bytes(format!("{}\n", output::styled(alarm.unwrap_or_default(), line)).as_bytes()).map(|()| DONE)
    }
}

impl Facts {
    fn of(status: Json, mut limits: Vec<Limit>, catalogue: Option<&Catalogue>, now: Timestamp) -> Self {
        let context = status.get("context_window");
        let model = status.get("model");
        let usage = Usage::of_figures(context.get("current_usage")).unwrap_or_default();
        let tokens = usage.as_ref().map(|usage| usage.input_tokens);
        let listed = || catalogue?.find_on(None, &model.get("id").word())?.max_input();
        let window = context.get("context_window_size").count().filter(|&size| size > 0).or_else(listed);
        let of_window = tokens.zip(window).map(|(tokens, window)| 100.0 * tokens as f64 / window as f64);
        let percent = amount(context.get("used_percentage")).or(of_window);
        // A client that is set to compact early states its fill against that size, and not against the window.
        let is_of_window = percent.zip(of_window).is_none_or(|(stated, of_window)| (stated - of_window).abs() <= 1.0);
        let read = usage.and_then(|usage| usage.cache_read_tokens);
        limits.retain(|limit| !limit.has_reset_by(now));
        Self {
            now,
            model: model.get("display_name").or(model.get("id")).str().map(output::plain),
            tokens,
            window: window.filter(|_| is_of_window),
            percent,
            cache_percent: read.zip(tokens).and_then(|(read, tokens)| read.checked_mul(100)?.checked_div(tokens)),
            cost: amount(status.get("cost").get("total_cost_usd")).and_then(|cost| Decimal::try_from(cost).ok()),
            limits,
            clock: Clock::of(status, catalogue, now),
        }
    }

    /// The line without this fact and those before it.
    fn line(&self, last_dropped: Fact) -> String {
        let keeps = |fact: Fact| fact > last_dropped;
        let model = self.model.clone().filter(|_| keeps(Fact::Model));
        let bar = self.percent.filter(|_| keeps(Fact::Bar)).map(|percent| {
            let filled = ((percent / 100.0 * BAR as f64).ceil() as usize).min(BAR);
            "█".repeat(filled) + &"░".repeat(BAR - filled)
        });
        let head: Vec<String> = model.into_iter().chain(bar).chain([self.fill(keeps(Fact::Tokens))]).collect();
        let mut fields = vec![head.join(" ")];

        for limit in self.limits.iter().filter(|_| keeps(Fact::Limits)) {
            let fullest = self.limits.iter().rev().max_by(|one, other| one.used_percent.total_cmp(&other.used_percent));
            let is_fullest = fullest == Some(limit);
            let has_reset = keeps(if is_fullest { Fact::Resets } else { Fact::ResetOfEmptierLimit });
            let reset = limit.resets_at.filter(|_| has_reset).map(|at| output::duration(at.duration_since(self.now)));
            let reset = reset.map(|left| format!(", resets in {left}")).unwrap_or_default();
            if is_fullest || keeps(Fact::EmptierLimit) {
                fields.push(format!("{} {}{reset}", limits::short_name(limit), limits::used(limit)));
            }
        }
        match &self.clock {
            Some(clock) if keeps(Fact::Clock) => fields.push(clock.words(keeps(Fact::PriceOfRebuilding))),
            None if keeps(Fact::CacheShare) => {
                fields.push(format!(
                    "cache {}",
                    self.cache_percent.map_or(UNKNOWN.into(), |percent| format!("{percent}%"))
                ));
            }
            _ => {}
        }
        if keeps(Fact::Cost) {
            fields
                .push(self.cost.map_or(format!("cost {UNKNOWN}"), |cost| format!("~{}", output::dollars(Some(cost)))));
        }
        fields.join(SEPARATOR)
    }

    fn fill(&self, with_tokens: bool) -> String {
        let percent = self.percent.map(|percent| format!("{}%", percent.floor()));
        match (self.tokens.map(grouped), self.window.map(grouped), percent) {
            (Some(tokens), Some(window), Some(percent)) if with_tokens => format!("{tokens} / {window} ({percent})"),
            (Some(tokens), None, Some(percent)) if with_tokens => format!("{tokens} ({percent})"),
            (_, _, Some(percent)) => percent,
            (Some(tokens), _, None) => format!("{tokens} tokens"),
            (None, _, None) => format!("context {UNKNOWN}"),
        }
    }
}

impl Clock {
    /// `None` where the client does not state when the cache expires.
    fn of(status: Json, catalogue: Option<&Catalogue>, now: Timestamp) -> Option<Self> {
        let cache = status.get("prompt_cache");
        let left = expiry(status)?.duration_since(now).max(SignedDuration::ZERO);
        let price = || {
            let catalogue = catalogue?;
            let tokens = cache.get("recache_tokens_if_cold").count().filter(|&tokens| tokens > 0)?;
            let mut usage = Usage::new(tokens, 0);
            usage.cache_write_tokens = Some(tokens);
            usage.cache_write_long_tokens = cache.get("ttl").is("1h").then_some(tokens);
            if status.get("fast_mode").is_true() {
                usage.note_service("fast");
            }
            let model = catalogue.find_on(None, &status.get("model").get("id").word())?;
            catalogue.cost(&usage, &model, jiff::tz::Offset::UTC.to_datetime(now).date()).usd
        };
        let is_cold = cache.get("warm").exists() && !cache.get("warm").is_true();
        Some(Self { left: if is_cold { SignedDuration::ZERO } else { left }, price_of_rebuilding: price() })
    }

    fn words(&self, with_price: bool) -> String {
        let when = if self.left.is_zero() { String::new() } else { format!(" in {}", output::duration(self.left)) };
        // From ten cents up, a third digit would only take room.
        let rounded = |price: Decimal| {
            price.round_dp(if price < Decimal::new(1, 1) { 3 } else { 2 }).max(price.min(Decimal::new(1, 3)))
        };
        let price = self.price_of_rebuilding.filter(|_| with_price).map(|price| output::dollars(Some(rounded(price))));
        format!("cache cold{when}{}", price.map(|price| format!(", ~{price} to rebuild")).unwrap_or_default())
    }
}

fn expiry(status: Json) -> Option<Timestamp> {
    Timestamp::from_second(amount(status.get("prompt_cache").get("expires_at"))? as i64).ok()
}

/// The limits came with the last answer, and the cache's lifetime began with it.
fn last_answer(status: Json) -> Option<Timestamp> {
    let lifetime: SignedDuration = status.get("prompt_cache").get("ttl").word().parse().ok()?;
    expiry(status)?.checked_sub(lifetime).ok()
}

fn amount(number: Json) -> Option<f64> {
    number.raw().parse().ok().filter(|amount: &f64| amount.is_finite() && amount.is_sign_positive())
}

use std::num::NonZeroU64;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use tokwise::cache::Lifetime;
use tokwise::grouped;
use tokwise::prune::{Options, Reason, State};

use super::delivery::Delivery;
use super::gauge::Reading;
use crate::setup::Counting;
use crate::{DONE, Status, files, output};
use tokwise::results::PruneReport;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tokwise prune request.json --dry-run\n  \
    tokwise prune request.json --policy auto --state chat.state -o pruned.json")]
pub struct Prune {
    /// A request body; - for stdin
    request: PathBuf,
    /// `threshold` ignores the prompt cache; `auto` weighs it, and needs --state
    #[arg(long, value_enum, ignore_case = true, default_value = "threshold")]
    policy: Policy,
    #[command(flatten)]
    tuning: Tuning,
    /// The policy's memory between the requests of one conversation; made where missing
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// When the request is sent [default: now]
    #[arg(long, value_name = "RFC3339")]
    at: Option<Timestamp>,
    /// `auto`: the window to fit into, in place of the catalogue's
    #[arg(long, value_name = "N")]
    window: Option<NonZeroU64>,
    /// Treat a prefix-bound model as not bound. The provider may then answer 400
    #[arg(long)]
    unbound: bool,
    /// The request's history is in no prompt cache, beyond what its own marks ask for
    #[arg(long)]
    uncached: bool,
    #[command(flatten)]
    delivery: Delivery,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    counting: Counting,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Policy {
    Off,
    Threshold,
    Auto,
}

// The settings that `prune`, `proxy` and `run` share.
#[derive(clap::Args)]
pub struct Tuning {
    /// Keep the newest results that hold this many tokens [default: 40000; auto: 0, with --provider-clearing 10000]
    #[arg(long, value_name = "N")]
    protect: Option<u64>,
    /// Keep the results of this many of the newest requests; `auto` keeps code three times as long [default: 0; auto: 7]
    #[arg(long, value_name = "N")]
    keep_requests: Option<usize>,
    /// Clear nothing unless the older results hold this many tokens [default: 20000; auto: 3000]
    #[arg(long, value_name = "N")]
    minimum: Option<u64>,
    /// Clear nothing before this many user turns [default: 2; auto: 0]
    #[arg(long, value_name = "N")]
    min_turns: Option<usize>,
    /// Never clear this tool's results; repeatable, with * and ? as wildcards
    #[arg(long, value_name = "NAME")]
    keep_tool: Vec<String>,
    /// `auto`: how much dearer than unpruned a conversation may ever get [default: 2]
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    risk: Option<f64>,
    /// Give the request's own cache marks this lifetime (Anthropic); outside the promise of --risk
    #[arg(long, value_name = "TTL", value_parser = ["1h", "5m"])]
    cache_ttl: Option<String>,
    /// Have Anthropic's server clear what `auto` chooses; with another policy its own rule applies, outside any promise
    #[arg(long)]
    provider_clearing: bool,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    amount(text.trim_end_matches('%'))
}

pub fn amount(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|amount: &f64| amount.is_finite() && *amount >= 0.0)
        .ok_or("expected a number of 0 or more")
}

impl Tuning {
    pub fn options(&self, policy: Policy, at: Timestamp) -> Options {
        let mut options = match policy {
            Policy::Off => Options::off(),
            Policy::Threshold => Options::threshold(),
            Policy::Auto => Options::auto(at),
        };
        options.at = at;
        options.protect = self.protect.unwrap_or(options.protect);
        options.keep_requests = self.keep_requests.unwrap_or(options.keep_requests);
        options.minimum = self.minimum.unwrap_or(options.minimum);
        options.min_turns = self.min_turns.unwrap_or(options.min_turns);
        options.risk_percent = self.risk.unwrap_or(options.risk_percent);
        options.keep_tools.clone_from(&self.keep_tool);
        options.mark_lifetime =
            self.cache_ttl.as_deref().map(|ttl| if ttl == "1h" { Lifetime::Long } else { Lifetime::Short });
        options.provider_clearing = self.provider_clearing;
        options
    }
}

impl Prune {
    pub fn run(self) -> Result<Status> {
        let body = files::read(&self.request)?;
        let tokwise = self.counting.load()?;
        ensure!(self.state.is_none() || self.state != self.delivery.output, "--state and --output name the same file");
        let request = self.reading.parse_single(&body, "prune").with_context(|| files::name(&self.request))?;
        let mut options = self.tuning.options(self.policy, self.at.unwrap_or_else(Timestamp::now));
        options.unbound = self.unbound;
        options.window = self.window.map(NonZeroU64::get);
        if self.uncached {
            options.lifetime = Lifetime::None;
        }
        let mut state =
            self.state.as_ref().map(|path| read_state(path).with_context(|| files::name(path))).transpose()?;

        let pruned = tokwise.prune(&request, &options, state.as_mut())?;
        if self.unbound && tokwise.model_of(&request).prefix_bound {
            output::warn(
                "this model binds its reasoning to the history, so the provider may answer 400 or drop that reasoning",
            );
        }
        if (options.provider_clearing && !pruned.plan.is_left_to_provider())
            || (options.mark_lifetime.is_some() && !request.api().has_own_marks())
        {
            output::warn(
                "--provider-clearing and --cache-ttl apply only to Anthropic's requests, and the first not beside `compaction`",
            );
        }
        let mut report = PruneReport::new(&tokwise, &request, &pruned)?.with_hint(self.hint(pruned.plan.reason()));
        let ttl = self.tuning.cache_ttl.as_ref().filter(|_| request.api().has_own_marks());
        report.notes.extend(ttl.map(|ttl| format!("any cache marks of the request now have a lifetime of {ttl}")));

        // The state goes first: an edit that is sent but not remembered would be undone next time.
        if let Some((path, state)) = self.state.as_ref().zip(state).filter(|_| !self.delivery.dry_run) {
            files::write_atomically(path, state.to_json().as_bytes())?;
        }
        self.delivery.deliver(&pruned.body, &report, &render(&report), &summary(&report))?;
        Ok(DONE)
    }

    /// The flags that bear on a reason for clearing nothing.
    fn hint(&self, reason: Reason) -> Option<&'static str> {
        match reason {
            Reason::PrefixBound => Some("--policy auto --provider-clearing (Anthropic) or --unbound changes that"),
            Reason::CacheIsWarm | Reason::UnknownSize if self.state.is_none() => {
                Some("--state lets it follow the cache, and --uncached says that there is none")
            }
            _ => shared_hint(reason),
        }
    }
}

/// The same, of the flags that `prune`, `proxy` and `run` share.
pub fn shared_hint(reason: Reason) -> Option<&'static str> {
    match reason {
        Reason::Off => Some("--policy chooses one"),
        Reason::PrefixBound => Some("--policy auto --provider-clearing has Claude's server clear instead"),
        Reason::TooFewTurns { .. } => Some("--min-turns changes that"),
        Reason::NothingToClear => Some("--protect, --keep-requests and --keep-tool change that"),
        Reason::BelowMinimum { .. } => Some("--minimum changes that"),
        Reason::CacheIsWarm => Some("--risk widens that"),
        Reason::NoMargin => Some("--risk and --risk-usd widen that"),
        _ => None,
    }
}

fn read_state(path: &std::path::Path) -> Result<State> {
    // An empty file is what `mktemp` leaves.
    match files::read_optional(path)?.filter(|bytes| !bytes.trim_ascii().is_empty()) {
        Some(bytes) => Ok(State::from_json(&bytes)?),
        None => Ok(State::new()),
    }
}

fn estimate_mark(report: &PruneReport) -> &'static str {
    if report.is_estimate { "~" } else { "" }
}

fn summary(report: &PruneReport) -> String {
    let mut lines = Vec::new();
    if report.cleared.is_empty() {
        lines.push(format!("Nothing cleared: {}.", report.reason));
    } else {
        let results = output::counted(report.cleared.len(), "result");
        let mark = estimate_mark(report);
        let before = grouped(report.tokens_before);
        let after = grouped(report.tokens_after);
        lines.push(format!("Cleared {results}: {mark}{before} → {mark}{after} tokens."));

        let again = report.cleared.iter().filter(|cleared| !cleared.is_new).count();
        if again > 0 {
            lines.push(format!("The state had {again} of them cleared before."));
        }
        let heading = if again == report.cleared.len() { "Nothing new" } else { "Why" };
        lines.push(format!("{heading}: {}.", report.reason));
    }
    lines.extend(report.notes.iter().map(|note| format!("Note: {note}.")));
    lines.extend(report.required_header.iter().map(|header| format!("Send it with the header `{header}`.")));
    lines.join("\n")
}

fn render(report: &PruneReport) -> String {
    if report.cleared.is_empty() {
        return summary(report);
    }
    let mark = estimate_mark(report);
    let rows = report.cleared.iter().map(|cleared| {
        vec![cleared.id.clone().unwrap_or("(no id)".into()), format!("{mark}{}", grouped(cleared.tokens))]
    });
    format!("{}\n\n{}", output::table(&["Result of", ">Tokens"], rows), summary(report))
}

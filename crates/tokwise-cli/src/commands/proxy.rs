use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokwise::budget::Budget;
use tokwise::traffic::Unreported;
use tokwise::watch::{Outcome, Watcher};
use tokwise::{CostBasis, Tokwise, grouped, keep, prune};
use tokwise_meter::proxy::{self, Upstreams};
use tokwise_meter::{Allowance, Event, Meter, MissingMarks, Unpruned};

use super::prune::{Policy, Tuning, amount, shared_hint};
use crate::books::Booking;
use crate::output::{self, counted, dollars, plain};
use crate::setup::Counting;
use crate::{DONE, Status};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tokwise proxy --cache auto --policy auto\n  \
    ANTHROPIC_BASE_URL=http://127.0.0.1:8787 OPENAI_BASE_URL=http://127.0.0.1:8787/v1 your-agent\n\n  \
    tokwise proxy --route openrouter --route bedrock=https://bedrock-runtime.us-east-1.amazonaws.com\n  \
    OPENAI_BASE_URL=http://127.0.0.1:8787/openrouter your-agent")]
pub struct Proxy {
    /// The address to listen on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8787", value_parser = address)]
    listen: SocketAddr,
    #[command(flatten)]
    serving: Serving,
}

// What `proxy` and `run` share.
#[derive(clap::Args)]
pub struct Serving {
    /// Send every API to this base URL [default: each to its provider]
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// Send all under /NAME to this base URL; a known host's NAME alone is enough; repeatable
    #[arg(long, value_name = "NAME[=URL]")]
    route: Vec<String>,
    /// `off` only measures; `auto` prunes where that lowers the bill; `threshold` ignores the prompt cache
    #[arg(long, value_enum, ignore_case = true, default_value = "off")]
    policy: Policy,
    /// `auto` keeps Claude's prompt cache warm: it adds marks, pings through pauses, and chooses the lifetime
    #[arg(long, value_enum, ignore_case = true, default_value = "off")]
    cache: Cache,
    /// With --risk: how much dearer than untouched the ledger's bill may ever get by --cache auto and provider clearing [default: 2]
    #[arg(long, value_name = "DOLLARS", value_parser = dollar_amount)]
    risk_usd: Option<f64>,
    /// Refuse requests once this many dollars are spent: 5 (this run), 20/day, 300/month, team=search:100, user=*:5/day; repeatable
    #[arg(long, value_name = "[LABEL:]DOLLARS[/PERIOD]")]
    budget: Vec<Budget>,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    booking: Booking,
    #[command(flatten)]
    counting: Counting,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Cache {
    Off,
    Auto,
}

fn dollar_amount(text: &str) -> Result<f64, &'static str> {
    amount(text.trim_start_matches('$'))
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.to_socket_addrs().ok().and_then(|mut found| found.next()).ok_or("expected HOST:PORT, such as 127.0.0.1:8787")
}

impl Serving {
    /// `upstreams`, with what `--upstream` and `--route` say.
    pub fn overriding(&self, mut upstreams: Upstreams) -> Result<Upstreams> {
        if let Some(base) = &self.upstream {
            upstreams.set_all(base).map_err(anyhow::Error::msg).context("--upstream")?;
        }
        for route in &self.route {
            upstreams.add_route(route).map_err(anyhow::Error::msg).context("--route")?;
        }
        Ok(upstreams)
    }

    pub fn tokwise(&self) -> Result<Tokwise> {
        self.counting.load()
    }

    pub fn options(&self) -> prune::Options {
        self.tuning.options(self.policy, Timestamp::now())
    }

    pub fn keeping(&self) -> keep::Options {
        let mut keeping = if self.cache == Cache::Auto { keep::Options::auto() } else { keep::Options::off() };
        keeping.risk_usd = self.risk_usd.unwrap_or(keeping.risk_usd);
        keeping
    }

    pub fn start(
        &self,
        tokwise: Tokwise,
        address: SocketAddr,
        upstreams: Upstreams,
        listener: impl Fn(&Event) + Send + Sync + 'static,
    ) -> Result<proxy::Proxy> {
        let (ledger, listener) = (self.booking.ledger.open()?, Arc::new(listener));
        let watcher =
            Watcher::new(tokwise, self.options()).with_keeping(self.keeping()).with_store(Arc::new(ledger.clone()));
        let warner = listener.clone();
        let writer = self.booking.writer(ledger, move |text| warner(&Event::Notice(text)));
        let meter = Meter::new(watcher, Some(writer))
            .with_allowance(Allowance::of(self.budget.clone()))
            .with_listener(listener);
        Ok(proxy::Proxy::start(address, upstreams, meter, self.booking.labels()?)?)
    }
}

impl Proxy {
    pub fn run(self) -> Result<Status> {
        // A stderr that nobody reads must not stop the traffic, so lines beyond these are dropped.
        let ((lines, queued), (writing, written)) = (sync_channel::<Option<String>>(4096), sync_channel::<()>(0));
        std::thread::spawn(move || {
            queued.iter().map_while(|line| line).for_each(output::tell);
            drop(writing);
        });
        let log = lines.clone();
        let listener = move |event: &Event| line(event).into_iter().for_each(|line| _ = log.try_send(Some(line)));
        proxy::raise_limit_on_open_files();
        let upstreams = self.serving.overriding(Upstreams::default())?;
        let mut proxy = self.serving.start(self.serving.tokwise()?, self.listen, upstreams.clone(), listener)?;
        proxy.own_the_process()?;
        output::tell(format!("listening on http://{}", proxy.address()));
        for (name, domain) in upstreams.routes() {
            output::tell(format!("http://{}/{name} leads to {domain}", proxy.address()));
        }
        if !self.listen.ip().is_loopback() {
            output::warn(
                "this listens beyond loopback, with no TLS and no authentication: keys and prompts cross the network in the clear, \
                 and anyone who reaches the port can relay to the providers, add to the books and read /metrics",
            );
        }
        proxy.serve_until_signal();
        drop(lines.try_send(None));
        let _ = written.recv_timeout(Duration::from_millis(500));
        Ok(DONE)
    }
}

/// What stderr says of an event, if anything.
pub fn line(event: &Event) -> Option<String> {
    let warning = |text: String| format!("{} {}", output::styled(output::YELLOW, "warning:"), plain(text));
    Some(match event {
        Event::Answered(_, outcome) => plain(answered(outcome)),
        Event::Unreported(request) => plain(unreported(request)),
        Event::Refused(api, status) => format!("{api}  the provider answered {status}"),
        Event::Unreachable(cause) => warning(format!("cannot reach the provider: {cause}")),
        Event::OverBudget => "a request was refused, since a budget is spent".into(),
        Event::Notice(text) | Event::Budget(text) => warning((*text).into()),
        Event::Unpruned(request) if request.is_lasting() => {
            warning(format!("nothing will be cleared: {}", why(request)))
        }
        Event::Unpruned(request) => plain(format!("Nothing cleared so far: {}.", why(request))),
        Event::NeverPruned(request) if !request.was_warned_of() => verdict(request),
        Event::MissingMarks(missing) if !missing.was_told => missing_marks(missing),
        _ => return None,
    })
}

pub fn missing_marks(missing: &MissingMarks) -> String {
    let requests = counted(missing.requests, "request");
    let saving = dollars(Some(missing.saving_usd));
    format!("Cache marks would have saved about {saving} on {requests} without any; --cache auto adds them.")
}

pub fn verdict(request: &Unpruned) -> String {
    plain(format!("Nothing was cleared: {}.", why(request)))
}

fn why(request: &Unpruned) -> String {
    request.explain(shared_hint(request.reason))
}

fn unreported(request: &Unreported) -> String {
    let name = if request.model.is_empty() { request.api.name() } else { &request.model };
    let kind = if request.is_ping { "ping  " } else { "" };
    let mut line = format!("{name}  {kind}no usage was reported, so its cost is unknown");
    if request.cleared_results > 0 {
        line += &format!(", as is the saving of clearing {}", counted(request.cleared_results, "result"));
    }
    if let Some(loss) = request.worst_case_usd {
        line += &format!("; the worst case, a loss of {}, is booked", dollars(Some(loss.abs())));
    }
    line
}

pub fn fewer_tokens(saved: i128) -> String {
    format!("{} {} tokens", grouped(saved.abs()), if saved < 0 { "more" } else { "fewer" })
}

fn answered(outcome: &Outcome) -> String {
    let usage = &outcome.usage;
    let fill = match usage.prompt_tokens.zip(outcome.window) {
        Some((tokens, window)) => {
            format!("{} / {} ({}%)", grouped(tokens), grouped(window), 100 * tokens / window.max(1))
        }
        None => format!("{} tokens", grouped(usage.input_tokens)),
    };
    let cache = usage
        .cache_read_tokens
        .map_or(output::UNKNOWN.into(), |read| format!("{}%", 100 * read / usage.input_tokens.max(1)));
    if outcome.is_ping {
        return format!("{}  ping  {fill}  cache {cache}  cost {}", outcome.model, dollars(outcome.cost_usd));
    }
    let verb = if outcome.saved_usd.is_some_and(|saved| saved.is_sign_negative() && !saved.is_zero()) {
        "lost"
    } else {
        "saved"
    };
    let cleared = if outcome.saved_tokens == 0 {
        String::new()
    } else {
        format!(" ({})", fewer_tokens(outcome.saved_tokens.into()))
    };
    let miss = outcome.miss.map(|miss| {
        let cause = miss.setting.map_or(miss.cause.to_string(), |setting| format!("`{setting}` changed"));
        format!("  cache miss: {cause} ({} tokens, {})", grouped(miss.tokens), dollars(miss.cost_usd))
    });
    let [cost, saved] = [outcome.cost_usd, outcome.saved_usd.map(|saved| saved.abs())].map(dollars);
    let label = if outcome.cost_basis == Some(CostBasis::Billed) { "billed" } else { "cost" };
    format!(
        "{}  {fill}  cache {cache}  {label} {cost}  {verb} {saved}{cleared}{}",
        outcome.model,
        miss.unwrap_or_default()
    )
}

use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use rust_decimal::Decimal;
use tokwise::grouped;
use tokwise_meter::Event;
use tokwise_meter::child::{Supervised, may_own_the_screen, pass_on};
use tokwise_meter::proxy::{Provider, Upstreams, raise_limit_on_open_files};

use super::proxy::{Serving, fewer_tokens, line, verdict};
use crate::Status;
use crate::output::{self, counted, dollars};

/// Each SDK's variable, and the path that it expects after the host.
const BASE_URLS: [(&str, Provider, &str); 3] = [
    ("ANTHROPIC_BASE_URL", Provider::Anthropic, ""),
    ("OPENAI_BASE_URL", Provider::OpenAi, "/v1"),
    ("GOOGLE_GEMINI_BASE_URL", Provider::Gemini, ""),
];
/// Each has Claude Code talk to a cloud in place of Anthropic, past any base URL that we set.
const CLOUD_SWITCHES: [&str; 3] = ["CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"];
const MOST_WARNINGS: usize = 10;

/// Run an agent behind a proxy of its own, and end with a summary
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tokwise run -- claude\n  tokwise run --policy auto -- python agent.py")]
pub struct Run {
    #[command(flatten)]
    serving: Serving,
    /// The agent, and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self) -> Result<Status> {
        let set_by_user = |variable: &str| std::env::var(variable).ok().filter(|value| !value.is_empty());
        let mut upstreams = Upstreams::default();
        for (variable, provider, _) in BASE_URLS {
            set_by_user(variable)
                .map(|base| upstreams.set(provider, &base))
                .transpose()
                .map_err(anyhow::Error::msg)
                .context(variable)?;
        }
        let upstreams = self.serving.overriding(upstreams)?;
        let is_on = |switch: &&str| set_by_user(switch).is_some_and(|value| !matches!(&*value, "0" | "false"));
        let reaches_anthropic = !CLOUD_SWITCHES.iter().any(is_on) && upstreams.reaches_the_vendor(Provider::Anthropic);
        let summary = Arc::new(Mutex::new(Summary::default()));
        let gathering = summary.clone();
        let gather = move |event: &Event| match event {
            // The screen is the child's, so all else waits for its end. This would then come too late to be of use.
            Event::Unpruned(request) if request.is_lasting() && !may_own_the_screen() => {
                line(event).into_iter().for_each(|line| output::tell(format!("tokwise: {line}")));
            }
            _ => gathering.lock().unwrap_or_else(PoisonError::into_inner).add(event),
        };
        let proxy = self.serving.start(self.serving.tokwise()?, (Ipv4Addr::LOCALHOST, 0).into(), upstreams, gather)?;

        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .envs(BASE_URLS.map(|(variable, _, path)| (variable, format!("http://{}{path}", proxy.address()))));
        // Claude Code turns its tool search off behind any base URL, and then sends every tool with every request.
        // A third party may refuse tool search, so there the client's own choice stands.
        if reaches_anthropic && set_by_user("ENABLE_TOOL_SEARCH").is_none() {
            command.env("ENABLE_TOOL_SEARCH", "true");
        }
        // A proxy of the user's network cannot reach this machine's loopback.
        let direct = set_by_user("NO_PROXY").or_else(|| set_by_user("no_proxy"));
        let direct =
            direct.map_or("127.0.0.1".into(), |hosts| if hosts == "*" { hosts } else { format!("{hosts},127.0.0.1") });
        command.envs([("NO_PROXY", &direct), ("no_proxy", &direct)]);

        let child = Supervised::spawn(&mut command);
        // This comes second, so that the child keeps the limit that the user gave it.
        raise_limit_on_open_files();
        let status = child.and_then(|mut child| child.wait());
        proxy.stop(Duration::from_secs(5));
        let status = status.with_context(|| format!("cannot run {}", self.command[0].display()))?;
        output::tell(summary.lock().unwrap_or_else(PoisonError::into_inner).render());
        Ok(pass_on(status))
    }
}

#[derive(Default)]
struct Summary {
    requests: u64,
    unpriced: u64,
    refused: u64,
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
    misses: u64,
    warnings: Vec<String>,
    why_nothing_was_cleared: Option<String>,
}

impl Summary {
    fn add(&mut self, event: &Event) {
        match event {
            Event::Answered(_, outcome) => {
                self.requests += 1;
                self.unpriced += u64::from(outcome.cost_usd.is_none());
                self.input += outcome.usage.input_tokens;
                outcome.usage.cache_read_tokens.inspect(|tokens| *self.cached.get_or_insert(0) += tokens);
                outcome.usage.output_tokens.inspect(|tokens| *self.output.get_or_insert(0) += tokens);
                self.cost += outcome.cost_usd.unwrap_or_default();
                self.saved_tokens += i128::from(outcome.saved_tokens);
                self.saved = outcome
                    .saved_usd
                    .filter(|saved| !saved.is_zero())
                    .map(|saved| saved + self.saved.unwrap_or_default())
                    .or(self.saved);
                self.misses += u64::from(outcome.miss.is_some());
            }
            Event::Unreported(request) => {
                self.requests += 1;
                self.unpriced += 1;
                self.edited_unreported += u64::from(request.is_worst_case);
                self.worst_case += request.worst_case_usd.unwrap_or_default();
            }
            Event::Unmetered => self.unmetered += 1,
            Event::Refused(..) => self.refused += 1,
            Event::Unpruned(request) if !request.is_lasting() => {}
            Event::NeverPruned(request) => {
                let reason = request.explain(None);
                self.warnings.retain(|warning| !warning.contains(&reason));
                self.why_nothing_was_cleared = Some(verdict(request));
            }
            other => {
                // A provider that is away can fail in many ways. Notices are few, and the last ones count entries.
                let has_room = self.warnings.len() < MOST_WARNINGS || matches!(other, Event::Notice(_));
                self.warnings.extend(line(other).filter(|line| has_room && !self.warnings.contains(line)));
            }
        }
    }

    fn render(&self) -> String {
        let mut facts = vec![counted(self.requests, "request")];
        if self.input > 0 {
            let cached =
                self.cached.map(|cached| format!(" ({}% cached)", 100 * cached / self.input)).unwrap_or_default();
            facts.push(format!("{} tokens in{cached}, {} out", grouped(self.input), output::number(self.output)));
        }
        facts.extend((self.unpriced < self.requests).then(|| format!("{} at list prices", dollars(Some(self.cost)))));
        facts.extend((self.unpriced > 0).then(|| format!("{} of unknown cost", grouped(self.unpriced))));
        facts.extend((self.refused > 0).then(|| format!("{} refused by the provider", grouped(self.refused))));
        if self.saved.is_some() || self.saved_tokens != 0 {
            let verb = if self.saved.is_some_and(|saved| saved.is_sign_negative()) { "lost" } else { "saved" };
            let amount = dollars(self.saved.map(|saved| saved.abs()));
            facts.push(format!("{verb} {amount} ({})", fewer_tokens(self.saved_tokens)));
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
        if self.requests + self.refused + self.unmetered == 0 && self.warnings.is_empty() {
            facts.push("the command may not read the base URLs, as Codex does not".into());
        }
        let summary = format!("{} {}", output::styled(output::BOLD, "tokwise:"), facts.join("; "));
        let lines = self.warnings.iter().chain(&self.why_nothing_was_cleared).chain([&summary]);
        lines.map(String::as_str).collect::<Vec<_>>().join("\n")
    }
}

mod clients;
mod intro;
mod summary;

use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use tokwise_meter::Event;
use tokwise_meter::child::{Supervised, may_own_the_screen, pass_on};
use tokwise_meter::proxy::{Provider, Upstreams, raise_limit_on_open_files};

use super::proxy::{Serving, line};
use crate::{Status, output};
use clients::{BASE_URLS, Plan, claude_code, variable};
use summary::Summary;

#[derive(clap::Args)]
#[command(
    after_help = "It reaches Claude Code, Codex, Gemini CLI, OpenCode, pi, and whatever uses an official SDK.\n\n\
    Examples:\n  tokwise run --cache auto -- claude\n  tokwise run --policy auto -- python agent.py"
)]
pub struct Run {
    #[command(flatten)]
    serving: Serving,
    /// The agent, and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self) -> Result<Status> {
        let plan = Plan::for_command(&self.command);
        let upstreams = self.upstreams(&plan)?;
        let reaches_anthropic =
            claude_code::cloud_switch().is_none() && upstreams.reaches_the_vendor(Provider::Anthropic);
        let tokwise = self.serving.tokwise()?;
        let intro = intro::describe(&plan, tokwise.catalogue(), &self.serving.options(), self.serving.keeping().is_on);

        let summary = Arc::new(Mutex::new(Summary::default()));
        let gathering = summary.clone();
        let gather = move |event: &Event| match event {
            // The screen is the child's, so all else waits for its end. These would then come too late to be of use.
            _ if is_urgent(event) && !may_own_the_screen() => {
                line(event).into_iter().for_each(|line| output::tell(format!("tokwise: {line}")));
            }
            _ => gathering.lock().unwrap_or_else(PoisonError::into_inner).add(event),
        };
        let proxy = self.serving.start(tokwise, (Ipv4Addr::LOCALHOST, 0).into(), upstreams, gather)?;
        output::tell(format!("{} {}", output::styled(output::BOLD, "tokwise:"), output::plain(intro)));
        plan.warnings.iter().for_each(output::warn);

        let (mut command, extension) = plan.command(&self.command, &format!("http://{}", proxy.address()))?;
        // Claude Code turns its tool search off behind any base URL, and then sends every tool with every request.
        // A third party may refuse tool search, so there the client's own choice stands.
        if reaches_anthropic && variable("ENABLE_TOOL_SEARCH").is_none() {
            command.env("ENABLE_TOOL_SEARCH", "true");
        }
        exempt_loopback(&mut command);

        let child = Supervised::spawn(&mut command);
        // This comes second, so that the child keeps the limit that the user gave it.
        raise_limit_on_open_files();
        let status = child.and_then(|mut child| child.wait());
        proxy.stop(Duration::from_secs(5));
        // A signal that ended the child ends this process too, and nothing is dropped then.
        drop(extension);
        let status = status.with_context(|| format!("cannot run {}", self.command[0].display()))?;
        output::tell(summary.lock().unwrap_or_else(PoisonError::into_inner).render());
        Ok(pass_on(status))
    }

    /// Requests go on to where the client would have sent them without us.
    fn upstreams(&self, plan: &Plan) -> Result<Upstreams> {
        let mut upstreams = Upstreams::default();
        for base_url in BASE_URLS.iter().filter(|base_url| !plan.leaves.contains(&base_url.variable)) {
            if let Some(base) = variable(base_url.variable) {
                upstreams.set(base_url.provider, &base).map_err(anyhow::Error::msg).context(base_url.variable)?;
            }
        }
        if let Some(gateway) = &plan.gateway {
            upstreams
                .set(gateway.provider, &gateway.url)
                .map_err(anyhow::Error::msg)
                .context(gateway.source.clone())?;
        }
        self.serving.overriding(upstreams)
    }
}

fn is_urgent(event: &Event) -> bool {
    matches!(event, Event::Budget(_)) || matches!(event, Event::Unpruned(request) if request.is_lasting())
}

/// A proxy of the user's network cannot reach this machine's loopback.
fn exempt_loopback(command: &mut Command) {
    let direct = variable("NO_PROXY").or_else(|| variable("no_proxy"));
    let direct =
        direct.map_or("127.0.0.1".into(), |hosts| if hosts == "*" { hosts } else { format!("{hosts},127.0.0.1") });
    command.envs([("NO_PROXY", &direct), ("no_proxy", &direct)]);
}

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use tokwise::fit::{Fitted, Options};
use tokwise::grouped;

use super::delivery::Delivery;
use super::gauge::Reading;
use crate::output::{self, counted, dollars, plain};
use crate::setup::Counting;
use crate::{DONE, OVER_LIMIT, Status, files};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tokwise fit request.json --max 30000 -o fitted.json")]
pub struct Fit {
    /// A request body; - for stdin
    request: PathBuf,
    /// The most tokens; exits with 3 where what must stay has more
    #[arg(long, value_name = "N")]
    max: u64,
    /// This tool's results go only with their turn; repeatable, with * and ? as wildcards
    #[arg(long, value_name = "NAME")]
    keep_tool: Vec<String>,
    #[command(flatten)]
    delivery: Delivery,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    counting: Counting,
}

impl Fit {
    pub fn run(self) -> Result<Status> {
        let body = files::read(&self.request)?;
        let tokwise = self.counting.load()?;
        let request = self.reading.parse_single(&body, "fit").with_context(|| files::name(&self.request))?;
        let mut options = Options::new(self.max);
        options.keep_tools.clone_from(&self.keep_tool);
        options.at = Some(Timestamp::now());
        let fitted = match tokwise.fit(&request, &options) {
            Err(error @ tokwise::Error::DoesNotFit { .. }) => {
                output::error(&anyhow!(error).context(files::name(&self.request)));
                return Ok(OVER_LIMIT);
            }
            fitted => fitted.with_context(|| files::name(&self.request))?,
        };

        let summary = summary(&fitted);
        self.delivery.deliver(&fitted.body, &fitted, &summary, &summary)?;
        Ok(DONE)
    }
}

fn summary(fitted: &Fitted) -> String {
    let mark = if fitted.is_estimate { "~" } else { "" };
    let before = grouped(fitted.tokens_before);
    let after = grouped(fitted.tokens_after);
    let mut lines = Vec::new();
    if fitted.tokens_after == fitted.tokens_before {
        lines.push(format!("It fits as it is: {mark}{before} tokens."));
    } else {
        let results = counted(fitted.cleared.len(), "result");
        let turns = counted(fitted.dropped_turns, "turn");
        lines.push(format!("Cleared {results} and dropped {turns}: {mark}{before} → {mark}{after} tokens."));
    }
    if fitted.rewritten_tokens > 0 {
        let tokens = grouped(fitted.rewritten_tokens);
        let cost = fitted.rewrite_usd.map_or("an unknown amount".into(), |cost| format!("~{}", dollars(Some(cost))));
        lines.push(format!("A warm cache no longer has ~{tokens} of those, which costs {cost} once."));
    }
    if !fitted.uncounted.is_empty() {
        lines.push(plain(format!("Not counted, and so on top of that: {}.", fitted.uncounted.join(", "))));
    }
    lines.extend(fitted.notes.iter().map(|note| plain(format!("Note: {note}."))));
    lines.join("\n")
}

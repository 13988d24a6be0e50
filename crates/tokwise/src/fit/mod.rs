//! Fits a history to a budget of tokens: old tool results go first, and then the oldest whole turns.
//!
//! The system prompt, the tools and the last turn stay. Unlike [`prune`](crate::prune), this does not ask whether the
//! edit pays, and it edits the history of a prefix-bound model too. It says what that costs.
//!
//! ```
//! use tokwise::{Request, Tokwise, fit};
//!
//! let body = br#"{"model": "gpt-4o", "messages": [
//!     {"role": "user", "content": "Tell me a long story, with dragons in it."},
//!     {"role": "assistant", "content": "Once upon a time there was a dragon."},
//!     {"role": "user", "content": "Thanks"}]}"#;
//! let request = Request::parse(body)?;
//! let fitted = Tokwise::new().fit(&request, &fit::Options::new(20))?;
//! assert_eq!((fitted.dropped_turns, fitted.tokens_after), (1, 8));
//! # Ok::<(), tokwise::Error>(())
//! ```

mod trial;

use std::borrow::Cow;

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::Serialize;

use crate::json::Document;
use crate::prune::Cleared;
use crate::{Error, Request, Result, Tokwise, grouped};
use trial::{Cut, Fitter, Trial};

/// A budget, and what must stay. Start from [`new`](Self::new), then set the fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The most tokens that the request may have.
    pub max_tokens: u64,
    /// Names of tools whose results go only with their turn; `*` and `?` are wildcards.
    pub keep_tools: Vec<String>,
    /// When the request is sent, which decides the prices. `None` is the catalogue's date.
    pub at: Option<Timestamp>,
}

impl Options {
    /// For a request of at most this many tokens.
    pub fn new(max_tokens: u64) -> Self {
        Self { max_tokens, keep_tools: Vec::new(), at: None }
    }
}

/// A request that is within its budget. `serde` writes all of it but the body.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fitted<'a> {
    /// The body to send. Every byte outside the edits is as it came.
    #[serde(skip)]
    pub body: Cow<'a, [u8]>,
    /// The results that stay as a placeholder, oldest first.
    pub cleared: Vec<Cleared>,
    /// How many of the user's turns are gone.
    pub dropped_turns: u64,
    /// The positions in the body's list of the messages that are gone.
    pub dropped_messages: Vec<usize>,
    /// The tokens of the request as it came.
    pub tokens_before: u64,
    /// Those of `body`.
    pub tokens_after: u64,
    /// Whether these are estimates, so that the budget needs a margin.
    pub is_estimate: bool,
    /// The kinds of content in `body` that take tokens beyond `tokens_after`.
    pub uncounted: Vec<String>,
    /// On a prefix-bound model, how many answers stay and lose their reasoning.
    pub lost_reasoning: u64,
    /// The tokens that a warm prompt cache no longer has, because of the edit.
    pub rewritten_tokens: u64,
    /// What they cost once, beyond reading them from the cache; `None` without prices, or where the last mark is gone.
    pub rewrite_usd: Option<Decimal>,
    /// What the edit costs beyond the messages themselves, in words.
    pub notes: Vec<String>,
}

impl Tokwise {
    /// Takes no more out of a request than brings it within the budget. One that fits stays as it is.
    ///
    /// # Errors
    /// If what must stay is over the budget, the tokenizer fails, or the request was changed after it was read.
    pub fn fit<'a>(&self, request: &'a Request<'a>, options: &Options) -> Result<Fitted<'a>> {
        let document = Document::parse(request.body)?;
        let fitter = Fitter::new(self, request, document.root(), &options.keep_tools)?;
        let untouched = fitter.try_out(Cut::default())?;
        let tokens_before = untouched.tokens();
        let chosen = if tokens_before <= options.max_tokens { untouched } else { choose(&fitter, options.max_tokens)? };

        let at = options.at.unwrap_or_else(|| self.catalogue().midnight());
        let rewrite = chosen.first_edit.map(|message| chosen.measurement.rewrite_from(message, at));
        let rewrite_usd = rewrite.as_ref().map_or(Some(Decimal::ZERO), |rewrite| rewrite.usd);
        let gauge = chosen.measurement.gauge();
        Ok(Fitted {
            notes: notes(&fitter, &chosen),
            tokens_before,
            tokens_after: gauge.tokens,
            is_estimate: gauge.is_estimate,
            uncounted: gauge.uncounted,
            rewritten_tokens: rewrite.map_or(0, |rewrite| rewrite.tokens),
            rewrite_usd: rewrite_usd.filter(|_| !fitter.drops_last_mark(chosen.cut)),
            cleared: fitter.cleared_by(chosen.cut).map(|each| each.as_cleared.clone()).collect(),
            dropped_turns: chosen.cut.turns as u64,
            lost_reasoning: chosen.lost_reasoning,
            dropped_messages: chosen.dropped_items,
            body: chosen.body,
        })
    }
}

/// As few turns go as must with every result cleared. Of the results in the other turns, as few as must then go.
fn choose<'a>(fitter: &Fitter<'_, 'a>, max_tokens: u64) -> Result<Trial<'a>> {
    let most = fitter.deepest_cut();
    let smallest = fitter.try_out(most)?;
    if smallest.tokens() > max_tokens {
        return Err(Error::DoesNotFit { what: fitter.what_must_stay(), needed: smallest.tokens(), max_tokens });
    }
    let fewest_turns = least(smallest, most.turns, max_tokens, |turns| fitter.try_out(Cut { turns, ..most }))?;
    let cut = fewest_turns.cut;
    least(fewest_turns, cut.results, max_tokens, |results| fitter.try_out(Cut { results, ..cut }))
}

/// The trial with the least number up to `most` that fits. `fitting` is that of `most`.
fn least<'a>(
    mut fitting: Trial<'a>,
    most: usize,
    max_tokens: u64,
    try_out: impl Fn(usize) -> Result<Trial<'a>>,
) -> Result<Trial<'a>> {
    let mut untried = 0..most;
    while !untried.is_empty() {
        let middle = untried.start.midpoint(untried.end);
        let trial = try_out(middle)?;
        if trial.tokens() <= max_tokens {
            fitting = trial;
            untried.end = middle;
        } else {
            untried.start = middle + 1;
        }
    }
    Ok(fitting)
}

fn notes(fitter: &Fitter, chosen: &Trial) -> Vec<String> {
    let mut notes = Vec::new();
    let model = chosen.measurement.model();
    if model.prefix_bound && chosen.first_edit.is_some() {
        let answers = format!("{} of the answers that stay", grouped(chosen.lost_reasoning));
        let loss = if chosen.lost_reasoning == 0 {
            "none of the answers that stay has any to lose".into()
        } else if fitter.removes_reasoning {
            format!("that of {answers} was taken out, since the provider would refuse it")
        } else {
            format!("the provider will drop that of {answers}")
        };
        notes.push(format!("{} binds its reasoning to the history: {loss}", model.name));
        notes.push(
            "each new edit loses the reasoning behind it, and thinking again is billed as output; \
             keep the fitted history, add to it, and leave room so that it is seldom fitted"
                .into(),
        );
    }
    if fitter.drops_tools(chosen.cut) {
        notes.push("a dropped turn had loaded tools, which the model no longer sees".into());
    }
    if fitter.drops_a_summary(chosen.cut) {
        notes.push("a dropped turn stood for earlier history, as a compaction does, and all of that went too".into());
    }
    if fitter.drops_last_mark(chosen.cut) {
        notes.push("the last cache mark went with its turn; set a new one, or every request pays in full".into());
    }
    notes
}

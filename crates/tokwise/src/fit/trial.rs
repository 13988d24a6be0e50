//! Makes one edit of a body, and gauges the result. So the budget is held against the very bytes that are returned.

use std::borrow::Cow;

use crate::cache_use::CacheUse;
use crate::conversation::Message;
use crate::json::Json;
use crate::prune::{Clearable, PLACEHOLDER, clearable};
use crate::request::{Edits, history};
use crate::{Measurement, Request, Result, Tokwise};

/// How many of the oldest turns go, and how many of the oldest results.
#[derive(Clone, Copy, Default)]
pub(super) struct Cut {
    pub turns: usize,
    /// Those in the dropped turns are among them.
    pub results: usize,
}

pub(super) struct Trial<'a> {
    pub cut: Cut,
    pub body: Cow<'a, [u8]>,
    pub measurement: Measurement,
    /// The first message that differs from the request's.
    pub first_edit: Option<usize>,
    pub dropped_items: Vec<usize>,
    pub lost_reasoning: u64,
}

impl Trial<'_> {
    pub fn tokens(&self) -> u64 {
        self.measurement.gauge().tokens
    }
}

pub(super) struct Fitter<'f, 'a> {
    tokwise: &'f Tokwise,
    request: &'a Request<'a>,
    history: Json<'f, 'a>,
    items: Vec<Json<'f, 'a>>,
    /// By the number of turns that go, the first message of those that stay.
    starts: Vec<usize>,
    results: Vec<Clearable<'a>>,
    is_bound: bool,
    /// The provider refuses reasoning that was bound to another history, and does not just drop it.
    pub removes_reasoning: bool,
}

impl<'f, 'a> Fitter<'f, 'a> {
    pub fn new(tokwise: &'f Tokwise, request: &'a Request<'a>, root: Json<'f, 'a>, kept: &[String]) -> Result<Self> {
        let history = history(root, request.api);
        let opening = request.opening_messages().len();
        let later_starts = request.starts_of_turns().into_iter().filter(|&start| start > opening);
        let model = tokwise.model_of(request);
        Ok(Self {
            tokwise,
            request,
            history,
            items: history.items().collect(),
            starts: [0].into_iter().chain(later_starts).collect(),
            results: clearable(request, kept, tokwise)?,
            is_bound: model.prefix_bound,
            removes_reasoning: model.prefix_bound && model.refuses_stale_reasoning(request.api),
        })
    }

    pub fn deepest_cut(&self) -> Cut {
        Cut { turns: self.starts.len() - 1, results: self.results.len() }
    }

    pub fn cleared_by(&self, cut: Cut) -> impl Iterator<Item = &Clearable<'a>> {
        self.results[..cut.results].iter().filter(move |each| each.message >= self.starts[cut.turns])
    }

    fn dropped_by(&self, cut: Cut) -> impl Iterator<Item = usize> {
        (0..self.starts[cut.turns]).filter(|&message| !self.request.outlasts_its_turn(message))
    }

    pub fn drops_tools(&self, cut: Cut) -> bool {
        self.drops(cut, |message| message.has_update() || message.results().any(|result| result.loads_tool))
    }

    pub fn drops_a_summary(&self, cut: Cut) -> bool {
        self.drops(cut, |message| message.stands_for_history())
    }

    fn drops(&self, cut: Cut, is_wanted: impl Fn(&Message) -> bool) -> bool {
        self.dropped_by(cut).any(|message| is_wanted(&self.request.messages[message]))
    }

    /// Whether the request's last cache mark is on a message that goes.
    pub fn drops_last_mark(&self, cut: Cut) -> bool {
        let CacheUse { marks, breakpoints, .. } = &self.request.cache_use;
        let last = marks.last().or(breakpoints.last());
        last.is_some_and(|mark| self.dropped_by(cut).any(|message| message + 1 == mark.messages))
    }

    /// In words, what no cut takes away.
    pub fn what_must_stay(&self) -> String {
        let kept = self.request.messages.len()
            - self.starts[self.deepest_cut().turns].max(self.request.opening_messages().len());
        if self.request.settings.continues_on_server {
            "what must stay of the request (every turn, since the server holds the start of its history)".into()
        } else if kept > 1 {
            format!("what must stay of the request (its system prompt, its tools and a last turn of {kept} messages)")
        } else {
            "what must stay of the request (its system prompt, its tools and its last turn)".into()
        }
    }

    pub fn try_out(&self, cut: Cut) -> Result<Trial<'a>> {
        let request = self.request;
        let mut edits = Edits::default();
        self.cleared_by(cut).for_each(|each| edits.clear(request.api, each.result, PLACEHOLDER, None));
        let mut dropped: Vec<usize> = self.dropped_by(cut).collect();
        let first_edit = dropped.first().copied().or(self.cleared_by(cut).next().map(|each| each.message));

        let stale = first_edit.map_or(Vec::new(), |first| self.with_bound_reasoning(first.max(self.starts[cut.turns])));
        if self.removes_reasoning {
            for &message in &stale {
                if request.messages[message].is_only_reasoning() {
                    dropped.push(message);
                } else {
                    self.items[self.items_of(message)].iter().for_each(|item| edits.remove_reasoning(*item));
                }
            }
        }
        // They are in order, since the answers that lose their reasoning lie behind the dropped turns.
        let dropped_items: Vec<usize> = dropped.into_iter().flat_map(|message| self.items_of(message)).collect();
        edits.remove_items(self.history, |index, _| dropped_items.binary_search(&index).is_ok());

        let body = edits.apply(request.body);
        let measurement = self.tokwise.measure(&*request.read_alike(&body)?, None)?;
        Ok(Trial { cut, body, measurement, first_edit, dropped_items, lost_reasoning: stale.len() as u64 })
    }

    /// The messages from this one on whose reasoning is bound to the history.
    fn with_bound_reasoning(&self, first: usize) -> Vec<usize> {
        let messages = &self.request.messages;
        (first..messages.len()).filter(|&message| self.is_bound && messages[message].has_reasoning()).collect()
    }

    fn items_of(&self, message: usize) -> std::ops::Range<usize> {
        self.request.items_of(message, self.items.len())
    }
}

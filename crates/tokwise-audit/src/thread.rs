//! What is kept of a transcript: sizes, times, and the names of tools, files and programs, but no text.

use rust_decimal::Decimal;
use tokwise::prune::{Kind, Need};

use crate::CauseKind;
use crate::errands::Subject;
use crate::figures::Figures;
use crate::limits::Limit;
use crate::misses::MissCause;
use crate::needs::Reading;
use crate::running_totals::RunningTotal;

/// One history and the requests that sent it. A sub-agent has its own.
#[derive(Default)]
pub(crate) struct Thread {
    pub agent: &'static str,
    pub id: String,
    /// For a sub-agent, the id of the thread that started it.
    pub parent: Option<String>,
    pub project: String,
    pub blocks: Vec<Block>,
    /// The requests that sent the history, in order. Each states its input.
    pub requests: Vec<Request>,
    /// The requests that have no known place in the history.
    pub asides: Vec<Aside>,
    /// Further signs by which copies of its requests are known.
    pub aliases: Vec<Alias>,
    /// In order, with blocks for their items.
    pub needs: Vec<Need>,
    /// What the client did that can make a request miss the cache, in order.
    pub changes: Vec<MissCause>,
    pub tools: Vec<String>,
    /// The files and programs of its results. The first is the unknown one.
    pub subjects: Vec<Subject>,
    /// The tools that its requests defined, where the transcript holds them. The first set is empty.
    pub tool_sets: Vec<ToolSet>,
    /// The subscription's limits as the client last stated them.
    pub limits: Vec<Limit>,
    pub models: Vec<ModelName>,
    /// What the client says that the session has used, with the requests that it does not write.
    pub running_totals: Vec<RunningTotal>,
    pub not_in_transcript: Vec<Unwritten>,
    /// It comes from a poorer record of its session, and counts only where there is no other.
    pub is_stand_in: bool,
    /// Whether it ran under a subscription's login, where the transcript states that.
    pub has_login: Option<bool>,
}

impl Thread {
    /// Its id, or for a sub-agent its parent's.
    pub fn session(&self) -> &str {
        self.parent.as_deref().unwrap_or(&self.id)
    }

    pub fn is_sub_agent(&self) -> bool {
        self.parent.is_some()
    }

    pub fn all_requests(&self) -> impl Iterator<Item = &Request> {
        self.requests.iter().chain(self.asides.iter().map(|aside| &aside.request))
    }

    pub fn counted_requests(&self) -> impl Iterator<Item = &Request> {
        self.all_requests().filter(|request| request.counts)
    }

    /// In the order of [`all_requests`](Self::all_requests).
    pub fn all_requests_mut(&mut self) -> impl Iterator<Item = &mut Request> {
        self.requests.iter_mut().chain(self.asides.iter_mut().map(|aside| &mut aside.request))
    }

    pub fn tool(&self, place: u16) -> &str {
        &self.tools[usize::from(place)]
    }

    pub fn model_of(&self, request: &Request) -> &ModelName {
        &self.models[usize::from(request.model)]
    }
}

/// Requests with one alias are copies, whatever their keys are, unless some thread has it for two of its own.
/// That shows it to be no id, as with a relay that gives every answer the same.
#[derive(Clone, Copy)]
pub(crate) struct Alias {
    pub key: u64,
    pub alias: u64,
}

/// A model as the agent names it. What it does not state is empty.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct ModelName {
    pub name: String,
    pub provider: String,
}

#[derive(Clone, Copy)]
pub(crate) struct Block {
    /// What it is to a pruning policy.
    pub kind: Kind,
    pub origin: Origin,
    pub bytes: u32,
    pub reading: Reading,
}

/// What a block is to a person.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub cause: CauseKind,
    /// For a call or a result, its place among the thread's tools.
    pub tool: u16,
    /// For a result, its place among the thread's subjects.
    pub subject: u16,
}

impl Origin {
    pub fn of(cause: CauseKind) -> Self {
        Self { cause, tool: 0, subject: 0 }
    }
}

#[derive(Default, PartialEq)]
pub(crate) struct ToolSet {
    pub definitions: Vec<Definition>,
    /// The size of the system prompt beside them, where the transcript holds that too.
    pub system_bytes: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Definition {
    /// Its place among the thread's tools.
    pub tool: u16,
    pub bytes: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Request {
    /// The same for every copy of it.
    pub key: u64,
    /// The second of its answer.
    pub at: Option<i64>,
    pub sent: Sent,
    /// Its place among the thread's models.
    pub model: u16,
    pub figures: Figures,
    /// The window that the client went by, where it states one.
    pub window: Option<u32>,
    /// Why it missed the cache, where the provider says so.
    pub diagnosis: Option<MissCause>,
    /// It is the copy that counts, and lies in the period.
    pub counts: bool,
}

/// The state of the history when a request was sent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sent {
    /// The blocks that it held: from the last compaction on.
    pub start: u32,
    pub end: u32,
    /// How many of the thread's changes had been made.
    pub changes: u32,
    /// Its place among the thread's sets of tools.
    pub tool_set: u16,
    /// The second of its last input, on a clock that stands still while the client's own pings keep the cache.
    pub at: Option<i64>,
}

pub(crate) struct Aside {
    pub purpose: Purpose,
    pub request: Request,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// It wrote the summary that takes the history's place.
    Summary,
    /// It kept the cache warm.
    Ping,
    /// It is a part of another request, such as an advisor's turn, and no request of its own.
    Pass,
    /// Anything else that the client asks beside the conversation.
    Other,
    /// It sent the history, but its input was not recorded, and perhaps nothing was.
    UnknownInput,
    /// Several requests of which only the sum was recorded. Their number is `None` where that was not.
    Sum(Option<u64>),
}

/// What a client says that it spent on requests that it did not write down.
pub(crate) struct Unwritten {
    /// The same for every copy of it.
    pub key: u64,
    pub at: Option<i64>,
    pub amount: Amount,
}

pub(crate) enum Amount {
    Tokens { model: u16, figures: Figures },
    Dollars(Decimal),
}

//! What is kept of a transcript: sizes, names and times, and no text.

use rustc_hash::FxHashMap;
use tokwise::Usage;
use tokwise::json::{Json, Kind as JsonKind};
use tokwise::prune::{Kind, Need};

use crate::needs::{Reader, Reading};

/// An image takes about as many tokens as this much text.
const IMAGE_BYTES: usize = 5_000;

/// One history and the requests that sent it. A sub-agent has its own.
#[derive(Default)]
pub(crate) struct Thread {
    pub agent: &'static str,
    pub id: String,
    pub project: String,
    pub blocks: Vec<Block>,
    pub requests: Vec<Request>,
    /// In order, with blocks for their items.
    pub needs: Vec<Need>,
    /// The names of models and tools.
    pub names: Vec<String>,
    pub unreadable_usages: u64,
    /// Whether it ran under a subscription's login, where the transcript states that.
    pub has_login: Option<bool>,
}

impl Thread {
    /// Its id, or for a sub-agent its parent's, with which its own begins.
    pub fn session(&self) -> &str {
        self.id.split_once('/').map_or(&self.id, |(parent, _)| parent)
    }

    pub fn is_sub_agent(&self) -> bool {
        self.session() != self.id
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub kind: Kind,
    pub bytes: u32,
    /// For a result, its tool's place among the names.
    pub tool: u16,
    pub reading: Reading,
}

pub(crate) struct Request {
    /// The same for every copy of it.
    pub key: u64,
    /// The second of its answer.
    pub at: Option<i64>,
    pub sent: Sent,
    pub model: u16,
    pub figures: Figures,
    /// It is the copy that counts, and lies in the period.
    pub counts: bool,
}

/// The state of the history when a request was sent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sent {
    /// The blocks that it held: from the last compaction on.
    pub start: u32,
    pub end: u32,
    /// The second of its last input.
    pub at: Option<i64>,
}

/// What the provider reported. `input` includes both cache figures.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Figures {
    pub input: u32,
    pub read: u32,
    pub written: Option<u32>,
    pub written_long: u32,
    pub output: u32,
    /// Kinds of service with a price factor.
    pub is_fast: bool,
    pub is_in_us: bool,
}

impl Figures {
    /// For each list of keys, the sum of those members. `None` if one is there and is no count.
    pub fn sums<const N: usize>(usage: Json, lists: [&[&str]; N]) -> Option<[u32; N]> {
        let count = |key: &&str| usage.get(key).some().map_or(Some(0), Json::count);
        let mut sums = [0; N];
        for (sum, keys) in sums.iter_mut().zip(lists) {
            *sum = keys.iter().map(count).sum::<Option<u64>>()?.try_into().ok()?;
        }
        Some(sums)
    }

    pub fn usage(self) -> Usage {
        let mut usage = Usage::new(self.input.into(), self.output.into());
        usage.cache_read_tokens = Some(self.read.into());
        usage.cache_write_tokens = self.written.map(Into::into);
        usage.cache_write_long_tokens = Some(self.written_long.into());
        usage.services.extend(
            [(self.is_fast, "fast"), (self.is_in_us, "us")]
                .iter()
                .filter(|service| service.0)
                .map(|service| service.1.into()),
        );
        usage
    }
}

/// Builds a thread from a transcript's lines.
#[derive(Default)]
pub(crate) struct Builder {
    pub thread: Thread,
    now: Sent,
    is_in_user_turn: bool,
    /// The first block after the last input.
    answer_start: usize,
    reader: Reader,
    /// The text of the block that is being read.
    text: String,
    name_places: FxHashMap<String, u16>,
    /// The tool of each call, by a hash of its id.
    calls: FxHashMap<u64, u16>,
    request_places: FxHashMap<u64, usize>,
}

impl Builder {
    pub fn new(agent: &'static str) -> Self {
        let mut builder = Self { thread: Thread { agent, ..Thread::default() }, ..Self::default() };
        builder.name("");
        builder
    }

    fn name(&mut self, name: &str) -> u16 {
        if let Some(&place) = self.name_places.get(name) {
            return place;
        }
        let Ok(place) = self.thread.names.len().try_into() else { return 0 };
        self.thread.names.push(name.chars().take(200).collect());
        self.name_places.insert(name.into(), place);
        place
    }

    fn push(&mut self, kind: Kind, bytes: usize, tool: u16, reading: Reading) {
        self.thread.blocks.push(Block { kind, bytes: bytes.try_into().unwrap_or(u32::MAX), tool, reading });
        self.now.end += 1;
        if !matches!(kind, Kind::Answer | Kind::Call) {
            self.answer_start = self.thread.blocks.len();
        }
    }

    fn message(&mut self, kind: Kind, content: Json) {
        self.text.clear();
        append_text(content, &mut self.text);
        self.reader.message(self.thread.blocks.len(), &self.text);
        self.push(kind, size(content), 0, Reading::default());
    }

    /// What the user says between two answers is one turn.
    pub fn user(&mut self, content: Json, at: Option<i64>) {
        let kind = if std::mem::replace(&mut self.is_in_user_turn, true) { Kind::Other } else { Kind::UserTurn };
        self.message(kind, content);
        self.now.at = at.or(self.now.at);
    }

    pub fn answer(&mut self, content: Json) {
        self.is_in_user_turn = false;
        self.message(Kind::Answer, content);
    }

    /// Clients drop old reasoning, so what it names is not taken to stay in sight.
    pub fn reasoning(&mut self, content: Json) {
        self.is_in_user_turn = false;
        self.push(Kind::Answer, size(content), 0, Reading::default());
    }

    pub fn call(&mut self, id: Json, tool: &str, arguments: Json) {
        let tool = self.name(tool);
        self.calls.insert(id.fingerprint(), tool);
        self.is_in_user_turn = false;
        self.reader.call(self.thread.blocks.len(), self.answer_start, arguments);
        self.push(Kind::Call, arguments.raw().len(), 0, Reading::default());
    }

    pub fn result(&mut self, id: Json, content: Json, at: Option<i64>) {
        self.text.clear();
        append_text(content, &mut self.text);
        let reading = self.reader.result(self.thread.blocks.len(), &self.text);
        self.push(Kind::Result, size(content), self.calls.get(&id.fingerprint()).copied().unwrap_or(0), reading);
        self.now.at = at.or(self.now.at);
    }

    pub fn compact(&mut self) {
        self.now.start = self.now.end;
        self.is_in_user_turn = false;
        self.thread.needs.extend(std::mem::take(&mut self.reader).finish());
    }

    pub fn sent(&self) -> Sent {
        self.now
    }

    /// Notes a request, or updates it where it is written again with as much output or more.
    pub fn request(&mut self, key: u64, at: Option<i64>, model: &str, figures: Option<Figures>, sent: Sent) {
        let Some(figures) = figures else {
            self.thread.unreadable_usages += 1;
            return;
        };
        if figures.input == 0 && figures.output == 0 {
            return;
        }
        let (model, requests) = (self.name(model), &mut self.thread.requests);
        let place = *self.request_places.entry(key).or_insert(requests.len());
        match requests.get_mut(place) {
            Some(known) if known.figures.output <= figures.output => known.figures = figures,
            Some(_) => {}
            None => requests.push(Request {
                key,
                at,
                sent: Sent { at: sent.at.or(at), ..sent },
                model,
                figures,
                counts: false,
            }),
        }
    }

    pub fn finish(mut self) -> Option<Thread> {
        self.thread.needs.extend(self.reader.finish());
        self.thread.needs.shrink_to_fit();
        self.thread.blocks.shrink_to_fit();
        self.thread.requests.shrink_to_fit();
        Some(self.thread).filter(|thread| !thread.requests.is_empty() || thread.unreadable_usages > 0)
    }
}

/// The bytes of the text in a string, a block or a list of blocks.
fn size(content: Json) -> usize {
    match content.kind() {
        JsonKind::String => content.raw().len() - 2,
        JsonKind::Array => content.items().map(size).sum(),
        JsonKind::Object if is_image(content) => IMAGE_BYTES,
        JsonKind::Object => content.get("text").text().map_or(content.raw().len(), |text| text.spelling().len()),
        _ => 0,
    }
}

/// Appends that text.
fn append_text(content: Json, out: &mut String) {
    match content.kind() {
        JsonKind::Array => content.items().for_each(|block| append_text(block, out)),
        JsonKind::Object if is_image(content) => {}
        _ => content.get("text").or(content).append_strings_to(out),
    }
}

fn is_image(block: Json) -> bool {
    block.get("type").word().contains("image") || block.get("inlineData").exists()
}

pub(crate) fn second(timestamp: Json) -> Option<i64> {
    timestamp.str()?.parse::<jiff::Timestamp>().ok().map(|moment| moment.as_second())
}

//! Builds a thread from an agent's records.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use tokwise::json::{Document, Json, Kind as JsonKind, Text, chain};
use tokwise::prune::Kind;

use crate::errands::{Errand, Subject, activity_of};
use crate::figures::{Damaged, Figures};
use crate::misses::MissCause;
use crate::needs::{Reader, Reading};
use crate::sources::Contents;
use crate::thread::{Aside, Block, Definition, ModelName, Origin, Purpose, Request, Sent, Thread, ToolSet};
use crate::{CauseKind, voices};

/// An image takes about as many tokens as this much text.
const IMAGE_BYTES: usize = 5_000;
const LONGEST_NAME: usize = 200;

/// How closely messages and results are looked at.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Depth {
    Sizes,
    /// Their names and lines too, which the replay needs.
    #[default]
    Text,
    /// Whole commands are kept as well, where otherwise only their programs' names are.
    Commands,
}

/// The tool definitions of a request.
pub(crate) struct DefinedTools {
    /// The name and the bytes of each.
    tools: Vec<(String, u64)>,
    system_bytes: Option<u64>,
}

impl DefinedTools {
    /// A tool that is loaded only when a search finds it takes no room, and is left out.
    pub fn of(tools: Json, system: Json) -> Self {
        let resident = tools.items().filter(|tool| !tool.get("defer_loading").is_true());
        Self {
            tools: resident.map(|tool| (tool.get("name").word().into(), tool.raw().len() as u64)).collect(),
            system_bytes: system.some().map(|system| size(system) as u64),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tools.is_empty()
    }
}

/// Builds one thread. Its methods are called in the order in which things happened.
#[derive(Default)]
pub(crate) struct Builder {
    pub thread: Thread,
    /// The model of the requests that follow.
    pub model: u16,
    depth: Depth,
    damaged_records: u64,
    now: Sent,
    is_in_user_turn: bool,
    /// The first block after the last input.
    answer_start: usize,
    reader: Reader,
    /// The text of the block that is being read.
    text: String,
    tool_places: FxHashMap<u64, u16>,
    model_places: FxHashMap<u64, u16>,
    subject_places: FxHashMap<Subject, u16>,
    /// The activity of each of the thread's tools.
    activities: Vec<CauseKind>,
    /// What the result of each call will be, by a hash of its id.
    calls: FxHashMap<u64, Origin>,
    request_places: FxHashMap<u64, usize>,
    /// A hash of the last value of each thing whose change breaks the cache.
    settings: FxHashMap<MissCause, u64>,
    /// The seconds so far in which the client's own pings kept the cache.
    bridged_seconds: i64,
}

impl Builder {
    pub fn new(agent: &'static str, depth: Depth) -> Self {
        let mut builder = Self { thread: Thread { agent, ..Thread::default() }, depth, ..Self::default() };
        // The first of each stands for those that are not named.
        builder.tool("");
        builder.subject(Subject::Unknown);
        builder.thread.tool_sets.push(ToolSet::default());
        builder.use_model("", "");
        builder
    }

    /// A message in the user's role. It is the user's own text unless it looks like something else.
    pub fn user(&mut self, content: Json, at: Option<i64>) {
        let follows_compaction = self.now.start > 0 && self.now.start == self.now.end;
        self.user_as(if follows_compaction { CauseKind::Summaries } else { CauseKind::UserText }, content, at);
    }

    /// The same, where it is more likely something else. All such input between two answers is one turn.
    pub fn user_as(&mut self, likely: CauseKind, content: Json, at: Option<i64>) {
        let kind = if std::mem::replace(&mut self.is_in_user_turn, true) { Kind::Other } else { Kind::UserTurn };
        self.message(kind, voices::kind_of(content).unwrap_or(likely), content);
        self.now.at = at.or(self.now.at);
    }

    /// Input that the client adds by itself, and that starts no turn.
    pub fn reminder(&mut self, content: Json) {
        self.addition(CauseKind::Reminders, content);
    }

    /// The same, where it is known to be of this kind.
    pub fn addition(&mut self, cause: CauseKind, content: Json) {
        self.message(Kind::Other, cause, content);
    }

    pub fn answer(&mut self, content: Json) {
        self.is_in_user_turn = false;
        self.message(Kind::Answer, CauseKind::Answers, content);
    }

    /// Clients drop old reasoning, so what it names is not taken to stay in sight.
    pub fn reasoning(&mut self, content: Json) {
        self.is_in_user_turn = false;
        self.push(Kind::Answer, Origin::of(CauseKind::Reasoning), size(content), Reading::default());
    }

    pub fn call(&mut self, id: Json, tool: &str, arguments: Json) {
        let tool = self.tool(tool);
        let mut result = Origin { cause: self.activities[usize::from(tool)], tool, subject: 0 };
        self.is_in_user_turn = false;
        if self.depth != Depth::Sizes {
            // Some APIs wrap the arguments' JSON in a string.
            let wrapped = arguments.str();
            let document = wrapped.as_deref().and_then(|json| Document::of(json).ok());
            let arguments = document.as_ref().map_or(arguments, Document::root);
            self.reader.call(self.thread.blocks.len(), self.answer_start, arguments);
            let Errand { activity, subject } = Errand::of(result.cause, arguments, self.depth == Depth::Commands);
            result = Origin { cause: activity, tool, subject: self.subject(subject) };
        }
        self.calls.insert(id.fingerprint(), result);
        let origin = Origin { cause: CauseKind::Arguments, tool, subject: 0 };
        self.push(Kind::Call, origin, arguments.raw().len(), Reading::default());
    }

    pub fn result(&mut self, id: Json, content: Json, at: Option<i64>) {
        let reading = self.read(content, Reader::result).unwrap_or_default();
        let origin = self.calls.get(&id.fingerprint()).copied().unwrap_or(Origin::of(CauseKind::Results));
        self.push(Kind::Result, origin, size(content), reading);
        self.now.at = at.or(self.now.at);
    }

    /// The tools that the requests from now on define.
    pub fn define_tools(&mut self, defined: &DefinedTools) {
        let define = |(name, bytes): &(String, u64)| Definition { tool: self.tool(name), bytes: *bytes };
        let set =
            ToolSet { definitions: defined.tools.iter().map(define).collect(), system_bytes: defined.system_bytes };
        if let Ok(place) = self.thread.tool_sets.len().try_into() {
            self.thread.tool_sets.push(set);
            self.now.tool_set = place;
        }
    }

    /// A block of an answer in the form of Anthropic's API, which several agents store.
    pub fn answer_block(&mut self, block: Json) {
        match &*block.get("type").word() {
            "tool_use" => self.call(block.get("id"), &block.get("name").word(), block.get("input")),
            "thinking" | "redacted_thinking" => self.reasoning(block.get("thinking")),
            _ => self.answer(block),
        }
    }

    /// The same for a block of a user's message.
    pub fn user_block(&mut self, block: Json, at: Option<i64>) {
        if block.get("type").is("tool_result") {
            self.result(block.get("tool_use_id"), block.get("content"), at);
        } else {
            self.user(block, at);
        }
    }

    /// Ends the history. What follows is the summary that takes its place.
    pub fn compact(&mut self) {
        self.now.start = self.now.end;
        self.is_in_user_turn = false;
        self.settle_needs();
    }

    /// Notes something that can make the next request miss the cache.
    pub fn change(&mut self, cause: MissCause) {
        self.thread.changes.push(cause);
        self.now.changes += 1;
    }

    /// Notes a change if `value` is stated, and is not what it was for this cause before.
    pub fn watch(&mut self, cause: MissCause, value: Json) {
        let Some(value) = value.some().map(Json::fingerprint) else { return };
        if self.settings.insert(cause, value).is_some_and(|earlier| earlier != value) {
            self.change(cause);
        }
    }

    /// What a request would hold if it were sent now.
    pub fn sent(&self) -> Sent {
        Sent { at: self.now.at.map(|at| at - self.bridged_seconds), ..self.now }
    }

    pub fn use_model(&mut self, name: &str, provider: &str) {
        self.model = self.place_of_model(name, provider);
    }

    pub fn place_of_model(&mut self, name: &str, provider: &str) -> u16 {
        let key = chain(Text::Plain(name).fingerprint(), Text::Plain(provider).fingerprint());
        let model = || ModelName { name: shortened(name), provider: shortened(provider) };
        place_in(&mut self.thread.models, self.model_places.entry(key), model)
    }

    /// A request of this moment to the present model, whose other fields the agent's reader may set.
    pub fn draft(&self, key: u64, at: Option<i64>) -> Request {
        Request { key, at, sent: self.sent(), model: self.model, ..Request::default() }
    }

    /// Notes a request that sent the history, or updates it where it is written again with as much output or more.
    pub fn request(&mut self, draft: Request, figures: Result<Figures, Damaged>) {
        let Some(mut request) = self.completed(draft, figures) else { return };
        if request.figures.input.is_none() {
            return self.thread.asides.push(Aside { purpose: Purpose::UnknownInput, request });
        }
        // Sizes within a history have 32 bits, which is far beyond any window.
        if request.figures.tokens() > u32::MAX.into() {
            return self.note_damage();
        }
        request.sent.at = request.sent.at.or(request.at.map(|at| at - self.bridged_seconds));
        let requests = &mut self.thread.requests;
        let place = *self.request_places.entry(request.key).or_insert(requests.len());
        match requests.get_mut(place) {
            Some(known) if known.figures.output <= request.figures.output => known.figures = request.figures,
            Some(_) => {}
            None => requests.push(request),
        }
    }

    pub fn aside(&mut self, purpose: Purpose, draft: Request, figures: Result<Figures, Damaged>) {
        let request = self.completed(draft, figures);
        self.thread.asides.extend(request.map(|request| Aside { purpose, request }));
    }

    /// A request by which the client itself kept the cache, so that the pause up to it does not count.
    pub fn ping(&mut self, draft: Request, figures: Result<Figures, Damaged>) {
        let last_use = self.thread.requests.last().and_then(|request| request.sent.at);
        if let Some((at, last_use)) = draft.at.zip(last_use) {
            self.bridged_seconds = self.bridged_seconds.max(at - last_use);
        }
        self.aside(Purpose::Ping, draft, figures);
    }

    pub fn note_damage(&mut self) {
        self.damaged_records += 1;
    }

    pub fn finish(mut self) -> Contents {
        self.settle_needs();
        let mut thread = self.thread;
        thread.aliases.shrink_to_fit();
        thread.needs.shrink_to_fit();
        thread.blocks.shrink_to_fit();
        thread.requests.shrink_to_fit();
        let has_totals = !thread.running_totals.is_empty() || !thread.not_in_transcript.is_empty();
        let threads = if has_totals || thread.all_requests().next().is_some() { vec![thread] } else { Vec::new() };
        Contents { threads, skipped_lines: self.damaged_records, ..Contents::default() }
    }

    /// `None` where the figures are damaged, or all zero, which is no request.
    fn completed(&mut self, draft: Request, figures: Result<Figures, Damaged>) -> Option<Request> {
        let figures = figures.inspect_err(|Damaged| self.note_damage()).ok().filter(|figures| figures.tokens() > 0)?;
        // No model answers an empty prompt, so an input of 0 stands for one that the provider did not state.
        let has_input = figures.input > Some(0);
        let figures = if has_input { figures } else { Figures { output: figures.output, ..Figures::default() } };
        Some(Request { figures, ..draft })
    }

    fn tool(&mut self, name: &str) -> u16 {
        let known = self.tool_places.entry(Text::Plain(name).fingerprint());
        place_in(&mut self.thread.tools, known, || {
            self.activities.push(activity_of(name));
            shortened(name)
        })
    }

    fn subject(&mut self, subject: Subject) -> u16 {
        let subject = subject.shortened();
        place_in(&mut self.thread.subjects, self.subject_places.entry(subject.clone()), || subject)
    }

    fn message(&mut self, kind: Kind, cause: CauseKind, content: Json) {
        self.read(content, Reader::message);
        self.push(kind, Origin::of(cause), size(content), Reading::default());
    }

    /// Gives the reader the text of the next block, unless only sizes are wanted.
    fn read<T>(&mut self, content: Json, read: impl FnOnce(&mut Reader, usize, &str) -> T) -> Option<T> {
        (self.depth != Depth::Sizes).then(|| {
            self.text.clear();
            append_text(content, &mut self.text);
            read(&mut self.reader, self.thread.blocks.len(), &self.text)
        })
    }

    fn push(&mut self, kind: Kind, origin: Origin, bytes: usize, reading: Reading) {
        self.thread.blocks.push(Block { kind, origin, bytes: bytes.try_into().unwrap_or(u32::MAX), reading });
        self.now.end += 1;
        if !matches!(kind, Kind::Answer | Kind::Call) {
            self.answer_start = self.thread.blocks.len();
        }
        if self.reader.is_full() {
            self.settle_needs();
        }
    }

    fn settle_needs(&mut self) {
        self.thread.needs.extend(std::mem::take(&mut self.reader).finish());
    }
}

/// The place of a name in a list, to which it is added if it is new. In a full list, it becomes the unnamed first one.
fn place_in<K, T>(list: &mut Vec<T>, known: Entry<K, u16>, new: impl FnOnce() -> T) -> u16 {
    *known.or_insert_with(|| list.len().try_into().inspect(|_| list.push(new())).unwrap_or(0))
}

fn shortened(name: &str) -> String {
    name.chars().take(LONGEST_NAME).collect()
}

/// The bytes of the text in a string, a block or a list of blocks.
pub(crate) fn size(content: Json) -> usize {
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
    matches!(&*block.get("type").word(), "image" | "input_image" | "image_url") || block.get("inlineData").exists()
}

//! Roo keeps a task in two documents: `ui_messages.json` has the usage, and the other the text that was sent. Only
//! their times join them. Kilo's and Cline's older tasks are alike.

use std::io;
use std::path::Path;

use jiff::Timestamp;
use rust_decimal::Decimal;
use tokwise::json::{Json, Text, chain, reread};

use super::fields::second;
use super::{Agent, Format, Layout, each_document};
use crate::builder::Builder;
use crate::controls::Controls;
use crate::figures::{Damaged, Figures, Names};
use crate::misses::MissCause;
use crate::sources::{Contents, Home, Pattern, Source, file_name, read_document};
use crate::thread::{Amount, ModelName, Purpose, Request, Sent, Unwritten};

pub(super) const AGENT: Agent = Agent {
    name: "roo",
    title: "Roo",
    places,
    layouts: &[Layout::Records(recognize)],
    driven_as: &[],
    controls: Controls::NONE,
};

pub(super) const EXTENSION: &str = "rooveterinaryinc.roo-cline";
pub(super) const TASKS: &str = "tasks/*/ui_messages.json";
const HISTORY: &str = "api_conversation_history.json";
const USAGE: Names = Names { input: "tokensIn", read: "cacheReads", written: "cacheWrites", output: "tokensOut" };
/// On 2025-10-31 Roo began to count the cache in `tokensIn` for every provider.
const CACHE_IN_INPUT_SINCE: Timestamp = Timestamp::constant(1_761_868_800, 0);

fn places(home: &Home) -> Vec<Pattern> {
    let settings = home.in_editors("settings.json").into_iter().flat_map(|pattern| pattern.paths());
    let moved = settings.filter_map(|path| {
        let mut text = std::fs::read_to_string(path).ok()?;
        json_strip_comments::strip(&mut text).ok()?;
        reread(&text, |settings| settings.get("roo-cline.customStoragePath").str().map(String::from))
    });
    let moved = moved.filter(|folder| !folder.is_empty()).map(Into::into);
    [tasks_of(EXTENSION, home), Pattern::all(moved, &[TASKS])].concat()
}

pub(super) fn tasks_of(extension: &str, home: &Home) -> Vec<Pattern> {
    home.in_editors(&format!("globalStorage/{extension}/{TASKS}"))
}

/// How an agent that shares this layout differs.
#[derive(Clone, Copy)]
pub(super) struct Flavour {
    pub agent: &'static str,
    /// It counts the cache in `tokensIn` as Roo does, and not as Cline.
    pub is_like_roo: bool,
}

fn recognize(record: Json, source: &Source) -> Option<Box<dyn Format>> {
    recognize_as(Flavour { agent: AGENT.name, is_like_roo: true }, record, source)
}

pub(super) fn recognize_as(flavour: Flavour, record: Json, source: &Source) -> Option<Box<dyn Format>> {
    let first = record.items().next()?;
    let source = source.clone();
    let is_own = first.get("ts").exists() && first.get("say").or(first.get("ask")).exists();
    is_own.then(|| each_document(move |messages| read(flavour, messages, &source)))
}

fn read(flavour: Flavour, messages: Json, source: &Source) -> Contents {
    let with_history = |history: Json| {
        let mut task = Task::new(flavour, source, history.items().collect());
        messages.items().for_each(|message| task.message(message));
        task.builder.finish()
    };
    // Without the text, the totals are still whole.
    let history = source.path.with_file_name(HISTORY);
    read_document(&history, with_history).unwrap_or_else(|error| {
        let mut contents = with_history(messages.absent());
        if error.kind() != io::ErrorKind::NotFound {
            contents.note_unread(&history, error);
        }
        contents
    })
}

struct Task<'d, 'a> {
    flavour: Flavour,
    builder: Builder,
    /// The entries of the history that have not been read yet.
    history: std::iter::Peekable<std::vec::IntoIter<Json<'d, 'a>>>,
    /// Cline's list of when it changed to which model, with the times in milliseconds.
    model_changes: Vec<(Option<u64>, ModelName)>,
    model: ModelName,
}

impl<'d, 'a> Task<'d, 'a> {
    fn new(flavour: Flavour, source: &Source, history: Vec<Json<'d, 'a>>) -> Self {
        let path = &source.path;
        let mut builder = Builder::new(flavour.agent, source.depth);
        builder.thread.id = file_name(std::path::absolute(path).ok().as_deref().and_then(Path::parent).unwrap_or(path));
        let change =
            |usage: Json| (usage.get("ts").count(), model(usage.get("model_id"), usage.get("model_provider_id")));
        let changes = |metadata: Json| metadata.get("model_usage").items().map(change).collect();
        let model_changes = read_document(&path.with_file_name("task_metadata.json"), changes).unwrap_or_default();
        Self { flavour, builder, history: history.into_iter().peekable(), model_changes, model: ModelName::default() }
    }

    fn message(&mut self, message: Json) {
        let time = message.get("ts");
        let at = second(time);
        let key = chain(time.fingerprint(), message.get("say").fingerprint());
        self.builder.watch(MissCause::HistoryShortened, message.get("conversationHistoryDeletedRange"));
        match &*message.get("say").word() {
            "api_req_started" => reread(&message.get("text").word(), |usage| {
                // A request without a usage did not finish, and has no answer in the history.
                if usage.get(USAGE.input).exists() {
                    self.request(message, usage, key);
                }
            }),
            // These are the requests that a restore took out of the list, and those of sub-agents.
            "deleted_api_reqs" | "api_req_deleted" | "subagent_usage" => reread(&message.get("text").word(), |usage| {
                let figures = self.figures(usage, at);
                self.builder.aside(Purpose::Sum(None), self.builder.draft(key, at), figures);
            }),
            "condense_context" if message.get("contextCondense").exists() => {
                let condensed = message.get("contextCondense");
                let cost = condensed.get("cost").raw().parse().ok().and_then(|cost: f64| Decimal::try_from(cost).ok());
                let amount = cost.filter(|cost| (1..1_000_000).contains(&cost.ceil().mantissa())).map(Amount::Dollars);
                self.builder.thread.not_in_transcript.extend(amount.map(|amount| Unwritten { key, at, amount }));
                while let Some(entry) = self.history.next_if(|entry| entry.get("ts").count() < time.count()) {
                    self.entry(entry);
                }
                self.builder.compact();
                self.builder.user(condensed.get("summary"), at);
            }
            _ => {}
        }
    }

    fn request(&mut self, message: Json, usage: Json, key: u64) {
        let started = message.get("ts").count();
        // The request has sent all that comes before the first answer from its own time on.
        let is_own_answer = |entry: &Json| {
            let is_answer = entry.get("role").is("assistant") && !entry.get("isSummary").is_true();
            is_answer && entry.get("ts").count().is_none_or(|time| Some(time) >= started)
        };
        while let Some(entry) = self.history.next_if(|entry| !is_own_answer(entry)) {
            self.entry(entry);
        }
        let at = second(message.get("ts"));
        let sent = Sent { at, ..self.builder.sent() };
        // An answer with a time is read with the next request, since a request that failed would claim it too.
        if let Some(answer) = self.history.next_if(|entry| !entry.get("ts").exists()) {
            self.entry(answer);
        }

        let changes_so_far = self.model_changes.partition_point(|(time, _)| *time <= started);
        if let Some(info) = message.get("modelInfo").some() {
            self.model = model(info.get("modelId"), info.get("providerId"));
        } else if let Some((_, model)) = self.model_changes.get(changes_so_far.saturating_sub(1)) {
            self.model = model.clone();
        }
        self.builder.use_model(&self.model.name, &self.model.provider);
        let figures = self.figures(usage, at);
        let key = figures.as_ref().map_or(key, |figures| figures.key_after(key));
        self.builder.request(Request { sent, ..self.builder.draft(key, at) }, figures);
    }

    fn figures(&self, usage: Json, at: Option<i64>) -> Result<Figures, Damaged> {
        let figures = USAGE.of(usage).with_cache_inside()?;
        let is_openai = if self.flavour.is_like_roo {
            usage.get("apiProtocol").is("openai")
        } else {
            self.model.provider == "openai"
        };
        // OpenAI's protocol has no writes. Roo states 0 for them, and Cline the input that was not read.
        let written = figures.written.filter(|&written| !is_openai || (self.flavour.is_like_roo && written > 0));
        let figures = Figures { written, ..figures };
        let is_newer = self.flavour.is_like_roo && at >= Some(CACHE_IN_INPUT_SINCE.as_second());
        let has_cache_inside = (is_openai || is_newer) && figures.input >= Some(figures.cached());
        Ok(if has_cache_inside { figures } else { figures.with_cache_added() })
    }

    fn entry(&mut self, entry: Json) {
        let at = second(entry.get("ts"));
        let blocks = entry.get("content").one_or_many().filter(|_| !entry.get("isSummary").is_true());
        if entry.get("role").is("assistant") {
            return blocks.for_each(|block| self.builder.answer_block(block));
        }
        // Without native tools, a result is plain text behind a heading such as `[read_file for 'a'] Result:`.
        let mut is_in_result = false;
        for block in blocks {
            let text = block.get("text").text().map_or("", Text::spelling);
            if text.starts_with("<environment_details>") {
                self.environment(&block.get("text").word());
                self.builder.reminder(block);
            } else if let Some((heading, rest)) = text.strip_prefix('[').and_then(|text| text.split_once("] Result:")) {
                self.builder.call(block.absent(), heading.split(' ').next().unwrap_or_default(), block.absent());
                is_in_result = true;
                if !rest.is_empty() {
                    self.builder.result(block.absent(), block, at);
                }
            } else if is_in_result && !block.get("type").is("tool_result") {
                self.builder.result(block.absent(), block, at);
            } else {
                self.builder.user_block(block, at);
            }
        }
    }

    /// What the agent tells the model of its surroundings is the only place where Roo names the model and the folder.
    fn environment(&mut self, details: &str) {
        let between = |start: &str, end: &str| Some(details.split_once(start)?.1.split_once(end)?.0.to_owned());
        if let Some(name) = between("<model>", "</model>") {
            self.model.name = name;
        }
        if let Some(folder) = between(" Directory (", ") Files") {
            self.builder.thread.project = folder;
        }
    }
}

fn model(name: Json, provider: Json) -> ModelName {
    ModelName { name: name.word().into(), provider: provider.word().into() }
}

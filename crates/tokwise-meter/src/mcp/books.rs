//! Follows the JSON-RPC messages of both sides, and books each answered `tools/call`.

use std::collections::{HashMap, HashSet};
use std::io;

use tokwise::json::{Document, Json, Kind, Style};
use tokwise::savings::{Baseline, Run, ToolCall};
use tokwise_ledger::{Entry, Writer};

use super::definitions::Listing;
use super::files::Files;
use super::{LARGEST_BACKLOG, Options, Side};

/// Requests that are never answered, such as cancelled ones, are forgotten past this many.
const MOST_OPEN: usize = 10_000;
const TOO_MUCH: &str = "more than 256 MiB passed at once; the calls in that are passed on but not booked";

pub(super) struct Books {
    options: Options,
    source: String,
    writer: Writer,
    files: Files,
    listing: Listing,
    has_paid_definitions: bool,
    /// What the server asks the client to put in the system prompt.
    instructions: String,
    has_paid_instructions: bool,
    partial: PartialLines,
    /// The client's open requests, by their id as compact JSON.
    open: HashMap<String, Asked>,
    /// Calls that the server answered with a handle, by that handle.
    tasks: HashMap<String, Call>,
    warn: fn(&str),
    warned: HashSet<&'static str>,
}

/// The start of each side's next line.
#[derive(Default)]
struct PartialLines {
    client: Vec<u8>,
    server: Vec<u8>,
}

impl PartialLines {
    fn of(&mut self, side: Side) -> &mut Vec<u8> {
        match side {
            Side::Client => &mut self.client,
            Side::Server => &mut self.server,
        }
    }
}

enum Asked {
    Introduction,
    List { is_first_page: bool },
    Call(Call),
    Task(String),
}

struct Call {
    tool: String,
    /// Compact JSON.
    arguments: String,
    strings: Vec<String>,
}

impl Books {
    pub fn new(options: Options, command: String, writer: Writer, warn: fn(&str)) -> io::Result<Self> {
        Ok(Self {
            source: options.name.clone().unwrap_or(command),
            files: Files::new(&options.root)?,
            listing: Listing::default(),
            has_paid_definitions: false,
            instructions: String::new(),
            has_paid_instructions: false,
            partial: PartialLines::default(),
            open: HashMap::new(),
            tasks: HashMap::new(),
            warned: HashSet::new(),
            options,
            writer,
            warn,
        })
    }

    /// Takes the next bytes of one side. No bytes mark a gap.
    pub fn read(&mut self, side: Side, bytes: &[u8]) {
        let mut partial = std::mem::take(self.partial.of(side));
        if bytes.is_empty() || partial.len() > LARGEST_BACKLOG {
            return self.warn_once(TOO_MUCH);
        }
        let whole = memchr::memrchr(b'\n', bytes).map_or(0, |end| partial.len() + end + 1);
        partial.extend_from_slice(bytes);
        partial[..whole].split(|&byte| byte == b'\n').for_each(|line| self.line(side, line));
        *self.partial.of(side) = if whole == 0 { partial } else { partial[whole..].to_vec() };
    }

    pub fn finish(mut self) {
        self.read(Side::Server, b"\n");
        self.writer.finish();
    }

    fn warn_once(&mut self, text: &'static str) {
        if self.warned.insert(text) {
            (self.warn)(text);
        }
    }

    fn line(&mut self, side: Side, line: &[u8]) {
        match Document::parse(line) {
            Ok(document) => document.root().one_or_many().for_each(|message| self.message(side, message)),
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(_) => self.warn_once("a line is not JSON; such lines are passed on but not booked"),
        }
    }

    /// Each side has ids of its own, so a message with a method is never a reply.
    fn message(&mut self, side: Side, message: Json) {
        let Some(id) = message.get("id").some().map(|id| Style::COMPACT.write(id)) else { return };
        match (side, message.get("method").str()) {
            (Side::Client, Some(method)) => self.request(id, &method, message.get("params")),
            (Side::Server, None) => self.reply(&id, message),
            _ => {}
        }
    }

    fn request(&mut self, id: String, method: &str, params: Json) {
        let asked = match method {
            "initialize" | "server/discover" => Asked::Introduction,
            "tools/list" => Asked::List { is_first_page: !params.get("cursor").exists() },
            "tasks/get" | "tasks/result" => Asked::Task(params.get("taskId").word().into()),
            "tools/call" => {
                let arguments = params.get("arguments");
                let mut strings = Vec::new();
                gather_strings(arguments, &mut strings);
                let arguments = arguments.some().map_or("{}".into(), |arguments| Style::COMPACT.write(arguments));
                Asked::Call(Call { tool: params.get("name").word().into(), arguments, strings })
            }
            _ => return,
        };
        if self.open.len() + self.tasks.len() >= MOST_OPEN {
            self.warn_once("over 10,000 requests are unanswered; late answers to them are not booked");
            self.open.clear();
            self.tasks.clear();
        }
        self.open.insert(id, asked);
    }

    fn reply(&mut self, id: &str, message: Json) {
        let result = message.get("result");
        let error = message.get("error");
        let server = result.get("serverInfo").or(result.get("_meta").get("io.modelcontextprotocol/serverInfo"));
        if let Some(name) = server.get("name").str().filter(|name| self.options.name.is_none() && !name.is_empty()) {
            self.source = name.into();
        }
        match self.open.remove(id) {
            Some(Asked::Introduction) if result.exists() => {
                self.instructions = result.get("instructions").word().into()
            }
            Some(Asked::List { is_first_page }) if result.exists() => {
                if is_first_page {
                    self.listing = Listing::default();
                }
                self.listing.add_page(result);
            }
            // The client repeats such a call with its input, and the pair is one call.
            Some(Asked::Call(_)) if result.get("resultType").is("input_required") => {}
            Some(Asked::Call(call)) => match result.get("task").or(result).get("taskId").str() {
                Some(task) => _ = self.tasks.insert(task.into(), call),
                None => self.book(&call, result, error),
            },
            Some(Asked::Task(task)) => {
                let result = result.get("result").or(result);
                let error = error.or(result.get("error"));
                if (result.get("content").exists() || error.exists())
                    && let Some(call) = self.tasks.remove(&task)
                {
                    self.book(&call, result, error);
                }
            }
            _ => {}
        }
    }

    fn book(&mut self, call: &Call, result: Json, error: Json) {
        match self.entry(call, result, error) {
            Ok(entry) => self.writer.book(entry.labelled(&self.options.labels)),
            Err(_) => self.warn_once("the tokenizer failed; calls that it cannot count are passed on but not booked"),
        }
    }

    fn entry(
        &mut self,
        call: &Call,
        result: Json,
        error: Json,
    ) -> Result<Entry, Box<dyn std::error::Error + Send + Sync>> {
        let tokenizer = &*self.options.tokenizer;
        let blocks =
            result.get("content").items().filter(|block| matches!(&*block.get("type").word(), "text" | "resource"));
        let mut texts: Vec<_> = blocks
            .map(|block| block.get("resource").or(block).get("text"))
            .chain([error.get("message")])
            .filter_map(Json::str)
            .collect();
        let in_text: u64 = texts.iter().map(|text| tokenizer.count(text)).sum::<Result<_, _>>()?;
        // Some clients show the model the text and others the structure, and we cannot tell which. The dearer counts.
        let structured = result.get("structuredContent").some().map(|json| Style::COMPACT.write(json));
        let in_structure = structured.as_ref().map_or(Ok(0), |json| tokenizer.count(json))?;
        let content = in_text.max(in_structure);
        texts.extend(structured.filter(|_| in_structure > in_text).map(Into::into));
        let request = tokenizer.count(&call.tool)? + tokenizer.count(&call.arguments)?;

        let baseline =
            if self.options.full_file_tools.contains(&call.tool) { Baseline::FullFile } else { Baseline::Reference };
        let most = Run::default().saving(ToolCall::new(u64::MAX, content, 0), baseline).before;
        let named = call.strings.iter().map(String::as_str).chain(texts.iter().map(|text| &**text));
        let files = if error.exists() || result.get("isError").is_true() {
            0
        } else {
            self.files.weigh(named, most, tokenizer)
        };

        // A client that cached the list may ask for it only after its first call.
        let is_due = !self.has_paid_definitions && !self.listing.is_empty();
        let definitions = if is_due { self.listing.resident_tokens(self.options.resident, tokenizer)? } else { 0 };
        let owes_instructions = !self.has_paid_instructions && !self.instructions.is_empty();
        let instructions = if owes_instructions { tokenizer.count(&self.instructions)? } else { 0 };
        self.has_paid_definitions |= is_due;
        self.has_paid_instructions |= instructions > 0;
        let saving = Run::new(definitions + instructions).saving(ToolCall::new(files, content, request), baseline);
        Ok(Entry::call(&self.source, &call.tool, tokenizer.name(), baseline, saving))
    }
}

fn gather_strings(value: Json, strings: &mut Vec<String>) {
    match value.kind() {
        Kind::String => strings.push(value.word().into()),
        Kind::Array => value.items().for_each(|item| gather_strings(item, strings)),
        Kind::Object => value.members().for_each(|(_, member)| gather_strings(member, strings)),
        Kind::Null | Kind::Bool | Kind::Number => {}
    }
}

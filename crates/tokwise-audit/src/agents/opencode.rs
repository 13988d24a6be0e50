//! OpenCode has kept the same messages in JSON files, in SQLite and in exports.
//!
//! In version 1 a message has its parts apart from it. In version 2 it holds them, and has a type in place of a role.
//! A fork, and the move from one layout to the next, copy messages with their times and usage.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::{Path, PathBuf};

use rusqlite::Result;
use rustc_hash::FxHashSet;
use serde_json::json;
use tokwise::json::{Document, Json, Text, chain};

use super::fields::{second, update};
use super::{Agent, Format, Layout, ReadFolder, each_document};
use crate::builder::{Builder, Depth};
use crate::controls::{Change, Controls, Setting, Target};
use crate::figures::{Counts, Damaged, Figures, count};
use crate::misses::MissCause;
use crate::sources::{Contents, Database, Home, Pattern, Select, Source, file_name, file_stem, matches, read_document};
use crate::thread::{Purpose, Request, Sent};

pub(super) const AGENT: Agent = Agent {
    name: "opencode",
    title: "OpenCode",
    places,
    layouts: &[Layout::Database(read_database), Layout::Records(recognize_export), Layout::Folder(recognize_folder)],
    driven_as: &[],
    controls: Controls { program: Some("opencode"), setting },
};

const SESSION: Select =
    Select { table: "session", columns: &["directory", "parent_id", "version"], key: "id", order: &[] };
const SESSION_2: Select = Select { table: "session_v2", ..SESSION };
const MESSAGES: Select =
    Select { table: "message", columns: &["id", "time_created"], key: "session_id", order: &["time_created", "id"] };
const MESSAGES_2: Select =
    Select { table: "session_message", columns: &["id", "type", "time_created"], key: "session_id", order: &["seq"] };
const MESSAGE: Select = Select { table: MESSAGES.table, columns: &["data"], key: "id", order: &[] };
const MESSAGE_2: Select = Select { table: MESSAGES_2.table, ..MESSAGE };
const PARTS: Select = Select { table: "part", columns: &["data"], key: "message_id", order: &["id"] };

/// From this version on, `output` no longer holds the reasoning.
const REASONING_APART_SINCE: [u64; 2] = [1, 4];

fn places(home: &Home) -> Vec<Pattern> {
    let folder = home.data().map(|data| data.join("opencode"));
    let named = home.variable("OPENCODE_DB").map(|file| folder.clone().unwrap_or_default().join(file));
    let usual = Pattern::all(folder, &["opencode*.db", "storage/message", "project/*/storage/session/message"]);
    [Pattern::all(named, &[""]), usual].concat()
}

fn setting(change: Change, target: &Target) -> Option<Setting> {
    /// OpenCode compacts this many tokens below a model's limit on input.
    const RESERVE: u64 = 20_000;
    /// A limit must state the output too. OpenCode asks for no more than this.
    const OUTPUT: u64 = 32_000;
    let members = match change {
        Change::CompactAt(tokens) => {
            let limit = json!({"context": target.window?, "input": tokens + RESERVE, "output": OUTPUT});
            json!({"provider": {target.provider: {"models": {target.model: {"limit": limit}}}}})
        }
        Change::Model(model) => json!({"model": format!("{}/{model}", target.provider)}),
        _ => return None,
    };
    Some(Setting::new("~/.config/opencode/opencode.json", members))
}

fn read_database(database: &Database) -> Option<Contents> {
    read_database_as(AGENT.name, database)
}

pub(super) fn read_database_as(agent: &'static str, database: &Database) -> Option<Contents> {
    let is_own =
        [MESSAGES, MESSAGES_2].iter().any(|it| database.has(it.table, it.key) && database.has(it.table, "data"));
    is_own.then(|| database.read_sessions(&[&MESSAGES, &MESSAGES_2], |database, id| read_session(agent, database, id)))
}

/// A message's row, without its content.
struct Listed {
    id: String,
    created: Option<u64>,
    /// Only version 2 has one.
    kind: Option<String>,
}

fn read_session(agent: &'static str, database: &Database, id: &str) -> Result<Contents> {
    let mut session = Session::new(agent, id, database.source.depth);
    for table in [&SESSION_2, &SESSION] {
        database.rows(table, id, |row| session.header(row))?;
    }
    for Listed { id, kind, .. } in list_messages(database, id)? {
        if let Some(kind) = kind {
            for data in database.texts(&MESSAGE_2, &id)? {
                session.parsed(&data).into_iter().for_each(|data| session.message_of_version_2(&kind, data.root()));
            }
        } else {
            let parts = database.texts(&PARTS, &id)?;
            database.texts(&MESSAGE, &id)?.iter().for_each(|data| session.stored_message(data, &parts));
        }
    }
    Ok(session.builder.finish())
}

/// Version 2 copies a session's messages once. After that, each version writes only into its own table.
fn list_messages(database: &Database, session: &str) -> Result<Vec<Listed>> {
    let listed = |row: Json| Listed {
        id: row.get("id").word().into(),
        created: row.get("time_created").count(),
        kind: row.get("type").str().map(Into::into),
    };
    let mut messages = Vec::new();
    database.rows(&MESSAGES, session, |row| messages.push(listed(row)))?;
    let older: FxHashSet<String> = messages.iter().map(|message| message.id.clone()).collect();
    // Late releases of version 1 have that table too, with a draft of the same messages.
    if older.is_empty() || database.has(SESSION_2.table, SESSION_2.key) {
        database.rows(&MESSAGES_2, session, |row| {
            messages.extend(Some(listed(row)).filter(|new| !older.contains(&new.id)))
        })?;
    }
    if !older.is_empty() {
        messages.sort_by_key(|message| message.created);
    }
    Ok(messages)
}

fn recognize_export(record: Json, source: &Source) -> Option<Box<dyn Format>> {
    let file = file_stem(&source.path);
    let depth = source.depth;
    let read = move |export: Json| {
        let mut session =
            Session::new(AGENT.name, export.get("info").get("id").str().as_deref().unwrap_or(&file), depth);
        session.header(export.get("info"));
        for message in export.get("messages").items() {
            match message.get("type").str() {
                Some(kind) => session.message_of_version_2(&kind, message),
                None => session.message(message.get("info"), &message.get("parts").items().collect::<Vec<_>>()),
            }
        }
        session.builder.finish()
    };
    (record.get("info").exists() && record.get("messages").exists()).then(|| each_document(read))
}

fn recognize_folder(folder: &Path) -> Option<ReadFolder> {
    let is_own = file_name(folder).starts_with("ses") && folder.parent()?.ends_with("message");
    is_own.then_some(read_folder)
}

/// Reads `message/SESSION`. The oldest layout has `info` for `session/PROJECT`, and a folder for each session in `part`.
fn read_folder(source: &Source) -> Contents {
    let folder = &source.path;
    let id = file_name(folder);
    let storage = folder.ancestors().nth(2).unwrap_or(folder);
    let mut session = Session::new(AGENT.name, &id, source.depth);
    let mut contents = Contents::default();
    let mut read = |path: &PathBuf| std::fs::read(path).inspect_err(|error| contents.note_unread(path, error)).ok();
    let projects = matches(storage, "session/*").into_iter().chain([storage.join("info")]);
    // Without its header, a session only lacks its folder and its parent.
    projects.for_each(|project| _ = read_document(&project.join(format!("{id}.json")), |info| session.header(info)));
    let all_parts = Some(storage.join("part").join(&id)).filter(|own| own.is_dir()).unwrap_or(storage.join("part"));
    for path in matches(folder, "*.json") {
        let parts: Vec<_> = matches(&all_parts.join(file_stem(&path)), "*.json").iter().filter_map(&mut read).collect();
        read(&path).into_iter().for_each(|data| session.stored_message(&data, &parts));
    }
    contents.add(session.builder.finish());
    contents
}

struct Session {
    builder: Builder,
    /// The version that began the session counted the reasoning in the output.
    has_reasoning_in_output: bool,
    /// The seconds at which OpenCode cleared results that have been read. It notes them on the result itself.
    clearings: BinaryHeap<Reverse<i64>>,
}

impl Session {
    fn new(agent: &'static str, id: &str, depth: Depth) -> Self {
        let mut builder = Builder::new(agent, depth);
        builder.thread.id = id.into();
        Self { builder, has_reasoning_in_output: false, clearings: BinaryHeap::new() }
    }

    fn header(&mut self, info: Json) {
        let thread = &mut self.builder.thread;
        update(&mut thread.project, info.get("directory").or(info.get("location").get("directory")));
        thread.parent = info.get("parentID").or(info.get("parent_id")).str().map(Into::into);
        // A preview's version starts with three zeros.
        let version: Vec<u64> = info.get("version").word().split('.').take(2).map_while(|it| it.parse().ok()).collect();
        self.has_reasoning_in_output = version[..] > [0, 0][..] && version[..] < REASONING_APART_SINCE[..];
    }

    fn parsed<'a>(&mut self, bytes: &'a [u8]) -> Option<Document<'a>> {
        Document::parse(bytes).inspect_err(|_| self.builder.note_damage()).ok()
    }

    fn stored_message(&mut self, message: &[u8], parts: &[Vec<u8>]) {
        let Some(message) = self.parsed(message) else { return };
        let parts: Vec<Document> = parts.iter().filter_map(|part| self.parsed(part)).collect();
        self.message(message.root(), &parts.iter().map(Document::root).collect::<Vec<_>>());
    }

    fn message(&mut self, info: Json, parts: &[Json]) {
        let texts = || parts.iter().filter(|part| part.get("type").is("text"));
        let created = second(info.get("time").get("created"));
        if !info.get("role").is("assistant") {
            return texts().for_each(|text| self.builder.user(*text, created));
        }
        if self.builder.thread.project.is_empty() {
            update(&mut self.builder.thread.project, info.get("path").get("cwd"));
        }
        self.builder.use_model(&info.get("modelID").word(), &info.get("providerID").word());
        let is_inside = self.has_reasoning_in_output;
        if info.get("summary").is_true() {
            let draft = self.draft(info, info.get("tokens"));
            self.builder.aside(Purpose::Summary, draft, figures(info.get("tokens"), is_inside));
            // A summary that failed has no text, and the history goes on.
            texts().take(1).for_each(|_| self.builder.compact());
            return texts().for_each(|text| self.builder.user(*text, created));
        }
        // A message repeats the usage of its last step, so that of its steps counts only where there are several.
        let is_finish = |part: &Json| part.get("type").is("step-finish");
        let finishes = parts.iter().filter(|part| is_finish(part)).count();
        if finishes <= 1 {
            let of_step = parts.iter().find(|part| is_finish(part)).map(|finish| finish.get("tokens"));
            let is_stated = figures(info.get("tokens"), is_inside).is_ok_and(|figures| figures.tokens() > 0);
            let tokens = of_step.filter(|_| !is_stated).unwrap_or(info.get("tokens"));
            return self.step(info, tokens, is_inside, parts.iter().copied());
        }
        for step in parts.split_inclusive(is_finish) {
            let tokens = step.last().map_or(info.absent(), |finish| finish.get("tokens"));
            self.step(info, tokens, is_inside, step.iter().copied());
        }
    }

    fn message_of_version_2(&mut self, kind: &str, message: Json) {
        let created = second(message.get("time").get("created"));
        let tokens = message.get("tokens");
        if let Some(model) = message.get("model").some() {
            self.builder.use_model(&model.get("id").word(), &model.get("providerID").word());
        }
        match kind {
            "assistant" => self.step(message, tokens, false, message.get("content").items()),
            "compaction" => {
                let draft = self.draft(message, tokens);
                self.builder.aside(Purpose::Summary, draft, figures(tokens, false));
                if !message.get("status").is("failed") {
                    self.builder.compact();
                    self.builder.user(message.get("summary"), created);
                }
            }
            "user" => self.builder.user(message.get("text"), created),
            "synthetic" | "system" | "skill" | "shell" => {
                self.builder.reminder(message.get("text").or(message.get("output")))
            }
            _ => {}
        }
    }

    /// One request, with the parts of its answer. A tool's part holds both the call and the result.
    fn step<'d, 'a: 'd>(
        &mut self,
        message: Json,
        tokens: Json,
        has_reasoning_in_output: bool,
        parts: impl Iterator<Item = Json<'d, 'a>> + Clone,
    ) {
        let draft = self.draft(message, tokens);
        let at = draft.at;
        let builder = &mut self.builder;
        builder.request(draft, figures(tokens, has_reasoning_in_output));
        let id_of = |part: Json<'d, 'a>| part.get("callID").or(part.get("id"));
        for part in parts.clone() {
            match &*part.get("type").word() {
                "text" => builder.answer(part),
                "reasoning" => builder.reasoning(part),
                "tool" => {
                    let tool = part.get("tool").or(part.get("name")).word();
                    builder.call(id_of(part), &tool, part.get("state").get("input"));
                }
                _ => {}
            }
        }
        for part in parts.filter(|part| part.get("type").is("tool")) {
            let state = part.get("state");
            builder.result(id_of(part), state.get("output").or(state.get("content")).or(state.get("error")), at);
            self.clearings.extend(second(state.get("time").or(part.get("time")).get("compacted")).map(Reverse));
        }
    }

    fn draft(&mut self, message: Json, tokens: Json) -> Request {
        let time = message.get("time");
        let created = second(time.get("created"));
        while self.clearings.peek().is_some_and(|&Reverse(cleared)| Some(cleared) <= created) {
            self.clearings.pop();
            self.builder.change(MissCause::ClientCleared);
        }
        // Copies have other ids, and those of version 2 no `total`.
        let model = Text::Plain(&self.builder.thread.models[usize::from(self.builder.model)].name).fingerprint();
        let same_in_copies = [time.get("created"), tokens.get("input"), tokens.get("cache"), tokens.get("output")];
        let key = same_in_copies.map(Json::fingerprint).into_iter().fold(model, chain);
        let draft = self.builder.draft(key, second(time.get("completed")).or(created));
        Request { sent: Sent { at: created, ..draft.sent }, ..draft }
    }
}

/// The `total` shows whether the output holds the reasoning. Without one, the caller goes by the version.
fn figures(tokens: Json, has_reasoning_in_output: bool) -> std::result::Result<Figures, Damaged> {
    let cache = tokens.get("cache");
    let counts = Counts {
        input: tokens.get("input"),
        read: cache.get("read"),
        written: cache.get("write"),
        output: tokens.get("output"),
    };
    let figures = counts.with_cache_apart()?;
    let reasoning = count(tokens.get("reasoning"))?;
    let by_version = has_reasoning_in_output && reasoning <= figures.output;
    let is_inside = count(tokens.get("total"))?.map_or(by_version, |total| total == figures.tokens());
    Ok(figures.with_more_output(reasoning.filter(|_| !is_inside)))
}

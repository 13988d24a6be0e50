//! Goose keeps its sessions in SQLite: from schema 15 with a row for each request, and before with a total only.

use rusqlite::Result;
use tokwise::json::{Json, Text, chain, reread};

use super::answers::{Answer, Answers};
use super::fields::{second, window};
use super::{Agent, Layout};
use crate::builder::Builder;
use crate::controls::{Change, Controls, Setting, Target};
use crate::figures::{Figures, Names};
use crate::sources::{Contents, Database, Home, Pattern, Select};
use crate::thread::{ModelName, Purpose, Request, Sent};

pub(super) const AGENT: Agent = Agent {
    name: "goose",
    title: "Goose",
    places,
    layouts: &[Layout::Database(read)],
    driven_as: &[],
    controls: Controls { program: None, setting },
};

const REQUEST: Names =
    Names { input: "input_tokens", read: "cache_read_tokens", written: "cache_write_tokens", output: "output_tokens" };
/// The session's columns without this start hold only its last request.
const TOTAL: Names = Names {
    input: "accumulated_input_tokens",
    read: "accumulated_cache_read_tokens",
    written: "accumulated_cache_write_tokens",
    output: "accumulated_output_tokens",
};

const SESSION: Select = Select {
    table: "sessions",
    columns: &[
        "working_dir",
        "created_at",
        "updated_at",
        "provider_name",
        "model_config_json",
        "parent_session_id",
        TOTAL.input,
        TOTAL.read,
        TOTAL.written,
        TOTAL.output,
    ],
    key: "id",
    order: &[],
};
const MESSAGES: Select = Select {
    table: "messages",
    columns: &["role", "content_json", "created_timestamp", "metadata_json"],
    key: "session_id",
    order: &["id"],
};
const LEDGER: Select = Select {
    table: "usage_ledger",
    columns: &[
        "id",
        "created_timestamp",
        "model",
        "cost_source",
        "is_compaction",
        REQUEST.input,
        REQUEST.read,
        REQUEST.written,
        REQUEST.output,
    ],
    key: "session_id",
    order: &["id"],
};

fn places(home: &Home) -> Vec<Pattern> {
    if let Some(root) = home.variable("GOOSE_PATH_ROOT") {
        return Pattern::all([root], &["data/sessions/sessions.db"]);
    }
    [
        Pattern::all(home.data(), &["goose/sessions/sessions.db"]),
        Pattern::all(home.application_support(), &["Block/goose/sessions/sessions.db", "goose/sessions/sessions.db"]),
        Pattern::all(home.app_data(), &["Block/goose/data/sessions/sessions.db"]),
    ]
    .concat()
}

fn setting(change: Change, _: &Target) -> Option<Setting> {
    let line = match change {
        Change::CompactAt(tokens) => format!("export GOOSE_AUTO_COMPACT_TOKEN_LIMIT={tokens}"),
        Change::LongCache => "export GOOSE_CACHE_TTL=1h".into(),
        Change::ShortCache => "export GOOSE_CACHE_TTL=5m".into(),
        Change::Model(model) => format!("export GOOSE_MODEL={}", shlex::try_quote(model).ok()?),
        Change::DropServer(_) => return None,
    };
    Some(Setting::in_shell(line))
}

fn read(database: &Database) -> Option<Contents> {
    database.has(SESSION.table, TOTAL.input).then(|| database.read_sessions(&[&SESSION, &LEDGER], read_session))
}

fn read_session(database: &Database, id: &str) -> Result<Contents> {
    let mut session = Session { builder: Builder::new(AGENT.name, database.source.depth), ..Session::default() };
    session.builder.thread.id = id.into();
    database.rows(&SESSION, id, |row| session.header(row))?;
    database.rows(&MESSAGES, id, |row| session.message(row))?;
    database.rows(&LEDGER, id, |row| session.request(row))?;
    Ok(session.finish())
}

#[derive(Default)]
struct Session {
    builder: Builder,
    /// What is chosen now. Only the ledger's rows tell of earlier models, and nothing of earlier providers.
    chosen: ModelName,
    window: Option<u32>,
    created: Option<i64>,
    updated: Option<i64>,
    /// The part of the session's total that no row of the ledger has accounted for yet.
    rest: Figures,
    answers: Answers,
    is_in_answer: bool,
    /// The latest message is no longer sent to the model.
    is_after_hidden: bool,
}

impl Session {
    fn header(&mut self, row: Json) {
        let thread = &mut self.builder.thread;
        thread.project = row.get("working_dir").word().into();
        thread.parent = row.get("parent_session_id").str().map(Into::into);
        self.created = second(row.get("created_at"));
        self.updated = second(row.get("updated_at"));
        self.chosen.provider = row.get("provider_name").word().into();
        reread(&row.get("model_config_json").word(), |config| {
            self.chosen.name = config.get("model_name").word().into();
            self.window = window(config.get("context_limit"));
        });
        self.rest = TOTAL.of(row).with_cache_inside().inspect_err(|_| self.builder.note_damage()).unwrap_or_default();
    }

    fn message(&mut self, row: Json) {
        let is_answer = row.get("role").is("assistant");
        reread(&row.get("metadata_json").word(), |metadata| {
            let is_false = |flag: &str| metadata.get(flag).raw() == "false";
            // A compaction hides the history from the model, and its summary from the user.
            if std::mem::replace(&mut self.is_after_hidden, is_false("agentVisible")) && is_false("userVisible") {
                self.builder.compact();
            }
            let output = metadata.get("usage").get("outputTokens").count();
            if is_answer && (!self.is_in_answer || output.is_some()) {
                self.answers.push(Answer { sent: self.builder.sent(), output });
            }
        });
        self.is_in_answer = is_answer;

        let builder = &mut self.builder;
        let at = second(row.get("created_timestamp"));
        reread(&row.get("content_json").word(), |blocks| {
            for block in blocks.items() {
                let call = block.get("toolCall").get("value");
                let result = block.get("toolResult");
                match &*block.get("type").word() {
                    "toolRequest" => builder.call(block.get("id"), &call.get("name").word(), call.get("arguments")),
                    "toolResponse" => {
                        let content =
                            result.get("value").get("content").or(result.get("value")).or(result.get("error"));
                        builder.result(block.get("id"), content, at);
                    }
                    _ if is_answer => builder.answer_block(block),
                    _ => builder.user(block, at),
                }
            }
        });
    }

    fn request(&mut self, row: Json) {
        let Ok(figures) = REQUEST.of(row).with_cache_inside() else { return self.builder.note_damage() };
        self.rest = self.rest.less(&figures);
        let model = row.get("model").word();
        self.builder.use_model(&model, &self.chosen.provider);
        let at = second(row.get("created_timestamp"));
        let draft = self.builder.draft(self.key(row.fingerprint()), at);
        // That row holds what the session had used before it had a ledger.
        if row.get("cost_source").is("carried_forward") {
            self.builder.aside(Purpose::Sum(None), draft, Ok(figures));
        } else if row.get("is_compaction").count() > Some(0) {
            self.builder.aside(Purpose::Summary, draft, Ok(figures));
        } else if let Some(sent) = self.answers.take(figures.output, at) {
            let window = self.window.filter(|_| model == self.chosen.name);
            self.builder.request(Request { sent, window, ..draft }, Ok(figures));
        } else {
            self.builder.aside(Purpose::Other, draft, Ok(figures));
        }
    }

    fn finish(mut self) -> Contents {
        self.builder.use_model(&self.chosen.name, &self.chosen.provider);
        let draft = self.builder.draft(self.key(self.rest.totals_fingerprint()), self.updated);
        let sent = Sent { at: self.created, ..draft.sent };
        self.builder.aside(Purpose::Sum(None), Request { sent, ..draft }, Ok(self.rest));
        self.builder.finish()
    }

    fn key(&self, within_session: u64) -> u64 {
        chain(Text::Plain(&self.builder.thread.id).fingerprint(), within_session)
    }
}

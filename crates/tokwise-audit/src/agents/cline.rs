//! Cline writes each session, and each of its sub-agents, as one document. Its older tasks are as Roo's.

use tokwise::json::Json;

use super::fields::second;
use super::{Agent, Format, Layout, each_document, roo};
use crate::builder::Builder;
use crate::controls::Controls;
use crate::figures::Names;
use crate::sources::{Contents, Home, Pattern, Source, file_name, read_document};
use crate::thread::Purpose;

pub(super) const AGENT: Agent = Agent {
    name: "cline",
    title: "Cline",
    places,
    layouts: &[Layout::Records(recognize), Layout::Records(recognize_task)],
    driven_as: &[],
    controls: Controls::NONE,
};

const EXTENSION: &str = "saoudrizwan.claude-dev";
const METRICS: Names =
    Names { input: "inputTokens", read: "cacheReadTokens", written: "cacheWriteTokens", output: "outputTokens" };

fn places(home: &Home) -> Vec<Pattern> {
    let data = home.variable("CLINE_DATA_DIR").or_else(|| Some(home.moved_by("CLINE_DIR", ".cline")?.join("data")));
    let sessions = home.variable("CLINE_SESSION_DATA_DIR").or_else(|| Some(data.as_ref()?.join("sessions")));
    let in_editors = roo::tasks_of(EXTENSION, home);
    [Pattern::all(sessions, &["*/*.messages.json"]), Pattern::all(data, &[roo::TASKS]), in_editors].concat()
}

fn recognize(record: Json, source: &Source) -> Option<Box<dyn Format>> {
    let is_own = ["agent", "sessionId", "messages"].iter().all(|key| record.get(key).exists());
    let source = source.clone();
    is_own.then(|| each_document(move |document| read(document, &source)))
}

fn recognize_task(record: Json, source: &Source) -> Option<Box<dyn Format>> {
    let is_own = source.path.iter().any(|step| step == EXTENSION || step == ".cline")
        || record.items().any(|message| message.get("conversationHistoryIndex").exists())
            && !source.path.iter().any(|step| step == roo::EXTENSION);
    roo::recognize_as(roo::Flavour { agent: AGENT.name, is_like_roo: false }, record, source).filter(|_| is_own)
}

fn read(document: Json, source: &Source) -> Contents {
    let path = &source.path;
    let mut builder = Builder::new(AGENT.name, source.depth);
    // A sub-agent's file lies in its session's folder, and has that session's id.
    let session = document.get("sessionId").word();
    let thread = &mut builder.thread;
    thread.id = session.clone().into();
    if !document.get("agent").is("lead") {
        thread.id = format!("{session}/{}", file_name(path).trim_end_matches(".messages.json"));
        thread.parent = Some(session.into());
    }
    let manifest = path.with_file_name(file_name(path.parent().unwrap_or(path)) + ".json");
    thread.project = read_document(&manifest, |manifest| manifest.get("cwd").word().into()).unwrap_or_default();

    let mut has_unmeasured_answers = false;
    for message in document.get("messages").items() {
        let at = second(message.get("ts"));
        let blocks = message.get("content").one_or_many();
        if !message.get("role").is("assistant") {
            has_unmeasured_answers &= blocks.clone().any(|block| block.get("type").is("tool_result"));
            blocks.for_each(|block| builder.user_block(block, at));
            continue;
        }
        let model = message.get("modelInfo");
        builder.use_model(&model.get("id").word(), &model.get("provider").word());
        let metrics = message.get("metrics");
        let figures = METRICS.of(metrics).with_cache_inside();
        // A fork's copies keep their ids.
        let id = message.get("id").or(message.get("ts")).fingerprint();
        let draft = builder.draft(figures.as_ref().map_or(id, |figures| figures.key_after(id)), at);
        // Where a turn's answers have no figures of their own, its last has their sum.
        if std::mem::replace(&mut has_unmeasured_answers, !metrics.exists()) {
            builder.aside(Purpose::Sum(None), draft, figures);
        } else {
            builder.request(draft, figures);
        }
        blocks.for_each(|block| builder.answer_block(block));
    }
    builder.finish()
}

//! Anthropic Messages.

use std::collections::HashMap;

use super::{
    CONTENT, CacheSettings, Caching, ClearingSlot, LIST, MarkSlots, Place, Request, inner_mark, ping, unknown_role,
};
use crate::Result;
use crate::conversation::{
    Call, Content, Message, Reasoning, Role, Settings, Tool, ToolChoice, ToolKind, ToolResult, Update,
};
use crate::image::{Detail, Image};
use crate::json::{Json, Kind, Text};

/// Claude Code opens its system prompt with this block, and the API removes it.
const ATTRIBUTION: &str = "x-anthropic-billing-header:";

/// The deferred tools that nothing has added yet, by a hash of their names.
type Deferred<'a> = HashMap<u64, Tool<'a>>;

pub(super) fn read<'a>(root: Json<'_, 'a>, request: &mut Request<'a>) -> Result<()> {
    let tools = root.get("tools").expect(LIST)?;
    for definition in tools.items() {
        request.tools.push(tool(definition)?);
    }
    note_marks_of_preamble(tools, root.get("system"), &mut request.caching);
    if let Some(system) = root.get("system").some() {
        let mut parts = content(system)?;
        parts.retain(|part| !matches!(part, Content::Text(text) if is_attribution(*text)));
        request.system = Some(Message::new(Role::System, parts));
    }
    let deferred = request.tools.iter().filter(|tool| tool.kind == ToolKind::Deferred);
    let mut deferred: Deferred = deferred.map(|tool| (tool.name.fingerprint(), tool.clone())).collect();
    let mut unread = 0;
    for (message, json) in root.require("messages", &[Kind::Array])?.items().enumerate() {
        let role = role(json)?;
        let blocks = json.get("content");
        request.caching.note_marks_of_message(blocks, message);
        // The model no longer reads what precedes a compaction.
        if blocks.items().any(|block| block.get("type").is("compaction") && block.get("content").exists()) {
            request.messages[unread..].iter_mut().for_each(|earlier| earlier.parts.clear());
            unread = message;
        }
        let mut parts = content(blocks)?;
        for (part, block) in parts.iter_mut().zip(blocks.items()) {
            if block.get("type").is("tool_addition") {
                *part = tool_addition(block, &mut deferred);
            }
        }
        parts.extend(blocks.items().flat_map(readable_text));
        let lasts_one_turn = role == Role::System && json.get("clear_at").is("next_user_message");
        request.messages.push(Message { lasts_one_turn, ..Message::new(role, parts) });
    }
    request.caching.note_mark_on(root, Place::End);
    request.caching.free_slots = MarkSlots::of(root);
    request.caching.allows_a_ping = ping::is_allowed(root);
    request.clearing_slot = ClearingSlot::of(root);
    request.is_retry = root.get("fallback_credit_token").exists() || root.get("resumption").get("token").exists();

    let choice = root.get("tool_choice");
    let output = root.get("output_config");
    let thread = root.get("thread");
    let continues_on_server = thread.get("type").is("continue");
    request.caching.settings = CacheSettings {
        effort: output.get("effort").fingerprint(),
        speed: CacheSettings::hash(root.get("speed"), &["standard"]),
        ..CacheSettings::default()
    };
    request.settings = Settings {
        tool_choice: match (&*choice.get("type").word(), choice.get("name").text()) {
            ("tool", Some(name)) => ToolChoice::Named(name),
            ("any", _) => ToolChoice::Any,
            _ => ToolChoice::Auto,
        },
        one_call_at_a_time: choice.get("disable_parallel_tool_use").is_true(),
        response_format: output.get("format").or(root.get("output_format")).some().map_or("", Json::raw),
        reasoning: root.get("thinking").raw(),
        template_arguments: "",
        forbids_calls: choice.get("type").is("none"),
        asks_for_thinking: super::chat::asks_for_thinking(root),
        keeps_reasoning: false,
        documents: "",
        has_task_budget: output.get("task_budget").exists(),
        continues_on_server,
        server_state: if continues_on_server { thread.raw() } else { "" },
        previous_response: None,
    };
    let remote = root.get("mcp_servers").items().map(|server| server.get("name").raw());
    request.tools.extend(remote.map(Tool::on_server));
    Ok(())
}

/// Converse has the same roles.
pub(super) fn role(message: Json) -> Result<Role> {
    match &*message.require_text("role")?.decode() {
        "user" => Ok(Role::User),
        "assistant" => Ok(Role::Assistant),
        "system" => Ok(Role::System),
        _ => Err(unknown_role(message.get("role"), "user, assistant or system")),
    }
}

fn is_attribution(text: Text) -> bool {
    text.spelling().starts_with(ATTRIBUTION)
}

fn note_marks_of_preamble(tools: Json, system: Json, caching: &mut Caching) {
    let mut blocks = tools.items().chain(system.one_or_many()).peekable();
    let mut block = 0;
    while let Some(json) = blocks.next() {
        let place = if blocks.peek().is_some() { Place::InPreamble { block } } else { Place::EndOfPreamble };
        caching.note_mark_on(json, place);
        block += usize::from(!json.get("text").text().is_some_and(is_attribution));
    }
}

fn tool<'a>(json: Json<'_, 'a>) -> Result<Tool<'a>> {
    let kind = json.expect(&[Kind::Object])?.get("type");
    if kind.exists() && !kind.is("custom") {
        return Ok(Tool::on_server(json.raw()));
    }
    Ok(Tool {
        name: json.require_text("name")?,
        description: json.get("description").optional_text()?.unwrap_or_default(),
        schema: json.get("input_schema").expect(&[Kind::Object, Kind::Null])?.raw(),
        raw: json.raw(),
        kind: if json.get("defer_loading").is_true() { ToolKind::Deferred } else { ToolKind::Function },
        namespace: None,
    })
}

/// It holds a tool's definition, or names a deferred tool. The words that announce the tool are not known.
fn tool_addition<'a>(block: Json<'_, 'a>, deferred: &mut Deferred<'a>) -> Content<'a> {
    let added = block.get("tool");
    let named = || deferred.remove(&added.get("name").text()?.fingerprint());
    let tools = tool(added.get("definition")).ok().or_else(named).into_iter();
    let loaded =
        tools.filter(|tool| tool.kind != ToolKind::Server).map(|tool| Tool { kind: ToolKind::Function, ..tool });
    let uncounted = Some("deferred-tool");
    Content::Update(Box::new(Update { raw: block.raw(), tools: loaded.collect(), uncounted, ..Update::default() }))
}

fn content<'a>(json: Json<'_, 'a>) -> Result<Vec<Content<'a>>> {
    json.expect(CONTENT)?
        .text()
        .map(|text| Ok(Content::Text(text)))
        .into_iter()
        .chain(json.items().map(block))
        .collect()
}

/// The text in a block that is otherwise not counted, since its framing is not known.
fn readable_text<'a>(block: Json<'_, 'a>) -> impl Iterator<Item = Content<'a>> {
    let source = block.get("source");
    let held = match &*block.get("type").word() {
        "search_result" | "compaction" => block.get("content"),
        "document" if source.get("type").is("text") => source.get("data"),
        "document" => source.get("content"),
        _ => block.absent(),
    };
    held.one_or_many().filter_map(|part| part.get("text").or(part).text()).map(Content::Text)
}

fn block<'a>(json: Json<'_, 'a>) -> Result<Content<'a>> {
    let kind = json.require_text("type")?.decode();
    let opaque = |kind: &'static str| Content::Opaque(kind.into(), json.raw());
    let optional = |key: &str| json.get(key).optional_text().map(Option::unwrap_or_default);
    Ok(match &*kind {
        "text" => Content::Text(json.require_text("text")?),
        "image" => {
            let source = json.require("source", &[Kind::Object])?;
            Content::Image(match source.get("data").optional_text()? {
                Some(data) => Image::inline(data, Detail::Auto),
                None => Image::at(source.get("url").or(source.get("file_id")).text().unwrap_or_default(), Detail::Auto),
            })
        }
        "tool_use" => Content::Call(Call {
            id: json.get("id").optional_text()?,
            namespace: None,
            name: json.require_text("name")?,
            arguments: json.get("input").raw().into(),
            is_stored: false,
        }),
        "tool_result" => {
            let payload = json.get("content");
            Content::Result(Box::new(ToolResult {
                id: json.get("tool_use_id").optional_text()?,
                content: content(payload)?.into_iter().chain(payload.items().flat_map(readable_text)).collect(),
                is_error: json.get("is_error").is_true(),
                loads_tool: payload.items().any(|inner| inner.get("type").is("tool_reference")),
                payload: payload.some().map(Json::span),
                inner_mark: inner_mark(payload),
                ..ToolResult::default()
            }))
        }
        "thinking" => Content::Reasoning(Reasoning { summary: optional("thinking")?, cipher: optional("signature")? }),
        "redacted_thinking" => Content::Reasoning(Reasoning { summary: "".into(), cipher: optional("data")? }),
        "document" | "search_result" | "container_upload" => opaque("document"),
        "tool_reference" | "tool_addition" => opaque("deferred-tool"),
        "compaction" => opaque("server-state"),
        other if other.ends_with("_tool_use") || other.ends_with("_tool_result") => opaque("server-tool"),
        _ => Content::Opaque(kind, json.raw()),
    })
}

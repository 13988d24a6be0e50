//! OpenAI Responses. Each input item is one message.

use super::{CONTENT, Place, Request, openai};
use crate::Result;
use crate::conversation::{Call, Content, Message, Reasoning, Role, Tool, ToolKind, ToolResult, Update};
use crate::json::{Json, Kind};

/// Built-in tools that the client runs. Their calls and outputs have shapes of their own.
pub(crate) const CLIENT_CALLS: [&str; 4] = ["shell_call", "local_shell_call", "apply_patch_call", "computer_call"];

pub(super) fn read<'a>(root: Json<'_, 'a>, request: &mut Request<'a>) -> Result<()> {
    openai::read_options(root, request)?;
    let instructions = root.get("instructions").optional_text()?.filter(|text| !text.is_empty());
    request.system = instructions.map(|text| Message::new(Role::System, vec![Content::Text(text)]));

    if !["instructions", "previous_response_id", "conversation", "prompt"].iter().any(|key| root.get(key).exists()) {
        root.require("input", CONTENT)?;
    }
    let input = root.get("input").expect(CONTENT)?;
    request.messages.extend(input.text().map(|text| Message::new(Role::User, vec![Content::Text(text)])));
    for (index, json) in input.items().enumerate() {
        request.messages.push(item(json)?);
        request.caching.note_marks_of_message(json.get("content").or(json.get("output")), index);
    }
    request.caching.note_mark_on(root, Place::End);
    request.settings.reasoning = root.get("reasoning").raw();
    let history = root.get("previous_response_id").or(root.get("conversation"));
    request.settings.continues_on_server = history.exists();
    request.settings.server_state = history.or(root.get("prompt")).some().map_or("", Json::raw);
    request.settings.previous_response = root.get("previous_response_id").text();
    Ok(())
}

fn item<'a>(json: Json<'_, 'a>) -> Result<Message<'a>> {
    let kind = json.expect(&[Kind::Object])?.get("type").optional_text()?.unwrap_or_default().decode();
    let opaque = |kind: &'static str| Content::Opaque(kind.into(), json.raw());
    let (role, part) = match &*kind {
        "" if !json.get("role").exists() && json.get("id").exists() => (Role::Assistant, opaque("server-state")),
        "" | "message" => {
            let message = Message::new(openai::role(json)?, openai::content(json.get("content"))?);
            return Ok(Message { is_commentary: json.get("phase").is("commentary"), ..message });
        }
        "function_call" | "custom_tool_call" => {
            let call = Call {
                id: json.get("call_id").optional_text()?,
                namespace: json.get("namespace").text(),
                name: json.require_text("name")?,
                arguments: json.get("arguments").or(json.get("input")).optional_text()?.unwrap_or_default(),
                is_stored: json.get("id").exists(),
            };
            (Role::Assistant, Content::Call(call))
        }
        "function_call_output" | "custom_tool_call_output" => {
            (Role::Tool, openai::result(json.get("call_id"), json.absent(), json.get("output"))?)
        }
        "reasoning" => {
            let summary = json.get("summary").items().find_map(|part| part.get("text").text()).unwrap_or_default();
            let cipher = json.get("encrypted_content").optional_text()?.unwrap_or_default();
            let plain_reasoning = json.get("content").items().filter_map(|part| part.get("text").text()).collect();
            let parts = vec![Content::Reasoning(Reasoning { summary, cipher })];
            return Ok(Message { plain_reasoning, ..Message::new(Role::Assistant, parts) });
        }
        "computer_call_output" => (Role::Tool, openai::part(json.require("output", &[Kind::Object])?)?),
        "item_reference" | "compaction" => (Role::Assistant, opaque("server-state")),
        "additional_tools" | "tool_search_output" | "configuration_update" => (Role::Tool, update(json)),
        other if CLIENT_CALLS.contains(&other.trim_end_matches("_output")) => return client_tool(json, other),
        other if other.ends_with("_call") => (Role::Assistant, opaque("server-tool")),
        // An unknown item is not taken for an answer, or the results before it would pass for read.
        _ => (Role::Tool, Content::Opaque(kind, json.raw())),
    };
    Ok(Message::new(role, vec![part]))
}

/// An item that adds tools or changes settings.
fn update<'a>(json: Json<'_, 'a>) -> Content<'a> {
    let listed = json.get("tools");
    // A configuration update wraps each definition. Its other entries refer to tools that are defined already.
    let entries = listed.get("add").items().chain(listed.get("replace").items());
    let defined =
        entries.filter(|entry| !entry.get("reference").exists()).map(|entry| entry.get("definition").or(entry));
    let read = |definition: Json<'_, 'a>| {
        openai::tools(definition).unwrap_or_else(|_| vec![Tool::on_server(definition.raw())])
    };
    let mut tools: Vec<Tool> = listed.items().chain(defined).flat_map(read).collect();
    // What a search has found is loaded, though it still says that it is deferred.
    if json.get("type").is("tool_search_output") {
        tools.iter_mut().filter(|tool| tool.kind == ToolKind::Deferred).for_each(|tool| tool.kind = ToolKind::Function);
    }
    let uncounted = tools.iter().any(|tool| tool.kind == ToolKind::Server).then_some("server-tool");
    Content::Update(Box::new(Update {
        raw: json.raw(),
        tools,
        response_format: openai::response_format(json),
        uncounted,
    }))
}

/// Its text is counted as a function's would be. Its own framing is not known, and its output is never cleared.
fn client_tool<'a>(json: Json<'_, 'a>, kind: &str) -> Result<Message<'a>> {
    let id = json.get("call_id").or(json.get("id")).optional_text()?;
    let (role, part) = match CLIENT_CALLS.iter().find(|call| **call == kind) {
        Some(call) => {
            let arguments = json.get("action").or(json.get("actions")).or(json.get("operation")).raw().into();
            let name = call.trim_end_matches("_call").into();
            (Role::Assistant, Content::Call(Call { id, namespace: None, name, arguments, is_stored: false }))
        }
        None => {
            let outputs =
                json.get("output").one_or_many().flat_map(|each| [each, each.get("stdout"), each.get("stderr")]);
            let content = outputs.filter_map(Json::text).map(Content::Text).collect();
            (Role::Tool, Content::Result(Box::new(ToolResult { id, content, ..ToolResult::default() })))
        }
    };
    Ok(Message::new(role, vec![part, Content::Opaque("tool-framing".into(), json.raw())]))
}

//! Gemini's Interactions. Its input is a list of steps, and neighbouring steps of one side make one message.

use super::{LIST, Request, unknown_role};
use crate::Result;
use crate::conversation::{Call, Content, Message, Reasoning, Role, Tool, ToolKind, ToolResult};
use crate::image::{Detail, Image};
use crate::json::{Json, Kind};

const INPUT: &[Kind] = &[Kind::String, Kind::Array, Kind::Object, Kind::Null];

pub(super) fn read<'a>(root: Json<'_, 'a>, request: &mut Request<'a>) -> Result<()> {
    for definition in root.get("tools").expect(LIST)?.items() {
        request.tools.push(tool(definition)?);
    }
    // An agent runs on Google's side, with instructions and tools of its own.
    let agent = root.get("agent").some();
    request.tools.extend(agent.map(|agent| Tool::on_server(agent.raw())));
    let system = root.get("system_instruction").optional_text()?.filter(|text| !text.is_empty());
    request.system = system.map(|text| Message::new(Role::System, vec![Content::Text(text)]));

    for (index, json) in root.require("input", INPUT)?.one_or_many().enumerate() {
        let (role, parts) = step(json)?;
        // What the user says after results is a turn of its own.
        let are_results = matches!(parts.first(), Some(Content::Result(_)));
        let goes_on = |last: &&mut Message| last.role == role && last.results().next().is_some() == are_results;
        match request.messages.last_mut().filter(goes_on) {
            Some(last) => last.parts.extend(parts),
            None => {
                request.messages.push(Message::new(role, parts));
                request.first_items.push(index);
            }
        }
    }
    let history = root.get("previous_interaction_id");
    request.settings.continues_on_server = history.exists();
    request.settings.server_state = history.or(root.get("cached_content")).some().map_or("", Json::raw);
    Ok(())
}

fn tool<'a>(json: Json<'_, 'a>) -> Result<Tool<'a>> {
    if !json.require_text("type")?.is("function") {
        return Ok(Tool::on_server(json.raw()));
    }
    Ok(Tool {
        name: json.require_text("name")?,
        description: json.get("description").optional_text()?.unwrap_or_default(),
        schema: json.get("parameters").raw(),
        raw: json.raw(),
        kind: if json.get("defer_loading").is_true() { ToolKind::Deferred } else { ToolKind::Function },
        namespace: None,
    })
}

fn step<'a>(json: Json<'_, 'a>) -> Result<(Role, Vec<Content<'a>>)> {
    // The API's first version had turns with a role, whose content held the calls and results too.
    if let Some(role) = json.get("role").some() {
        return match &*role.word() {
            "user" => Ok((Role::User, content(json.get("content"))?)),
            "model" => Ok((Role::Assistant, content(json.get("content"))?)),
            _ => Err(unknown_role(role, "user or model")),
        };
    }
    Ok(match &*json.get("type").word() {
        "user_input" => (Role::User, content(json.get("content"))?),
        "model_output" => (Role::Assistant, content(json.get("content"))?),
        "system_input" => {
            let mut parts = content(json.get("content"))?;
            let added = json.get("added_tools").some();
            parts.extend(added.map(|tools| Content::Opaque("deferred-tool".into(), tools.raw())));
            (Role::System, parts)
        }
        kind if matches!(kind, "thought" | "function_call") || is_server_tool(kind) => {
            (Role::Assistant, vec![part(json)?])
        }
        _ => (Role::User, vec![part(json)?]),
    })
}

fn is_server_tool(kind: &str) -> bool {
    (kind.ends_with("_call") || kind.ends_with("_result")) && !kind.starts_with("function_")
}

fn content<'a>(json: Json<'_, 'a>) -> Result<Vec<Content<'a>>> {
    json.expect(INPUT)?.one_or_many().map(part).collect()
}

fn part<'a>(json: Json<'_, 'a>) -> Result<Content<'a>> {
    if let Some(text) = json.text() {
        return Ok(Content::Text(text));
    }
    let kind = json.require_text("type")?.decode();
    Ok(match &*kind {
        "text" => Content::Text(json.require_text("text")?),
        "image" => {
            let detail = Detail::named(&json.get("resolution").word());
            Content::Image(match json.get("data").optional_text()? {
                Some(data) => Image::inline(data, detail),
                None => Image::at(json.get("uri").text().unwrap_or_default(), detail),
            })
        }
        "thought" => {
            let cipher = json.get("signature").optional_text()?.unwrap_or_default();
            Content::Reasoning(Reasoning { summary: "".into(), cipher })
        }
        "function_call" => Content::Call(Call {
            id: json.get("id").optional_text()?,
            name: json.require_text("name")?,
            arguments: json.get("arguments").raw().into(),
            is_stored: false,
            namespace: None,
        }),
        "function_result" => Content::Result(Box::new(result(json)?)),
        other if is_server_tool(other) => Content::Opaque("server-tool".into(), json.raw()),
        _ => Content::Opaque(kind, json.raw()),
    })
}

/// A result is a text, a list of texts and images, or an object of the tool's own.
fn result<'a>(json: Json<'_, 'a>) -> Result<ToolResult<'a>> {
    let payload = json.get("result");
    let is_object = payload.kind() == Kind::Object;
    Ok(ToolResult {
        id: json.get("call_id").optional_text()?,
        name: json.get("name").optional_text()?,
        content: if is_object { Vec::new() } else { content(payload)? },
        object: is_object.then(|| payload.raw()),
        is_error: json.get("is_error").is_true(),
        payload: payload.some().map(Json::span),
        ..ToolResult::default()
    })
}

//! Bedrock's Converse, whose shape Amazon's own models also take through InvokeModel.
//!
//! A block has no `type`: its one key says what it is. A cache mark is a block of its own, behind what it marks.

use super::{CacheSettings, LIST, MarkSlots, Place, Request, anthropic};
use crate::Result;
use crate::conversation::{Call, Content, Message, Reasoning, Role, Tool, ToolChoice, ToolKind, ToolResult};
use crate::image::{Detail, Image};
use crate::json::{Json, Kind};

pub(super) const CACHE_POINT: &str = "cachePoint";

pub(super) fn read<'a>(root: Json<'_, 'a>, request: &mut Request<'a>) -> Result<()> {
    if let Some(model) = root.get("modelId").str() {
        request.set_model(model);
    }
    let tools = root.get("toolConfig").get("tools").expect(LIST)?;
    for definition in tools.items().filter(|definition| !is_only_a_mark(*definition)) {
        request.tools.push(tool(definition)?);
    }
    let system = root.get("system").expect(LIST)?;
    if system.items().next().is_some() {
        request.system = Some(Message::new(Role::System, content(system)?));
    }
    note_marks(tools.items().chain(system.items()), |block| Place::InPreamble { block }, Place::EndOfPreamble, request);

    for (message, json) in root.require("messages", &[Kind::Array])?.items().enumerate() {
        let role = anthropic::role(json)?;
        let blocks = json.require("content", &[Kind::Array])?;
        request.messages.push(Message::new(role, content(blocks)?));
        note_marks(blocks.items(), |part| Place::Part { message, part }, Place::EndOfMessage(message), request);
    }
    request.caching.free_slots = MarkSlots::of_converse(root);
    // Converse has no mark at the top level, so a body with nothing but messages hides none.
    request.caching.is_history_only = false;
    read_settings(root, request);
    Ok(())
}

fn read_settings<'a>(root: Json<'_, 'a>, request: &mut Request<'a>) {
    let choice = root.get("toolConfig").get("toolChoice");
    request.settings.tool_choice = match choice.get("tool").get("name").text() {
        Some(name) => ToolChoice::Named(name),
        None if choice.get("any").exists() => ToolChoice::Any,
        None => ToolChoice::Auto,
    };
    // What Converse has no field for is passed on to the model in its vendor's own spelling.
    let passed_on = root.get("additionalModelRequestFields");
    request.settings.reasoning = passed_on.get("thinking").raw();
    let output = root.get("outputConfig");
    let schema = output.get("textFormat").get("structure").get("jsonSchema");
    request.settings.response_format = schema.or(passed_on.get("output_config").get("format")).raw();
    let effort = output.get("effort").or(passed_on.get("output_config").get("effort"));
    request.caching.settings = CacheSettings { effort: effort.fingerprint(), ..CacheSettings::default() };
    let limits = root.get("inferenceConfig");
    request.most_output = limits.get("maxTokens").or(limits.get("max_new_tokens")).count();
}

pub(super) fn is_only_a_mark(block: Json) -> bool {
    block.get(CACHE_POINT).exists() && block.members().all(|(key, value)| key.is(CACHE_POINT) || !value.exists())
}

/// `inside` gives the place behind the block with this index, not counting marks, and `end` that behind the last.
fn note_marks<'d, 'a: 'd>(
    blocks: impl Iterator<Item = Json<'d, 'a>> + Clone,
    inside: impl Fn(usize) -> Place,
    end: Place,
    request: &mut Request,
) {
    let parts = blocks.clone().filter(|block| !is_only_a_mark(*block)).count();
    let mut passed = 0;
    for block in blocks {
        passed += usize::from(!is_only_a_mark(block));
        if let Some(mark) = block.get(CACHE_POINT).some() {
            request.caching.note_mark(mark, if passed == parts { end } else { inside(passed.saturating_sub(1)) });
        }
    }
}

fn tool<'a>(json: Json<'_, 'a>) -> Result<Tool<'a>> {
    let Some(spec) = json.expect(&[Kind::Object])?.get("toolSpec").some() else {
        return Ok(Tool::on_server(json.raw()));
    };
    Ok(Tool {
        name: spec.require_text("name")?,
        description: spec.get("description").optional_text()?.unwrap_or_default(),
        schema: spec.get("inputSchema").get("json").expect(&[Kind::Object, Kind::Null])?.raw(),
        raw: spec.raw(),
        kind: ToolKind::Function,
        namespace: None,
    })
}

fn content<'a>(blocks: Json<'_, 'a>) -> Result<Vec<Content<'a>>> {
    blocks.expect(LIST)?.items().filter(|json| !is_only_a_mark(*json)).map(block).collect()
}

fn block<'a>(json: Json<'_, 'a>) -> Result<Content<'a>> {
    let mut members = json.expect(&[Kind::Object])?.members();
    let Some((key, value)) = members.find(|(key, value)| value.exists() && !key.is(CACHE_POINT)) else {
        return Err(json.error("expected a block such as `text`, `toolUse` or `toolResult`, found an empty one"));
    };
    let opaque = |kind: &'static str| Content::Opaque(kind.into(), json.raw());
    let optional = |json: Json<'_, 'a>| json.optional_text().map(Option::unwrap_or_default);
    Ok(match &*key.decode() {
        // Inside `guardContent`, a text is wrapped once more.
        "text" => Content::Text(optional(value.get("text").or(value))?),
        "guardContent" => block(value)?,
        "json" => Content::Text(value.raw().into()),
        "image" => Content::Image(image(value.get("source"))?),
        "toolUse" if !value.get("type").is("server_tool_use") => Content::Call(Call {
            id: value.get("toolUseId").optional_text()?,
            name: value.require_text("name")?,
            arguments: value.get("input").raw().into(),
            is_stored: false,
            namespace: None,
        }),
        "toolResult" if !value.get("type").exists() => Content::Result(Box::new(ToolResult {
            id: value.expect(&[Kind::Object])?.get("toolUseId").optional_text()?,
            content: content(value.get("content"))?,
            is_error: value.get("status").is("error"),
            payload: value.get("content").some().map(Json::span),
            ..ToolResult::default()
        })),
        "toolUse" | "toolResult" => opaque("server-tool"),
        "reasoningContent" => Content::Reasoning(Reasoning {
            summary: optional(value.get("reasoningText").get("text"))?,
            cipher: optional(value.get("reasoningText").get("signature").or(value.get("redactedContent")))?,
        }),
        "document" | "searchResult" | "citationsContent" => opaque("document"),
        "toolAddition" | "toolRemoval" => opaque("deferred-tool"),
        _ => Content::Opaque(key.decode(), json.raw()),
    })
}

fn image<'a>(source: Json<'_, 'a>) -> Result<Image<'a>> {
    Ok(match source.get("bytes").optional_text()? {
        Some(data) => Image::inline(data, Detail::Auto),
        None => Image::at(source.get("s3Location").get("uri").text().unwrap_or_default(), Detail::Auto),
    })
}

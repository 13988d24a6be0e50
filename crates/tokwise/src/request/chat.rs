//! OpenAI Chat Completions, and the dialects of it that other vendors and gateways speak.

use super::{CONTENT, Caching, LIST, Place, Request, openai};
use crate::Result;
use crate::conversation::{Call, Content, Message, Role, Tool};
use crate::json::{Json, Kind, Text};

/// The fields in which hosts take an answer's reasoning back. Clients may put the same text in several.
const REASONING_FIELDS: [&str; 5] = ["reasoning_content", "reasoning", "reasoning_text", "thinking", "tool_plan"];

pub(super) fn read<'a>(root: Json<'_, 'a>, request: &mut Request<'a>) -> Result<()> {
    openai::read_options(root, request)?;
    request.settings.template_arguments = root.get("chat_template_kwargs").raw();
    request.settings.asks_for_thinking = asks_for_thinking(root);
    request.settings.keeps_reasoning = keeps_reasoning(root);
    if root.get("documents").items().next().is_some() {
        request.settings.documents = root.get("documents").raw();
    }
    if let Some(search) = root.get("web_search_options").some() {
        request.tools.push(Tool::on_server(search.raw()));
    }
    for (index, json) in root.require("messages", &[Kind::Array])?.items().enumerate() {
        request.messages.push(Message { raw: json.raw(), ..message(json)? });
        note_marks(json, index, &mut request.caching);
    }
    request.caching.note_mark_on(root, Place::End);
    Ok(())
}

/// Whether the `reasoning` option of a gateway such as OpenRouter turns thinking on.
pub(super) fn asks_for_thinking(root: Json) -> bool {
    let option = root.get("reasoning");
    let is_off = option.get("enabled").raw() == "false" || option.get("effort").is("none");
    !is_off && ["enabled", "effort", "max_tokens"].iter().any(|key| option.get(key).exists())
}

/// Each host has its own switch for this.
fn keeps_reasoning(root: Json) -> bool {
    [root, root.get("thinking"), root.get("chat_template_kwargs")].into_iter().any(|options| {
        options.get("clear_thinking").raw() == "false"
            || options.get("preserve_thinking").is_true()
            || options.get("keep").is("all")
    })
}

fn note_marks(message: Json, index: usize, caching: &mut Caching) {
    caching.note_marks_of_message(message.get("content"), index);
    for marked in message.get("tool_calls").items().chain([message]) {
        caching.note_mark_on(marked, Place::EndOfMessage(index));
    }
}

fn message<'a>(json: Json<'_, 'a>) -> Result<Message<'a>> {
    let (role, content, name) = (openai::role(json)?, json.get("content"), json.get("name"));
    if matches!(role, Role::User | Role::System) {
        json.require("content", CONTENT)?;
    }
    if role == Role::Tool {
        return Ok(Message::new(role, vec![openai::result(json.get("tool_call_id"), name, content)?]));
    }
    let mut parts = openai::content(content.or(json.get("refusal")))?;
    for call in json.get("tool_calls").expect(LIST)?.items().chain(json.get("function_call").some()) {
        let inner = call.get("function").or(call.get("custom")).or(call);
        let arguments = inner.get("arguments").or(inner.get("input"));
        parts.push(Content::Call(Call {
            id: call.get("id").optional_text()?,
            namespace: None,
            name: inner.require_text("name")?,
            // Servers of local models take an object here.
            arguments: arguments
                .expect(&[Kind::String, Kind::Object, Kind::Null])?
                .text()
                .unwrap_or(arguments.raw().into()),
            is_stored: false,
        }));
    }
    parts.extend(json.get("audio").some().map(|audio| Content::Opaque("audio".into(), audio.raw())));
    let mut message = Message { name: name.optional_text()?, ..Message::new(role, parts) };
    if role == Role::Assistant {
        message.plain_reasoning = plain_reasoning(json);
        message.has_sealed_details = json.get("reasoning_details").items().any(|detail| detail.get("data").exists());
    }
    Ok(message)
}

/// An answer's reasoning, from the first place that holds any: a field, a gateway's details, or its content.
fn plain_reasoning<'a>(answer: Json<'_, 'a>) -> Vec<Text<'a>> {
    let said = |json: Json<'_, 'a>| json.text().filter(|text| !text.is_empty());
    if let Some(text) = REASONING_FIELDS.iter().find_map(|field| said(answer.get(field))) {
        return vec![text];
    }
    let details = answer.get("reasoning_details").items();
    let in_details: Vec<Text> =
        details.filter_map(|detail| said(detail.get("text").or(detail.get("summary")))).collect();
    if !in_details.is_empty() {
        return in_details;
    }
    // Cohere's and LiteLLM's `thinking` is a string, and Mistral's a list of chunks of text.
    let parts = answer.get("content").items().chain(answer.get("thinking_blocks").items());
    let chunks = parts.flat_map(|part| part.get("thinking").one_or_many());
    chunks.filter_map(|chunk| said(chunk.get("text").or(chunk))).collect()
}

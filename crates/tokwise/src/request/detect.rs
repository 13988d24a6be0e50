//! Tells the API from a body's shape.

use super::{Api, Request, history};
use crate::conversation::Content;
use crate::json::{Json, Kind};
use crate::models::is_for_a_gateway;
use crate::{Catalogue, Result};

/// The readers' names for what they recognise and cannot count. Any other name is the body's own.
const KNOWN_UNCOUNTED: [&str; 6] = ["document", "audio", "video", "server-tool", "server-state", "deferred-tool"];

pub(super) fn refuse_other_documents(root: Json) -> Result<()> {
    if root.kind() == Kind::Array {
        return Err(root.error(
            "expected a request, found an array; a list of messages goes in {\"model\": …, \"messages\": […]}",
        ));
    }
    root.expect(&[Kind::Object])?;
    let is_response = matches!(&*root.get("object").word(), "response" | "interaction")
        || !root.has_any(&["messages", "input", "contents"])
            && root.has_any(&["choices", "candidates", "usage", "usageMetadata", "stop_reason", "done"]);
    if is_response { Err(root.error("this is a response, not a request; `usage` reads responses")) } else { Ok(()) }
}

/// A framework's messages can pass for items of kinds that we do not know yet, and would then count as next to nothing.
pub(super) fn refuse_unknown_history(root: Json, request: &Request) -> Result<()> {
    let is_known_part = |part: &Content| match part {
        Content::Opaque(kind, _) => KNOWN_UNCOUNTED.contains(&&**kind),
        _ => true,
    };
    let content_of_others = if request.api == Api::Gemini { "content" } else { "parts" };
    let is_own_message = |item: Json| item.get("role").exists() && !item.get(content_of_others).exists();
    let history = history(root, request.api);
    let is_recognised = request.messages.iter().flat_map(|message| &message.parts).any(is_known_part)
        || history.items().any(is_own_message);
    // What goes on from a server's history may be one item of any kind, such as an approval.
    match history.items().next() {
        Some(first) if !is_recognised && request.settings.server_state.is_empty() => {
            Err(first.error(format!("neither this nor any other message is one of the API {}", request.api)))
        }
        _ => Ok(()),
    }
}

pub(super) fn api_of(root: Json) -> Result<Api> {
    if root.has_any(&["contents"]) {
        Ok(Api::Gemini)
    } else if root.has_any(&["messages"]) && is_converse(root) {
        Ok(Api::BedrockConverse)
    } else if is_ollama(root) {
        Ok(Api::Ollama)
    } else if root.has_any(&["input"]) && !root.has_any(&["messages"]) && is_interaction(root) {
        Ok(Api::GeminiInteractions)
    } else if root.has_any(&["messages"]) {
        Ok(by_fields(root)
            .or_else(|| root.get("messages").items().find_map(by_message))
            .unwrap_or_else(|| by_model(root)))
    } else if root.has_any(&["input", "instructions", "previous_response_id"])
        || root.get("prompt").kind() == Kind::Object
    {
        Ok(Api::OpenAiResponses)
    } else if root.has_any(&["requests"]) {
        Err(root.error("this is a whole batch; `gauge` reads its `requests` written one a line"))
    } else {
        Err(root.error("no request of a known API: it has no `messages`, `input` or `contents`"))
    }
}

/// Only Converse has blocks without a type. In a body with another API's fields, such a block is a mistake.
fn is_converse(root: Json) -> bool {
    let mut blocks = root.get("messages").items().flat_map(|message| message.get("content").items()).peekable();
    let is_untyped = |block: Json| block.kind() == Kind::Object && !block.get("type").exists();
    let has_own_field =
        root.has_any(&["inferenceConfig", "toolConfig", "additionalModelRequestFields", "schemaVersion"]);
    let has_anothers = root.has_any(&["max_tokens", "max_completion_tokens", "tools", "anthropic_version"]);
    has_own_field || !has_anothers && (root.has_any(&["modelId"]) || blocks.peek().is_some() && blocks.all(is_untyped))
}

fn is_ollama(root: Json) -> bool {
    let has_prompt = root.get("prompt").kind() == Kind::String;
    // Clients also pass Ollama's options along in Chat Completions, which these fields then give away.
    let is_chat =
        root.has_any(&["max_tokens", "max_completion_tokens", "temperature", "stream_options", "tool_choice"]);
    let is_own_message = |message: Json| {
        message.get("images").items().any(|image| image.text().is_some())
            || message.get("tool_name").exists() && !message.get("tool_call_id").exists()
    };
    let has_own_field = || {
        root.has_any(&["options", "think", "keep_alive", "format"])
            || has_prompt && root.has_any(&["model", "system", "images", "context", "raw"])
            || root.get("messages").items().any(is_own_message)
    };
    let is_a_vendors_model = || Catalogue::built_in().find(&root.get("model").word()).is_some();
    !is_chat && (has_prompt || root.get("messages").exists()) && has_own_field() && !is_a_vendors_model()
}

/// Interactions and Responses both have an `input`. Plain text is the same in both, but Google has no Responses.
fn is_interaction(root: Json) -> bool {
    let is_step = |item: Json| {
        let own = ["user_input", "model_output", "system_input", "thought", "function_result", "text", "image"];
        own.contains(&&*item.get("type").word()) || item.get("role").is("model")
    };
    let is_googles = || {
        let model = root.get("model").word();
        !is_for_a_gateway(&model) && Catalogue::built_in().usual_api(&model) == Some(Api::Gemini)
    };
    let openais = ["instructions", "previous_response_id", "max_output_tokens", "reasoning", "text", "include"];
    let is_openais_tool = |tool: Json| matches!(&*tool.get("type").word(), "namespace" | "custom");
    let is_responses = root.has_any(&openais) || root.get("tools").items().any(is_openais_tool);
    root.has_any(&["system_instruction", "previous_interaction_id", "generation_config"])
        // Azure's Responses have an object here.
        || root.get("agent").text().is_some()
        || !is_responses
            && (root.get("input").one_or_many().any(is_step) || root.get("input").text().is_some() && is_googles())
}

fn by_fields(root: Json) -> Option<Api> {
    let by_key = root.members().filter(|(_, value)| value.exists()).find_map(|(key, _)| match &*key.decode() {
        "system" | "anthropic_version" | "stop_sequences" | "output_config" | "context_management" => {
            Some(Api::Anthropic)
        }
        "max_completion_tokens" | "response_format" | "stream_options" | "functions" | "n" => Some(Api::OpenAiChat),
        _ => None,
    });
    let by_tool = |tool: Json| {
        let chat = tool.get("function").or(tool.get("custom")).exists().then_some(Api::OpenAiChat);
        chat.or(tool.get("input_schema").exists().then_some(Api::Anthropic))
    };
    root.get("tools").items().find_map(by_tool).or(by_key)
}

fn by_message(message: Json) -> Option<Api> {
    if matches!(&*message.get("role").word(), "tool" | "developer" | "function") || message.get("tool_calls").exists() {
        return Some(Api::OpenAiChat);
    }
    message.get("content").items().find_map(|block| match &*block.get("type").word() {
        // Mistral nests a list of chunks where Anthropic has a string.
        "thinking" if block.get("thinking").kind() == Kind::Array => Some(Api::OpenAiChat),
        "tool_use" | "tool_result" | "thinking" | "redacted_thinking" | "image" | "document" => Some(Api::Anthropic),
        "image_url" | "input_audio" | "file" | "refusal" => Some(Api::OpenAiChat),
        _ => None,
    })
}

/// Plain text messages are the same in both APIs, but Anthropic's never open with a system message.
fn by_model(root: Json) -> Api {
    let opens_with_system = root.get("messages").items().next().is_some_and(|first| first.get("role").is("system"));
    match Catalogue::built_in().usual_api(&root.get("model").word()) {
        Some(Api::Anthropic) if !opens_with_system => Api::Anthropic,
        _ => Api::OpenAiChat,
    }
}

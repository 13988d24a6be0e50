//! Tells the API from a body's shape.

use super::Api;
use crate::json::{Json, Kind};
use crate::{Catalogue, Result};

pub(super) fn refuse_other_documents(root: Json) -> Result<()> {
    if root.kind() == Kind::Array {
        return Err(root.error(
            "expected a request, found an array; a list of messages goes in {\"model\": …, \"messages\": […]}",
        ));
    }
    let has = |keys: &[&str]| keys.iter().any(|key| root.get(key).exists());
    root.expect(&[Kind::Object])?;
    let is_response = root.get("object").is("response")
        || !has(&["messages", "input", "contents"])
            && has(&["choices", "candidates", "usage", "usageMetadata", "stop_reason"]);
    if is_response { Err(root.error("this is a response, not a request; `usage` reads responses")) } else { Ok(()) }
}

pub(super) fn api_of(root: Json) -> Result<Api> {
    let has = |keys: &[&str]| keys.iter().any(|key| root.get(key).exists());
    if has(&["contents"]) {
        Ok(Api::Gemini)
    } else if has(&["messages"]) {
        Ok(by_fields(root)
            .or_else(|| root.get("messages").items().find_map(by_message))
            .unwrap_or_else(|| by_model(root)))
    } else if has(&["input", "instructions", "previous_response_id"]) || root.get("prompt").kind() == Kind::Object {
        Ok(Api::OpenAiResponses)
    } else if has(&["requests"]) {
        Err(root.error("this is a whole batch; `gauge` reads its `requests` written one a line"))
    } else {
        Err(root.error("no request of a known API: it has no `messages`, `input` or `contents`"))
    }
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

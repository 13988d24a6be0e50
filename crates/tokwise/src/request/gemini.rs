//! Gemini's `generateContent`. It takes each field in camelCase or snake_case, and a lone object for a list.

use super::{Request, unknown_role};
use crate::Result;
use crate::conversation::{Call, Content, Message, Reasoning, Role, Tool, ToolKind, ToolResult};
use crate::image::{Detail, Image};
use crate::json::{Json, Kind};

const OBJECTS: &[Kind] = &[Kind::Array, Kind::Object, Kind::Null];

/// The member with this camelCase name, in either spelling.
pub(crate) fn field<'d, 'a>(object: Json<'d, 'a>, name: &str) -> Json<'d, 'a> {
    let found = object.members().find(|(key, value)| is_named(key.spelling(), name) && value.exists());
    found.map_or(object.absent(), |(_, value)| value)
}

pub(crate) fn is_named(key: &str, name: &str) -> bool {
    key.bytes().filter(|&byte| byte != b'_').map(|byte| byte | 0x20).eq(name.bytes().map(|byte| byte | 0x20))
}

pub(super) fn read<'a>(root: Json<'_, 'a>, request: &mut Request<'a>) -> Result<()> {
    // Google's SDKs take the options in `config`.
    let option = |name: &str| field(root, name).or(field(root.get("config"), name));
    for group in option("tools").expect(OBJECTS)?.one_or_many() {
        for (key, value) in group.expect(&[Kind::Object])?.members().filter(|(_, value)| value.exists()) {
            if !is_named(key.spelling(), "functionDeclarations") {
                request.tools.push(Tool::on_server(group.raw()));
                continue;
            }
            for json in value.one_or_many() {
                request.tools.push(Tool {
                    name: json.require_text("name")?,
                    description: json.get("description").optional_text()?.unwrap_or_default(),
                    schema: json.get("parameters").or(field(json, "parametersJsonSchema")).raw(),
                    raw: json.raw(),
                    kind: ToolKind::Function,
                    namespace: None,
                });
            }
        }
    }
    let detail =
        Detail::named(&field(field(root, "generationConfig").or(root.get("config")), "mediaResolution").word());
    if let Some(system) = option("systemInstruction").some() {
        request.system = Some(Message { role: Role::System, ..message(system, detail)? });
    }
    for json in root.require("contents", &[Kind::Array, Kind::Object, Kind::String])?.one_or_many() {
        request.messages.push(message(json, detail)?);
    }
    request.settings.server_state = option("cachedContent").raw();
    Ok(())
}

fn message<'a>(json: Json<'_, 'a>, detail: Detail) -> Result<Message<'a>> {
    if let Some(text) = json.text() {
        return Ok(Message::new(Role::User, vec![Content::Text(text)]));
    }
    let stated = json.expect(&[Kind::Object])?.get("role").optional_text()?.unwrap_or_default();
    if stated.is_empty() {
        json.require("parts", OBJECTS)?;
    }
    let role = match &*stated.decode().to_ascii_lowercase() {
        "model" | "assistant" => Role::Assistant,
        "" | "user" | "system" | "function" | "tool" => Role::User,
        _ => return Err(unknown_role(json.get("role"), "user or model")),
    };
    Ok(Message { states_role: !stated.is_empty(), ..Message::new(role, parts(json.get("parts"), detail)?) })
}

fn parts<'a>(list: Json<'_, 'a>, detail: Detail) -> Result<Vec<Content<'a>>> {
    let mut parts = Vec::new();
    for json in list.expect(OBJECTS)?.one_or_many() {
        if let Some(cipher) = field(json.expect(&[Kind::Object])?, "thoughtSignature").optional_text()? {
            parts.push(Content::Reasoning(Reasoning { summary: "".into(), cipher }));
        }
        parts.extend(part(json, detail)?);
    }
    Ok(parts)
}

fn part<'a>(json: Json<'_, 'a>, detail: Detail) -> Result<Option<Content<'a>>> {
    if let Some(call) = field(json, "functionCall").some() {
        let (id, name) = (call.get("id").optional_text()?, call.require_text("name")?);
        let arguments = call.get("args").raw().into();
        return Ok(Some(Content::Call(Call { id, namespace: None, name, arguments, is_stored: false })));
    }
    if let Some(result) = field(json, "functionResponse").some() {
        let (response, media) = (result.get("response"), result.get("parts"));
        let mut values = response.members().map(|(_, value)| value);
        let only_string = values.next().filter(|value| value.kind() == Kind::String && values.next().is_none());
        return Ok(Some(Content::Result(Box::new(ToolResult {
            id: result.get("id").optional_text()?,
            name: Some(result.require_text("name")?),
            content: only_string
                .and_then(Json::text)
                .map(Content::Text)
                .into_iter()
                .chain(parts(media, detail)?)
                .collect(),
            object: Some(response.expect(&[Kind::Object, Kind::Null])?.some().map_or("{}", Json::raw)),
            // A lone string keeps its key, which may say that it is an error.
            payload: only_string.or(response.some()).map(Json::span),
            is_error: response.get("error").exists(),
            media: media.some().map(Json::span),
            ..ToolResult::default()
        }))));
    }
    if let Some(blob) = field(json, "inlineData").or(field(json, "fileData")).some() {
        let level = field(json, "mediaResolution");
        let detail = level.get("level").or(level).str().map_or(detail, |name| Detail::named(&name));
        let opaque = |kind: &'static str| Content::Opaque(kind.into(), json.raw());
        return Ok(Some(match (field(blob, "mimeType").word().split('/').next(), blob.get("data").optional_text()?) {
            (Some("image"), Some(data)) => Content::Image(Image::inline(data, detail)),
            (Some("image"), None) => {
                Content::Image(Image::at(field(blob, "fileUri").text().unwrap_or_default(), detail))
            }
            (Some("audio"), _) => opaque("audio"),
            (Some("video"), _) => opaque("video"),
            _ => opaque("document"),
        }));
    }
    if let Some(text) = json.get("text").optional_text()? {
        return Ok(Some(Content::Text(text)));
    }
    let is_note = |key: &str| ["thought", "thoughtSignature", "partMetadata"].iter().any(|note| is_named(key, note));
    let unknown = json.members().find(|(key, value)| value.exists() && !is_note(key.spelling()));
    Ok(unknown.map(|(key, _)| {
        let built_in = ["executableCode", "codeExecutionResult", "toolCall", "toolResponse"];
        let is_server_tool = built_in.iter().any(|name| is_named(key.spelling(), name));
        Content::Opaque(if is_server_tool { "server-tool".into() } else { key.decode() }, json.raw())
    }))
}

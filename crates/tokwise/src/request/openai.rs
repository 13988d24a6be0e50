//! What OpenAI's two APIs spell alike.

use super::caching::openai_lifetime;
use super::{CONTENT, CacheSettings, Caching, LIST, Lifetime, Place, Request, inner_mark, unknown_role};
use crate::Result;
use crate::conversation::{Content, Role, Tool, ToolChoice, ToolKind, ToolResult};
use crate::image::{Detail, Image};
use crate::json::{Json, Kind};

/// Reads the tools, the tool choice, the response format and the cache's options.
pub(super) fn read_options<'a>(root: Json<'_, 'a>, request: &mut Request<'a>) -> Result<()> {
    read_cache_options(root, &mut request.caching);
    for definition in root.get("tools").or(root.get("functions")).expect(LIST)?.items() {
        request.caching.note_mark_on(definition, Place::InPreamble { block: request.conversation.tools.len() });
        request.tools.extend(tools(definition)?);
    }
    let choice = root.get("tool_choice").or(root.get("function_call"));
    request.settings.tool_choice = match choice.get("function").or(choice).get("name").text() {
        Some(name) => ToolChoice::Named(name),
        None if choice.is("required") => ToolChoice::Any,
        None => ToolChoice::Auto,
    };
    request.settings.forbids_calls = choice.is("none");
    request.settings.response_format = response_format(root);
    Ok(())
}

/// The response schema among these options, or nothing.
pub(super) fn response_format<'a>(options: Json<'_, 'a>) -> &'a str {
    let format = options.get("response_format").or(options.get("text").get("format"));
    if format.get("type").is("json_schema") { format.get("json_schema").or(format).raw() } else { "" }
}

fn read_cache_options(root: Json, caching: &mut Caching) {
    let options = root.get("prompt_cache_options");
    let is_retained = root.get("prompt_cache_retention").is("24h");
    caching.lifetime = if is_retained { Lifetime::Long } else { openai_lifetime(options.get("ttl")) };
    caching.is_explicit_only = options.get("mode").is("explicit");

    // Gateways take the other vendors' spellings of the effort in Chat Completions too.
    let effort = root.get("reasoning_effort").or(root.get("reasoning").get("effort")).or(root.get("thinking"));
    caching.settings = CacheSettings {
        effort: effort.fingerprint(),
        speed: CacheSettings::hash(root.get("speed"), &["standard"]),
        verbosity: CacheSettings::hash(root.get("verbosity").or(root.get("text").get("verbosity")), &["medium"]),
        cache_key: root.get("prompt_cache_key").fingerprint(),
        service_tier: CacheSettings::hash(root.get("service_tier"), &["auto", "default"]),
        parallel_calls: CacheSettings::hash(root.get("parallel_tool_calls"), &["true"]),
    };
}

/// One tool, or a namespace and then its tools.
pub(super) fn tools<'a>(json: Json<'_, 'a>) -> Result<Vec<Tool<'a>>> {
    if !json.get("type").is("namespace") {
        return Ok(vec![tool(json)?]);
    }
    let name = json.get("name").text().unwrap_or_default();
    let description = json.get("description").text().unwrap_or_default();
    let namespace = Tool { name, description, raw: json.raw(), kind: ToolKind::Namespace, ..Tool::default() };
    let member = |json: Json<'_, 'a>| Tool {
        namespace: Some(name),
        ..tool(json).unwrap_or_else(|_| Tool::on_server(json.raw()))
    };
    Ok(std::iter::once(namespace).chain(json.get("tools").items().map(member)).collect())
}

fn tool<'a>(json: Json<'_, 'a>) -> Result<Tool<'a>> {
    let kind = match json.expect(&[Kind::Object])?.get("type").str().as_deref() {
        None | Some("function" | "custom") if json.get("defer_loading").is_true() => ToolKind::Deferred,
        None | Some("function") => ToolKind::Function,
        Some("custom") => ToolKind::Custom,
        Some(_) => return Ok(Tool::on_server(json.raw())),
    };
    let inner = json.get("function").or(json.get("custom")).or(json);
    Ok(Tool {
        name: inner.require_text("name")?,
        description: inner.get("description").optional_text()?.unwrap_or_default(),
        schema: inner.get("parameters").expect(&[Kind::Object, Kind::Null])?.raw(),
        raw: json.raw(),
        kind,
        namespace: None,
    })
}

pub(super) fn role(message: Json) -> Result<Role> {
    match &*message.require_text("role")?.decode() {
        "system" | "developer" => Ok(Role::System),
        "user" => Ok(Role::User),
        "assistant" => Ok(Role::Assistant),
        "tool" | "function" => Ok(Role::Tool),
        _ => Err(unknown_role(message.get("role"), "system, developer, user, assistant or tool")),
    }
}

pub(super) fn content<'a>(json: Json<'_, 'a>) -> Result<Vec<Content<'a>>> {
    json.expect(CONTENT)?.text().map(|text| Ok(Content::Text(text))).into_iter().chain(json.items().map(part)).collect()
}

pub(super) fn part<'a>(json: Json<'_, 'a>) -> Result<Content<'a>> {
    let kind = json.require_text("type")?.decode();
    Ok(match &*kind {
        "text" | "input_text" | "output_text" => Content::Text(json.require_text("text")?),
        "refusal" => Content::Text(json.require_text("refusal")?),
        "image_url" | "input_image" | "computer_screenshot" => {
            let image = json.get("image_url");
            let url = image.get("url").or(image).or(json.get("file_id")).text().unwrap_or_default();
            Content::Image(Image::at(url, Detail::named(&image.get("detail").or(json.get("detail")).word())))
        }
        "file" | "input_file" => Content::Opaque("document".into(), json.raw()),
        "input_audio" => Content::Opaque("audio".into(), json.raw()),
        _ => Content::Opaque(kind, json.raw()),
    })
}

pub(super) fn result<'a>(id: Json<'_, 'a>, name: Json<'_, 'a>, payload: Json<'_, 'a>) -> Result<Content<'a>> {
    Ok(Content::Result(Box::new(ToolResult {
        id: id.optional_text()?,
        name: name.optional_text()?,
        content: content(payload)?,
        payload: payload.some().map(Json::span),
        inner_mark: inner_mark(payload),
        ..ToolResult::default()
    })))
}

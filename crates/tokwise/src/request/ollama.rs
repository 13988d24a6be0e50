//! Ollama's own API: `/api/chat`, and `/api/generate` with a lone prompt.

use super::{LIST, Request, openai};
use crate::Result;
use crate::conversation::{Call, Content, Message, Role, Tool, ToolKind};
use crate::image::{Detail, Image};
use crate::json::{Json, Kind};

pub(super) fn read<'a>(root: Json<'_, 'a>, request: &mut Request<'a>) -> Result<()> {
    for definition in root.get("tools").expect(LIST)?.items() {
        request.tools.push(tool(definition)?);
    }
    if let Some(prompt) = root.get("prompt").optional_text()? {
        let system = root.get("system").optional_text()?;
        request.system = system.map(|text| Message::new(Role::System, vec![Content::Text(text)]));
        let parts = images(root)?.into_iter().chain([Content::Text(prompt)]).collect();
        request.messages.push(Message::new(Role::User, parts));
        // `context` holds the tokens of the earlier turns.
        request.settings.server_state = root.get("context").raw();
    } else {
        for json in root.require("messages", &[Kind::Array])?.items() {
            request.messages.push(Message { raw: json.raw(), ..message(json)? });
        }
    }
    // A schema in `format` only steers decoding, so it is no part of the prompt.
    request.window = root.get("options").get("num_ctx").count().filter(|&tokens| tokens > 0);
    request.most_output = root.get("options").get("num_predict").count();
    Ok(())
}

fn tool<'a>(json: Json<'_, 'a>) -> Result<Tool<'a>> {
    let function = json.require("function", &[Kind::Object])?;
    Ok(Tool {
        name: function.require_text("name")?,
        description: function.get("description").optional_text()?.unwrap_or_default(),
        schema: function.get("parameters").expect(&[Kind::Object, Kind::Null])?.raw(),
        raw: json.raw(),
        kind: ToolKind::Function,
        namespace: None,
    })
}

fn message<'a>(json: Json<'_, 'a>) -> Result<Message<'a>> {
    let role = openai::role(json)?;
    let mut parts = images(json)?;
    if role == Role::Tool {
        parts.insert(0, openai::result(json.get("tool_call_id"), json.get("tool_name"), json.get("content"))?);
        return Ok(Message::new(role, parts));
    }
    parts.extend(openai::content(json.get("content"))?);
    for call in json.get("tool_calls").expect(LIST)?.items() {
        let function = call.require("function", &[Kind::Object])?;
        let arguments = function.get("arguments");
        parts.push(Content::Call(Call {
            id: call.get("id").optional_text()?,
            name: function.require_text("name")?,
            arguments: arguments.text().unwrap_or(arguments.raw().into()),
            is_stored: false,
            namespace: None,
        }));
    }
    let plain_reasoning = json.get("thinking").optional_text()?.into_iter().filter(|text| !text.is_empty()).collect();
    Ok(Message { plain_reasoning, ..Message::new(role, parts) })
}

fn images<'a>(holder: Json<'_, 'a>) -> Result<Vec<Content<'a>>> {
    let image =
        |json: Json<'_, 'a>| Ok(Content::Image(Image::inline(json.optional_text()?.unwrap_or_default(), Detail::Auto)));
    holder.get("images").expect(LIST)?.items().map(image).collect()
}

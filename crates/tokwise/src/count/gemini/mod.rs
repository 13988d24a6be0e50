//! Gemini's framing. Ids, tool settings and response schemas cost nothing.

mod braces;
mod python;
mod shape;
mod signatures;

use super::{Counter, Prompt, ShareKind, Tally, concatenated};
use crate::conversation::{Call, Message, Role, Tool, ToolKind, ToolResult, texts};
use crate::json::{Json, Kind, Style, Text, reread};
use crate::models::{GeminiFraming, Notation};
use crate::request::gemini::field;
use braces::{Braces, Value};
use shape::{Dialect, Shape};

/// In the bare notation, what a number, a boolean, a null or a schema's type counts.
const BARE_WORD: i64 = 1;

pub(super) fn count<'a>(prompt: &Prompt<'_, 'a>, constants: &GeminiFraming, tally: &mut Tally<'a>) {
    let counter = prompt.counter;
    let notation = constants.notation;
    let said = |message: &Message| {
        let role = if message.states_role && !message.parts.is_empty() { constants.role } else { 0 };
        role + texts(&message.parts).map(|text| counter.text(text)).sum::<i64>()
    };
    tally.add(None, ShareKind::System, prompt.conversation.system.as_ref().map_or(0, said));
    let defined = |tool: &Tool| counter.rendered("tool", tool.inputs(), || count_tool(tool, notation, counter));
    for tool in prompt.conversation.tools.iter().filter(|tool| tool.kind == ToolKind::Function) {
        tally.add(None, ShareKind::ToolDefinitions, defined(tool));
    }
    for (index, message) in prompt.messages.iter().enumerate() {
        let kind = if message.role == Role::System { ShareKind::System } else { ShareKind::Messages };
        tally.add(index, kind, said(message));
        if message.has_update() {
            tally.add_update(index, message.added_tools().map(defined).sum());
        }
        for call in message.calls() {
            let tokens = counter.rendered("call", [call.name, call.arguments], || count_call(call, notation, counter));
            tally.add(index, ShareKind::Calls, tokens);
        }
        for each in prompt.results(index) {
            let inputs = each.result.object.map(Text::Plain).into_iter().chain([each.tool]);
            let inputs = inputs.chain(each.result.texts().filter(|_| each.result.object.is_none()));
            let work = || count_result(&each.tool.decode(), each.result, notation, counter);
            tally.add_result(index, each.tool, counter.rendered("result", inputs, work));
        }
    }
    signatures::add(prompt, constants.signatures, tally);
}

fn count_tool(tool: &Tool, notation: Notation, counter: &Counter) -> i64 {
    let name = tool.name.decode();
    let description = tool.description.decode();
    reread(if tool.raw.is_empty() { "null" } else { tool.raw }, |declaration| {
        reread(tool.schema, |schema| {
            let dialect = Dialect::of_own_field(declaration.get("parameters"));
            let converted = Shape::of(schema, dialect);
            counter.has_guessed.set(counter.has_guessed.get() || converted.is_cut);
            let parameters = converted.shape;
            match notation {
                Notation::Python => counter.fresh(&python::stub(&name, &description, &parameters)),
                Notation::Bare => {
                    let shape = if dialect == Dialect::Own { bare_shape(&parameters, counter) } else { 0 };
                    counter.fresh(&name) + counter.fresh(&description) + shape
                }
                Notation::Braces => {
                    let own_response = declaration.get("response");
                    let response = own_response.or(field(declaration, "responseJsonSchema"));
                    let returned = Shape::of(response, Dialect::of_own_field(own_response)).shape;
                    let mut fields = Vec::new();
                    if !description.is_empty() {
                        fields.push(("description".into(), Value::Text(&description)));
                    }
                    if schema.members().next().is_some() {
                        fields.push(("parameters".into(), Value::Shape(&parameters)));
                    }
                    if response.members().next().is_some() {
                        fields.push(("response".into(), Value::Shape(&returned)));
                    }
                    Braces::count(counter, "declaration", &name, Value::Object(fields))
                }
            }
        })
    })
}

fn count_call(call: &Call, notation: Notation, counter: &Counter) -> i64 {
    let name = call.name.decode();
    let arguments = call.arguments.decode();
    reread(if matches!(&*arguments, "" | "null") { "{}" } else { &arguments }, |arguments| match notation {
        Notation::Bare => counter.fresh(&name) + bare_value(arguments, counter),
        Notation::Python => counter.fresh(&python::call(&name, arguments)),
        Notation::Braces => Braces::count(counter, "call", &name, Value::Json(arguments)),
    })
}

fn count_result(name: &str, result: &ToolResult, notation: Notation, counter: &Counter) -> i64 {
    let wrapped =
        || format!(r#"{{"output":{}}}"#, Style::COMPACT.quote(&concatenated(&result.texts().collect::<Vec<_>>())));
    reread(&result.object.map_or_else(|| wrapped().into(), std::borrow::Cow::from), |response| match notation {
        Notation::Bare => counter.fresh(name) + bare_value(response, counter),
        Notation::Python => counter.fresh(&python::result(name, response)),
        Notation::Braces => Braces::count(counter, "response", name, Value::Json(response)),
    })
}

fn bare_value(value: Json, counter: &Counter) -> i64 {
    match value.kind() {
        Kind::Object => {
            value.members().map(|(key, member)| counter.fresh(&key.decode()) + bare_value(member, counter)).sum()
        }
        Kind::Array => value.items().map(|item| bare_value(item, counter)).sum(),
        Kind::String => counter.fresh(&value.word()),
        _ => BARE_WORD,
    }
}

fn bare_shape(shape: &Shape, counter: &Counter) -> i64 {
    let keywords =
        ["description", "format", "required", "default"].into_iter().filter_map(|keyword| shape.keyword(keyword));
    (if shape.kind.is_some() { BARE_WORD } else { 0 })
        + keywords.map(|value| bare_value(value, counter)).sum::<i64>()
        + shape.values.iter().map(|value| counter.fresh(value)).sum::<i64>()
        + shape.properties.iter().map(|(key, property)| counter.fresh(key) + bare_shape(property, counter)).sum::<i64>()
        + shape.items.as_ref().map_or(0, |items| bare_shape(items, counter))
}

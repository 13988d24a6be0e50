//! Gemini's framing. Ids, tool settings and response schemas cost nothing.

mod braces;
mod python;
mod shape;

use super::{Counter, Prompt, ShareKind, Size, Tally, concatenated};
use crate::conversation::{Call, Message, Role, Tool, ToolKind, ToolResult, texts};
use crate::image::decode_base64;
use crate::json::{Json, Kind, Style, Text, reread};
use crate::models::{GeminiFraming, Notation, Signatures};
use crate::request::gemini::field;
use braces::{Braces, Value};
use shape::Shape;

pub(super) fn count<'a>(prompt: &Prompt<'_, 'a>, constants: &GeminiFraming, tally: &mut Tally<'a>) {
    let (counter, notation) = (prompt.counter, constants.notation);
    let said = |message: &Message| {
        let role = constants.role * i64::from(message.states_role && !message.parts.is_empty());
        role + texts(&message.parts).map(|text| counter.text(text)).sum::<i64>()
    };
    tally.add(None, ShareKind::System, prompt.conversation.system.as_ref().map_or(0, said));
    for tool in prompt.conversation.tools.iter().filter(|tool| tool.kind == ToolKind::Function) {
        tally.add(
            None,
            ShareKind::ToolDefinitions,
            counter.rendered("tool", tool.inputs(), || notation.tool(tool, counter)),
        );
    }
    for (index, message) in prompt.messages.iter().enumerate() {
        tally.add(
            index,
            if message.role == Role::System { ShareKind::System } else { ShareKind::Messages },
            said(message),
        );
        for call in message.calls() {
            tally.add(
                index,
                ShareKind::Calls,
                counter.rendered("call", [call.name, call.arguments], || notation.call(call, counter)),
            );
        }
        for each in prompt.results(index) {
            let inputs = each.result.object.map(Text::Plain).into_iter().chain([each.tool]);
            let inputs = inputs.chain(each.result.texts().filter(|_| each.result.object.is_none()));
            tally.add_result(
                index,
                each.tool,
                counter.rendered("result", inputs, || notation.result(&each.tool.decode(), each.result, counter)),
            );
        }
    }
    add_signatures(prompt, constants.signatures, tally);
}

impl Notation {
    fn tool(self, tool: &Tool, counter: &Counter) -> i64 {
        let (name, description) = (tool.name.decode(), tool.description.decode());
        reread(if tool.raw.is_empty() { "null" } else { tool.raw }, |declaration| {
            reread(tool.schema, |schema| {
                let is_json_schema = !declaration.get("parameters").exists();
                let (parameters, is_cut) = Shape::of(schema, is_json_schema);
                counter.has_guessed.set(counter.has_guessed.get() || is_cut);
                match self {
                    Self::Python => counter.fresh(&python::stub(&name, &description, &parameters)),
                    Self::Bare if is_json_schema => counter.fresh(&name) + counter.fresh(&description),
                    Self::Bare => counter.fresh(&name) + counter.fresh(&description) + bare_shape(&parameters, counter),
                    Self::Braces => {
                        let own = declaration.get("response");
                        let response = own.or(field(declaration, "responseJsonSchema"));
                        let returned = Shape::of(response, !own.exists()).0;
                        let fields = [
                            ("description", (!description.is_empty()).then_some(Value::Text(&description))),
                            ("parameters", schema.members().next().map(|_| Value::Shape(&parameters))),
                            ("response", response.members().next().map(|_| Value::Shape(&returned))),
                        ];
                        let fields = fields.into_iter().filter_map(|(key, value)| Some((key.into(), value?)));
                        Braces::count(counter, "declaration", &name, Value::Object(fields.collect()))
                    }
                }
            })
        })
    }

    fn call(self, call: &Call, counter: &Counter) -> i64 {
        let (name, arguments) = (call.name.decode(), call.arguments.decode());
        reread(if matches!(&*arguments, "" | "null") { "{}" } else { &arguments }, |arguments| match self {
            Self::Bare => counter.fresh(&name) + bare_value(arguments, counter),
            Self::Python => counter.fresh(&python::call(&name, arguments)),
            Self::Braces => Braces::count(counter, "call", &name, Value::Json(arguments)),
        })
    }

    fn result(self, name: &str, result: &ToolResult, counter: &Counter) -> i64 {
        let wrapped =
            || format!(r#"{{"output":{}}}"#, Style::COMPACT.quote(&concatenated(&result.texts().collect::<Vec<_>>())));
        reread(&result.object.map_or_else(|| wrapped().into(), std::borrow::Cow::from), |response| match self {
            Self::Bare => counter.fresh(name) + bare_value(response, counter),
            Self::Python => counter.fresh(&python::result(name, response)),
            Self::Braces => Braces::count(counter, "response", name, Value::Json(response)),
        })
    }
}

fn bare_value(value: Json, counter: &Counter) -> i64 {
    match value.kind() {
        Kind::Object => {
            value.members().map(|(key, member)| counter.fresh(&key.decode()) + bare_value(member, counter)).sum()
        }
        Kind::Array => value.items().map(|item| bare_value(item, counter)).sum(),
        Kind::String => counter.fresh(&value.word()),
        _ => 1,
    }
}

fn bare_shape(shape: &Shape, counter: &Counter) -> i64 {
    let keywords = ["description", "format", "required"].into_iter().filter_map(|keyword| shape.keyword(keyword));
    i64::from(shape.kind.is_some())
        + keywords.map(|value| bare_value(value, counter)).sum::<i64>()
        + shape.values.iter().map(|value| counter.fresh(value)).sum::<i64>()
        + shape.properties.iter().map(|(key, property)| counter.fresh(key) + bare_shape(property, counter)).sum::<i64>()
        + shape.items.as_ref().map_or(0, |items| bare_shape(items, counter))
}

/// A signature that is read costs the thoughts of the response that made it.
fn add_signatures(prompt: &Prompt, read: Signatures, tally: &mut Tally) {
    let closes_loop = |message: &Message| message.role != Role::Assistant && message.results().next().is_none();
    let from = match read {
        Signatures::Never => return,
        Signatures::Always => 0,
        _ => prompt.messages.iter().rposition(closes_loop).unwrap_or(0),
    };
    for (index, message) in prompt.messages.iter().enumerate().skip(from) {
        let report = prompt.report_on(index);
        let mut reported = report.and_then(|report| report.reasoning_tokens);
        for chunks in message.reasoning().filter_map(|reasoning| chunk_sizes(&reasoning.cipher.decode())) {
            // A streamed answer seals its thoughts in several chunks, the first of them small.
            let was_streamed = report.map_or(chunks.len() > 1 && chunks[0] <= 128, |report| report.was_streamed);
            if read == Signatures::Streamed && !was_streamed {
                continue;
            }
            let envelope = if chunks.len() == 1 { 84 } else { 42 };
            let guess = chunks.iter().map(|size| size.saturating_sub(envelope)).sum::<usize>() as f64 / 3.56;
            let known = reported.take();
            tally.add_reasoning(
                index,
                known.map_or(Size::Guessed(guess.round() as i64), |tokens| Size::Known(tokens as i64)),
            );
        }
    }
}

/// The sizes of a signature's protobuf fields. `None` for the word that stands in for a lost signature.
fn chunk_sizes(signature: &str) -> Option<Vec<usize>> {
    let unpadded = signature.trim_end_matches('=');
    let bytes =
        decode_base64(&format!("{unpadded}{}", "=".repeat(unpadded.len().next_multiple_of(4) - unpadded.len())))?;
    let (mut rest, mut sizes) = (&bytes[..], Vec::new());
    while let [0x0A | 0x12, tail @ ..] = rest {
        let digits = 1 + tail.iter().take(4).position(|byte| byte & 0x80 == 0)?;
        let size = tail[..digits].iter().rev().fold(0, |size, byte| size << 7 | usize::from(byte & 0x7F));
        sizes.push(size);
        rest = tail.get(digits + size..)?;
    }
    // A signature of another make is still sealed reasoning, unless it is as short as that word.
    if rest.is_empty() && !sizes.is_empty() { Some(sizes) } else { (bytes.len() > 84).then(|| vec![bytes.len()]) }
}

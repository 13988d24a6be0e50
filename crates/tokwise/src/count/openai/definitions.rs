//! The sections before the messages, which define the tools and the response schema.

use super::{Writer, typescript};
use crate::conversation::{Tool, ToolChoice, ToolKind, texts};
use crate::json::{Style, Text, reread};

/// What the header of a forced call takes beside its recipient.
const FORCED_CALL_HEADER: i64 = 4;
/// What introduces the response schema's name in the header of an answer.
const SCHEMA_NAME_PREFIX: i64 = 2;

/// Keywords of a response schema that only steer decoding.
const UNSHOWN: &[&str] = &[
    "additionalProperties",
    "required",
    "$schema",
    "format",
    "default",
    "pattern",
    "multipleOf",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
];

/// The tools that the prompt shows, and all namespaces. One whose tools are deferred is still described.
pub(super) fn declared<'t, 'a>(tools: &'t [Tool<'a>]) -> Vec<&'t Tool<'a>> {
    tools.iter().filter(|tool| tool.is_shown() || tool.kind == ToolKind::Namespace).collect()
}

impl Writer<'_, '_, '_> {
    /// The tools, the tool choice and the response schema.
    pub(super) fn definitions(&self) -> i64 {
        let tools = declared(&self.prompt.conversation.tools);
        let has_tools = !tools.is_empty();
        let has_schema = !self.prompt.conversation.settings.response_format.is_empty();
        if !has_tools && !has_schema {
            return 0;
        }
        let mut tokens = self.sections(&tools);
        if has_tools {
            tokens += if self.is_chat { self.constants.chat_tools } else { self.constants.responses_tools };
            tokens += self.grammars(&tools) + self.forced_call(&tools);
        }
        if has_schema {
            tokens += self.schema_name() + self.schema_framing(has_tools);
        }
        tokens
    }

    /// The words that introduce grammars. The grammars themselves are in the tools' declarations.
    pub(super) fn grammars(&self, tools: &[&Tool]) -> i64 {
        self.constants.grammar * tools.iter().filter(|tool| !typescript::grammar(tool).is_empty()).count() as i64
    }

    /// Where only one tool can be called, the prompt of the older models ends in the header of that call.
    fn forced_call(&self, tools: &[&Tool]) -> i64 {
        if !self.constants.opens_forced_call {
            return 0;
        }
        let name = match self.prompt.conversation.settings.tool_choice {
            ToolChoice::Named(name) => name,
            ToolChoice::Any if !self.is_chat && tools.len() == 1 => tools[0].name,
            ToolChoice::Any | ToolChoice::Auto => return 0,
        };
        FORCED_CALL_HEADER + self.counter.joined(&[" to=functions.".into(), name])
    }

    fn schema_framing(&self, has_tools: bool) -> i64 {
        let framing = if self.is_chat { self.constants.chat_schema } else { self.constants.responses_schema };
        if has_tools { framing.after_tools } else { framing.alone }
    }

    /// Chat names the response schema in the header of each answer.
    pub(super) fn schema_name(&self) -> i64 {
        let format = self.prompt.conversation.settings.response_format;
        if format.is_empty() || !self.is_chat {
            return 0;
        }
        SCHEMA_NAME_PREFIX + reread(format, |json| self.counter.text(json.get("name").text().unwrap_or_default()))
    }

    /// On Chat the sections join the opening system message, or else are a message of their own.
    fn sections(&self, tools: &[&Tool]) -> i64 {
        let format = self.prompt.conversation.settings.response_format;
        if !self.is_chat {
            return self.sections_after(None, tools, format);
        }
        let Some(system) = self.prompt.conversation.system_messages().next() else {
            return self.constants.chat_sections_message + self.sections_after(None, tools, format);
        };
        // The end of the system text may merge with what follows it, so the two are counted as one text.
        let lead = texts(&system.parts).last().unwrap_or_default();
        self.sections_after(Some(lead), tools, format) - self.counter.text(lead)
    }

    /// The tokens of `lead` and the sections together.
    pub(super) fn sections_after(&self, lead: Option<Text>, tools: &[&Tool], format: &str) -> i64 {
        let inputs = tools.iter().flat_map(|tool| tool.inputs()).chain([format.into()]).chain(lead);
        self.counter.rendered(if self.is_chat { "chat tools" } else { "tools" }, inputs, || {
            let sections = [lead.map(|text| text.decode().into_owned()), self.tools_text(tools), schema_text(format)];
            self.counter.fresh(&sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n"))
        })
    }

    fn tools_text(&self, tools: &[&Tool]) -> Option<String> {
        if tools.is_empty() {
            return None;
        }
        let is_loose = |tool: &&Tool| tool.is_shown() && tool.namespace.is_none();
        let (loose, grouped): (Vec<&Tool>, Vec<&Tool>) = tools.iter().copied().partition(is_loose);
        let mut sections = Vec::new();
        if !loose.is_empty() {
            let body = self.declarations(&loose);
            sections.push(if self.constants.has_tool_headings {
                format!("### Tool definitions\n{body}")
            } else {
                typescript_namespace("functions", "", &body)
            });
        }
        for group in grouped.chunk_by(|_, next| next.kind != ToolKind::Namespace) {
            sections.push(self.namespace_text(group[0], &group[1..]));
        }
        Some(format!("# Tools\n\n{}", sections.join("\n\n")))
    }

    /// No recording shows how a namespace of the user's is written, so it is modelled on that of plain functions.
    fn namespace_text(&self, namespace: &Tool, tools: &[&Tool]) -> String {
        self.counter.has_guessed.set(true);
        let name = namespace.name.decode();
        let description = namespace.description.decode();
        let body = self.declarations(tools);
        if self.constants.has_tool_headings {
            format!("## Namespace: {name}\n\n### Description\n{description}\n\n### Tool definitions\n{body}")
        } else {
            typescript_namespace(&name, &description, &body)
        }
    }

    fn declarations(&self, tools: &[&Tool]) -> String {
        let each = tools.iter().map(|tool| typescript::declaration(tool, self.is_chat, self.counter));
        each.collect::<Vec<_>>().join("\n\n")
    }
}

fn typescript_namespace(name: &str, description: &str, body: &str) -> String {
    let comment = typescript::comment(description);
    format!("## {name}\n\n{comment}namespace {name} {{\n\n{body}\n\n}} // namespace {name}")
}

fn schema_text(format: &str) -> Option<String> {
    reread(format, |json| {
        let schema = Style { ascii: true, without: UNSHOWN, ..Style::COMPACT }.write(json.some()?.get("schema"));
        let description = typescript::comment(&json.get("description").word());
        Some(format!("# Response Formats\n\n## {}\n\n{description}{schema}", json.get("name").word()))
    })
}

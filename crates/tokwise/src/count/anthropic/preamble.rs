//! What comes before the turns: tools, system text, schema and the words on thinking, with a blank line between.

use super::{GAP, GAP_TOKENS, Writer};
use crate::conversation::{Tool, ToolChoice, texts};
use crate::count::schema::in_format;
use crate::count::{ShareKind, Tally};
use crate::json::{Style, Text, reread};

/// The line break after a tool's definition.
const TOOL_SEPARATOR: i64 = 1;
/// What stands around the name of the tool that must be called.
const FORCED_NAME_FRAMING: i64 = 2;

impl Writer<'_, '_, '_> {
    pub(super) fn preamble(&self, tally: &mut Tally) {
        let constants = self.constants;
        let has_tools = !self.prompt.conversation.tools.is_empty();
        let mut needs_gap = constants.gap_before_system;
        let mut add_section = |kind: ShareKind, tokens: Option<i64>| {
            if let Some(tokens) = tokens {
                tally.add(None, kind, tokens + if needs_gap { GAP_TOKENS } else { 0 });
                needs_gap = true;
            }
        };
        add_section(ShareKind::ToolDefinitions, has_tools.then(|| self.tools()));
        add_section(ShareKind::System, self.system_text(constants.gap_before_system || has_tools));
        add_section(ShareKind::ToolDefinitions, self.response_schema());
        add_section(ShareKind::System, self.words_on_thinking());

        let task_budget = if self.prompt.conversation.settings.has_task_budget { constants.task_budget } else { 0 };
        tally.add(None, ShareKind::Messages, constants.request + task_budget);
    }

    fn system_text(&self, follows_gap: bool) -> Option<i64> {
        let conversation = self.prompt.conversation;
        let opening = conversation.opening_messages().iter().enumerate().filter(|(index, _)| !self.is_cleared(*index));
        let messages = conversation.system.iter().chain(opening.map(|(_, message)| message));
        let mut system: Vec<Text> = messages.flat_map(|message| texts(&message.parts)).collect();
        if system.iter().all(|text| text.is_empty()) {
            return None;
        }
        if self.constants.breaks_system_blocks {
            system = system.into_iter().flat_map(|block| [Text::Plain("\n"), block]).skip(1).collect();
        }
        if !follows_gap {
            return Some(self.counter.inline(&system));
        }
        // Its leading whitespace fuses with the blank line before it, so the two are counted as one text.
        system.insert(0, GAP);
        Some(self.counter.inline(&system) - GAP_TOKENS)
    }

    fn response_schema(&self) -> Option<i64> {
        let format = self.prompt.conversation.settings.response_format;
        if format.is_empty() {
            return None;
        }
        let schema = self.counter.rendered("schema", [format.into()], || {
            let style = Style { indented: true, ..Style::SPACED };
            self.counter.fresh_inline(&reread(&in_format(format), |schema| style.write(schema)))
        });
        Some(self.constants.schema + schema)
    }

    fn words_on_thinking(&self) -> Option<i64> {
        let conversation = self.prompt.conversation;
        let tokens = match &*reread(conversation.settings.reasoning, |thinking| thinking.get("type").word()) {
            "enabled" => self.constants.thinking_enabled,
            "" if conversation.settings.asks_for_thinking => self.constants.thinking_enabled,
            "adaptive" if conversation.tools.is_empty() => self.constants.thinking_adaptive,
            _ => 0,
        };
        (tokens > 0).then_some(tokens)
    }

    fn tools(&self) -> i64 {
        let conversation = self.prompt.conversation;
        let constants = self.constants;
        let shown = conversation.tools.iter().filter(|tool| tool.is_shown());
        let serial = if conversation.settings.one_call_at_a_time { constants.serial_calls } else { 0 };
        let forced = constants.tools_forced + serial;
        let words = match conversation.settings.tool_choice {
            ToolChoice::Auto => constants.tools_auto,
            ToolChoice::Any => forced,
            ToolChoice::Named(name) => forced + FORCED_NAME_FRAMING + self.counter.inline(&[name]),
        };
        words + shown.map(|tool| self.tool_line(tool)).sum::<i64>()
    }

    pub(super) fn tool_line(&self, tool: &Tool) -> i64 {
        TOOL_SEPARATOR + self.counter.rendered("tool", tool.inputs(), || self.tool(tool))
    }

    /// The schema is whole, with its keys sorted.
    fn tool(&self, tool: &Tool) -> i64 {
        let style = Style { sorted: true, ascii: self.constants.escapes_tools, ..Style::SPACED };
        let mut fields = Vec::new();
        if !tool.description.is_empty() {
            fields.push(format!(r#""description": {}"#, style.quote(&tool.description.decode())));
        }
        if let Some(examples) = reread(tool.raw, |json| Some(style.write(json.get("input_examples").some()?))) {
            fields.push(format!(r#""input_examples": {examples}"#));
        }
        fields.push(format!(r#""name": {}"#, style.quote(&tool.name.decode())));
        let parameters = reread(tool.schema, |schema| schema.some().map_or("{}".into(), |schema| style.write(schema)));
        fields.push(format!(r#""parameters": {parameters}"#));
        self.counter.fresh_inline(&format!("<function>{{{}}}</function>", fields.join(", ")))
    }
}

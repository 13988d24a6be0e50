//! The constants by which each family of models turns a request into a prompt. `count` applies them.
//!
//! A number is in tokens unless it says otherwise. All are fitted to recorded counts, so some are negative: those
//! correct a text that stands in for the vendor's own.

use serde::Deserialize;

use super::TemplateFraming;

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "style", rename_all = "lowercase")]
pub(crate) enum Framing {
    OpenAi(OpenAiFraming),
    Anthropic(AnthropicFraming),
    Gemini(GeminiFraming),
    Template(TemplateFraming),
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct OpenAiFraming {
    /// The opening of the answer.
    pub reply_header: i64,
    /// What an assistant message's channel adds.
    pub channel: i64,
    /// GPT-5's section of tools, in place of a TypeScript namespace.
    pub has_tool_headings: bool,
    /// Where only one tool can be called, the prompt ends in the header of that call.
    pub opens_forced_call: bool,
    /// The words around a custom tool's grammar.
    pub grammar: i64,
    /// What each API adds to the section of tools.
    pub chat_tools: i64,
    pub responses_tools: i64,
    /// What Responses adds to a section of tools that an item brings in once the conversation has begun.
    pub added_tools: i64,
    /// What each API adds to the section of the response schema.
    pub chat_schema: SchemaFraming,
    pub responses_schema: SchemaFraming,
    /// The message that holds those sections on Chat, where no system message does.
    pub chat_sections_message: i64,
    /// The framing of a lone call and its result, in each API.
    pub chat_call: i64,
    pub responses_call: i64,
    /// What a lone call adds on Responses where it carries its id.
    pub stored_call: i64,
    /// The framing of several calls that were made at once and of their results, in each API.
    pub chat_parallel: i64,
    pub responses_parallel: ParallelFraming,
    /// The results of such calls escape all but ASCII, on Chat.
    pub escapes_results: bool,
    /// The output tokens of a lone call, and of several made at once, beside their recipients and arguments.
    pub written_call: i64,
    pub written_parallel: ParallelFraming,
    /// `reasoning_tokens` is rounded down to a multiple of 64.
    pub rounds_reasoning: bool,
    /// Reasoning before the last user message is still read.
    pub keeps_reasoning: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(crate) struct SchemaFraming {
    /// In a request without tools.
    pub alone: i64,
    pub after_tools: i64,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub(crate) struct ParallelFraming {
    /// Once for all the calls.
    pub group: i64,
    pub each_call: i64,
}

impl ParallelFraming {
    pub fn of(self, calls: usize) -> i64 {
        self.group + self.each_call * calls as i64
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct AnthropicFraming {
    pub has_special_tokens: bool,
    /// A request, less the headers of its turns.
    pub request: i64,
    pub header: i64,
    pub gap_before_system: bool,
    /// A line break stands between the blocks of the system prompt.
    pub breaks_system_blocks: bool,
    /// The words around the tools, where the model may choose and where it must call one.
    pub tools_auto: i64,
    pub tools_forced: i64,
    /// What `disable_parallel_tool_use` adds to a forced call.
    pub serial_calls: i64,
    /// Tool definitions escape all but ASCII.
    pub escapes_tools: bool,
    pub space_before_calls: bool,
    /// The words around a response schema, and for each setting.
    pub schema: i64,
    pub task_budget: i64,
    pub thinking_enabled: i64,
    pub thinking_adaptive: i64,
    /// The user turn that the vendor puts before an opening answer.
    pub missing_first_turn: i64,
    /// Thinking before the last user turn is still read.
    pub keeps_thinking: bool,
    pub thinking_tags: i64,
    /// The output tokens that close an answer, without and with calls, and are not read back.
    pub answer_end: i64,
    pub calls_end: i64,
    /// A signature's characters: the envelope, and those for each hundred tokens of thinking.
    pub signature_envelope: i64,
    pub signature_per_100_tokens: i64,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct GeminiFraming {
    pub notation: Notation,
    /// What a content adds by naming its role.
    pub role: i64,
    pub signatures: Signatures,
}

/// How tools, calls and results are written.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Notation {
    /// Only the names, keys and strings count, and 1 for each other value.
    Bare,
    Python,
    Braces,
}

/// Which thought signatures the model reads.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Signatures {
    Never,
    /// Those of the open tool loop whose answer was streamed.
    Streamed,
    OpenLoop,
    Always,
}

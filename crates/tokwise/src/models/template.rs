//! The constants that stand for the chat template of a family such as Qwen or Mistral. `count` applies them.
//!
//! A number is in tokens. It is fitted to recorded counts, so it also holds what a host puts before the prompt.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TemplateFraming {
    /// What every request takes, such as a preamble and the opening of the answer.
    pub request: i64,
    /// What a request to the Responses API takes beyond that.
    pub on_responses: i64,
    /// The system prompt that the template writes where the request has none.
    pub default_system: i64,
    /// The framing of the request's own system prompt, of an answer, and of any other message.
    pub system: i64,
    pub answer: i64,
    pub message: i64,
    /// The words around all tools, and those around each definition.
    pub tools: i64,
    pub each_tool: i64,
    /// The tools are written into the system prompt, so a request with tools has one.
    pub tools_are_system: bool,
    pub tool_spelling: ToolSpelling,
    pub shown_tools: ShownTools,
    /// What an answer adds once if it has any calls.
    pub calls: i64,
    /// The framing of a call, and what each of its arguments adds where the template writes them as tags.
    pub call: i64,
    pub each_argument: i64,
    pub result: i64,
    /// The response schema is in the prompt. Most hosts only steer the decoding by it.
    pub shows_schema: bool,
    /// The words around a schema that is shown.
    pub schema: i64,
    pub reads_reasoning: ReadReasoning,
    /// The family's vocabulary has a token for each digit.
    pub splits_digits: bool,
}

/// How a tool's definition is written.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ToolSpelling {
    /// JSON with a space after each comma and colon.
    Spaced,
    Compact,
    /// Compact JSON, without the keywords that annotate or bound a value.
    Stripped,
    Typescript,
}

/// Which tools are in the prompt, given the request's choice of tool.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ShownTools {
    All,
    /// All, or none where calls are forbidden.
    UnlessForbidden,
    /// Only those that the model may call.
    Callable,
}

/// Which reasoning of earlier answers the model reads again.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ReadReasoning {
    /// That since the user's last message.
    OpenTurn,
    /// All of it in a request with tools, and otherwise that of the open turn.
    AllWithTools,
    All,
}

//! An answer that the server holds, and puts before the items of a request that names it in `previous_response_id`.

use super::Writer;
use crate::conversation::Tool;
use crate::count::Prompt;
use crate::models::OpenAiFraming;

/// What the answer adds to the prompt that it was given for.
pub(in crate::count) fn stored_answer(
    prompt: &Prompt,
    constants: &OpenAiFraming,
    output_tokens: i64,
    reasoning_tokens: i64,
) -> i64 {
    let writer = Writer::new(prompt, constants);
    let kept_output = (output_tokens - writer.dropped_reasoning(reasoning_tokens)).max(0);
    kept_output + writer.unwritten_framing()
}

impl Writer<'_, '_, '_> {
    /// The framing that the answer has in a prompt, less that which its output tokens include.
    fn unwritten_framing(&self) -> i64 {
        let constants = self.constants;
        // Each stored call must be answered, so there are as many as there are results without a call in the body.
        let calls = self.prompt.tool_names.iter().flatten().filter(|name| name.is_empty()).count();
        let framing = match calls {
            0 => constants.reply_header,
            1 => constants.responses_call + constants.stored_call - constants.written_call,
            _ => constants.responses_parallel.of(calls) - constants.written_parallel.of(calls),
        };
        framing + calls as i64 * self.mean_recipient()
    }

    /// A result is headed by the name of its tool. The body does not say which was called, so the mean stands in.
    fn mean_recipient(&self) -> i64 {
        let tools: Vec<&Tool> = self.prompt.conversation.tools.iter().filter(|tool| tool.is_shown()).collect();
        let tokens: i64 = tools.iter().map(|tool| self.recipient(tool.namespace, tool.name)).sum();
        (tokens as f64 / tools.len().max(1) as f64).round() as i64
    }
}

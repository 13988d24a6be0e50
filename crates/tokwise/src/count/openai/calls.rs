//! Tool calls and their results. The framing of a result is counted with its call.

use super::Writer;
use crate::conversation::Call;
use crate::count::{Answered, Tally, concatenated};
use crate::json::{Document, Style, Text};

impl<'a> Writer<'_, '_, 'a> {
    /// The calls of one answer, with the framing of their results. The last is in the message at this index.
    pub(super) fn calls(&self, calls: &[&Call], message: usize) -> i64 {
        if !self.is_chat {
            return self.responses_calls(calls, message);
        }
        if let [only] = calls { self.chat_call(only) } else { self.chat_parallel_calls(calls) }
    }

    fn responses_calls(&self, calls: &[&Call], message: usize) -> i64 {
        let constants = self.constants;
        let framing = match calls {
            [only] if only.is_stored && self.was_written_plainly(only, message) => {
                constants.responses_call + constants.stored_call
            }
            [_] => constants.responses_call,
            _ => constants.responses_parallel.of(calls.len()),
        };
        // The tool is named twice: as the recipient of the call, and as the author of the result.
        let contents =
            calls.iter().map(|call| 2 * self.recipient(call.namespace, call.name) + self.counter.text(call.arguments));
        framing + contents.sum::<i64>()
    }

    /// A stored call keeps the header that the model wrote for it. The model writes none for a call that was forced,
    /// or that it wrapped as if there were several. Only the reported output shows which it was.
    fn was_written_plainly(&self, call: &Call, message: usize) -> bool {
        let output = self.prompt.report_on(message).and_then(|report| report.output_tokens);
        // Reasoning that was rounded away would pass for a part of the call.
        let Some(output) = output.filter(|_| !self.constants.rounds_reasoning) else { return true };
        output as i64 == self.written_call(call)
    }

    /// The output tokens of a lone call.
    pub(super) fn written_call(&self, call: &Call) -> i64 {
        self.constants.written_call + self.recipient(call.namespace, call.name) + self.counter.text(call.arguments)
    }

    fn chat_call(&self, call: &Call) -> i64 {
        let counter = self.counter;
        let recipient = self.recipient(call.namespace, call.name);
        let arguments = counter.rendered("arguments", [call.arguments], || counter.fresh(&compact(call.arguments)));
        // The bare name heads the result.
        self.constants.chat_call + recipient + arguments + counter.text(call.name)
    }

    /// Chat wraps several calls in one call of a tool of its own.
    fn chat_parallel_calls(&self, calls: &[&Call]) -> i64 {
        let tool_use = |call: &&Call| {
            let recipient = Style::COMPACT.quote(&format!("functions.{}", call.name.decode()));
            format!(r#"{{"recipient_name":{recipient},"parameters":{}}}"#, compact(call.arguments))
        };
        let inputs = calls.iter().flat_map(|call| [call.name, call.arguments]);
        let wrapped = self.counter.rendered("parallel", inputs, || {
            let uses: Vec<String> = calls.iter().map(tool_use).collect();
            self.counter.fresh(&format!(r#"{{"tool_uses":[{}]}}"#, uses.join(",")))
        });
        self.constants.chat_parallel + wrapped
    }

    /// A tool's name as a header spells it.
    pub(super) fn recipient(&self, namespace: Option<Text>, name: Text) -> i64 {
        self.counter.joined(&[namespace.unwrap_or("functions".into()), ".".into(), name])
    }

    pub(super) fn add_results(&self, results: &[Answered<'_, 'a>], tally: &mut Tally<'a>) {
        let texts = |each: &Answered<'_, 'a>| each.result.texts().collect::<Vec<_>>();
        if !self.is_chat || results.len() < 2 {
            for each in results {
                tally.add_result(each.message, each.tool, self.counter.joined(&texts(each)));
            }
            return;
        }
        // Chat joins them in one JSON array.
        let style = Style { ascii: self.constants.escapes_results, ..Style::SPACED };
        let inputs = results.iter().flat_map(|each| each.result.texts().chain([Text::default()]));
        let tokens = self.counter.rendered("results", inputs, || {
            let items: Vec<String> = results.iter().map(|each| as_json(&concatenated(&texts(each)), style)).collect();
            self.counter.fresh(&format!("[{}]", items.join(", ")))
        });
        tally.add_results(results, tokens);
    }
}

fn compact(arguments: Text) -> String {
    as_json(&arguments.decode(), Style::COMPACT)
}

/// A text that is JSON is written again in this style. Any other becomes a string.
fn as_json(text: &str, style: Style) -> String {
    Document::of(text).map_or_else(|_| style.quote(text), |document| style.write(document.root()))
}

//! The results of one answer's calls.

use super::Writer;
use crate::conversation::{Content, ToolResult};
use crate::count::Answered;
use crate::json::Text;

/// What the model reads in place of an empty result.
const NO_OUTPUT: &str = "<system>Tool ran without output or errors</system>";
/// What stands around the results beside their turn's header, where the outer tags are special tokens.
const SPECIAL_RESULTS_FRAMING: i64 = 3;
/// The blank lines before and after the outer tags, where those are text.
const RESULTS_GAPS: i64 = 2;

impl Writer<'_, '_, '_> {
    pub(super) fn results(&self, results: &[Answered]) -> i64 {
        let mut pieces = between_outer_tags(results);
        if self.constants.has_special_tokens {
            return self.constants.header + SPECIAL_RESULTS_FRAMING + self.counter.inline(&pieces);
        }
        pieces.insert(0, "<function_results>".into());
        pieces.push("</function_results>".into());
        RESULTS_GAPS + self.counter.inline(&pieces)
    }
}

/// A lone plain result is bare; several are each wrapped and named.
fn between_outer_tags<'a>(results: &[Answered<'_, 'a>]) -> Vec<Text<'a>> {
    let mut pieces: Vec<Text> = vec!["\n".into()];
    if let [only] = results {
        if !only.result.is_error && images(only.result) == 0 {
            return output_texts(only.result);
        }
        pieces.extend(tagged_output(only.result));
        return pieces;
    }
    for each in results {
        pieces.extend(["<result>\n<name>".into(), each.tool, "</name>\n".into()]);
        pieces.extend(tagged_output(each.result));
        pieces.push("</result>\n".into());
    }
    pieces
}

fn images(result: &ToolResult) -> usize {
    result.content.iter().filter(|part| matches!(part, Content::Image(_))).count()
}

fn output_texts<'a>(result: &ToolResult<'a>) -> Vec<Text<'a>> {
    let texts: Vec<Text> = result.texts().filter(|text| !text.is_empty()).collect();
    if texts.is_empty() && images(result) == 0 { vec![NO_OUTPUT.into()] } else { texts }
}

/// A result's texts between their tags, and a line for each image.
fn tagged_output<'a>(result: &ToolResult<'a>) -> Vec<Text<'a>> {
    let mut pieces = output_texts(result);
    if !pieces.is_empty() {
        pieces.insert(0, if result.is_error { "<error>" } else { "<output>" }.into());
        pieces.push(if result.is_error { "</error>\n" } else { "</output>\n" }.into());
    }
    pieces.extend(std::iter::repeat_n(Text::Plain("<output_image></output_image>\n"), images(result)));
    pieces
}

//! What a conversation asks of the prompt cache, in as much detail as its price needs.

use crate::conversation::{Content, Conversation};

/// An image takes about as many tokens as a text of this many bytes.
const LENGTH_OF_IMAGE: usize = 4_000;

/// Its default is that of a conversation which an app built: it shows no marks, though its request may have some.
#[derive(Clone, Debug, Default)]
pub(crate) struct CacheUse {
    /// Anthropic's marks, in order.
    pub marks: Vec<Marked>,
    /// OpenAI's, likewise, with the one that it sets at the end by itself.
    pub breakpoints: Vec<Marked>,
    /// It is a whole request, and so has no marks but these.
    pub is_complete: bool,
    /// A hash of the options that keep entries apart; 0 where all are at their defaults.
    pub settings: u64,
}

/// A request to cache the preamble and the first messages.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Marked {
    pub messages: usize,
    /// Where it covers only the start of the last of them, or of the preamble, the last part that it covers.
    pub last_part: Option<usize>,
    pub is_long: bool,
}

impl Marked {
    /// The messages of a mark that moves with the end of the request.
    pub const ALL: usize = usize::MAX;

    pub fn at_end(is_long: bool) -> Self {
        Self { messages: Self::ALL, last_part: None, is_long }
    }

    /// The share of its last message, or of the preamble, that it covers. It goes by the lengths of the parts.
    pub fn share_of_last(self, conversation: &Conversation) -> f64 {
        let Some(last_part) = self.last_part else { return 1.0 };
        let lengths: Vec<usize> = match self.messages.checked_sub(1) {
            Some(last) => conversation.messages[last].parts.iter().map(length).collect(),
            None => {
                let tools = conversation.tools.iter().map(|tool| if tool.is_shown() { tool.raw.len() } else { 0 });
                tools.chain(conversation.system.iter().flat_map(|system| &system.parts).map(length)).collect()
            }
        };
        lengths.iter().take(last_part + 1).sum::<usize>() as f64 / lengths.iter().sum::<usize>().max(1) as f64
    }
}

fn length(part: &Content) -> usize {
    match part {
        Content::Text(text) => text.spelling().len(),
        Content::Image(_) => LENGTH_OF_IMAGE,
        Content::Call(call) => call.arguments.spelling().len(),
        Content::Result(result) => result.content.iter().map(length).sum(),
        Content::Reasoning(_) | Content::Update(_) | Content::Opaque(..) => 0,
    }
}

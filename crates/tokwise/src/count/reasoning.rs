//! Reasoning that a client sends back in a gateway's own fields, for which no vendor's framing has a rule.

use super::{Prompt, Size, Tally};
use crate::conversation::Message;

/// The index of the user's last message. Models read the reasoning since then, in order to go on with their calls.
pub(super) fn open_turn(messages: &[Message]) -> usize {
    messages.iter().rposition(Message::is_user_turn).unwrap_or(0)
}

/// Counts the plain reasoning of the open turn. Whether the model reads the earlier is not known, so that is named.
pub(super) fn add_plain(prompt: &Prompt, tally: &mut Tally) {
    let open_turn = open_turn(prompt.messages);
    for (index, message) in prompt.messages.iter().enumerate() {
        // The vendor's framing has counted reasoning that comes with its cipher.
        if message.plain_reasoning.is_empty() || message.reasoning().any(|block| !block.cipher.is_empty()) {
            continue;
        }
        if index < open_turn {
            tally.uncounted_reasoning.push(index);
        } else {
            let tokens = message.plain_reasoning.iter().map(|text| prompt.counter.text(*text)).sum();
            tally.add_reasoning(index, Size::Guessed(tokens));
        }
    }
}

/// Names the reasoning that a gateway has sealed, since its size follows no one vendor's rule.
pub(super) fn name_sealed(prompt: &Prompt, tally: &mut Tally) {
    let sealed = prompt.messages.iter().enumerate().filter(|(_, message)| message.has_sealed_details);
    tally.uncounted_reasoning.extend(sealed.map(|(index, _)| index));
}

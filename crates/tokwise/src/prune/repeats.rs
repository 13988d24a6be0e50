//! Finds the calls with which an agent asks again for a result that was cleared.

use std::collections::HashSet;

use super::{Item, Kind};
use crate::conversation::Content;
use crate::json::Text;

/// The calls from item `since` on that repeat the call of a `cleared` result, and their results. Both lists are in order.
pub(super) fn repeated_calls(items: &[Item], cleared: &[usize], since: usize) -> Vec<usize> {
    if cleared.is_empty() || !items.iter().skip(since).any(|item| item.kind == Kind::Call) {
        return Vec::new();
    }
    let mut unanswered = Vec::new();
    let mut lost = HashSet::new();
    let mut repeats = Vec::new();
    for (index, item) in items.iter().enumerate() {
        match item.part() {
            Some(Content::Call(call)) => unanswered.push((index, call)),
            Some(Content::Result(result)) => {
                // Without ids, results answer calls in order.
                let id = result.id.map(Text::decode);
                let answered = unanswered.iter().position(|(_, call)| call.id.map(Text::decode) == id);
                let Some((call_index, call)) = answered.map(|at| unanswered.remove(at)) else { continue };
                if call_index >= since && lost.contains(&call.intent()) {
                    repeats.extend([call_index, index]);
                } else if cleared.binary_search(&index).is_ok() {
                    lost.insert(call.intent());
                }
            }
            _ if item.kind == Kind::UserTurn => unanswered.clear(),
            _ => {}
        }
    }
    repeats.sort_unstable();
    repeats
}

//! The threshold rule, which also says what `auto` may choose from.
//!
//! Sum the results from the newest back. The one that takes the sum above the protected amount, and all older
//! ones, are cleared if together they hold the minimum. A result goes whole: the model would take half a file
//! for all of it.

use super::item::Sizes;
use super::{Kind, Options, Reason};

/// The results that may be cleared now, oldest first, or why there are none.
pub(super) fn candidates(sizes: &Sizes, already: &[bool], options: &Options) -> Result<Vec<usize>, Reason> {
    let kinds = || sizes.items.iter().map(|item| item.kind);
    if !kinds().any(Kind::is_result) {
        return Err(Reason::NoResults);
    }
    let turns = kinds().filter(|&kind| kind == Kind::UserTurn).count();
    if turns < options.min_turns {
        return Err(Reason::TooFewTurns { turns });
    }
    let read_until = kinds().rposition(|kind| matches!(kind, Kind::Answer | Kind::Call)).unwrap_or(0);

    let (mut newer, mut gathered, mut found) = (0, 0, Vec::new());
    for (index, kind) in kinds().enumerate().rev().filter(|(_, kind)| kind.is_result()) {
        // Each sum stops counting once it has reached its limit.
        if newer <= options.protect {
            newer += if already[index] { sizes.placeholder() } else { sizes.tokens(index) };
        }
        if newer <= options.protect || index > read_until || kind == Kind::KeptResult || already[index] {
            continue;
        }
        if gathered < options.minimum {
            gathered += sizes.tokens(index);
        }
        if sizes.shrinks(index) {
            found.push(index);
        }
    }
    found.reverse();
    match found.is_empty() {
        true => Err(Reason::NothingToClear),
        false if gathered < options.minimum => Err(Reason::BelowMinimum { tokens: gathered }),
        false => Ok(found),
    }
}

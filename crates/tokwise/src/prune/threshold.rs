//! The threshold rule, which also says what `auto` may choose from.
//!
//! Sum the results from the newest back. The one that takes the sum above the protected amount, and all older
//! ones, are cleared if together they hold the minimum. A result goes whole: the model would take half a file
//! for all of it.

use super::item::Sizes;
use super::trail::Layout;
use super::{Kind, Options, Reason};

/// The results that may be cleared now, oldest first, or why there are none.
pub(super) fn candidates(
    sizes: &Sizes,
    layout: &Layout,
    already: &[bool],
    options: &Options,
) -> Result<Vec<usize>, Reason> {
    if layout.results.is_empty() {
        return Err(Reason::NoResults);
    }
    if layout.user_turns < options.min_turns {
        return Err(Reason::TooFewTurns { turns: layout.user_turns });
    }
    let (mut newer, mut gathered, mut found) = (0, 0, Vec::new());
    for &index in layout.results.iter().rev() {
        // Each sum stops counting once it has reached its limit.
        if newer <= options.protect {
            newer += if already[index] { sizes.placeholder() } else { sizes.tokens(index) };
        }
        if newer <= options.protect
            || already[index]
            || index > layout.read_until
            || sizes.items[index].kind == Kind::KeptResult
        {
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

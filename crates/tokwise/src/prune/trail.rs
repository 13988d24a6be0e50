//! What planning works out for each item. It grows with the list, so a longer list costs only its new items.

use super::item::{Identity, Sizes};
use super::{Item, Kind};
use crate::json::{Text, chain};

/// Stands for the placeholder in the hash of a prompt.
const CLEARED: u64 = u64::MAX;

/// What can be told from the kinds alone.
#[derive(Default)]
pub(super) struct Layout {
    pub results: Vec<usize>,
    pub user_turns: usize,
    /// The last item of the model. It has not read the results after that.
    pub read_until: usize,
    /// Each item's place in a cache's lookback, where a run of calls or of results is one position.
    pub positions: Vec<usize>,
}

impl Layout {
    pub fn extend(&mut self, items: &[Item]) {
        for (index, item) in items.iter().enumerate().skip(self.positions.len()) {
            let previous = index.checked_sub(1).map_or(Kind::Preamble, |before| items[before].kind);
            let continues_run =
                (item.kind, previous) == (Kind::Call, Kind::Call) || (item.kind.is_result() && previous.is_result());
            self.positions.push(self.positions.last().unwrap_or(&0) + usize::from(!continues_run));
            match item.kind {
                Kind::Result | Kind::KeptResult => self.results.push(index),
                Kind::UserTurn => self.user_turns += 1,
                Kind::Answer | Kind::Call => self.read_until = index,
                Kind::Preamble | Kind::Other => {}
            }
        }
    }
}

/// Hashes, which only a policy with a memory needs. The pairs are as sent, then untouched.
#[derive(Default)]
pub(super) struct Hashes {
    identities: Vec<Identity>,
    place: u64,
    /// Of each item and its place. Other results' payloads are left out, since the caller may clear them.
    pub keys: Vec<u64>,
    /// Of the prompt up to each item's end.
    pub prefixes: [Vec<u64>; 2],
}

impl Hashes {
    pub fn extend_keys(&mut self, items: &[Item]) {
        for item in &items[self.keys.len()..] {
            let identity = item.identity();
            self.place = if item.kind == Kind::Preamble { self.place } else { chain(self.place, identity.slot) };
            self.keys.push(chain(self.place, identity.payload));
            self.identities.push(identity);
        }
    }

    pub fn extend_prefixes(&mut self, model: &str, is_cleared: &[bool]) {
        for (prefixes, is_edited) in self.prefixes.iter_mut().zip([true, false]) {
            let mut hash = prefixes.last().copied().unwrap_or_else(|| Text::Plain(model).fingerprint());
            for (identity, &is_cleared) in self.identities.iter().zip(is_cleared).skip(prefixes.len()) {
                hash =
                    chain(hash, chain(identity.slot, if is_cleared && is_edited { CLEARED } else { identity.payload }));
                prefixes.push(hash);
            }
        }
    }
}

/// The tokens up to each item's end, as sent and untouched. Filling it counts every item.
#[derive(Default)]
pub(super) struct Ends(pub [Vec<u64>; 2]);

impl Ends {
    pub fn extend(&mut self, sizes: &Sizes, is_cleared: &[bool]) {
        for (ends, is_edited) in self.0.iter_mut().zip([true, false]) {
            let mut end = ends.last().copied().unwrap_or(0);
            for (index, &is_cleared) in is_cleared.iter().enumerate().skip(ends.len()) {
                end += sizes.tokens(index) - if is_cleared && is_edited { sizes.gain(index) } else { 0 };
                ends.push(end);
            }
        }
    }
}

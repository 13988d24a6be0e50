//! Turns a BPE vocabulary into the tables that the counter reads. The build script uses it too.
//!
//! A token is always made from the same two parts, whatever surrounds it, so one rule a token is enough.

mod characters;
mod perfect_hash;

use rustc_hash::FxHashMap;

use crate::layout::{FREE_BITS, INERT, NO_MERGE, Pair};

static BYTES: [[u8; 1]; 256] = {
    let mut bytes = [[0]; 256];
    let mut byte = 0;
    while byte < 256 {
        bytes[byte] = [byte as u8];
        byte += 1;
    }
    bytes
};

pub struct Vocabulary<'a> {
    /// By id: the 256 bytes, then the tokens that merges make, in order of rank, and then the others.
    pub tokens: Vec<&'a [u8]>,
    /// By id, the two parts that a token is merged from.
    pub parts: Vec<Option<Pair>>,
}

/// The last of the merges that make a token.
struct LastMerge {
    rank: u32,
    /// The length of its left part.
    left: usize,
}

impl<'a> Vocabulary<'a> {
    /// `starts` gives where a token's first symbols begin. `rank_of` takes two neighbours, as their bytes together and
    /// the length of the left one. `None` if there are too many tokens.
    pub fn new(
        tokens: impl Iterator<Item = &'a [u8]>,
        starts: impl Fn(&[u8]) -> Vec<usize>,
        rank_of: impl Fn(&[u8], usize) -> Option<u32>,
    ) -> Option<Self> {
        let longer = tokens.filter(|token| token.len() > 1);
        let mut longer: Vec<_> = longer.map(|token| (token, last_merge(token, starts(token), &rank_of))).collect();
        longer.sort_by_key(|(_, merge)| merge.as_ref().map_or(u32::MAX, |merge| merge.rank));

        let tokens: Vec<&[u8]> =
            BYTES.iter().map(|byte| &byte[..]).chain(longer.iter().map(|(token, _)| *token)).collect();
        if tokens.len() >= INERT as usize {
            return None;
        }
        let ids: FxHashMap<&[u8], u32> = tokens.iter().copied().zip(0..).collect();
        let parts = longer.iter().map(|(token, merge)| {
            let (left, right) = token.split_at(merge.as_ref()?.left);
            Some(Pair { left: *ids.get(left)?, right: *ids.get(right)? })
        });
        Some(Self { parts: BYTES.iter().map(|_| None).chain(parts).collect(), tokens })
    }

    /// The same for a vocabulary whose tokens start from single bytes.
    pub fn of_bytes(
        tokens: impl Iterator<Item = &'a [u8]>,
        rank_of: impl Fn(&[u8], usize) -> Option<u32>,
    ) -> Option<Self> {
        Self::new(tokens, |token| (0..token.len()).collect(), rank_of)
    }

    /// Each token that a merge makes, by its id, with its parts.
    fn merges(&self) -> impl Iterator<Item = (u32, Pair)> {
        self.parts.iter().zip(0..).filter_map(|(parts, id)| Some((id, (*parts)?)))
    }

    /// The tables of `bpe::Rules`. `None` if no hash function was found for them.
    pub fn rules(&self) -> Option<Vec<u8>> {
        let mut tables = perfect_hash::tables(&self.merges().collect::<Vec<_>>())?;
        let mut ascii_pairs = vec![NO_MERGE; 128 * 128];
        for (id, parts) in self.merges().filter(|(_, parts)| parts.left < 128 && parts.right < 128) {
            ascii_pairs[(parts.left << 7 | parts.right) as usize] = id << FREE_BITS;
        }
        tables.extend(ascii_pairs.into_iter().flat_map(u32::to_le_bytes));
        Some(tables)
    }

    /// The tables of a `ByteLevel` tokenizer.
    pub fn byte_level_tables(&self) -> Option<Vec<u8>> {
        Some([self.rules()?, characters::tables(self)].concat())
    }
}

/// Merges a token's symbols, which begin at `starts`. `None` if they do not become one.
fn last_merge(
    token: &[u8],
    mut starts: Vec<usize>,
    rank_of: impl Fn(&[u8], usize) -> Option<u32>,
) -> Option<LastMerge> {
    starts.push(token.len());
    let rank_at = |starts: &[usize], symbol: usize| {
        let &[start, middle, end] = starts[symbol..].first_chunk()?;
        rank_of(&token[start..end], middle - start)
    };
    let mut ranks: Vec<Option<u32>> = (0..starts.len() - 1).map(|symbol| rank_at(&starts, symbol)).collect();
    loop {
        let (rank, symbol) = ranks.iter().zip(0..).filter_map(|(rank, symbol)| Some(((*rank)?, symbol))).min()?;
        if ranks.len() == 2 {
            return Some(LastMerge { rank, left: starts[1] });
        }
        starts.remove(symbol + 1);
        ranks.remove(symbol + 1);
        ranks[symbol] = rank_at(&starts, symbol);
        if let Some(before) = symbol.checked_sub(1) {
            ranks[before] = rank_at(&starts, before);
        }
    }
}

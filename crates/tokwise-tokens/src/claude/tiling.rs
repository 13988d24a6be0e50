//! The fewest pieces that cover a marked text: a shortest path, where any single byte is a piece too.

use super::{Claude, marking};
use crate::encoding::Edges;
use crate::layout::LONGEST_CLAUDE_PIECE;

/// The path only ever looks one piece ahead, so its costs fit in a ring.
const RING: usize = (LONGEST_CLAUDE_PIECE + 1).next_power_of_two();

#[derive(Default)]
pub(crate) struct Tiler {
    marked: Vec<u8>,
    costs: Vec<u64>,
    lengths: Vec<usize>,
}

impl Tiler {
    pub(super) fn count(&mut self, claude: &Claude, text: &str, edges: Edges) -> u64 {
        let line_feeds = marking::mark(claude, text, edges, &mut self.marked);
        let mut tokens = self.fewest_pieces(claude);
        if line_feeds > 0 {
            // The frame goes on with two line feeds, and has paid for the token that holds them.
            self.marked.truncate(1);
            self.marked.resize(1 + line_feeds + 2, b'\n');
            tokens += self.fewest_pieces(claude) - 1;
        }
        self.marked.clear();
        self.marked.shrink_to(1 << 16);
        tokens
    }

    fn fewest_pieces(&mut self, claude: &Claude) -> u64 {
        let Self { marked, costs, lengths } = self;
        let (text, trie) = (&marked[1..], yada::DoubleArray::new(claude.trie));
        costs.clear();
        costs.resize(RING.min(text.len() + 1), u64::MAX);
        costs[0] = 0;
        let mut run_end = 0;
        for start in 0..text.len() {
            // Deep in a run of one byte, the same pieces match at every position.
            if start + LONGEST_CLAUDE_PIECE >= run_end {
                lengths.clear();
                lengths.extend(trie.common_prefix_search(&text[start..]).map(|(_, length)| length));
                if lengths.last() == Some(&text.len()) {
                    return 1;
                }
                if start >= run_end {
                    run_end = start + text[start..].iter().take_while(|&&byte| byte == text[start]).count();
                }
            }
            let cost = std::mem::replace(&mut costs[start % RING], u64::MAX) + 1;
            for length in lengths.iter().chain(&[1]) {
                let best = &mut costs[(start + length) % RING];
                *best = cost.min(*best);
            }
        }
        costs[text.len() % RING]
    }
}

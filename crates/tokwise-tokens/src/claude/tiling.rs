//! The fewest pieces that cover a marked text: a shortest path, where any single byte is a piece too.

use yada::DoubleArray;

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
        let text = &marked[1..];
        let trie = DoubleArray::new(claude.trie);
        if text.len() < u64::BITS as usize {
            return fewest_in_short(&trie, text);
        }
        costs.clear();
        costs.resize(RING.min(text.len() + 1), u64::MAX);
        costs[0] = 0;
        let mut run_end = 0;
        for start in 0..text.len() {
            // Deep in a run of one byte, the same pieces match at every position.
            if start + LONGEST_CLAUDE_PIECE >= run_end {
                lengths.clear();
                lengths.extend(trie.common_prefix_search(&text[start..]).map(|(_, length)| length));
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

/// Searches breadth first, with a bit for each position. The furthest positions go first, since they mostly reach the end.
fn fewest_in_short(trie: &DoubleArray<&[u8]>, text: &[u8]) -> u64 {
    let end = 1u64 << text.len();
    let (mut reached, mut explored, mut pieces) = (1u64, 0, 0);
    while reached & end == 0 {
        pieces += 1;
        let mut starts = reached & !explored;
        explored = reached;
        reached |= starts << 1;
        while starts != 0 && reached & end == 0 {
            let start = starts.ilog2() as usize;
            starts ^= 1 << start;
            for (_, length) in trie.common_prefix_search(&text[start..]) {
                reached |= 1 << (start + length);
            }
        }
    }
    pieces
}

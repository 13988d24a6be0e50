//! Whether the provider's server has cleared what we steered it to.

use super::{Comparison, Hit, sizes};
use crate::Usage;

/// The server's count of what it cleared is taken for that of our results if it is off by at most this share.
const NEAR_SHARE: f64 = 0.25;

impl Comparison {
    /// Corrects a forecast whose clearings were left to the server. Returns whether they were made as we asked.
    /// If not, the forecast then has none, and expects `warm_entry` to be read.
    pub fn confirm_steering(&mut self, usage: &Usage, warm_entry: Option<Hit>) -> bool {
        let expected: u64 = self.blocks.iter().map(|block| block.tokens - block.sent_tokens()).sum();
        let reported = usage.provider_cleared_tokens.unwrap_or(0);
        let is_near = reported.abs_diff(expected) as f64 <= NEAR_SHARE * expected as f64;
        // Nobody has stated whether a report repeats earlier clearings. Where it names less, the prompt's size decides.
        let size = usage.prompt_tokens.unwrap_or(usage.input_tokens);
        let has_shrunk = reported < expected && size < self.prompts.sent.total() + expected / 2;
        if is_near {
            sizes::settle_cleared(&mut self.blocks, reported);
        } else if !has_shrunk {
            self.blocks.iter_mut().for_each(|block| block.cleared_tokens = None);
            self.hits.sent = warm_entry;
        }
        self.rebuild_from(0);
        is_near || has_shrunk
    }
}

//! Merges sixteen pieces in step. Each piece runs down one lane of a block of rows, a symbol a row.
//!
//! A round makes one merge in every lane, and moves up the symbols below it. Every lane takes the same steps with no
//! branch, so the compiler turns each into a few vector instructions, for whichever processor it compiles.

use std::hint::{black_box, select_unpredictable as select};

use super::Rules;
use crate::cpu::prefetch;
use crate::layout::{FREE_BITS, INERT, NO_MERGE, Pair};

pub(super) const LANES: usize = 16;
/// A row's number goes in the free bits of its merge.
pub(super) const MOST_ROWS: usize = 1 << FREE_BITS;
/// Where a lane that has ended makes its merge.
const BELOW_ALL: u32 = 2 * MOST_ROWS as u32;

type Lanes = [u32; LANES];

/// One step in every lane.
#[inline(always)]
fn each(lanes: &mut Lanes, step: impl Fn(usize, u32) -> u32) {
    let mut stepped = [0; LANES];
    for lane in 0..LANES {
        stepped[lane] = step(lane, lanes[lane]);
    }
    *lanes = stepped;
}

/// Makes the compiler store these values, and forget what it knew of them. It reliably finds the vectors in sixteen
/// stores side by side. If it could see past them, it would mix steps or rows, and take some lanes one at a time.
#[inline(always)]
fn settle<T>(values: &mut T) {
    black_box(values);
}

#[inline(always)]
fn lanes(value: impl Fn(usize) -> u32) -> Lanes {
    let mut lanes = [0; LANES];
    each(&mut lanes, |lane, _| value(lane));
    lanes
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Row {
    ids: Lanes,
    /// Of each symbol with the one below it.
    merges: Lanes,
}

const EMPTY_ROW: Row = Row { ids: [INERT; LANES], merges: [NO_MERGE; LANES] };

/// A pair in each lane, whose slot is on its way from memory.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Lookups {
    left: Lanes,
    right: Lanes,
    slots: Lanes,
}

impl Lookups {
    #[inline(always)]
    fn start(&mut self, rules: &Rules) {
        let Self { left, right, slots } = self;
        let hash = |lane: usize| rules.hash(Pair { left: left[lane], right: right[lane] });
        // An inert symbol merges with nothing, so its pairs can read any bucket, and best one that is at hand.
        each(slots, |lane, _| select(left[lane].max(right[lane]) == INERT, 0, hash(lane).bucket));
        each(slots, |_, index| rules.bucket(index));
        each(slots, |lane, bucket| Rules::slot_of(hash(lane), bucket));
        settle(slots);
        for &slot in slots.iter() {
            prefetch(rules.slot(slot));
        }
    }

    #[inline(always)]
    fn merges(&self, rules: &Rules) -> Lanes {
        let mut entries = [0; LANES];
        for (entry, &slot) in entries.iter_mut().zip(&self.slots) {
            *entry = u64::from_le_bytes(*rules.slot(slot));
        }
        let mut merges = lanes(|lane| Pair { left: self.left[lane], right: self.right[lane] }.merge_in(entries[lane]));
        settle(&mut merges);
        merges
    }
}

#[derive(Default)]
pub(super) struct Block {
    rows: Vec<Row>,
    /// The row of each lane's last merge, and the pairs of its token with the symbols above and below.
    merged_at: Lanes,
    above: Lookups,
    below: Lookups,
    /// How many symbols each lane has left.
    pub symbols: Lanes,
}

impl Block {
    /// Starts on pieces of ASCII, each given by its length and its bytes.
    #[inline(always)]
    pub fn open_ascii(&mut self, rules: &Rules, lengths: Lanes, bytes: [[u32; 4]; LANES]) {
        self.open(lengths);
        for (rows, word) in self.rows.chunks_mut(4).zip(0..4) {
            let words = lanes(|lane| bytes[lane][word]);
            for (row, byte) in rows.iter_mut().zip(0..4) {
                let is_inside = |lane: usize| 4 * word as u32 + byte < lengths[lane];
                each(&mut row.ids, |lane, _| select(is_inside(lane), words[lane] >> (8 * byte) & 0xFF, INERT));
            }
        }
        for number in 1..self.rows.len() {
            let [row, under] = self.rows[number - 1..].first_chunk_mut().expect("both are there");
            each(&mut row.merges, |lane, _| Rules::ascii_index(Pair { left: row.ids[lane], right: under.ids[lane] }));
            settle(row);
            each(&mut row.merges, |_, index| rules.ascii_merge(index));
            settle(row);
            each(&mut row.merges, |lane, merge| select(under.ids[lane] == INERT, NO_MERGE, merge));
        }
    }

    /// Starts on pieces that are given by their symbols.
    #[inline(always)]
    pub fn open_spelled(&mut self, rules: &Rules, pieces: [&[u32]; LANES], opening: &mut Opening) {
        self.open(lanes(|lane| pieces[lane].len() as u32));
        for (lane, symbols) in pieces.into_iter().enumerate() {
            for (row, &id) in self.rows.iter_mut().zip(symbols) {
                row.ids[lane] = id;
            }
        }
        opening.pairs.clear();
        for pair in self.rows.windows(2) {
            opening.pairs.push_mut(Lookups { left: pair[0].ids, right: pair[1].ids, slots: [0; LANES] }).start(rules);
        }
        for (row, lookups) in self.rows.iter_mut().zip(&opening.pairs) {
            row.merges = lookups.merges(rules);
        }
    }

    #[inline(always)]
    fn open(&mut self, lengths: Lanes) {
        self.rows.clear();
        self.rows.resize(lengths.into_iter().fold(1, u32::max) as usize, EMPTY_ROW);
        self.symbols = lengths;
        self.merged_at = [BELOW_ALL; LANES];
    }

    /// Makes the next merge in every lane. Returns whether any lane had one.
    #[inline(always)]
    pub fn merge_once(&mut self, rules: &Rules) -> bool {
        let least = self.least_merges(rules);
        let is_live = |lane: usize| least[lane] < INERT << FREE_BITS;
        if least.into_iter().fold(NO_MERGE, u32::min) >= INERT << FREE_BITS {
            return false;
        }
        let Self { rows, merged_at: at, above, below, symbols } = self;
        each(at, |lane, _| select(is_live(lane), least[lane] % MOST_ROWS as u32, BELOW_ALL));
        each(symbols, |lane, symbols| symbols - u32::from(is_live(lane)));
        let token = lanes(|lane| (least[lane] >> FREE_BITS).min(INERT));
        above.left = EMPTY_ROW.ids;
        above.right = token;
        below.left = token;
        below.right = EMPTY_ROW.ids;

        // Each row from the merge on takes over from the row under it.
        settle(above);
        settle(below);
        for index in 1..rows.len() {
            let [row, under] = rows[index - 1..].first_chunk_mut().expect("both are there");
            // If the compiler knew the number, it would compare it in 64 bits, with half as many lanes to a vector.
            let number = black_box(index as u32 - 1);
            each(&mut above.left, |lane, id| select(number + 1 == at[lane], row.ids[lane], id));
            each(&mut below.right, |lane, id| select(number.wrapping_sub(1) == at[lane], under.ids[lane], id));
            let moved = |lane: usize| select(number == at[lane], token[lane], under.ids[lane]);
            each(&mut row.ids, |lane, id| select(number < at[lane], id, moved(lane)));
            each(&mut row.merges, |lane, merge| select(number < at[lane], merge, under.merges[lane]));
        }
        rows.pop();
        above.start(rules);
        below.start(rules);
        true
    }

    /// Enters the two pairs that the last merge made, and finds each lane's first merge, with its row.
    #[inline(always)]
    fn least_merges(&mut self, rules: &Rules) -> Lanes {
        let above = self.above.merges(rules);
        let below = self.below.merges(rules);
        let at = &self.merged_at;
        let mut least = [NO_MERGE; LANES];
        for (row, number) in self.rows.iter_mut().zip(0..) {
            each(&mut row.merges, |lane, merge| {
                select(number == at[lane], below[lane], select(number + 1 == at[lane], above[lane], merge))
            });
            each(&mut least, |lane, least| least.min(row.merges[lane] | number));
            // This keeps the compiler from putting its vectors across the rows.
            settle(&mut ());
        }
        least
    }
}

/// Room for the first pairs of a block.
#[derive(Default)]
pub(super) struct Opening {
    pairs: Vec<Lookups>,
}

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

/// Makes the compiler forget what the rows held.
#[inline(always)]
fn barrier() {
    settle(&mut ());
}

/// Stores every lane. If the compiler knew what `place` held, it would store only the lanes that change, which AMD's
/// Zen 3 does very slowly.
#[inline(always)]
fn store_whole<T>(place: &mut T, value: T) {
    barrier();
    *place = value;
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

/// A pair in each lane, and its way through the table of rules.
///
/// The steps are `start`, `read` and `merges`, in that order. One that reads the table stores lane by lane, and loading
/// that as a vector straight away would stall. So each step runs over several `Lookups` before the next begins.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Lookups {
    left: Lanes,
    right: Lanes,
    /// First the index of a bucket, then that bucket, and at last the index of a slot.
    slots: Lanes,
    entries: [u64; LANES],
}

impl Lookups {
    /// Finds the slots, and starts to fetch them from memory.
    #[inline(always)]
    fn start(all: &mut [Self], rules: &Rules) {
        // A copy stays in registers, whatever is settled.
        let tables = *rules;
        for Self { left, right, slots, .. } in all.iter_mut() {
            let hash = |lane: usize| rules.hash(Pair { left: left[lane], right: right[lane] });
            // An inert symbol merges with nothing, so its pairs can read any bucket, and best one that is at hand.
            each(slots, |lane, _| select(left[lane].max(right[lane]) == INERT, 0, hash(lane).bucket));
            settle(slots);
        }
        for Self { slots, .. } in all.iter_mut() {
            slots.iter_mut().for_each(|index| *index = tables.bucket(*index));
            settle(slots);
        }
        for Self { left, right, slots, .. } in all.iter_mut() {
            let hash = |lane: usize| rules.hash(Pair { left: left[lane], right: right[lane] });
            each(slots, |lane, bucket| Rules::slot_of(hash(lane), bucket));
            settle(slots);
        }
        for Self { slots, .. } in all {
            slots.iter().for_each(|&slot| prefetch(tables.slot(slot)));
        }
    }

    #[inline(always)]
    fn read(all: &mut [Self], rules: &Rules) {
        let tables = *rules;
        for lookups in all {
            for (entry, &slot) in lookups.entries.iter_mut().zip(&lookups.slots) {
                *entry = u64::from_le_bytes(*tables.slot(slot));
            }
            settle(lookups);
        }
    }

    #[inline(always)]
    fn merges(&self) -> Lanes {
        let pair = |lane: usize| Pair { left: self.left[lane], right: self.right[lane] };
        let mut merges = lanes(|lane| pair(lane).merge_in(self.entries[lane]));
        settle(&mut merges);
        merges
    }
}

#[derive(Default)]
pub(super) struct Block {
    rows: Vec<Row>,
    /// The row of each lane's last merge.
    merged_at: Lanes,
    /// The pairs of each lane's newest token with the symbol above, and with the one below.
    new_pairs: [Lookups; 2],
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
            let merges = lanes(|lane| select(under.ids[lane] == INERT, NO_MERGE, row.merges[lane]));
            store_whole(&mut row.merges, merges);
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
            opening.pairs.push(Lookups { left: pair[0].ids, right: pair[1].ids, ..Lookups::default() });
        }
        Lookups::start(&mut opening.pairs, rules);
        Lookups::read(&mut opening.pairs, rules);
        for (row, lookups) in self.rows.iter_mut().zip(&opening.pairs) {
            row.merges = lookups.merges();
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
        let Self { rows, merged_at: at, new_pairs: [above, below], symbols } = self;
        each(at, |lane, _| select(is_live(lane), least[lane] % MOST_ROWS as u32, BELOW_ALL));
        each(symbols, |lane, symbols| symbols - u32::from(is_live(lane)));
        let token = lanes(|lane| (least[lane] >> FREE_BITS).min(INERT));
        above.right = token;
        below.left = token;
        settle(above);
        settle(below);
        let neighbours = put_token(rows, *at, token);
        above.left = neighbours.above;
        below.right = neighbours.below;
        settle(above);
        settle(below);
        rows.pop();
        Lookups::start(&mut self.new_pairs, rules);
        true
    }

    /// Enters the two pairs that the last merge made, and finds each lane's first merge, with its row.
    #[inline(always)]
    fn least_merges(&mut self, rules: &Rules) -> Lanes {
        // In the first round these are left from earlier pieces, and `BELOW_ALL` keeps them out.
        Lookups::read(&mut self.new_pairs, rules);
        let [above, below] = &self.new_pairs;
        let above = above.merges();
        let below = below.merges();
        let at = self.merged_at;
        let mut least = [NO_MERGE; LANES];
        for (row, number) in self.rows.iter_mut().zip(0..) {
            each(&mut row.merges, |lane, merge| {
                select(number == at[lane], below[lane], select(number + 1 == at[lane], above[lane], merge))
            });
            each(&mut least, |lane, least| least.min(row.merges[lane] | number));
            // This keeps the compiler from putting its vectors across the rows.
            barrier();
        }
        least
    }
}

/// The symbols beside each lane's new token.
struct Neighbours {
    above: Lanes,
    below: Lanes,
}

/// Puts each lane's token in the row `at`, and has each later row take over from the row under it.
#[inline(always)]
fn put_token(rows: &mut [Row], at: Lanes, token: Lanes) -> Neighbours {
    let mut above = EMPTY_ROW.ids;
    let mut below = EMPTY_ROW.ids;
    // This is how many rows further down the merge is, and turns negative once that is passed. The merge absorbs the
    // symbol in the next row, so the lower neighbour lies under that one.
    let mut rows_to_go = at;
    for index in 1..rows.len() {
        let row = rows[index - 1];
        let under = rows[index];
        let to_go = |lane: usize| rows_to_go[lane].cast_signed();
        each(&mut above, |lane, id| select(to_go(lane) == 1, row.ids[lane], id));
        each(&mut below, |lane, id| select(to_go(lane) == -1, under.ids[lane], id));
        let moved = |lane: usize| select(to_go(lane) == 0, token[lane], under.ids[lane]);
        let ids = lanes(|lane| select(to_go(lane) > 0, row.ids[lane], moved(lane)));
        let merges = lanes(|lane| select(to_go(lane) > 0, row.merges[lane], under.merges[lane]));
        store_whole(&mut rows[index - 1], Row { ids, merges });
        each(&mut rows_to_go, |_, to_go| to_go.wrapping_sub(1));
    }
    Neighbours { above, below }
}

/// Room for the first pairs of a block.
#[derive(Default)]
pub(super) struct Opening {
    pairs: Vec<Lookups>,
}

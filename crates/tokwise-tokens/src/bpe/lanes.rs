//! Merges many short pieces in step, one piece a lane.
//!
//! One piece's merges each wait for a read from a 2 MB table. So every round makes one merge in every lane,
//! asks for all the reads, and only then uses them.

use std::hint::select_unpredictable;

use super::{NO_MERGE, Rules, rank_in};
use crate::cpu::prefetch;
use crate::engine::{NewPiece, set_bits};
use crate::layout::{INERT, pair_key};

const LANES: usize = 64;
const POSITION_BITS: u32 = 6;

/// A piece's symbols lie at positions 1 and up, between two inert ones.
#[repr(C, align(64))]
struct Lane<const WIDTH: usize> {
    /// For each symbol, the rank of merging it with the next, above its position: the least is the next merge.
    merges: [u32; WIDTH],
    ids: [u32; WIDTH],
    /// The positions that still hold a symbol.
    alive: u64,
    piece: usize,
}

/// A pair whose rank is wanted, and where the rank goes.
#[derive(Clone, Copy, Default)]
struct Lookup {
    key: u64,
    slot: u32,
    lane: u8,
    position: u8,
}

pub(super) struct Lanes<const WIDTH: usize> {
    lanes: [Lane<WIDTH>; LANES],
    used: usize,
    /// The first pairs of the lanes that did not start from ASCII.
    opening: Vec<Lookup>,
    /// The two new pairs of each lane that merged in this round.
    round: [[Lookup; 2]; LANES],
}

impl<const WIDTH: usize> Default for Lanes<WIDTH> {
    fn default() -> Self {
        let lane = |_| Lane { merges: [NO_MERGE; WIDTH], ids: [INERT; WIDTH], alive: 0, piece: 0 };
        Self { lanes: std::array::from_fn(lane), used: 0, opening: Vec::new(), round: [Default::default(); LANES] }
    }
}

impl<const WIDTH: usize> Lanes<WIDTH> {
    pub const SYMBOLS: usize = WIDTH - 2;

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.used == LANES
    }

    #[inline(always)]
    fn open(&mut self, piece: usize, symbols: usize) -> &mut Lane<WIDTH> {
        let lane = &mut self.lanes[self.used];
        self.used += 1;
        (lane.merges, lane.alive, lane.piece) = ([NO_MERGE; WIDTH], u64::MAX >> (62 - symbols), piece);
        lane.ids[symbols + 1] = INERT;
        lane
    }

    #[inline(always)]
    pub fn add_ascii(&mut self, rules: &Rules, piece: usize, bytes: &[u8]) {
        let lane = self.open(piece, bytes.len());
        lane.ids[1] = rules.byte_id(bytes[0]);
        for (position, pair) in (1..WIDTH - 1).zip(bytes.windows(2)) {
            lane.ids[position + 1] = rules.byte_id(pair[1]);
            lane.merges[position] = placed(rules.ascii_rank(pair[0], pair[1]), position);
        }
    }

    #[inline(always)]
    pub fn add(&mut self, piece: usize, symbols: &[u32]) {
        let lane = self.used;
        self.open(piece, symbols.len()).ids[1..=symbols.len()].copy_from_slice(symbols);
        let pairs = symbols.windows(2).enumerate();
        self.opening.extend(pairs.map(|(before, pair)| Lookup::of(pair[0], pair[1], lane, before + 1)));
    }

    /// Merges every lane to its end, and writes the counts into `pieces`.
    #[inline(always)]
    pub fn finish(&mut self, rules: &Rules, pieces: &mut [NewPiece]) {
        let Self { lanes, used, opening, round } = self;
        look_up(rules, opening, lanes);
        opening.clear();
        let mut busy = u64::MAX.unbounded_shr((LANES - *used) as u32);
        while busy != 0 {
            let mut next_merges = [NO_MERGE; LANES];
            for lane in set_bits(busy) {
                next_merges[lane] = lanes[lane].merges.iter().fold(NO_MERGE, |least, &merge| least.min(merge));
                busy ^= u64::from(next_merges[lane] >> POSITION_BITS >= INERT) << lane;
            }
            for (lookups, lane) in round.iter_mut().zip(set_bits(busy)) {
                *lookups = lanes[lane].merge(lane, next_merges[lane]);
            }
            look_up(rules, round[..busy.count_ones() as usize].as_flattened_mut(), lanes);
        }
        for lane in &lanes[..std::mem::take(used)] {
            pieces[lane.piece].tokens = u64::from(lane.alive.count_ones() - 2);
        }
    }
}

/// Two tight loops, so that many reads are under way at once.
#[inline(always)]
fn look_up<const WIDTH: usize>(rules: &Rules, lookups: &mut [Lookup], lanes: &mut [Lane<WIDTH>; LANES]) {
    for lookup in lookups.iter_mut() {
        lookup.slot = rules.slot_of(lookup.key);
        prefetch(rules.slot(lookup.slot));
    }
    for &Lookup { key, slot, lane, position } in lookups.iter() {
        let position = usize::from(position) % WIDTH;
        lanes[usize::from(lane) % LANES].merges[position] = placed(rank_in(rules.slot(slot), key), position);
    }
}

impl<const WIDTH: usize> Lane<WIDTH> {
    /// Makes the merge, and returns the new symbol's pairs with its two neighbours.
    #[inline(always)]
    fn merge(&mut self, lane: usize, merge: u32) -> [Lookup; 2] {
        let (id, position) = (merge >> POSITION_BITS, merge as usize % WIDTH);
        let later = self.alive & (!1 << position);
        let absorbed = later.trailing_zeros() as usize % WIDTH;
        let next = (later & later.wrapping_sub(1)).trailing_zeros() as usize % WIDTH;
        let previous = (self.alive & !(u64::MAX << position) | 1).ilog2() as usize % WIDTH;
        let pairs =
            [Lookup::of(self.ids[previous], id, lane, previous), Lookup::of(id, self.ids[next], lane, position)];
        self.alive &= !(1 << absorbed);
        self.merges[absorbed] = NO_MERGE;
        self.ids[position] = id;
        pairs
    }
}

impl Lookup {
    #[inline(always)]
    fn of(left: u32, right: u32, lane: usize, position: usize) -> Self {
        // Pairs at a piece's edges never merge, and share one key so that they read one slot.
        let key = select_unpredictable(left == INERT || right == INERT, pair_key(INERT, 0), pair_key(left, right));
        Self { key, slot: 0, lane: lane as u8, position: position as u8 }
    }
}

#[inline(always)]
fn placed(rank: u32, position: usize) -> u32 {
    rank << POSITION_BITS | position as u32
}

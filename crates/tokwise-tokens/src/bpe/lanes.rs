//! Merges many short pieces in step, one piece a lane.
//!
//! One piece's merges each wait for a read from a 2 MB table. So every round makes one merge in every lane,
//! asks for all the reads, and only then uses them.

use super::{NO_MERGE, Rules, rank_in};
use crate::cpu::prefetch;
use crate::engine::NewPiece;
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

/// A read that has been asked for.
#[derive(Clone, Copy)]
struct Lookup {
    slot: &'static [u8; 8],
    key: u64,
    lane: u8,
    position: u8,
}

pub(super) struct Lanes<const WIDTH: usize> {
    lanes: [Lane<WIDTH>; LANES],
    used: usize,
    lookups: Vec<Lookup>,
}

impl<const WIDTH: usize> Default for Lanes<WIDTH> {
    fn default() -> Self {
        let lane = |_| Lane { merges: [NO_MERGE; WIDTH], ids: [INERT; WIDTH], alive: 0, piece: 0 };
        Self { lanes: std::array::from_fn(lane), used: 0, lookups: Vec::new() }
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
    pub fn add(&mut self, rules: &Rules, piece: usize, symbols: &[u32]) {
        let lane = self.used;
        self.open(piece, symbols.len()).ids[1..=symbols.len()].copy_from_slice(symbols);
        let pairs = symbols.windows(2).enumerate();
        self.lookups.extend(pairs.map(|(before, pair)| ask(rules, pair[0], pair[1], lane, before + 1)));
    }

    /// Merges every lane to its end, and writes the counts into `pieces`.
    #[inline(always)]
    pub fn finish(&mut self, rules: &Rules, pieces: &mut [NewPiece]) {
        let mut busy: [(u8, u32); LANES] = std::array::from_fn(|lane| (lane as u8, 0));
        let mut busy_count = self.used;
        while busy_count > 0 {
            for Lookup { slot, key, lane, position } in self.lookups.drain(..) {
                let position = usize::from(position) % WIDTH;
                self.lanes[usize::from(lane) % LANES].merges[position] = placed(rank_in(slot, key), position);
            }
            let mut still_busy = 0;
            for at in 0..busy_count.min(LANES) {
                let lane = busy[at].0;
                let best = self.lanes[usize::from(lane) % LANES].merges.iter().fold(NO_MERGE, |a, &b| a.min(b));
                busy[still_busy % LANES] = (lane, best);
                still_busy += usize::from(best >> POSITION_BITS < INERT);
            }
            busy_count = still_busy;
            let lanes = &mut self.lanes;
            self.lookups.extend(busy[..busy_count].iter().flat_map(|&(index, best)| {
                let index = usize::from(index) % LANES;
                lanes[index].merge(rules, index, best)
            }));
        }
        for lane in &self.lanes[..std::mem::take(&mut self.used)] {
            pieces[lane.piece].tokens = u64::from(lane.alive.count_ones() - 2);
        }
    }
}

impl<const WIDTH: usize> Lane<WIDTH> {
    /// Makes the merge, and asks how the new symbol merges with its two neighbours.
    #[inline(always)]
    fn merge(&mut self, rules: &Rules, lane: usize, best: u32) -> [Lookup; 2] {
        let (id, position) = (best >> POSITION_BITS, best as usize % WIDTH);
        let later = self.alive & (!1 << position);
        let absorbed = later.trailing_zeros() as usize % WIDTH;
        let next = (later & later.wrapping_sub(1)).trailing_zeros() as usize % WIDTH;
        let previous = (63 - (self.alive & !(u64::MAX << position) | 1).leading_zeros()) as usize % WIDTH;
        self.alive &= !(1 << absorbed);
        self.merges[absorbed] = NO_MERGE;
        self.ids[position] = id;
        [ask(rules, self.ids[previous], id, lane, previous), ask(rules, id, self.ids[next], lane, position)]
    }
}

#[inline(always)]
fn ask(rules: &Rules, left: u32, right: u32, lane: usize, position: usize) -> Lookup {
    let key = pair_key(left, right);
    let slot = rules.slot(key);
    prefetch(slot);
    Lookup { slot, key, lane: lane as u8, position: position as u8 }
}

#[inline(always)]
fn placed(rank: u32, position: usize) -> u32 {
    rank << POSITION_BITS | position as u32
}

//! A bounded cache of pieces' counts.
//!
//! The entries lie in the order in which they came, and the oldest make way. So the common pieces, which come early,
//! share a few lines of the processor's cache. A key's hash leads to a slot, which has the number of its entry.

use crate::borders::CAPACITY;
use crate::key::{Entry, Key};
use crate::pages::Pages;

const ENTRIES: usize = 1 << u16::BITS;
const SLOTS: usize = 1 << 17;
/// Until a thread has counted this many bytes, its cache has few slots. A large one would take longer to set up than
/// they take to count.
const FEW_BYTES: usize = 16 << 10;
const FEW_SLOTS: usize = 1 << 12;
/// A thread keeps the caches of this many vocabularies.
const MOST_VOCABULARIES: usize = 8;

/// A thread's caches, one a vocabulary.
#[derive(Default)]
pub(crate) struct Caches {
    latest_first: Vec<Storage>,
}

impl Caches {
    pub fn of(&mut self, vocabulary_id: u64) -> &mut Storage {
        match self.latest_first.iter().position(|storage| storage.vocabulary_id == vocabulary_id) {
            Some(place) => self.latest_first[..=place].rotate_right(1),
            None => {
                self.latest_first.truncate(MOST_VOCABULARIES - 1);
                self.latest_first.insert(0, Storage::new(vocabulary_id, FEW_SLOTS));
            }
        }
        &mut self.latest_first[0]
    }
}

/// The memory of one vocabulary's cache.
pub(crate) struct Storage {
    vocabulary_id: u64,
    pages: Pages,
    slots: usize,
    inserted: usize,
    bytes_counted: usize,
}

impl Storage {
    fn new(vocabulary_id: u64, slots: usize) -> Self {
        let pages = Pages::zeroed(size_of::<[Entry; ENTRIES]>() + size_of::<[u16; SLOTS]>(), slots == SLOTS);
        Self { vocabulary_id, pages, slots, inserted: 0, bytes_counted: 0 }
    }

    /// The cache, for a text of so many bytes.
    pub fn open(&mut self, bytes: usize) -> Cache<'_> {
        self.bytes_counted = self.bytes_counted.saturating_add(bytes);
        if self.bytes_counted > FEW_BYTES && self.slots == FEW_SLOTS {
            *self = Self::new(self.vocabulary_id, SLOTS);
        }
        let (entries, slots) = self.pages.bytes().split_at_mut(size_of::<[Entry; ENTRIES]>());
        Cache {
            entries: bytemuck::cast_slice_mut(entries).first_chunk_mut().expect("the pages have this size"),
            slots: bytemuck::cast_slice_mut(slots).first_chunk_mut().expect("the pages have this size"),
            used_slots: self.slots,
            inserted: &mut self.inserted,
        }
    }
}

pub(crate) struct Cache<'a> {
    entries: &'a mut [Entry; ENTRIES],
    slots: &'a mut [u16; SLOTS],
    used_slots: usize,
    inserted: &'a mut usize,
}

impl Cache<'_> {
    /// The piece's count, or 0 where it is not known.
    #[inline(always)]
    pub fn get(&self, key: Key) -> u8 {
        key.count_in(self.entry_at(key.slot(self.used_slots)))
    }

    #[inline(always)]
    fn entry_at(&self, slot: u32) -> Entry {
        self.entries[usize::from(self.slots[slot as usize % SLOTS])]
    }

    #[inline(always)]
    pub fn insert(&mut self, key: Key, tokens: u64) {
        if let Ok(tokens) = u8::try_from(tokens) {
            let number = *self.inserted as u16;
            self.entries[usize::from(number)] = key.with_count(tokens);
            self.slots[key.slot(self.used_slots) as usize % SLOTS] = number;
            *self.inserted = self.inserted.wrapping_add(1);
        }
    }

    /// Writes the count of each piece between `offsets`. It is 0 for the unknown, the long, and the text's last few.
    ///
    /// Two loops only copy, and are so short that many of their reads are under way at once. The two others only
    /// calculate, and become vector instructions.
    #[inline(always)]
    pub fn get_short(&self, text: &[u8], offsets: &[u32], probes: &mut Probes, counts: &mut [u8; CAPACITY]) {
        let Probes { copied, lows, highs, slots } = probes;
        let mut pieces = 0;
        for (copy, &start) in copied.iter_mut().zip(&offsets[..offsets.len() - 1]) {
            let Some(bytes) = text.get(start as usize..start as usize + 16) else { break };
            *copy = bytemuck::pod_read_unaligned(bytes);
            pieces += 1;
        }
        for piece in pieces..offsets.len() - 1 {
            counts[piece] = 0;
            lows[piece] = 0;
        }
        let starts = &offsets[..pieces];
        let ends = &offsets[1..=pieces];
        for piece in 0..pieces {
            let key = Key::short(copied[piece], ends[piece].wrapping_sub(starts[piece]));
            lows[piece] = key.low;
            highs[piece] = key.high;
            slots[piece] = key.slot(self.used_slots);
        }
        for (copy, &slot) in copied.iter_mut().zip(&slots[..pieces]) {
            *copy = self.entry_at(slot);
        }
        for piece in 0..pieces {
            counts[piece] = Key { low: lows[piece], high: highs[piece] }.count_in(copied[piece]);
        }
    }
}

/// Room for the look-ups of a batch.
#[repr(C, align(64))]
pub(crate) struct Probes {
    /// First the bytes at each piece's start, and later its entry.
    copied: [[u64; 2]; CAPACITY],
    lows: [u64; CAPACITY],
    highs: [u64; CAPACITY],
    slots: [u32; CAPACITY],
}

impl Probes {
    pub const fn new() -> Self {
        Self { copied: [[0; 2]; CAPACITY], lows: [0; CAPACITY], highs: [0; CAPACITY], slots: [0; CAPACITY] }
    }

    /// The key that was looked up for a piece of the last batch. `None` if it was too long, or too near the end.
    #[inline(always)]
    pub fn key(&self, piece: usize) -> Option<Key> {
        Some(Key { low: self.lows[piece], high: self.highs[piece] }).filter(|key| key.low != 0)
    }
}

//! A bounded cache of pieces' counts.
//!
//! The entries lie in the order in which they came, and the oldest make way. So the common pieces, which come early,
//! share a few lines of the processor's cache. A key's hash leads to a slot, which has the number of its entry.

use crate::borders::CAPACITY;
use crate::key::{Difference, Entry, Key};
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
        self.probe(key).count()
    }

    /// Compares a key with the one entry that can be its own.
    #[inline(always)]
    fn probe(&self, key: Key) -> Difference {
        key.difference_from(self.entries[usize::from(self.slots[key.slot(self.used_slots) as usize % SLOTS])])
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
    /// The second loop is so short that many of its reads are under way at once, and the third becomes vectors.
    #[inline(always)]
    pub fn get_short(&self, text: &[u8], offsets: &[u32], probes: &mut Probes, counts: &mut [u8; CAPACITY]) {
        let keys = &mut probes.keys[..offsets.len() - 1];
        let mut start = offsets[0];
        let mut keyed = 0;
        for (key, &end) in keys.iter_mut().zip(&offsets[1..]) {
            let Some(bytes) = text.get(start as usize..start as usize + 16) else { break };
            *key = Key::short(bytemuck::pod_read_unaligned(bytes), end.wrapping_sub(start));
            start = end;
            keyed += 1;
        }
        keys[keyed..].fill(Key::NONE);
        for (difference, &key) in probes.differences.iter_mut().zip(&*keys) {
            *difference = self.probe(key);
        }
        for (count, difference) in counts.iter_mut().zip(&probes.differences[..keys.len()]) {
            *count = difference.count();
        }
    }
}

/// Room for the look-ups of a batch.
#[repr(C, align(64))]
pub(crate) struct Probes {
    keys: [Key; CAPACITY],
    differences: [Difference; CAPACITY],
}

impl Probes {
    pub fn new() -> Self {
        Self { keys: [Key::NONE; CAPACITY], differences: [Difference::default(); CAPACITY] }
    }

    /// The key that was looked up for a piece of the last batch. `None` if it was too long, or too near the end.
    #[inline(always)]
    pub fn key(&self, piece: usize) -> Option<Key> {
        Some(self.keys[piece]).filter(|key| key.low != 0)
    }
}

//! A vocabulary as it is downloaded. Its hash table's slots and flags do not compress, so they are left out and filled
//! in here.
//!
//! `NAME.compact` holds the number of ids; then for each id the two parts of its merge, as six planes of bytes; then
//! the low half of each bucket; then the tables that follow the buckets. Without ids there is no hash table.

use crate::layout::{EMPTY_SLOT, INERT, PAIR_BUCKETS, PAIR_SLOTS, Pair};
use crate::tables::{Tables, entries};

/// Gives the bytes of `NAME.tables`.
pub(crate) fn expand(compact: &[u8]) -> Vec<u8> {
    let (count, rest) = compact.split_first_chunk().expect("the build script wrote the whole file");
    let ids = u32::from_le_bytes(*count) as usize;
    let (planes, rest) = rest.split_at(6 * ids);
    if ids == 0 {
        return rest.into();
    }
    let mut rest = Tables(rest);
    let displacements = rest.take::<2, PAIR_BUCKETS>();
    let multipliers = entries(rest.rest()).map(u32::from_le_bytes);
    let part = |first_plane: usize, id: usize| {
        let byte = |plane: usize| planes[(first_plane + plane) * ids + id];
        u32::from_le_bytes([byte(0), byte(1), byte(2), 0])
    };

    let mut buckets: Vec<u32> = displacements.iter().map(|&bytes| u16::from_le_bytes(bytes).into()).collect();
    let mut tables = Vec::with_capacity(PAIR_SLOTS * size_of::<u64>() + size_of_val(&*buckets) + rest.rest().len());
    tables.resize(PAIR_SLOTS * size_of::<u64>(), EMPTY_SLOT as u8);
    let slots = tables.as_chunks_mut().0;
    for id in (0..ids).filter(|&id| part(0, id) != INERT) {
        let parts = Pair { left: part(0, id), right: part(3, id) };
        let hash = parts.hash(multipliers);
        let bucket = &mut buckets[hash.bucket as usize];
        *bucket |= hash.flags;
        slots[(hash.slot + (*bucket & 0xFFFF)) as usize % PAIR_SLOTS] = parts.entry(id as u32).to_le_bytes();
    }
    tables.extend(buckets.into_iter().flat_map(u32::to_le_bytes));
    tables.extend_from_slice(rest.rest());
    tables
}

#[test]
fn each_compact_file_expands_to_the_tables_in_the_binary() {
    for name in ["o200k_base", "cl100k_base", "claude-3", "claude-4.7", "gemini"] {
        let read = |extension: &str| std::fs::read(format!("{}/{name}.{extension}", env!("OUT_DIR"))).unwrap();
        assert!(expand(&read("compact")) == read("tables"), "{name}");
    }
}

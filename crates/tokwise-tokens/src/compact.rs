//! A vocabulary as it is downloaded. Its hash table's slots do not compress, so they are left out and filled in here.
//!
//! `NAME.compact` holds the number of ids; then for each id the two parts of its merge, as six planes of bytes; then
//! the tables that follow the slots. Without ids there are no slots.

use crate::layout::{EMPTY_SLOT, INERT, PAIR_BUCKETS, PAIR_SLOTS, pair_hash, pair_key, slot_entry};
use crate::tables::entries;

/// Gives the bytes of `NAME.tables`.
pub(crate) fn expand(compact: &[u8]) -> Vec<u8> {
    let (count, rest) = compact.split_first_chunk().expect("the build script wrote the whole file");
    let ids = u32::from_le_bytes(*count) as usize;
    let (planes, other_tables) = rest.split_at(6 * ids);
    if ids == 0 {
        return other_tables.into();
    }
    let displacements = entries::<2, PAIR_BUCKETS>(other_tables);
    let multiplier = u64::from_le_bytes(entries::<8, 1>(&other_tables[size_of_val(displacements)..])[0]);
    let part = |first_plane: usize, id: usize| {
        let byte = |plane: usize| planes[(first_plane + plane) * ids + id];
        u32::from_le_bytes([byte(0), byte(1), byte(2), 0])
    };

    let mut tables = Vec::with_capacity(PAIR_SLOTS * size_of::<u64>() + other_tables.len());
    tables.resize(PAIR_SLOTS * size_of::<u64>(), EMPTY_SLOT as u8);
    let slots = tables.as_chunks_mut().0;
    for id in (0..ids).filter(|&id| part(0, id) != INERT) {
        let key = pair_key(part(0, id), part(3, id));
        let (bucket, slot) = pair_hash(key, multiplier);
        let displacement = usize::from(u16::from_le_bytes(displacements[bucket]));
        slots[(slot + displacement) % PAIR_SLOTS] = slot_entry(key, id as u32).to_le_bytes();
    }
    tables.extend_from_slice(other_tables);
    tables
}

#[test]
fn each_compact_file_expands_to_the_tables_in_the_binary() {
    for name in ["o200k_base", "cl100k_base", "claude-3", "claude-4.7", "gemini"] {
        let read = |extension: &str| std::fs::read(format!("{}/{name}.{extension}", env!("OUT_DIR"))).unwrap();
        assert!(expand(&read("compact")) == read("tables"), "{name}");
    }
}

//! Lets a piece start from whole characters, which spares it the merges of their bytes.
//!
//! For each character that is one token, the table has its id and the neighbouring bytes (modulo 64) beside which an
//! earlier merge could take one of its bytes away before the character is whole.

use super::Vocabulary;
use crate::layout::Pair;

/// An index by code point, and then the entries. Entry 0 stands for every other character, and has no id.
pub fn tables(vocabulary: &Vocabulary) -> Vec<u8> {
    let mut index = vec![0u16; 0x1_0000];
    let mut entries = vec![[0; 3]];
    // "Earlier" has a meaning only where merges come in order of rank, as they do if parts rank before their wholes.
    if vocabulary.merges().all(|(id, parts)| parts.left < id && parts.right < id) {
        let before = Side::new(vocabulary, |parts| parts.left, |parts| parts.right, <[u8]>::last);
        let after = Side::new(vocabulary, |parts| parts.right, |parts| parts.left, <[u8]>::first);
        for (id, _) in vocabulary.merges() {
            let mut characters = str::from_utf8(vocabulary.tokens[id as usize]).unwrap_or_default().chars();
            if let (Some(character @ ..='\u{FFFF}'), None) = (characters.next(), characters.next()) {
                index[character as usize] = entries.len() as u16;
                entries.push([id.into(), before.risks(id), after.risks(id)]);
            }
        }
    }
    let index = index.into_iter().flat_map(u16::to_le_bytes);
    index.chain(entries.into_iter().flatten().flat_map(u64::to_le_bytes)).collect()
}

/// What can happen at one end of a token.
struct Side<'a> {
    parts: &'a [Option<Pair>],
    /// Of a token's two parts, the one at this end.
    outer: fn(Pair) -> u32,
    /// By id, the merges that join a symbol to a neighbour on this side, in order of rank.
    rivals: Vec<Vec<Rival>>,
}

#[derive(Clone)]
struct Rival {
    id: u32,
    /// A bit for the nearest byte of its neighbour, and for those of all earlier rivals.
    bytes: u64,
}

impl<'a> Side<'a> {
    fn new(
        vocabulary: &'a Vocabulary,
        outer: fn(Pair) -> u32,
        inner: fn(Pair) -> u32,
        nearest_byte: fn(&[u8]) -> Option<&u8>,
    ) -> Self {
        let mut rivals: Vec<Vec<Rival>> = vec![Vec::new(); vocabulary.tokens.len()];
        // A part of a character has fewer than three bytes.
        for (id, parts) in vocabulary.merges().filter(|&(_, parts)| vocabulary.tokens[inner(parts) as usize].len() < 3)
        {
            let byte = nearest_byte(vocabulary.tokens[outer(parts) as usize]).expect("no token is empty");
            let rivals = &mut rivals[inner(parts) as usize];
            rivals.push(Rival { id, bytes: rivals.last().map_or(0, |earlier| earlier.bytes) | 1 << (byte % 64) });
        }
        Self { parts: &vocabulary.parts, outer, rivals }
    }

    fn risks(&self, mut id: u32) -> u64 {
        let mut bytes = 0;
        while let Some(parts) = self.parts[id as usize] {
            let part = (self.outer)(parts);
            let rivals = &self.rivals[part as usize];
            bytes |= rivals[..rivals.partition_point(|rival| rival.id <= id)].last().map_or(0, |rival| rival.bytes);
            id = part;
        }
        bytes
    }
}

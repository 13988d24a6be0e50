//! The merge rules of a BPE vocabulary.
//!
//! A token is always made from the same two parts, whatever surrounds it, so one rule a token is enough.

use rustc_hash::FxHashMap;

use crate::layout::INERT;
use crate::{Token, perfect_hash, write, write_tables};

type Ids<'a> = FxHashMap<&'a [u8], u32>;

#[derive(Clone, Copy)]
pub struct Merge {
    pub left: u32,
    pub right: u32,
    pub id: u32,
}

pub fn write_byte_level(name: &str, tokens: &[Token]) {
    let ids = ids_of(tokens);
    let last_merges: Vec<Option<Merge>> =
        tokens.iter().map(|token| last_merge(token, (0..=token.len()).collect(), &ids)).collect();
    let merges: Vec<Merge> = last_merges.iter().flatten().copied().collect();
    // The counter has no whole-word look-up, and starts from whole characters: these two facts allow it.
    assert_eq!(merges.len() + 256, tokens.len(), "{name}: merging reaches every token");
    let is_ready = |part: u32, merge: &Merge| part < merge.id;
    assert!(merges.iter().all(|m| is_ready(m.left, m) && is_ready(m.right, m)), "{name}: parts rank before wholes");

    write_tables(name, &merges, [rules(&merges, &ids), whole_characters(tokens, &last_merges)].concat());
}

pub fn write_gemma(tokens: &[Token], tags: &[Token]) {
    let ids = ids_of(tokens);
    let text = |token| str::from_utf8(token).expect("Gemma's pieces are text");
    let starts = |token: &str| token.char_indices().map(|(at, _)| at).chain([token.len()]).collect();
    let merges: Vec<Merge> = tokens.iter().filter_map(|token| last_merge(token, starts(text(token)), &ids)).collect();

    let id_of = |c: char| ids.get(c.encode_utf8(&mut [0; 4]).as_bytes()).copied();
    let planes = (0..0x2_0000).map(|point| char::from_u32(point).and_then(id_of).unwrap_or(INERT));
    write_tables(
        "gemini",
        &merges,
        rules(&merges, &ids).into_iter().chain(planes.flat_map(u32::to_le_bytes)).collect(),
    );
    let rare = ('\u{20000}'..=char::MAX).filter_map(|c| Some([u32::from(c), id_of(c)?]));
    write("gemma3.rare_characters", rare.flatten().flat_map(u32::to_le_bytes));
    write("gemma3.tags", tags.join(&b'\n'));

    // Two neighbouring bytes can be cut apart where no token holds them side by side.
    let mut cuts: Vec<u8> = (0..=u16::MAX).map(|pair| u8::from(!(0x80..0xC0).contains(&(pair & 0xFF)))).collect();
    let runs = [b"  ".to_vec(), b"\n\n".to_vec(), b"\t\t".to_vec()];
    for token in tokens.iter().chain(tags).chain(&runs) {
        for pair in token.windows(2) {
            // A space may also be spelled U+2581, whose bytes run from E2 to 81.
            for before in [pair[0], if pair[0] == b' ' { 0x81 } else { pair[0] }] {
                for after in [pair[1], if pair[1] == b' ' { 0xE2 } else { pair[1] }] {
                    cuts[usize::from(before) << 8 | usize::from(after)] = 0;
                }
            }
        }
    }
    write("gemma3.cuts", cuts);
}

fn ids_of(tokens: &[Token]) -> Ids<'_> {
    assert!(tokens.len() < INERT as usize);
    tokens.iter().map(Vec::as_slice).zip(0..).collect()
}

/// Merges the token's parts, which begin at `starts`, until two are left.
fn last_merge(token: &[u8], mut starts: Vec<usize>, ids: &Ids) -> Option<Merge> {
    while starts.len() > 3 {
        let ranked = starts.windows(3).zip(1..).filter_map(|(w, middle)| Some((ids.get(&token[w[0]..w[2]])?, middle)));
        starts.remove(ranked.min()?.1);
    }
    let (left, right) = token.split_at(starts[1]);
    Some(Merge { left: *ids.get(left)?, right: *ids.get(right)?, id: ids[token] })
}

fn rules(merges: &[Merge], ids: &Ids) -> Vec<u8> {
    let mut tables = perfect_hash::tables(merges);
    let id_of = |bytes: &[u8]| ids.get(bytes).copied();
    tables.extend((0..=255).flat_map(|byte| id_of(&[byte]).unwrap_or(INERT).to_le_bytes()));
    let ascii_pairs = (0..128).flat_map(|left| (0..128).map(move |right| id_of(&[left, right]).unwrap_or(u32::MAX)));
    tables.extend(ascii_pairs.flat_map(u32::to_le_bytes));
    tables
}

/// For each character that is one token: its id, and the neighbouring bytes (modulo 64) beside which an
/// earlier merge could take one of its bytes away before the character is whole.
fn whole_characters(tokens: &[Token], last_merges: &[Option<Merge>]) -> Vec<u8> {
    let mut as_left: FxHashMap<u32, Vec<Merge>> = FxHashMap::default();
    let mut as_right = as_left.clone();
    for merge in last_merges.iter().flatten() {
        as_left.entry(merge.left).or_default().push(*merge);
        as_right.entry(merge.right).or_default().push(*merge);
    }
    let risks =
        |whole: Merge, edge: fn(&Merge) -> u32, rivals: &FxHashMap<u32, Vec<Merge>>, byte: &dyn Fn(&Merge) -> u8| {
            std::iter::successors(Some(whole), |merge| last_merges[edge(merge) as usize])
                .flat_map(|own| rivals.get(&edge(&own)).into_iter().flatten().filter(move |rival| rival.id <= own.id))
                .fold(0u64, |bytes, rival| bytes | 1 << (byte(rival) % 64))
        };

    // Entry 0 stands for every other character, and is risky beside anything.
    let mut entries = vec![[u64::from(INERT), u64::MAX, u64::MAX]];
    let mut index = vec![0u16; 0x1_0000];
    for merge in last_merges.iter().flatten() {
        let mut characters = str::from_utf8(&tokens[merge.id as usize]).unwrap_or_default().chars();
        if let (Some(character @ ..='\u{FFFF}'), None) = (characters.next(), characters.next()) {
            index[character as usize] = entries.len().try_into().expect("fewer than 65,536 characters");
            let before = risks(*merge, |m| m.left, &as_right, &|m| *tokens[m.left as usize].last().expect("not empty"));
            let after = risks(*merge, |m| m.right, &as_left, &|m| tokens[m.right as usize][0]);
            entries.push([merge.id.into(), before, after]);
        }
    }
    let index = index.into_iter().flat_map(u16::to_le_bytes);
    index.chain(entries.into_iter().flatten().flat_map(u64::to_le_bytes)).collect()
}

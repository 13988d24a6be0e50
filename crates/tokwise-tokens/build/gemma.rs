//! The tables of Gemma's vocabulary, which is merged from whole characters.

use rustc_hash::FxHashMap;

use crate::compile::Vocabulary;
use crate::layout::INERT;
use crate::{Token, ranks_of, write, write_tables};

pub fn write_all(tokens: &[Token], tags: &[Token]) {
    let ranks = ranks_of(tokens);
    let starts = |token: &[u8]| str::from_utf8(token).expect("text").char_indices().map(|(at, _)| at).collect();
    let vocabulary = Vocabulary::new(tokens.iter().map(Vec::as_slice), starts, |both, _| ranks.get(both).copied());
    let vocabulary = vocabulary.expect("few enough tokens");

    let ids: FxHashMap<&[u8], u32> = vocabulary.tokens.iter().copied().zip(0..).collect();
    let id_of = |c: char| ids.get(c.encode_utf8(&mut [0; 4]).as_bytes()).copied();
    let planes = (0..0x2_0000).map(|point| char::from_u32(point).and_then(id_of).unwrap_or(INERT));
    let rules = vocabulary.rules().expect("a hash function");
    write_tables("gemini", &vocabulary.parts, rules.into_iter().chain(planes.flat_map(u32::to_le_bytes)).collect());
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

//! One class a code point, for each family of tokenizers.

use regex_syntax::hir::{self, HirKind};
use unicode_normalization::char::canonical_combining_class;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use crate::layout::{Class, Kind, WIDE_BLOCKS, WIDE_PREFIXES, claude_class, wide_prefix};

/// Gives each code point below `size` the class of the last set that holds it.
fn paint(size: usize, background: u8, sets: &[(&str, u8)]) -> Vec<u8> {
    let mut classes = vec![background; 0x11_0000];
    for (set, class) in sets {
        let parsed = regex_syntax::parse(set).expect("a valid set");
        let HirKind::Class(hir::Class::Unicode(members)) = parsed.kind() else { panic!("{set} is not a set") };
        for range in members.ranges() {
            classes[range.start() as usize..=range.end() as usize].fill(*class);
        }
    }
    classes.truncate(size);
    classes
}

pub fn pattern_classes() -> Vec<u8> {
    let sets = [
        (r"[\p{P}\p{S}]", Class::Symbol),
        (r"[\p{Lu}\p{Lt}]", Class::Upper),
        (r"\p{Ll}", Class::Lower),
        (r"[\p{Lm}\p{Lo}]", Class::Caseless),
        (r"\p{M}", Class::Mark),
        (r"\p{N}", Class::Number),
        (r"\s", Class::Blank),
        (r"[\r\n]", Class::Newline),
    ];
    paint(0x11_0000, Class::Unprinted as u8, &sets.map(|(set, class)| (set, class as u8)))
}

/// Covers the Basic Multilingual Plane; all beyond it is unmarked. The listed exceptions were measured by ctok.
pub fn claude_classes() -> Vec<u8> {
    use claude_class::*;
    let sets = [
        (r"[\p{P}\p{S}\p{Cf}\p{Cn}\p{M}]", SYMBOL),
        (r"[[\u3001-\u303F]&&[\p{P}\p{So}]]", UNMARKED),
        (r"[\p{Nd}\p{No}]", NUMERAL),
        (r"[\p{L}[\p{M}&&\p{Alphabetic}]\u16EE-\u16F0\u2160-\u2188\u24B6-\u24E9\uA6E6-\uA6EF]", LETTER),
        (r"[\u3400-\u4DBF\u4E00-\u9FFF\uF900-\uFAFF\uAC00-\uD7A3\u3005\u3006\u3031-\u3035\u303B\u303C]", UNMARKED),
        (r"[\uFE00-\uFE0F]", VARIATION_SELECTOR),
        (r"[[:punct:]—»«•°„–−£§€…√→（№†└│།·─═█]", PUNCTUATION),
        (r"[0-9\u0660-\u0669\u06F0-\u06F9]", DIGIT),
        (r"[\p{Z}\t\n]", SPACE),
    ];
    let mut classes = paint(0x1_0000, UNMARKED, &sets);
    for character in '\0'..='\u{FFFF}' {
        let is_syriac_vowel = matches!(character, '\u{711}' | '\u{730}'..='\u{73F}');
        let class = &mut classes[character as usize];
        if *class == LETTER && canonical_combining_class(character) != 0 && !is_syriac_vowel {
            *class = ACCENT;
        }
    }
    classes
}

pub fn is_ideograph(character: char) -> bool {
    matches!(character, '\u{3400}'..='\u{4DBF}' | '\u{4E00}'..='\u{9FFF}' | '\u{AC00}'..='\u{D7A3}')
}

/// Whether NFC leaves this character as it is, and never joins it to the one before.
fn is_stable(character: char) -> bool {
    canonical_combining_class(character) == 0 && is_nfc_quick([character].into_iter()) == IsNormalized::Yes
}

/// The [`Kind`] of every code point, from Claude's classes.
pub fn claude_kinds(classes: &[u8]) -> Vec<u8> {
    use claude_class::*;
    let kind = |character: char| {
        // `claude/marking.rs` replaces or drops these.
        let is_replaced = character.is_whitespace()
            || character.is_control()
            || matches!(character, '‘' | '’' | '“' | '”' | '\u{E4D}' | '\u{E000}'..='\u{F8FF}');
        if is_replaced || !is_stable(character) {
            return Kind::Unsure;
        }
        match classes.get(character as usize).copied().unwrap_or(UNMARKED) {
            LETTER if character.is_uppercase() => Kind::Capital,
            LETTER => Kind::SmallLetter,
            UNMARKED if is_ideograph(character) => Kind::Ideograph,
            PUNCTUATION | SYMBOL | UNMARKED => Kind::Punctuation,
            _ => Kind::Uncut,
        }
    };
    let mut kinds: Vec<u8> =
        (0..0x11_0000).map(|point| char::from_u32(point).map_or(Kind::Unsure, kind) as u8).collect();
    // With what follows it, a character may become one of another kind: a Hangul letter becomes a syllable.
    for composed in ('\0'..=char::MAX).filter(|&character| is_stable(character)) {
        let first = [composed].into_iter().nfd().next().unwrap_or(composed) as usize;
        if kinds[first] != kinds[composed as usize] && kinds[first] != Kind::Unsure as u8 {
            kinds[first] = Kind::Uncut as u8;
        }
    }
    kinds
}

/// The tables of `wide::WideClasses`, for one class a code point. Where those of one entry differ, it has `cautious`.
pub fn by_bytes(classes: &[u8], cautious: u8) -> Vec<u8> {
    let mut by_prefix = vec![[None; 64]; WIDE_PREFIXES];
    for character in '\u{80}'..=char::MAX {
        let class = classes[character as usize];
        let mut bytes = [0; 4];
        let length = character.encode_utf8(&mut bytes).len();
        let block = &mut by_prefix[wide_prefix(bytes[0], bytes[1])];
        let entries = if length == 2 { &mut block[..] } else { &mut block[usize::from(bytes[2] % 64)..][..1] };
        for entry in entries {
            *entry = Some(if entry.is_none_or(|other| other == class) { class } else { cautious });
        }
    }
    let mut blocks: Vec<[u8; 64]> = Vec::new();
    let mut tables = Vec::new();
    for block in by_prefix {
        let block = block.map(|entry| entry.unwrap_or(cautious));
        let number = blocks.iter().position(|known| *known == block).unwrap_or_else(|| {
            blocks.push(block);
            blocks.len() - 1
        });
        tables.extend((number as u16).to_le_bytes());
    }
    assert!(blocks.len() <= WIDE_BLOCKS);
    blocks.resize(WIDE_BLOCKS, [cautious; 64]);
    tables.extend(blocks.as_flattened());
    tables
}

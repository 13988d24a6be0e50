//! One class a code point, for each family of tokenizers.

use regex_syntax::hir::{Class, HirKind};
use unicode_normalization::char::canonical_combining_class;

use crate::layout::{claude_class, openai_class};

/// Gives each code point below `size` the class of the last set that holds it.
fn paint(size: usize, background: u8, sets: &[(&str, u8)]) -> Vec<u8> {
    let mut classes = vec![background; 0x11_0000];
    for (set, class) in sets {
        let parsed = regex_syntax::parse(set).expect("a valid set");
        let HirKind::Class(Class::Unicode(members)) = parsed.kind() else { panic!("{set} is not a set") };
        for range in members.ranges() {
            classes[range.start() as usize..=range.end() as usize].fill(*class);
        }
    }
    classes.truncate(size);
    classes
}

pub fn openai_classes() -> Vec<u8> {
    use openai_class::*;
    let sets = [
        (r"[\p{Lu}\p{Lt}]", UPPER),
        (r"\p{Ll}", LOWER),
        (r"[\p{Lm}\p{Lo}]", CASELESS),
        (r"\p{M}", MARK),
        (r"\p{N}", NUMBER),
        (r"\s", BLANK),
        (r"[\r\n]", NEWLINE),
    ];
    paint(0x11_0000, OTHER, &sets)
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

//! Where a text can be cut so that its parts count alone, and can be cached.
//!
//! A part is marked as if a word lay beyond each of its ends, and no piece of the vocabulary may span a cut.

use crate::borders::Borders;
use crate::cpu::Cpu;
use crate::layout::Kind;
use crate::wide::{Padded, WideClasses, window_of};

static WIDE_KINDS: WideClasses = WideClasses::new(table!("claude.kinds"));

/// Which bytes belong to a character of each kind. One that normalising may change or drop is of no kind.
struct Kinds {
    letter: u64,
    digit: u64,
    space: u64,
    line_or_tab: u64,
    apostrophe: u64,
    punctuation: u64,
    ideograph: u64,
}

impl Kinds {
    /// The places to cut before. `opens_text` has the bit of the text's first byte, if that is in sight.
    #[inline(always)]
    const fn cuts(&self, opens_text: u64) -> u64 {
        let Self { letter, digit, space, line_or_tab, apostrophe, punctuation, ideograph } = *self;
        const fn after(kind: u64) -> u64 {
            kind << 1
        }
        let no_space = letter | digit | line_or_tab | apostrophe | punctuation | ideograph;
        // One space between two words stays with the second, which saves a look-up. The engine's text starts with a
        // space only after a word.
        let other_space = space & !after(letter) & !opens_text;
        after(letter) & (no_space & !letter | space)
            | after(other_space) & letter
            | after(digit) & (letter | line_or_tab | punctuation)
            | after(punctuation) & (letter | digit)
            | after(line_or_tab) & (letter | digit | punctuation)
            // An ideograph is in no piece with any other character.
            | after(ideograph) & no_space
            | after(no_space | space & after(ideograph)) & ideograph
    }

    #[inline(always)]
    fn of_window(cpu: impl Cpu, padded: &Padded) -> Self {
        let window = window_of(padded);
        let letter = cpu.between(window, b'a', b'z') | cpu.between(window, b'A', b'Z');
        let digit = cpu.between(window, b'0', b'9');
        let apostrophe = cpu.equal(window, b'\'');
        let mut kinds = Self {
            letter,
            digit,
            space: cpu.equal(window, b' '),
            line_or_tab: cpu.between(window, b'\t', b'\n'),
            apostrophe,
            punctuation: cpu.between(window, b'!', b'~') & !(letter | digit | apostrophe),
            ideograph: 0,
        };
        let non_ascii = cpu.between(window, 0x80, 0xFF);
        if non_ascii != 0 {
            let wide = WIDE_KINDS.of_window(cpu, padded);
            kinds.letter |= non_ascii & cpu.between(&wide, Kind::Capital as u8, Kind::SmallLetter as u8);
            kinds.punctuation |= non_ascii & cpu.equal(&wide, Kind::Punctuation as u8);
            kinds.ideograph = non_ascii & cpu.equal(&wide, Kind::Ideograph as u8);
        }
        kinds
    }

    /// The same for the kinds of three characters, each three bits of `kinds`, as [`kind_of`] numbers them.
    const fn of_three(kinds: usize) -> Self {
        const fn mask(kinds: usize, kind: usize) -> u64 {
            (kinds >> 6 == kind) as u64 | ((kinds >> 3 & 7 == kind) as u64) << 1 | ((kinds & 7 == kind) as u64) << 2
        }
        Self {
            letter: mask(kinds, LETTER),
            digit: mask(kinds, DIGIT),
            space: mask(kinds, SPACE),
            line_or_tab: mask(kinds, LINE_OR_TAB),
            apostrophe: mask(kinds, APOSTROPHE),
            punctuation: mask(kinds, PUNCTUATION),
            ideograph: mask(kinds, IDEOGRAPH),
        }
    }
}

const NO_KIND: usize = 0;
const LETTER: usize = 1;
const DIGIT: usize = 2;
const SPACE: usize = 3;
const LINE_OR_TAB: usize = 4;
const APOSTROPHE: usize = 5;
const PUNCTUATION: usize = 6;
const IDEOGRAPH: usize = 7;

/// By the kinds of three characters, whether to cut before the last.
static CUTS: [bool; 512] = {
    let mut cuts = [false; 512];
    let mut kinds = 0;
    while kinds < 512 {
        cuts[kinds] = Kinds::of_three(kinds).cuts(0) & 0b100 != 0;
        kinds += 1;
    }
    cuts
};

#[inline(always)]
fn kind_of(character: char) -> usize {
    match character {
        'a'..='z' | 'A'..='Z' => LETTER,
        '0'..='9' => DIGIT,
        ' ' => SPACE,
        '\t' | '\n' => LINE_OR_TAB,
        '\'' => APOSTROPHE,
        '!'..='~' => PUNCTUATION,
        '\0'..='\x7F' => NO_KIND,
        // These are in the order of `Kind`.
        _ => [NO_KIND, NO_KIND, LETTER, LETTER, PUNCTUATION, IDEOGRAPH][usize::from(wide_kind(character))],
    }
}

#[inline(always)]
fn wide_kind(character: char) -> u8 {
    let mut bytes = [0; 4];
    character.encode_utf8(&mut bytes);
    WIDE_KINDS.of([bytes[0], bytes[1], bytes[2]])
}

/// Whether normalising leaves a text as it is if all its characters are like this one.
#[inline(always)]
pub(super) fn is_normal(character: char) -> bool {
    if character.is_ascii() {
        return matches!(character, ' '..='~' | '\n' | '\t');
    }
    wide_kind(character) != Kind::Unsure as u8
}

/// Whether it is a letter that neither normalising nor a marker of case would change.
#[inline(always)]
pub(super) fn is_small_letter(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_lowercase();
    }
    wide_kind(character) == Kind::SmallLetter as u8
}

/// Judges the border between two characters, by them and the one before.
#[inline]
pub(crate) fn is_cut(text: &str, at: usize) -> bool {
    let mut before = text[..at].chars().rev();
    let (Some(previous), Some(next)) = (before.next(), text[at..].chars().next()) else { return false };
    CUTS[before.next().map_or(LETTER, kind_of) << 6 | kind_of(previous) << 3 | kind_of(next)]
}

#[inline(always)]
pub(super) fn split(cpu: impl Cpu, text: &str, borders: &mut Borders) {
    let mut unjudged = borders.end() + 1;
    while unjudged < text.len() && !borders.is_full() {
        // Windows overlap by the two characters that a cut is judged by.
        let start = text.floor_char_boundary(unjudged.saturating_sub(2));
        let rest = &text.as_bytes()[start..];
        let mut last: Padded;
        let padded = match rest.first_chunk() {
            Some(padded) => padded,
            None => {
                last = [0; 67];
                last[..rest.len()].copy_from_slice(rest);
                &last
            }
        };
        let cuts = Kinds::of_window(cpu, padded).cuts(u64::from(start == 0));
        let continuation = cpu.between(window_of(padded), 0x80, 0xBF);
        borders.push_mask(cpu, unjudged, (cuts & !continuation) >> (unjudged - start));
        unjudged = start + 64;
    }
    if !borders.is_full() {
        borders.push(text.len());
    }
}

//! Rewrites text as the vocabulary spells it. A word lies between [`BEGIN`] and [`END`], and its case becomes
//! a marker. Punctuation takes a marker on a side that touches a space. One space between two markers vanishes.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::Claude;
use super::cuts::{is_normal, is_small_letter};
use crate::encoding::Edges;
use crate::layout::claude_class::*;

// Control characters are dropped from the text, so their bytes are free.
const BEGIN: u8 = 1;
const END: u8 = 2;
const TITLE_CASE: u8 = 3;
const CAPITALS: u8 = 4;

static CLASSES: &[u8] = table!("claude.classes");

#[derive(Clone, Copy)]
struct Run<'a> {
    class: u8,
    text: &'a str,
}

/// Writes the marked text into `out`, after one byte of context. Returns how many line feeds ended the message.
pub(super) fn mark(claude: &Claude, raw: &str, edges: Edges, out: &mut Vec<u8>) -> usize {
    out.clear();
    out.push(if edges.first { 0 } else { END });
    // Most new parts are one word in small letters, which needs none of the rules below.
    let letters = raw.strip_prefix(' ').unwrap_or(raw);
    if !edges.first && !letters.is_empty() && letters.chars().all(is_small_letter) {
        out.push(BEGIN);
        out.extend(letters.as_bytes());
        out.push(END);
        return 0;
    }

    let normal = normalize(raw, claude.is_older);
    let mut text: &str = if edges.last { normal.trim_end_matches('\n') } else { &normal };
    let line_feeds = normal.len() - text.len();
    let after_frame = edges.first && claude.frame_opens_word;
    if after_frame && raw.starts_with(' ') && !text.starts_with("  ") {
        text = text.strip_prefix(' ').unwrap_or(text);
    }

    let mut runs = runs(text).peekable();
    let mut earlier: [Option<Run>; 2] = [None, None];
    if after_frame && text.is_empty() {
        out.push(BEGIN);
    }
    while let Some(run) = runs.next() {
        let next = runs.peek().copied();
        let opens_word = run.text == "'" && next.is_some_and(|next| matches!(next.class, LETTER | ACCENT));
        if after_frame && earlier[0].is_none() {
            let brings_its_own = matches!(run.class, LETTER | ACCENT) || run.marks_start() || run.text.starts_with(' ');
            out.extend(if opens_word { Some(b' ') } else { (!brings_its_own).then_some(BEGIN) });
        }
        match run.class {
            LETTER if earlier[0].is_some_and(|before| before.class == ACCENT) => {
                out.extend(run.text.as_bytes());
                out.push(END);
            }
            LETTER => word(run.text, !is_contraction(run, earlier), claude.is_older, out),
            ACCENT => {
                begin(None, out);
                out.extend(run.text.as_bytes());
                out.extend(next.is_none_or(|next| next.class != LETTER).then_some(END));
            }
            _ => {
                let follows_space = earlier[0].map_or(after_frame, |before| before.text.ends_with(' '));
                if follows_space && !opens_word && run.marks_start() {
                    begin(None, out);
                }
                out.extend(run.text.as_bytes());
                let meets_one_space =
                    next.is_some_and(|next| next.text.starts_with(' ') && !next.text.starts_with("  "));
                out.extend((meets_one_space && run.marks_end()).then_some(END));
            }
        }
        earlier = [Some(run), earlier[0]];
    }
    if !edges.last {
        close_seam(out);
    }
    line_feeds
}

fn normalize(text: &str, folds_quotes: bool) -> Cow<'_, str> {
    if text.chars().all(is_normal) {
        return text.into();
    }
    let composed: Cow<str> = if is_nfc(text) { text.into() } else { text.nfc().collect() };
    let kept = composed.chars().filter_map(|character| match character {
        '\n' | '\t' => Some(character),
        '\0' | '\u{A0}' | '\u{1680}' | '\u{2000}'..='\u{200A}' | '\u{2028}' | '\u{2029}' | '\u{202F}' | '\u{205F}' => {
            Some(' ')
        }
        '‘' | '’' if folds_quotes => Some('\''),
        '“' | '”' if folds_quotes => Some('"'),
        '\u{E000}'..='\u{F8FF}' => None,
        _ => (!character.is_control()).then_some(character),
    });
    let kept: String = kept.collect();
    // Thai SARA AM is composed too, though NFC leaves it.
    if kept.contains('\u{E4D}') { kept.replace("\u{E4D}\u{E32}", "\u{E33}") } else { kept }.into()
}

fn class_of(character: char) -> u8 {
    CLASSES.get(character as usize).copied().unwrap_or(UNMARKED)
}

fn runs(mut text: &str) -> impl Iterator<Item = Run<'_>> {
    std::iter::from_fn(move || {
        let class = match class_of(text.chars().next()?) {
            VARIATION_SELECTOR => UNMARKED,
            class => class,
        };
        let continues = |next: char| match class_of(next) {
            ACCENT => matches!(class, LETTER | ACCENT),
            VARIATION_SELECTOR => matches!(class, SYMBOL | NUMERAL | UNMARKED),
            other => other == class,
        };
        let (run, rest) = text.split_at(text.find(|next| !continues(next)).unwrap_or(text.len()));
        text = rest;
        Some(Run { class, text: run })
    })
}

impl Run<'_> {
    fn marks_start(self) -> bool {
        self.marks(self.text.chars().next())
    }

    fn marks_end(self) -> bool {
        self.marks(self.text.chars().next_back())
    }

    fn marks(self, edge: Option<char>) -> bool {
        edge.is_some_and(|edge| match class_of(edge) {
            PUNCTUATION | SYMBOL | VARIATION_SELECTOR => true,
            DIGIT => !edge.is_ascii(),
            NUMERAL => self.text.chars().all(|other| class_of(other) == NUMERAL),
            _ => false,
        })
    }
}

/// The apostrophe of `it's` is the word's border, so the suffix takes no marker of its own.
fn is_contraction(word: Run, [apostrophe, before]: [Option<Run>; 2]) -> bool {
    apostrophe.is_some_and(|run| run.text == "'")
        && matches!(word.text, "s" | "t" | "d" | "m" | "ll" | "re" | "ve")
        && !before.is_some_and(Run::marks_end)
}

fn word(text: &str, has_border: bool, has_capitals_marker: bool, out: &mut Vec<u8>) {
    let is_capital = |c: char| c.is_ascii_uppercase() || !c.is_ascii() && !matches!(c, 'İ' | 'ϴ') && lowers(c);
    let capitals = text.chars().filter(|&character| is_capital(character)).count();
    let case = match capitals {
        1 if text.starts_with(is_capital) => Some(TITLE_CASE),
        4.. if has_capitals_marker && capitals == text.chars().count() => Some(CAPITALS),
        _ => None,
    };
    let case = case.filter(|_| !text.contains('ẞ'));
    if has_border {
        begin(case, out);
    }
    if case.is_some() {
        for character in text.chars() {
            let lower = if is_capital(character) { character.to_lowercase().next() } else { None };
            out.extend(lower.unwrap_or(character).encode_utf8(&mut [0; 4]).as_bytes());
        }
    } else {
        out.extend(text.as_bytes());
    }
    out.push(END);
}

fn lowers(character: char) -> bool {
    character.is_uppercase() && character.to_lowercase().ne([character])
}

fn begin(case: Option<u8>, out: &mut Vec<u8>) {
    close_seam(out);
    out.extend(case);
    out.push(BEGIN);
}

fn close_seam(out: &mut Vec<u8>) {
    if out.ends_with(&[END, b' ']) {
        out.pop();
    }
}

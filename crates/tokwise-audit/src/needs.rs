//! Finds what each call uses that only results had shown: a name from code, or a line that an edit quotes.
//!
//! Only hashes are kept, and only until the history ends.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use rustc_hash::FxHashMap;
use tokwise::json::Json;
use tokwise::prune::{Name, Need, Notes, after_line_number, lines_of, names_in, unwrapped};
use xxhash_rust::xxh3::xxh3_64;

/// A shorter line, such as `return nil`, could be written from memory.
const SHORTEST_LINE: usize = 24;
/// A patch that starts so quotes the lines that it keeps or removes.
static PATCH: LazyLock<Finder> = LazyLock::new(|| Finder::new("*** Begin Patch"));
/// The largest window holds far fewer names and lines, so a client has dropped the oldest of them by then.
const MOST_FACTS: usize = 1 << 20;

/// Reads the blocks of one history, in order.
#[derive(Default)]
pub(crate) struct Reader {
    notes: Notes,
    /// Hashes of names and lines.
    facts: Vec<u64>,
    sources: Vec<Source>,
    uses: Vec<Use>,
}

/// Where the model could see some of the facts.
struct Source {
    block: usize,
    kind: SourceKind,
    facts: Range<usize>,
}

#[derive(Clone, Copy)]
enum SourceKind {
    /// A message or a call, which is never cleared.
    Lasting,
    Result,
    Note,
}

struct Use {
    fact: u64,
    call: usize,
    /// The first block of the call's answer. The model had seen only those before it.
    answer: usize,
}

/// Where a fact had been shown before the first answer that uses it.
#[derive(Default)]
struct Shown {
    answer: usize,
    holders: Vec<usize>,
    is_lasting: bool,
    is_in_a_note: bool,
}

/// What `auto` would make of a result.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reading {
    pub note_bytes: u16,
    pub is_code: bool,
}

impl Reader {
    pub fn message(&mut self, block: usize, text: &str) {
        self.lasting(block, text, &names_in(text));
    }

    /// `answer` is the first block of the answer that the call is part of.
    pub fn call(&mut self, block: usize, answer: usize, arguments: Json) {
        let mut text = String::with_capacity(arguments.raw().len());
        arguments.append_strings_to(&mut text);
        let names = names_in(&text);
        let mut used: Vec<u64> = names.iter().map(|name| name.hash).collect();
        add_quoted_lines(arguments, false, &mut used);
        used.sort_unstable();
        used.dedup();
        self.uses.extend(used.into_iter().map(|fact| Use { fact, call: block, answer }));
        self.lasting(block, &text, &names);
    }

    pub fn result(&mut self, block: usize, text: &str) -> Reading {
        let text = &*unwrapped(text);
        let names = names_in(text);
        let digest = self.notes.read_result(text, &names);
        self.add(block, SourceKind::Result, facts(text, &names));
        self.add(block, SourceKind::Note, digest.names.into_iter());
        Reading { note_bytes: digest.note.map_or(0, |note| note.len() as u16), is_code: digest.is_code }
    }

    fn lasting(&mut self, block: usize, text: &str, names: &[Name]) {
        self.notes.read_lasting(names);
        self.add(block, SourceKind::Lasting, facts(text, names));
    }

    fn add(&mut self, block: usize, kind: SourceKind, facts: impl Iterator<Item = u64>) {
        let first = self.facts.len();
        self.facts.extend(facts);
        self.sources.push(Source { block, kind, facts: first..self.facts.len() });
    }

    /// Whether it should be finished, so that its memory does not grow with a history that never ends.
    pub fn is_full(&self) -> bool {
        self.facts.len() > MOST_FACTS
    }

    /// The needs of all calls, in order, with blocks for their items.
    pub fn finish(self) -> Vec<Need> {
        let mut shown: FxHashMap<u64, Shown> = FxHashMap::default();
        for &Use { fact, answer, .. } in &self.uses {
            shown.entry(fact).or_insert(Shown { answer, ..Shown::default() });
        }
        for source in &self.sources {
            for fact in &self.facts[source.facts.clone()] {
                let Some(shown) = shown.get_mut(fact).filter(|shown| source.block < shown.answer) else { continue };
                match source.kind {
                    SourceKind::Lasting => shown.is_lasting = true,
                    SourceKind::Note => shown.is_in_a_note = true,
                    SourceKind::Result if shown.holders.last() == Some(&source.block) => {}
                    SourceKind::Result => shown.holders.push(source.block),
                }
            }
        }
        // A later answer finds the fact in the call that first used it.
        let need = |&Use { fact, call, answer }: &Use| {
            let shown = &shown[&fact];
            let is_need = shown.answer == answer && !shown.is_lasting && !shown.holders.is_empty();
            is_need.then(|| Need { call, holders: shown.holders.clone(), is_in_a_note: shown.is_in_a_note })
        };
        let mut needs: Vec<Need> = self.uses.iter().filter_map(need).collect();
        needs.sort_unstable();
        needs.dedup();
        needs
    }
}

fn facts(text: &str, names: &[Name]) -> impl Iterator<Item = u64> {
    names.iter().map(|name| name.hash).chain(lines_of(text).filter_map(line_hash))
}

#[inline]
fn line_hash(line: &str) -> Option<u64> {
    let line = Some(line).filter(|line| line.len() >= SHORTEST_LINE)?;
    let line = after_line_number(line).unwrap_or(line).trim_ascii();
    (line.len() >= SHORTEST_LINE).then(|| xxh3_64(line.as_bytes()))
}

/// Agents name the text that an edit replaces `old_string`, `oldText` or the like. `is_old` says that of this value.
fn add_quoted_lines(value: Json, is_old: bool, used: &mut Vec<u64>) {
    let is_patch = value.text().is_some_and(|text| PATCH.find(text.spelling().as_bytes()).is_some());
    if is_old || is_patch {
        let text = value.word();
        let quoted = lines_of(&text).filter_map(|line| if is_old { Some(line) } else { line.strip_prefix([' ', '-']) });
        used.extend(quoted.filter_map(line_hash));
    }
    value.items().for_each(|item| add_quoted_lines(item, is_old, used));
    value.members().for_each(|(key, member)| add_quoted_lines(member, key.spelling().starts_with("old"), used));
}

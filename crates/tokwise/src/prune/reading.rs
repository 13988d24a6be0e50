//! Reads the text of a body's items for `auto`: each result's note, and what makes a result worth keeping.

use std::sync::Arc;

use quick_cache::Weighter;

use super::item::{Item, Note, Sizes, Traits};
use super::names::{names_in, unwrapped};
use super::notes::{Digest, Notes};
use crate::conversation::{Content, texts};
use crate::fingerprint::of_all;
use crate::json::{Text, chain, reread};

/// The bytes of the digests that are remembered, and about how many that is.
const REMEMBERED_BYTES: u64 = 8 << 20;
const REMEMBERED_DIGESTS: usize = 20_000;
/// About the bytes of a remembered digest that is empty.
const EMPTY_DIGEST: usize = 150;

/// Digests by a hash of the history up to their item, so that a conversation's text is read once.
pub(crate) struct Digests(quick_cache::sync::Cache<u64, Arc<Digest>, ByBytes>);

#[derive(Clone)]
struct ByBytes;

impl Weighter<u64, Arc<Digest>> for ByBytes {
    fn weight(&self, _: &u64, digest: &Arc<Digest>) -> u64 {
        (EMPTY_DIGEST + size_of_val(&digest.names[..]) + digest.note.as_ref().map_or(0, String::len)) as u64
    }
}

impl Digests {
    pub fn new() -> Self {
        Self(quick_cache::sync::Cache::with_weighter(REMEMBERED_DIGESTS, REMEMBERED_BYTES, ByBytes))
    }

    /// One for each item. The preamble and reasoning are left unread, since clients change them and keep the rest.
    pub(super) fn of(&self, items: &[Item]) -> Vec<Option<Arc<Digest>>> {
        let mut notes = Notes::default();
        let mut history = 0;
        let digest = |item: &Item| {
            let part = item.part().filter(|_| !item.is_reasoning())?;
            let identity = item.identity();
            history = chain(history, chain(identity.slot, identity.payload));
            if let Some(known) = self.0.get(&history) {
                notes.pass(&known);
                return Some(known);
            }
            let text = text_of(part);
            let text = if item.kind.is_result() { unwrapped(&text) } else { text.as_str().into() };
            let names = names_in(&text);
            let digest = Arc::new(if item.kind.is_result() {
                notes.read_result(&text, &names)
            } else {
                notes.read_lasting(&names)
            });
            self.0.insert(history, digest.clone());
            Some(digest)
        };
        items.iter().map(digest).collect()
    }
}

/// Gives each result its traits. `is_irreplaceable` says of an item that repeating its call would not bring it back.
pub(super) fn mark_results(
    sizes: &mut Sizes,
    digests: &[Option<Arc<Digest>>],
    is_irreplaceable: impl Fn(usize) -> bool,
) {
    for (index, digest) in digests.iter().enumerate() {
        let Some(digest) = digest.as_ref().filter(|_| sizes.items[index].kind.is_result()) else { continue };
        let note = digest.note.as_deref().map(|note| Note {
            tokens: sizes.counter.text(note.into()) as u64,
            // A caller who keeps the note in the history sends a result with this same hash.
            payload: of_all([Text::Plain(note).fingerprint()]),
        });
        let traits = Traits::new(sizes.tokens(index), note, digest.is_code, is_irreplaceable(index));
        sizes.items.to_mut()[index].traits = traits;
    }
}

fn text_of(part: &Content) -> String {
    let mut all = String::new();
    match part {
        Content::Text(text) => text.append_to(&mut all),
        Content::Call(call) => call.arguments.append_arguments_to(&mut all),
        Content::Result(result) => {
            result.structure().inspect(|json| reread(json, |value| value.append_strings_to(&mut all)));
            texts(&result.content).for_each(|text| text.append_line_to(&mut all));
        }
        Content::Image(_) | Content::Reasoning(_) | Content::Update(_) | Content::Opaque(..) => {}
    }
    all
}

//! The pieces that wait to be worked out. A new word often comes again at once, and is then only tallied.

use std::hint::select_unpredictable;
use std::ops::Range;

use crate::key::Key;

/// So many pieces fill most lanes of a merge with pieces of one length.
const ENOUGH: usize = 1024;
const SLOTS: usize = 4096;

pub(crate) struct NewPiece {
    pub span: Range<usize>,
    pub key: Key,
    /// How often [`NewPieces::add`] has met it.
    pub times: u64,
    pub tokens: u64,
}

impl NewPiece {
    #[inline(always)]
    pub fn new(key: Key, span: Range<usize>) -> Self {
        Self { span, key, times: 0, tokens: 0 }
    }
}

pub(crate) struct NewPieces {
    pub pieces: Vec<NewPiece>,
    /// By a key's slot, the last piece that had it. An old entry does no harm, since the keys are compared.
    latest: [u16; SLOTS],
}

impl NewPieces {
    pub const fn new() -> Self {
        Self { pieces: Vec::new(), latest: [0; SLOTS] }
    }

    pub fn is_full(&self) -> bool {
        self.pieces.len() >= ENOUGH
    }

    pub fn clear(&mut self) {
        self.pieces.clear();
    }

    /// A piece is about as likely to be a repeat as not, so there is no branch on that. Each is appended, and a repeat
    /// is taken off again.
    #[inline(always)]
    pub fn add(&mut self, piece: NewPiece) {
        let key = piece.key;
        let latest = &mut self.latest[key.slot(SLOTS) as usize];
        let appended = self.pieces.len();
        self.pieces.push(piece);
        // An entry from before `clear` may lie past the end. It then stands for the new piece itself.
        let earlier = usize::from(*latest).min(appended);
        let tallied = select_unpredictable(self.pieces[earlier].key.is(key), earlier, appended);
        self.pieces[tallied].times += 1;
        self.pieces.truncate(appended + usize::from(tallied == appended));
        *latest = tallied as u16;
    }
}

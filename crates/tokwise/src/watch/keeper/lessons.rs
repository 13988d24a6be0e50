//! The pauses of each audience, here and in the store. An audience is one user's requests of one kind.

use std::collections::HashMap;
use std::sync::Mutex;

use super::locked;
use super::shelf::Shelf;
use crate::keep::Pauses;

/// Past this many, the audiences that are safe in the store, or have been quiet, are dropped from memory.
const MOST_AUDIENCES: usize = 4_096;

pub(super) struct Lessons {
    shelf: Shelf,
    by_audience: Mutex<HashMap<u64, Lesson>>,
}

#[derive(Default)]
struct Lesson {
    /// The stored sums as they last stood.
    stored: Pauses,
    untold: Option<Pauses>,
}

impl Lessons {
    pub fn new(shelf: Shelf) -> Self {
        Self { shelf, by_audience: Mutex::default() }
    }

    /// All that is known of an audience. The first call for it asks the store.
    pub fn of(&self, audience: u64) -> Pauses {
        if !locked(&self.by_audience).contains_key(&audience) {
            self.tell(audience);
        }
        let by_audience = locked(&self.by_audience);
        let lesson = by_audience.get(&audience);
        let mut pauses = lesson.map(|lesson| lesson.stored.clone()).unwrap_or_default();
        if let Some(untold) = lesson.and_then(|lesson| lesson.untold.as_ref()) {
            pauses.add(untold);
        }
        pauses
    }

    pub fn note(&self, audience: u64, note: impl FnOnce(&mut Pauses)) {
        note(locked(&self.by_audience).entry(audience).or_default().untold.get_or_insert_default());
    }

    /// Adds to the store what has been noted since the last time.
    pub fn tell_all(&self) {
        let mut by_audience = locked(&self.by_audience);
        if by_audience.len() > MOST_AUDIENCES {
            by_audience.retain(|_, lesson| lesson.untold.is_some());
        }
        let untold = by_audience.iter().filter(|(_, lesson)| lesson.untold.is_some());
        let audiences: Vec<u64> = untold.map(|(&audience, _)| audience).collect();
        drop(by_audience);
        audiences.into_iter().for_each(|audience| self.tell(audience));
    }

    /// No lock is held while the store is asked, so no request waits for another audience's turn.
    fn tell(&self, audience: u64) {
        let mut by_audience = locked(&self.by_audience);
        let lesson = by_audience.entry(audience).or_default();
        let known = lesson.stored.clone();
        let untold = lesson.untold.take().unwrap_or_default();
        drop(by_audience);

        let revised = self.shelf.revise(&format!("pauses {audience:016x}"), |stored: Option<Pauses>| {
            let mut pauses = stored.unwrap_or_else(|| known.clone());
            pauses.add(&untold);
            pauses
        });
        match revised {
            Some(pauses) => locked(&self.by_audience).entry(audience).or_default().stored = pauses,
            None => self.note(audience, |pauses| pauses.add(&untold)),
        }
    }
}

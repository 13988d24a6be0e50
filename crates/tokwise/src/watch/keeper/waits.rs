//! The conversations whose next request has not come yet. Each teaches something about pauses, and some get pings.

use std::collections::HashMap;

use jiff::Timestamp;

use super::lessons::Lessons;
use super::ping::Warm;
use crate::cache::{Comparison, Lifetime};
use crate::keep::{Pauses, Schedule, Situation};

/// Past these, the conversations that have waited longest are given up. The bytes are those kept for pings.
const MOST_WAITS: usize = 4_096;
const MOST_BYTES: usize = 128 << 20;

/// Names one pause: its conversation, and the request that began it.
#[derive(Clone, Copy, Debug)]
pub(super) struct WaitId {
    pub conversation: u64,
    serial: u64,
}

/// A request, as far as it ends one pause and begins the next.
pub(super) struct Arrival<'r> {
    pub conversation: u64,
    pub audience: u64,
    pub request: &'r Comparison,
    pub at: Timestamp,
    pub is_first: bool,
    pub is_clients_ping: bool,
}

/// A conversation whose ping is due.
pub(super) struct Due {
    pub id: WaitId,
    pub audience: u64,
    pub situation: Situation,
    pub waited: f64,
    pub warm: Box<Warm>,
}

struct Wait {
    serial: u64,
    audience: u64,
    since: Timestamp,
    schedule: Schedule,
    situation: Situation,
    /// A request ends the pause only if it has this prefix, since no other could read the entry.
    item: usize,
    prefix: u64,
    scope: u32,
    /// What the provider has cached, once it has answered.
    cached_tokens: Option<u64>,
    /// The size of a request that went on from another.
    later_tokens: Option<u64>,
    /// How much of it has been noted, in the time of [`Pauses`].
    noted: f64,
    has_clients_pings: bool,
    /// It is absent while a request or a ping is under way, and once the pings have ended.
    warm: Option<Box<Warm>>,
}

#[derive(Default)]
pub(super) struct Waits {
    by_conversation: HashMap<u64, Wait>,
    serial: u64,
    is_finished: bool,
}

impl Wait {
    fn seconds(&self, now: Timestamp) -> f64 {
        now.duration_since(self.since).as_secs_f64()
    }

    fn note_until(&mut self, now: Timestamp, lessons: &Lessons) {
        let seconds = self.seconds(now);
        let time = seconds / self.schedule.unit;
        if let Some(tokens) = self.cached_tokens.filter(|_| seconds >= self.schedule.due && time > self.noted) {
            lessons.note(self.audience, |pauses| pauses.note_waiting(self.situation, tokens, self.noted..time));
            self.noted = time;
        }
    }

    fn end(mut self, arrival: &Arrival, lessons: &Lessons) {
        self.note_until(arrival.at, lessons);
        let prompt = &arrival.request.prompts.untouched;
        if prompt.scope() != self.scope || prompt.prefixes.get(self.item).is_none_or(|own| own.hash != self.prefix) {
            return;
        }
        let is_in_reach = self.seconds(arrival.at) < arrival.request.terms.usual_seconds(Lifetime::Long) as f64;
        lessons.note(self.audience, |pauses| {
            pauses.note_end(self.situation, self.noted);
            pauses.note_reuse(self.later_tokens.filter(|_| is_in_reach).unwrap_or(0));
        });
    }
}

impl Waits {
    /// Ends the conversation's pause, and with it its pings, and begins the next.
    pub fn arrive(&mut self, arrival: &Arrival, lessons: &Lessons) -> WaitId {
        let &Arrival { conversation, audience, request, at, is_first, is_clients_ping } = arrival;
        self.serial += 1;
        let id = WaitId { conversation, serial: self.serial };
        if let Some(wait) = self.by_conversation.get_mut(&conversation).filter(|_| is_clients_ping) {
            wait.has_clients_pings = true;
            wait.warm = None;
            return id;
        }
        let earlier = self.by_conversation.remove(&conversation);
        let has_clients_pings = is_clients_ping || earlier.as_ref().is_some_and(|wait| wait.has_clients_pings);
        if let Some(wait) = earlier {
            wait.end(arrival, lessons);
        }
        if is_first {
            let young = self.by_conversation.values_mut().filter(|wait| wait.seconds(at) < wait.schedule.due);
            young.filter(|wait| wait.audience == audience).for_each(|wait| wait.situation.is_overtaken = true);
        }

        let prompt = &request.prompts.untouched;
        let item = request.prompts.sent.marks.last().map_or(prompt.prefixes.len() - 1, |mark| mark.item);
        let later_tokens = (!is_first).then(|| prompt.total());
        if let Some(tokens) = later_tokens {
            lessons.note(audience, |pauses| pauses.note_later_request(tokens));
        }
        let wait = Wait {
            serial: id.serial,
            audience,
            since: at,
            schedule: Schedule::of(&request.terms, Lifetime::Short),
            situation: Situation::default(),
            item,
            prefix: prompt.prefixes[item].hash,
            scope: prompt.scope(),
            cached_tokens: None,
            later_tokens,
            noted: 0.0,
            has_clients_pings,
            warm: None,
        };
        self.by_conversation.insert(conversation, wait);
        if self.by_conversation.len() > MOST_WAITS
            && let Some(oldest) = self.oldest(|_| true)
        {
            self.by_conversation.remove(&oldest);
        }
        id
    }

    /// Notes that the request was answered, and left these tokens in the cache.
    pub fn begin(&mut self, id: WaitId, cached_tokens: u64, has_called: bool) {
        if let Some(wait) = self.find(id) {
            wait.cached_tokens = Some(cached_tokens);
            wait.situation.has_called = has_called;
        }
    }

    /// Keeps what a ping needs, unless the conversation has gone on meanwhile.
    pub fn keep(&mut self, id: WaitId, warm: Box<Warm>) {
        let is_finished = self.is_finished;
        let Some(wait) = self.find(id).filter(|wait| !wait.has_clients_pings && !is_finished) else { return };
        wait.warm = Some(warm);
        while self.warm().map(Warm::size).sum::<usize>() > MOST_BYTES {
            let oldest = self.oldest(|wait| wait.warm.is_some());
            oldest.and_then(|conversation| self.by_conversation.get_mut(&conversation)?.warm.take());
        }
    }

    pub fn next_ping_at(&self) -> Option<Timestamp> {
        self.warm().map(Warm::due).min()
    }

    /// Takes out what the pings need that are due, the most urgent first.
    pub fn take_due(&mut self, now: Timestamp) -> Vec<Due> {
        let take = |(&conversation, wait): (&u64, &mut Wait)| {
            Some(Due {
                warm: wait.warm.take_if(|warm| warm.due() <= now)?,
                id: WaitId { conversation, serial: wait.serial },
                audience: wait.audience,
                situation: wait.situation,
                waited: wait.seconds(now),
            })
        };
        let mut due: Vec<Due> = self.by_conversation.iter_mut().filter_map(take).collect();
        due.sort_by_key(|due| (due.warm.due(), due.id.serial));
        due
    }

    /// Notes how long each pause has lasted by now, and forgets those that are over for good.
    pub fn note_all(&mut self, now: Timestamp, lessons: &Lessons) {
        self.by_conversation.retain(|_, wait| {
            wait.note_until(now, lessons);
            wait.warm.take_if(|warm| warm.is_too_late(now));
            wait.warm.is_some() || !Pauses::is_beyond_sight(wait.seconds(now) / wait.schedule.unit)
        });
    }

    /// Ends all pings for good.
    pub fn finish(&mut self) {
        self.is_finished = true;
        self.by_conversation.values_mut().for_each(|wait| wait.warm = None);
    }

    fn find(&mut self, id: WaitId) -> Option<&mut Wait> {
        self.by_conversation.get_mut(&id.conversation).filter(|wait| wait.serial == id.serial)
    }

    fn warm(&self) -> impl Iterator<Item = &Warm> {
        self.by_conversation.values().filter_map(|wait| wait.warm.as_deref())
    }

    fn oldest(&self, counts: impl Fn(&Wait) -> bool) -> Option<u64> {
        let counted = self.by_conversation.iter().filter(|(_, wait)| counts(wait));
        counted.min_by_key(|(_, wait)| wait.serial).map(|(&conversation, _)| conversation)
    }
}

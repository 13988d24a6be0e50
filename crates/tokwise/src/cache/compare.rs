//! One request, twice: as it is sent, and as the client wrote it.

use serde::{Deserialize, Serialize};

use super::prompt::Prompt;
use super::{Bill, Block, Hit, Mark, Tariff, Terms};
use crate::json::chain;
use crate::models::CacheStyle;
use crate::request::CacheSettings;

/// Something that exists once for each of the two runs of the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pair<T> {
    /// For the traffic as tokwise sends it.
    pub sent: T,
    /// For the traffic as the client wrote it.
    pub untouched: T,
}

impl<T> Pair<T> {
    pub(crate) fn from_fn(mut make: impl FnMut() -> T) -> Self {
        Self { sent: make(), untouched: make() }
    }

    pub(crate) fn map<U>(self, mut change: impl FnMut(T) -> U) -> Pair<U> {
        Pair { sent: change(self.sent), untouched: change(self.untouched) }
    }

    pub(crate) fn each(&self) -> impl Iterator<Item = &T> {
        [&self.sent, &self.untouched].into_iter()
    }

    pub(crate) fn each_mut(&mut self) -> impl Iterator<Item = &mut T> {
        [&mut self.sent, &mut self.untouched].into_iter()
    }
}

impl Pair<f64> {
    pub(crate) fn add(&mut self, more: Self) {
        self.sent += more.sent;
        self.untouched += more.untouched;
    }
}

/// The two prompts of one request, and the entries that they read.
#[derive(Clone, Debug)]
pub(crate) struct Comparison {
    pub terms: Terms,
    pub tariff: Tariff,
    /// When the request is sent, in seconds since 1970.
    pub now: i64,
    /// A hash of what decides the prices. Only requests that agree in it share a margin.
    pub account: u32,
    pub blocks: Vec<Block>,
    pub prompts: Pair<Prompt>,
    pub hits: Pair<Option<Hit>>,
    /// The request only asks again for cleared results, so the untouched conversation would not have sent it.
    pub is_needless: bool,
}

impl Comparison {
    /// It has no blocks or marks yet. `model` is the hash of the model's name.
    pub fn new(model: u64, settings: CacheSettings, terms: Terms, tariff: Tariff, now: i64) -> Self {
        // That these settings keep entries apart is documented only for the caches that have marks.
        let is_apart = terms.style != CacheStyle::Automatic;
        let apart = if is_apart { settings.all().into_iter().map(|(_, hash)| hash).fold(0, chain) } else { 0 };
        Self {
            terms,
            tariff,
            now,
            account: chain(model, chain(settings.speed, settings.service_tier)) as u32,
            blocks: Vec::new(),
            prompts: Pair::from_fn(|| Prompt::new(model, apart)),
            hits: Pair::default(),
            is_needless: false,
        }
    }

    /// Makes the prompts follow a change to the blocks from this one on.
    pub fn rebuild_from(&mut self, first: usize) {
        let Pair { sent, untouched } = &mut self.prompts;
        sent.prefixes.truncate(first);
        untouched.prefixes.truncate(first);
        for block in &self.blocks[first..] {
            let sent_payload = if block.cleared_tokens.is_some() { block.cleared_payload } else { block.payload };
            sent.push(block, sent_payload, block.sent_tokens());
            untouched.push(block, block.payload, if block.is_repeat { 0 } else { block.tokens });
        }
    }

    pub fn hit_items(&self) -> Pair<Option<usize>> {
        self.hits.map(|hit| hit.map(|hit| hit.item))
    }

    /// The sent request reads less far than the untouched one, which is our doing.
    pub fn is_rewritten(&self) -> bool {
        self.hit_items().sent < self.hit_items().untouched
    }

    /// A mark was given another lifetime, or was added with the long one behind all of the client's.
    pub fn is_retimed(&self) -> bool {
        let Pair { sent, untouched } = &self.prompts;
        sent.marks.iter().any(|mark| mark.lifetime != untouched.lifetime_at(mark.item))
    }

    /// Some result is cleared, or was asked for again.
    pub fn is_edited(&self) -> bool {
        self.blocks.iter().any(|block| block.cleared_tokens.is_some() || block.is_repeat)
    }

    /// The marks that we have added.
    pub fn added_marks(&self) -> impl Iterator<Item = &Mark> {
        self.prompts.sent.marks.iter().filter(|mark| !self.prompts.untouched.has_mark_at(mark.item))
    }

    /// Whether the two bills can differ at all.
    pub fn differs(&self) -> bool {
        self.is_edited()
            || self.prompts.sent.marks != self.prompts.untouched.marks
            || self.hit_items().sent != self.hit_items().untouched
    }

    /// What the request is expected to add to the conversation's two bills.
    pub fn bills_to_book(&self) -> Pair<Bill> {
        let bills = self.bills();
        if self.is_needless { Pair { untouched: Bill::default(), ..bills } } else { bills }
    }

    /// The sent bill if the provider reads nothing from its cache, and clears nothing that it is asked to.
    pub fn bill_at_worst(&self) -> Bill {
        let is_steered = |block: &Block| block.cleared_payload == Block::CLEARED_BY_PROVIDER;
        if !self.blocks.iter().any(is_steered) {
            return self.prompts.sent.bill(None, &self.terms);
        }
        let mut whole = self.prompts.untouched.clone();
        whole.marks.clone_from(&self.prompts.sent.marks);
        whole.bill(None, &self.terms)
    }

    /// The bills that the model expects.
    pub fn bills(&self) -> Pair<Bill> {
        let hits = self.hit_items();
        Pair {
            sent: self.prompts.sent.bill(hits.sent, &self.terms),
            untouched: self.prompts.untouched.bill(hits.untouched, &self.terms),
        }
    }
}

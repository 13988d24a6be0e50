//! What a reported usage says about the entries and about the untouched bill.
//!
//! The sent bill is the provider's own. The untouched request was never sent, so its bill is worked out: correct the
//! forecast by the report, case by case, and then add the difference between the two forecasts to the real bill.
//! `docs/ledger.md` has an example.

use serde::{Deserialize, Serialize};

use super::{Bill, Comparison, Hit, Lifetime, Pair, Receipt, Settled, sizes};
use crate::Usage;
use crate::models::CacheStyle;

/// A reported length is taken for a known place in the prompt if it is off by at most this share of itself,
/// plus these tokens for the vendor's hidden text and its rounding.
const NEAR_SHARE: f64 = 0.1;
const NEAR_TOKENS: f64 = 1_000.0;
/// Our size of a prefix that reports have settled is off by at most this share of itself.
const SIZE_ERROR: f64 = 0.02;
/// Once an entry has outlasted its lifetime, later ones are taken to last up to this many times as long.
const OUTLASTING_FACTOR: i64 = 2;
/// A forecast that is off by less than this share is not worth a write to a shared store.
const NOTABLE_ERROR: f64 = 0.02;

/// What earlier answers have shown about the provider, beyond its terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Habits {
    /// It has cached something.
    has_cached: bool,
    /// It caches the whole request for this long, though no mark asks for that. Some gateways add marks.
    hidden_mark: Option<Lifetime>,
    /// The seconds that an entry may last beyond what the terms say.
    may_last: i64,
}

impl Habits {
    pub fn apply(self, comparison: &mut Comparison) {
        comparison.terms.allow_for(self.may_last);
        if let Some(lifetime) = self.hidden_mark {
            comparison.prompts.each_mut().for_each(|prompt| prompt.mark_end(lifetime));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.has_cached |= other.has_cached;
        self.hidden_mark = other.hidden_mark.or(self.hidden_mark);
        self.may_last = self.may_last.max(other.may_last);
    }
}

/// An answer, and what the request's history says about it.
pub(crate) struct Reported<'r> {
    pub usage: &'r Usage,
    /// The tokens that the provider's server cleared at our asking.
    pub cleared_by_provider: u64,
    pub settled: Settled,
    /// Earlier requests may have been sent with clearings that we could not look up.
    pub may_undo_a_clearing: bool,
    /// The request has something of ours that the provider's cache may treat otherwise than its documents say.
    pub has_bet: bool,
}

/// A request as its answer showed it to be.
pub(crate) struct Observation {
    /// The forecast with true sizes, marks and hits.
    pub comparison: Comparison,
    pub bills: Pair<Bill>,
    /// The report gave the size of this prompt, and the blocks now add up to it.
    pub has_settled_sizes: bool,
    /// An entry that we were sure of was gone, so others may be gone too.
    pub has_lost_an_entry: bool,
    /// An entry of the conversation's own was read after it should have expired.
    pub has_outlasted: bool,
    /// The forecast was wrong enough to change a later decision.
    pub is_surprise: bool,
    pub(super) habits: Habits,
}

impl Observation {
    pub fn of(forecast: &Comparison, receipt: &Receipt, reported: &Reported) -> Self {
        let usage = reported.usage;
        let sent = Bill::reported(usage);
        let mut this = Self {
            comparison: forecast.clone(),
            bills: Pair { sent, untouched: sent },
            has_settled_sizes: false,
            has_lost_an_entry: false,
            has_outlasted: false,
            is_surprise: false,
            habits: receipt.habits,
        };
        // With its own tools, a provider runs the model several times, and its figures are sums over all of them.
        let is_one_pass = usage.prompt_tokens == Some(usage.input_tokens);
        let states_caching = usage.cache_read_tokens.is_some() || usage.cache_write_tokens.is_some();
        let shows_entries = is_one_pass && states_caching && reported.cleared_by_provider == 0;

        if shows_entries {
            this.correct_marks(usage);
        }
        if is_one_pass {
            this.correct_sizes(sent.total() + reported.cleared_by_provider, reported.settled);
        }
        if shows_entries {
            this.correct_hits(receipt.idle, reported);
        }
        this.bills.untouched = if forecast.is_needless {
            Bill::default()
        } else if states_caching {
            this.untouched_bill(reported, is_one_pass)
        } else {
            this.untouched_bill_without_cache_figures(reported)
        };

        let is_off = |real: f64, booked: f64| (real - booked).abs() > NOTABLE_ERROR * booked;
        this.is_surprise = this.habits != receipt.habits
            || this.comparison.hit_items() != forecast.hit_items()
            || this.weights().each().zip(receipt.booked.each()).any(|(&real, &booked)| is_off(real, booked));
        this
    }

    /// The two bills in uncached tokens.
    pub fn weights(&self) -> Pair<f64> {
        self.bills.map(|bill| self.comparison.tariff.weight(bill))
    }

    fn correct_sizes(&mut self, reported: u64, settled: Settled) {
        self.has_settled_sizes = sizes::settle(&mut self.comparison.blocks, settled, reported);
        self.comparison.rebuild_from(0);
        // A document may have turned out too small for the entry that was presumed behind it.
        let Comparison { hits, prompts, terms, .. } = &mut self.comparison;
        for (hit, prompt) in hits.each_mut().zip(prompts.each()) {
            hit.take_if(|hit| !prompt.may_reach_minimum(hit.item, terms));
        }
    }

    fn correct_marks(&mut self, usage: &Usage) {
        let real = self.bills.sent;
        if real.cached() > 0 {
            self.habits.has_cached = true;
            self.cached_beyond_the_marks(real);
            self.cached_longer_than_asked(real);
        } else if self.comparison.terms.charges_writes() && usage.cache_write_tokens.is_some() {
            self.cached_nothing(real);
        }
    }

    /// The provider cached what lies behind our last mark, so the request had a mark that we could not see.
    fn cached_beyond_the_marks(&mut self, real: Bill) {
        let prompt = &self.comparison.prompts.sent;
        let unmarked = (prompt.total() - prompt.tokens_until(prompt.last_marked_item())) as f64;
        // A provider that reports no writes shows the same by reading what no mark has asked it to keep.
        let reads_unmarked = prompt.marks.is_empty() && real.read as f64 > NEAR_TOKENS;
        if reads_unmarked || (unmarked > NEAR_TOKENS && (real.fresh as f64) < NEAR_SHARE * unmarked) {
            self.habits.hidden_mark = Some(if real.written_long > 0 { Lifetime::Long } else { Lifetime::Short });
            self.habits.apply(&mut self.comparison);
        }
    }

    /// All was written for the long lifetime though no mark asked for it, as a gateway may do to every request.
    fn cached_longer_than_asked(&mut self, real: Bill) {
        let has_long_mark = self.comparison.prompts.sent.marks.iter().any(|mark| mark.lifetime == Lifetime::Long);
        if real.written_long > 0 && real.written_short == 0 && !has_long_mark {
            let marks = self.comparison.prompts.each_mut().flat_map(|prompt| &mut prompt.marks);
            marks.for_each(|mark| mark.lifetime = Lifetime::Long);
        }
    }

    /// Either the prompt is under the minimum, which says nothing about the larger untouched one, or the provider
    /// ignores marks. One that has cached before does not ignore them.
    fn cached_nothing(&mut self, real: Bill) {
        let is_under_minimum = self.habits.has_cached || real.total() < self.comparison.terms.minimum;
        self.comparison.prompts.sent.marks.clear();
        self.comparison.hits.sent = None;
        if !is_under_minimum {
            self.comparison.prompts.untouched.marks.clear();
            self.comparison.hits.untouched = None;
        }
    }

    fn correct_hits(&mut self, idle: Option<i64>, reported: &Reported) {
        let expected = self.comparison.hits.sent;
        let found = self.entry_that_was_read();
        match found.map(|hit| hit.item).cmp(&expected.map(|hit| hit.item)) {
            std::cmp::Ordering::Equal => self.read_as_expected(found),
            std::cmp::Ordering::Greater => self.read_more_than_expected(found, idle),
            std::cmp::Ordering::Less => self.read_less_than_expected(found, reported),
        }
        self.comparison.hits.sent = found;
        let was_known = expected.is_some_and(|expected| expected.is_sure && Some(expected) == found);
        if let Some(found) = found.filter(|found| found.is_sure && !was_known) {
            self.correct_size_of_entry(found);
        }
    }

    /// We did not see this entry being written, so it may end a little earlier than we take it to. A rewrite from
    /// there is priced right all the same once its size is the reported one. Automatic caches round that size.
    fn correct_size_of_entry(&mut self, entry: Hit) {
        if self.has_settled_sizes && self.comparison.terms.charges_writes() {
            sizes::settle_prefix(&mut self.comparison.blocks, entry.item, self.bills.sent.read);
            self.comparison.rebuild_from(0);
        }
    }

    /// The entry is now sure, and so is its untouched twin.
    fn read_as_expected(&mut self, found: Option<Hit>) {
        if let Some(twin) = self.comparison.hits.untouched.as_mut() {
            twin.is_sure |= found.is_some_and(|found| found.item == twin.item);
        }
    }

    /// An entry was there that we did not know of, or it outlasted its lifetime. That is none of our doing,
    /// so the untouched request would have read as far, if its own marks reach there.
    fn read_more_than_expected(&mut self, found: Option<Hit>, idle: Option<i64>) {
        let Some(found) = found else { return };
        let twin_of_found = self.twin_of(found);
        let has_added_marks = self.comparison.added_marks().next().is_some();
        let Comparison { hits, blocks, terms, prompts, .. } = &mut self.comparison;
        let needed_our_mark = has_added_marks && prompts.untouched.mark_that_reaches(found.item, terms).is_none();
        if hits.untouched.is_none_or(|twin| twin.item < found.item) && !needed_our_mark {
            hits.untouched = Some(twin_of_found);
        }
        // Other conversations keep a shared opening warm, but they do not share a tool's result.
        let is_own_history = blocks[..=found.item].iter().any(|block| block.is_result);
        if let Some(idle) = idle.filter(|&idle| is_own_history && idle >= terms.most_seconds(found.lifetime)) {
            self.has_outlasted = true;
            self.habits.may_last = idle.saturating_mul(OUTLASTING_FACTOR);
            terms.allow_for(self.habits.may_last);
        }
    }

    /// An entry was gone. The untouched request would have lost its twin too, unless the miss may be our doing.
    fn read_less_than_expected(&mut self, found: Option<Hit>, reported: &Reported) {
        self.has_lost_an_entry = self.comparison.hits.sent.is_some_and(|expected| expected.is_sure);
        let Some(twin) = self.comparison.hits.untouched else { return };
        // A rewrite asked only for an earlier entry, whose absence does not show that a known later one is gone.
        // Nor does the absence of an entry that was in doubt on the sent side alone.
        let is_untested = self.comparison.is_rewritten() || !self.has_lost_an_entry;
        // A provider may refuse a short entry to a mark that we have made long.
        let is_refused = self.comparison.is_retimed()
            && self.comparison.hits.sent.is_some_and(|expected| expected.lifetime == Lifetime::Short)
            && self.comparison.prompts.sent.last_lifetime() == Lifetime::Long;
        let is_kept = reported.may_undo_a_clearing || (twin.is_sure && (is_untested || is_refused || reported.has_bet));
        if !is_kept && found.is_none_or(|found| found.item < twin.item) {
            self.comparison.hits.untouched = found.map(|found| self.twin_of(found));
        }
    }

    /// The same entry among the untouched ones. A lifetime that we have chosen is not theirs.
    fn twin_of(&self, entry: Hit) -> Hit {
        if !self.comparison.is_retimed() {
            return entry;
        }
        Hit { lifetime: self.comparison.prompts.untouched.lifetime_at(entry.item), ..entry }
    }

    /// The place in the sent prompt at which the reported read ends.
    fn entry_that_was_read(&self) -> Option<Hit> {
        let Comparison { prompts, hits, .. } = &self.comparison;
        let prompt = &prompts.sent;
        let read = Some(self.bills.sent.read).filter(|&read| read > 0)?;
        let distance = |item: &usize| prompt.prefixes[*item].tokens.abs_diff(read);

        // Cleared results are tiny, so a small error would skip many of them. A known place goes first.
        let marks = prompt.marks.iter().map(|mark| mark.item);
        let known = hits.each().flatten().map(|hit| hit.item).chain(marks).chain([0]);
        let is_near = |item: &usize| distance(item) as f64 <= NEAR_SHARE * read as f64 + NEAR_TOKENS;
        let is_exact = |item: &usize| distance(item) as f64 <= SIZE_ERROR * read as f64;
        let expected_place = hits.sent.map(|hit| hit.item).filter(is_exact);
        let known_place = expected_place.or_else(|| known.filter(is_near).min_by_key(distance));
        // Elsewhere, too late a place is the safe mistake: a clearing behind it cannot lose the real entry.
        let most_tokens = (read as f64 * (1.0 + SIZE_ERROR)) as u64;
        let latest_place = || prompt.prefixes.partition_point(|prefix| prefix.tokens <= most_tokens).saturating_sub(1);
        let item = known_place.unwrap_or_else(latest_place);

        let expected = hits.sent.filter(|hit| hit.item == item).map(|hit| hit.lifetime);
        let mark = prompt.marks.iter().find(|mark| mark.item >= item);
        let is_inside = mark.is_some_and(|mark| mark.item == item && mark.is_inside);
        let lifetime = expected.or(mark.map(|mark| mark.lifetime)).unwrap_or_default();
        Some(Hit { item, is_sure: known_place.is_some() && !is_inside, lifetime })
    }

    /// The real bill, with each of its cuts moved by as much as the two forecasts differ there.
    fn untouched_bill(&self, reported: &Reported, is_one_pass: bool) -> Bill {
        let by_provider = reported.cleared_by_provider;
        let read = self.untouched_read(by_provider, is_one_pass);
        let cached = self.moved(Bill::cached) + by_provider;
        let total = self.moved(Bill::total) + by_provider;
        if self.comparison.prompts.untouched.marks.is_empty() && self.comparison.added_marks().next().is_some() {
            return Bill::cut(0, 0, 0, total);
        }
        let bill = Bill::cut(read, self.untouched_long_write(cached.saturating_sub(read)), cached, total);

        let is_automatic = self.comparison.terms.style == CacheStyle::Automatic;
        let has_written = self.bills.sent.written() > 0;
        let reports_writes = reported.usage.cache_write_tokens.is_some() && (has_written || !is_automatic);
        if reports_writes { bill } else { bill.without_writes() }
    }

    /// One part of the real bill, plus what the untouched forecast has more of it than the sent one.
    fn moved(&self, part: fn(Bill) -> u64) -> u64 {
        let model = self.comparison.bills();
        (part(self.bills.sent) + part(model.untouched)).saturating_sub(part(model.sent))
    }

    fn untouched_read(&self, cleared_by_provider: u64, is_one_pass: bool) -> u64 {
        let expected = self.comparison.bills().untouched.read;
        if cleared_by_provider > 0 {
            // We cannot see where the provider cleared, so any miss is taken for the price of that.
            return self.bills.sent.read.max(expected);
        }
        let hits = self.comparison.hit_items();
        let reads_another_entry = hits.sent != hits.untouched;
        if reads_another_entry && is_one_pass { expected } else { self.moved(|bill| bill.read) }
    }

    /// How many of the `written` tokens the untouched request would have written for the long lifetime.
    fn untouched_long_write(&self, written: u64) -> u64 {
        let model = self.comparison.bills();
        let is_retimed = self.comparison.is_retimed();
        // A provider that bills the short lifetime for a long mark would do so for the untouched request too.
        let ignores_long_marks = model.sent.written_long > 0 && self.bills.sent.written_long == 0 && !is_retimed;
        if ignores_long_marks || model.untouched.written_long == 0 {
            return 0;
        }
        if model.untouched.written_short == 0 {
            return written;
        }
        // The marks are mixed. Where we have retimed them, the real bill does not show where the long ones end.
        if is_retimed { model.untouched.written_long } else { self.moved(|bill| bill.written_long) }
    }

    /// The real bill is priced as uncached, so the cleared tokens are too. A rewrite is still charged.
    fn untouched_bill_without_cache_figures(&self, reported: &Reported) -> Bill {
        let model = self.comparison.bills();
        let total = (self.bills.sent.total() + model.untouched.total()).saturating_sub(model.sent.total());
        let read = if self.comparison.is_rewritten() { model.untouched.read } else { 0 };
        Bill::cut(read, 0, read, total + reported.cleared_by_provider)
    }
}

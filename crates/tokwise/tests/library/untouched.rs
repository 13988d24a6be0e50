//! The untouched bill, case by case, at the prices of `claude-opus-4-6`: for a million tokens $5 in full, $0.50 to
//! read, $6.25 to write and $10 to write for an hour.

use jiff::Timestamp;
use serde_json::{Value, json};
use tokwise::cache::{Cause, Lifetime};
use tokwise::prune::Options;
use tokwise::watch::{Outcome, Watcher};
use tokwise::{Api, Usage};

use crate::bodies::Step::{self, Answer, User};
use crate::bodies::{body, cached, chars, read, send};

/// What a provider reports.
#[derive(Clone, Copy, Default)]
struct Billed {
    read: u64,
    written: u64,
    written_long: u64,
    fresh: u64,
}

const NOTHING: Billed = Billed { read: 0, written: 0, written_long: 0, fresh: 0 };

impl From<Billed> for Usage {
    fn from(billed: Billed) -> Self {
        let written = billed.written + billed.written_long;
        let mut usage = Usage::new(billed.read + written + billed.fresh, 0);
        usage.cache_read_tokens = Some(billed.read);
        usage.cache_write_tokens = Some(written);
        usage.cache_write_long_tokens = Some(billed.written_long);
        usage
    }
}

fn exchange(watcher: &Watcher, body: &Value, second: i64, usage: impl Into<Usage>) -> Outcome {
    send(watcher, body, second).pending.settle(usage.into(), watcher.tokwise().catalogue())
}

/// Our counts are off by a few tokens of framing, which are worth less than this.
#[track_caller]
fn assert_saved(outcome: &Outcome, usd: f64) {
    let saved = f64::try_from(outcome.saved_usd.unwrap()).unwrap();
    assert!((saved - usd).abs() < 0.000_3, "saved {saved}, not {usd}");
}

/// It clears the first result, of 30,000 tokens, from the second request on.
fn clearing() -> Watcher {
    let mut options = Options::threshold();
    options.protect = 40_500;
    options.minimum = 1;
    Watcher::new(chars(), options)
}

/// The first request has 40,000 tokens, and each later one adds 1,000.
fn steps(request: usize) -> Vec<Step> {
    let mut steps = vec![User("Look."), Answer("Where?"), User("Here."), read("old", 30_008), read("new", 9_970)];
    steps.extend((1..request).map(|number| read(number, 997)));
    steps
}

/// A watcher that has sent the first two requests, and cleared on the second.
fn after_the_rewrite() -> (Watcher, Outcome) {
    let watcher = clearing();
    assert_saved(&exchange(&watcher, &cached(&steps(1)), 0, Billed { written: 40_000, ..NOTHING }), 0.0);
    let rewrite = exchange(&watcher, &cached(&steps(2)), 10, Billed { written: 11_000, ..NOTHING });
    (watcher, rewrite)
}

#[test]
fn the_example_in_the_docs() {
    let (watcher, rewrite) = after_the_rewrite();
    assert_saved(&rewrite, -0.0425);
    let warm = exchange(&watcher, &cached(&steps(3)), 20, Billed { read: 11_000, written: 1_000, ..NOTHING });
    assert_saved(&warm, 0.015);
    assert_saved(&exchange(&watcher, &cached(&steps(4)), 620, Billed { written: 13_000, ..NOTHING }), 0.1875);
}

#[test]
fn a_miss_for_pruning_counts_only_tokens_that_were_sent() {
    let (_, rewrite) = after_the_rewrite();
    let miss = rewrite.miss.unwrap();
    assert_eq!(miss.cause, Cause::Pruned);
    assert!(miss.tokens.abs_diff(10_000) < 50, "{}", miss.tokens);
}

#[test]
fn an_entry_that_outlasts_its_lifetime_does_so_on_both_sides() {
    let (watcher, _) = after_the_rewrite();
    let outcome = exchange(&watcher, &cached(&steps(3)), 900, Billed { read: 11_000, written: 1_000, ..NOTHING });
    assert_saved(&outcome, 0.015);
}

#[test]
fn an_entry_that_is_evicted_is_gone_on_both_sides() {
    let (watcher, _) = after_the_rewrite();
    assert_saved(&exchange(&watcher, &cached(&steps(3)), 20, Billed { written: 12_000, ..NOTHING }), 0.1875);
}

#[test]
fn a_prompt_under_the_minimum_leaves_the_untouched_one_cached() {
    let watcher = clearing();
    let short = |request: usize| {
        cached(&[&steps(1)[..3], &[read("old", 39_008), read("new", 970)], &steps(request)[5..]].concat())
    };
    exchange(&watcher, &short(1), 0, Billed { written: 40_000, ..NOTHING });
    // Untouched, 40,000 are read and 1,000 written, for $0.02625.
    assert_saved(&exchange(&watcher, &short(2), 10, Billed { fresh: 2_000, ..NOTHING }), 0.02625 - 0.01);
}

#[test]
fn a_gateway_that_adds_marks_adds_them_on_both_sides() {
    let watcher = clearing();
    let unmarked = |request: usize| body(Api::Anthropic, &steps(request));
    exchange(&watcher, &unmarked(1), 0, Billed { written: 40_000, ..NOTHING });
    assert_saved(&exchange(&watcher, &unmarked(2), 10, Billed { written: 11_000, ..NOTHING }), -0.0425);
}

#[test]
fn a_gateway_that_makes_marks_long_does_so_on_both_sides() {
    let watcher = clearing();
    exchange(&watcher, &cached(&steps(1)), 0, Billed { written_long: 40_000, ..NOTHING });
    let rewrite = exchange(&watcher, &cached(&steps(2)), 900, Billed { written_long: 11_000, ..NOTHING });
    assert_saved(&rewrite, 0.02 + 0.01 - 0.11);
}

#[test]
fn a_host_that_ignores_marks_bills_both_sides_in_full() {
    let watcher = clearing();
    exchange(&watcher, &cached(&steps(1)), 0, Billed { fresh: 40_000, ..NOTHING });
    assert_saved(&exchange(&watcher, &cached(&steps(2)), 10, Billed { fresh: 11_000, ..NOTHING }), 0.15);
}

#[test]
fn without_cache_figures_a_rewrite_is_still_charged() {
    let watcher = clearing();
    exchange(&watcher, &cached(&steps(1)), 0, Usage::new(40_000, 0));
    assert_saved(&exchange(&watcher, &cached(&steps(2)), 10, Usage::new(11_000, 0)), 0.02 + 0.005 - 0.055);
    assert_saved(&exchange(&watcher, &cached(&steps(3)), 20, Usage::new(12_000, 0)), 0.15);
}

#[test]
fn a_history_that_is_first_seen_and_cleared_is_booked_as_a_rewrite() {
    assert_saved(&exchange(&clearing(), &cached(&steps(2)), 0, Billed { written: 11_000, ..NOTHING }), -0.0425);
}

#[test]
fn shortening_mixed_marks_saves_on_what_was_marked_long() {
    let mut options = Options::off();
    options.mark_lifetime = Some(Lifetime::Short);
    let mut mixed = cached(&[User("Look.")]);
    let mark = json!({"type": "ephemeral", "ttl": "1h"});
    mixed["system"] = json!([{"type": "text", "text": "Mind".repeat(10_000), "cache_control": mark}]);
    let outcome = exchange(&Watcher::new(chars(), options), &mixed, 0, Billed { written: 10_002, ..NOTHING });
    assert_saved(&outcome, 0.0375);
}

#[test]
fn a_request_with_another_effort_leaves_the_first_efforts_entries_alone() {
    let mut options = Options::auto(Timestamp::UNIX_EPOCH);
    options.protect = u64::MAX;
    let watcher = Watcher::new(chars(), options);
    let usual = cached(&steps(1));
    let mut hasty = usual.clone();
    hasty["output_config"] = json!({"effort": "low"});
    exchange(&watcher, &usual, 0, Billed { written: 40_000, ..NOTHING });
    exchange(&watcher, &hasty, 10, Billed { written: 40_000, ..NOTHING });
    assert_saved(&exchange(&watcher, &usual, 20, Billed { read: 40_000, ..NOTHING }), 0.0);
}

use proptest::prelude::*;
use tokwise::cache::{Lifetime, Split};
use tokwise::prune::{Item, Kind, Options, Reason, Recorded, Replay, State};
use tokwise::{Api, Request};

use crate::bodies::{at, body, cached, chars, read, talk};

/// The reason, the number of cleared results and the notes.
fn prune(body: &serde_json::Value, options: &Options, state: &mut State) -> (Reason, usize, String) {
    let bytes = body.to_string();
    let request = Request::parse(bytes.as_bytes()).unwrap();
    let plan = chars().prune(&request, options, Some(state)).unwrap().plan;
    (plan.reason(), plan.indices().len(), plan.notes().concat())
}

/// A state whose cache holds a history in which nothing could be cleared yet.
fn warm() -> (State, serde_json::Value) {
    let mut state = State::new();
    let earlier = talk(&[1_000, 8_000]);
    let next = [earlier.clone(), vec![read("new", 1_500)]].concat();
    prune(&cached(&earlier), &at(0), &mut state);
    (state, cached(&next))
}

#[test]
fn a_warm_cache_is_kept_and_a_cold_one_is_no_loss() {
    let (state, later) = warm();
    assert_eq!(prune(&later, &at(299), &mut state.clone()).0, Reason::CacheIsWarm);
    assert_eq!(prune(&later, &at(300), &mut state.clone()), (Reason::NoCacheToLose, 1, String::new()));
}

#[test]
fn a_history_that_was_not_seen_is_warm_though_only_a_pdf_takes_it_over_the_minimum() {
    let mut request = cached(&talk(&[1_000, 1_000]));
    let source = serde_json::json!({"type": "base64", "media_type": "application/pdf", "data": "AAAA"});
    request["messages"][0]["content"] = serde_json::json!([{"type": "document", "source": source}]);
    let mut options = at(0);
    options.protect = 1_500;
    let bytes = request.to_string();
    let request = Request::parse(bytes.as_bytes()).unwrap();
    let plan = chars().prune(&request, &options, Some(&mut State::new())).unwrap().plan;
    assert_eq!(plan.indices().len(), 0);
    assert!(plan.forecast().unwrap().sent.read >= 2_000, "both results are taken for cached");
}

#[test]
fn a_request_without_marks_has_no_cache_to_lose() {
    let (mut state, mut later) = warm();
    later.as_object_mut().unwrap().remove("cache_control");
    assert_eq!(prune(&later, &at(1), &mut state).0, Reason::NoCacheToLose);
}

#[test]
fn unknown_prices_are_assumed_aloud() {
    let mut request = body(Api::OpenAiChat, &talk(&[20_000]));
    request["model"] = "llama-9".into();
    assert!(prune(&request, &at(0), &mut State::new()).2.contains("prices are unknown; assumed"));
}

#[test]
fn a_replay_bills_what_plans_made_anew_forecast() {
    let turn = |n: u64| {
        [Item::sized(Kind::UserTurn, 9), Item::sized(Kind::Call, 30), Item::sized(Kind::Result, n * n * 37 % 9_000)]
    };
    let items: Vec<Item> = [Item::sized(Kind::Preamble, 6_000)].into_iter().chain((0..80).flat_map(turn)).collect();
    let tokwise = chars();
    let model = tokwise.catalogue().find("claude-opus-4-6").unwrap();
    let dollars =
        |split: Split| (0.5 * split.read as f64 + 6.25 * split.written as f64 + 5.0 * split.fresh as f64) / 1e6;
    let mut replay = Replay::new(&tokwise, at(0));
    let mut state = State::new();
    let mut cleared = 0;
    for turns in 0..=80 {
        let items = &items[..=3 * turns];
        let options = at((20 * turns + turns / 30 * 400) as i64);
        let request = Recorded {
            model,
            items,
            needs: &[],
            at: options.at,
            day: tokwise.catalogue().date(),
            services: &[],
            keeping: None,
        };
        let replayed = replay.send(&request).unwrap().bills;
        let plan = tokwise.plan(&model.name, items, &options, Some(&mut state)).unwrap();
        let forecast = plan.forecast().unwrap();
        assert!((replayed.sent.unwrap() - dollars(forecast.sent)).abs() < 1e-9, "turn {turns}");
        assert!((replayed.untouched.unwrap() - dollars(forecast.plain)).abs() < 1e-9, "turn {turns}");
        cleared = plan.indices().len();
    }
    assert!(cleared > 40);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_bill_stays_within_the_promise_wherever_the_conversation_ends(
        turns in prop::collection::vec((prop_oneof![10..500u64, 500..12_000u64], prop_oneof![9 => 1..60i64, 1 => 60..5_000i64]), 1..60),
        is_long in any::<bool>(),
    ) {
        let price = |split: Split| 0.1 * split.read as f64 + if is_long { 2.0 } else { 1.25 } * split.written as f64 + split.fresh as f64;
        let mut items = vec![Item::sized(Kind::Preamble, 6_000), Item::sized(Kind::UserTurn, 9), Item::sized(Kind::UserTurn, 9)];
        let (mut state, mut now, mut bill, mut plain_bill, mut cleared) = (State::new(), 0, 0.0, 0.0, Vec::new());
        for (tokens, pause) in turns {
            items.extend([Item::sized(Kind::Call, 30), Item::sized(Kind::Result, tokens)]);
            now += pause;
            let mut options = at(now);
            options.lifetime = if is_long { Lifetime::Long } else { Lifetime::Short };
            let plan = chars().plan("claude-opus-4-6", &items, &options, Some(&mut state)).unwrap();
            let forecast = plan.forecast().unwrap();
            (bill, plain_bill) = (bill + price(forecast.sent), plain_bill + price(forecast.plain));
            prop_assert!(bill <= 1.02 * plain_bill + 1e-6);
            prop_assert!(cleared.iter().all(|index| plan.indices().contains(index)), "a clearing was taken back");
            cleared = plan.indices().to_vec();
        }
    }
}

#[test]
fn a_replay_protects_older_results_again_once_a_large_one_is_cleared() {
    let turn =
        |tokens| [Item::sized(Kind::UserTurn, 9), Item::sized(Kind::Call, 30), Item::sized(Kind::Result, tokens)];
    let sizes = [3_000].into_iter().chain([5; 12]).chain([40_000]).chain([50; 4]);
    let mut items: Vec<Item> = [Item::sized(Kind::Preamble, 6_000)].into_iter().chain(sizes.flat_map(turn)).collect();
    // A long second turn makes it too dear to clear the first result while the cache is warm.
    items[4] = Item::sized(Kind::UserTurn, 90_000);
    let tokwise = chars();
    let model = tokwise.catalogue().find("claude-opus-4-6").unwrap();
    let mut replay = Replay::new(&tokwise, at(0));
    let mut saved = |turns: usize, second: i64| {
        let items = &items[..=3 * turns];
        let request = Recorded {
            model,
            items,
            needs: &[],
            at: at(second).at,
            day: tokwise.catalogue().date(),
            services: &[],
            keeping: None,
        };
        let bills = replay.send(&request).unwrap().bills;
        bills.untouched.unwrap() - bills.sent.unwrap()
    };
    (0..18).for_each(|turns| _ = saved(turns, turns as i64));
    // The cache is cold, so all that is unprotected goes. The first result is not among that.
    let tokens = saved(18, 4_000) / 6.25 * 1e6;
    assert!((39_000.0..41_000.0).contains(&tokens), "{tokens}");
}

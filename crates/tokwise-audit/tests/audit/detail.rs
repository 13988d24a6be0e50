//! One conversation: how it is chosen, and its turns and misses.

use std::io::ErrorKind;

use tokwise::Tokwise;
use tokwise_audit::{By, Options, Transcripts, Which};

use crate::session::{Session, audit, folder_of};
use crate::{conversations, time};

fn short(mut session: Session, second: u64) -> Session {
    session.pause(second).user("Go").done();
    session
}

#[test]
fn the_last_conversation_is_the_one_whose_sub_agent_worked_last_and_comes_with_it() {
    let sessions = [
        short(Session::new("early"), 0),
        short(Session::new("late"), 50),
        short(Session::of_sub_agent("early", "a"), 90),
    ];
    let chosen = audit(&sessions.each_ref(), |options| options.conversation = Some(Which::Last));
    assert_eq!(chosen.chosen_conversation.as_deref(), Some("early"));
    assert_eq!(conversations(&chosen), ["claude-code early", "claude-code early/a"]);
}

#[test]
fn an_id_may_be_cut_short_as_long_as_it_fits_only_one() {
    let sessions =
        [Session::new("abc"), Session::new("abcdef"), Session::new("abx"), Session::of_sub_agent("abcdef", "helper")];
    let folder = folder_of(&sessions.map(|session| short(session, 0)).each_ref());
    let chosen = |start: &str| {
        let mut options = Options::default();
        options.conversation = Some(Which::Id(start.into()));
        let audit = Transcripts::find(&[folder.path("")]).unwrap().audit(&Tokwise::new(), &options, |_| ());
        audit.map(|audit| audit.chosen_conversation.unwrap()).map_err(|error| error.kind())
    };
    assert_eq!(["abc", "ABCD", "ab/h"].map(|start| chosen(start).unwrap()), ["abc", "abcdef", "abcdef/helper"]);
    assert_eq!([chosen("ab"), chosen("é")], [Err(ErrorKind::InvalidInput), Err(ErrorKind::NotFound)]);
}

#[test]
fn each_turn_has_its_cost_and_each_miss_its_time_cause_and_price() {
    let mut session = Session::new("s");
    session.user("Read").read("a", 10_000).user("<system-reminder>No turn.").done();
    session.pause(900).user("Again").done();
    let audit = audit(&[&session], |options| options.with_details = true);
    let detail = audit.conversations[0].detail.as_ref().unwrap();

    let turns: Vec<_> =
        detail.turns.iter().map(|turn| (turn.number, turn.totals.requests, turn.cache_misses)).collect();
    assert_eq!(turns, [(Some(1), 2, 0), (Some(2), 1, 1)]);
    let [miss] = &detail.misses[..] else { panic!("{:?}", detail.misses) };
    assert_eq!((miss.request, miss.turn, miss.cause, miss.pause_seconds), (3, 2, "expired", Some(901)));
    assert_eq!(miss.at.unwrap().to_string(), time(903));
    // It is written at $6.25 a million, where a read would have cost $0.50.
    assert_eq!(miss.cost_usd, Some(rust_decimal::Decimal::new(575 * miss.tokens as i64, 8)));
    assert_eq!(miss.tokens, u64::from(audit.conversations[0].points[1].input_tokens));
}

#[test]
fn weeks_start_on_monday_and_hours_go_by_the_zone() {
    // The sessions begin on Monday, 2026-11-30, at 00:53 in UTC.
    let sessions = [short(Session::new("a"), 0), short(Session::new("b"), 3 * 3_600)];
    let keys = |by: By| {
        let audit = audit(&sessions.each_ref(), |options| {
            options.by = Some(by);
            options.zone = Some(jiff::tz::offset(-3).to_time_zone());
        });
        audit.rows.into_iter().map(|row| row.key.unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(keys(By::Hour), ["2026-11-29 21:00", "2026-11-30 00:00"]);
    assert_eq!(keys(By::Week), ["2026-11-23", "2026-11-30"]);
    assert_eq!(keys(By::Agent), ["claude-code"]);
}

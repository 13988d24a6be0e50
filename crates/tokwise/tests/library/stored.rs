//! What version 1 of each format stored must keep its meaning. Never edit these values; add new versions beside them.

use std::sync::Arc;

use tokwise::prune::{Options, PLACEHOLDER, State};
use tokwise::watch::{Query, Record, Store, Watcher};
use tokwise::{Api, Report, Request, Tokwise};

use crate::agent::{prune, results_in, work};
use crate::bodies::{auto_at, body, chars, talk};

const REPORT: &str = r#"{"version":1,"prompt_tokens":5000,"output_tokens":9,"reasoning_tokens":null,"model":"claude-opus-4-6","requested_model":"claude-opus-4-6","messages":5,"fingerprint":"6817ecb205f30bb2","was_streamed":false,"answer_bytes":null}"#;
const STATE: &str = r#"{"version":1,"state":{"cleared":[9117473101148016703],"cache":[],"plain_cache":[],"bill":0.0,"plain_bill":0.0}}"#;
const STATE_2: &str = r#"{"version":2,"state":{"lineage":{"cleared":[9117473101148016703],"noted":[],"sent_whole":[],"repeats":{"keys":[],"last_call":null}},"family":{"clearings":{"kept":[],"is_incomplete":true},"simulator":{"entries":{"sent":{"kept":[],"forgotten":[]},"untouched":{"kept":[],"forgotten":[]}},"sightings":{"seen":[],"gap":null},"habits":{"has_cached":false,"hidden_mark":null,"may_last":0},"margins":[{"account":3638338218,"bills":{"sent":3.0,"untouched":3.0}}],"last_sent_at":1798694738}}}}"#;
const WARM_STATE: &str = r#"{"version":1,"state":{"cleared":[],"cache":[[0,11642081724500829281,600],[5,1774971473013029966,600]],"plain_cache":[[0,11642081724500829281,600],[5,1774971473013029966,600]],"bill":5007.0,"plain_bill":5007.0}}"#;
const RECORD: &str = r#"{"version":1,"state":{"conversation":9812134342955259182,"model":6312981590130961801,"preamble":{"tools":0,"system":8492231786732804738,"settings":11318538568979062339},"messages":[1090933900898767204,12291967706024964438,11709138878933150914,16545065962994813647,17259371317302245162],"ancestors":[null,null],"state":{"cleared":[9117473101148016703],"cache":[],"plain_cache":[],"bill":0.0,"plain_bill":0.0},"expiry":300,"cached_tokens":0,"repeats":[],"failed":false}}"#;

fn stored_body() -> String {
    body(Api::Anthropic, &talk(&[100])).to_string()
}

#[test]
fn a_report_of_version_1_still_anchors() {
    let report: Report = serde_json::from_str(REPORT).unwrap();
    assert_eq!(
        Tokwise::new()
            .measure(&Request::parse(stored_body().as_bytes()).unwrap(), Some(&report))
            .unwrap()
            .gauge()
            .tokens,
        5_000
    );
    assert!(
        serde_json::from_str::<Report>(&REPORT.replace(r#""version":1"#, r#""version":2"#))
            .unwrap_err()
            .to_string()
            .contains("version 2")
    );
}

#[test]
fn a_state_of_version_1_still_clears() {
    let (body, mut state) = (stored_body(), State::from_json(STATE.as_bytes()).unwrap());
    let request = Request::parse(body.as_bytes()).unwrap();
    assert_eq!(chars().prune(&request, &Options::threshold(), Some(&mut state)).unwrap().plan.indices(), [3]);
    assert!(State::from_json(br#"{"version": 4}"#).unwrap_err().to_string().contains("version 4"));
}

#[test]
fn what_version_1_cleared_keeps_its_plain_placeholder_beside_new_notes() {
    let mut state = State::from_json(STATE.as_bytes()).unwrap();
    let later = body(Api::Anthropic, &[talk(&[100]), work(0..10, 2_000)].concat());
    for _ in 0..2 {
        let results = results_in(&prune(&later, &auto_at(0), &mut state).body);
        assert_eq!(results[0], PLACEHOLDER);
        assert!(results[1].starts_with(PLACEHOLDER) && results[1].len() > PLACEHOLDER.len(), "{}", results[1]);
    }
}

#[test]
fn a_state_of_version_1_still_knows_its_cache() {
    let body = body(Api::OpenAiChat, &talk(&[5_000])).to_string();
    let mut state = State::from_json(WARM_STATE.as_bytes()).unwrap();
    let request = Request::parse(body.as_bytes()).unwrap();
    let pruned = chars().prune(&request, &Options::auto(jiff::Timestamp::UNIX_EPOCH), Some(&mut state)).unwrap();
    assert!(pruned.plan.forecast().unwrap().sent.read > 5_000);
}

struct OneRecord;

impl Store for OneRecord {
    fn recall(&self, query: &Query) -> Result<Option<Record>, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Some(Record::from_json(RECORD.as_bytes())?).filter(|record| query.heads.contains(&record.keys().head)))
    }

    fn remember(&self, _: &Record) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        Ok(())
    }
}

#[test]
fn a_record_of_version_1_is_still_found_and_clears() {
    let watcher = Watcher::new(chars(), Options::threshold()).with_store(Arc::new(OneRecord));
    assert!(
        watcher
            .send(&Request::parse(stored_body().as_bytes()).unwrap(), jiff::Timestamp::UNIX_EPOCH)
            .unwrap()
            .body
            .is_some()
    );
}

#[test]
fn a_state_has_no_number_that_javascript_would_round_and_reads_back_whole() {
    let mut state = State::from_json(WARM_STATE.as_bytes()).unwrap();
    chars().prune(&Request::parse(stored_body().as_bytes()).unwrap(), &auto_at(0), Some(&mut state)).unwrap();
    let json = state.to_json();
    let bare_numbers = json.split([',', ':', '[', ']', '}']).filter_map(|word| word.parse::<i128>().ok());
    assert!(bare_numbers.map(i128::abs).max() < Some(1 << 53), "{json}");
    assert_eq!(State::from_json(json.as_bytes()).unwrap(), state);
}

#[test]
fn a_state_of_version_2_still_clears() {
    let body = stored_body();
    let request = Request::parse(body.as_bytes()).unwrap();
    let mut state = State::from_json(STATE_2.as_bytes()).unwrap();
    assert_eq!(chars().prune(&request, &Options::threshold(), Some(&mut state)).unwrap().plan.indices(), [3]);
}

//! The states and reports that each release wrote, for a request of every API, still mean what they meant.

use std::path::{Path, PathBuf};

use tokwise::prune::{Options, State};
use tokwise::{Api, Report, Request, Tokwise};

use crate::bodies::chars;

/// One folder for each release and API, with a request and what the release stored about it.
fn samples() -> Vec<PathBuf> {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures");
    let releases = fixtures.read_dir().unwrap().map(|release| release.unwrap().path());
    let samples: Vec<_> = releases
        .flat_map(|release| Api::ALL.iter().map(move |api| release.join(api.name())))
        .filter(|sample| sample.exists())
        .collect();
    assert!(samples.len() >= 4, "the first release had four APIs");
    samples
}

#[test]
fn a_released_report_still_anchors_its_request() {
    for sample in samples() {
        let body = std::fs::read(sample.join("request.json")).unwrap();
        let report: Report = serde_json::from_slice(&std::fs::read(sample.join("report.json")).unwrap()).unwrap();
        let request = Request::parse(&body).unwrap();
        let gauge = Tokwise::new().measure(&request, Some(&report)).unwrap().gauge();
        assert_eq!((gauge.stale, gauge.tokens), (None, 1_000), "{}", sample.display());
    }
}

#[test]
fn a_released_state_still_clears_its_result_and_knows_its_cache() {
    // Everything is protected, so only the state can have a result cleared. It was written a minute earlier.
    let mut options = Options::auto("2026-12-01T00:01:00Z".parse().unwrap());
    options.protect = u64::MAX;
    for sample in samples() {
        let body = std::fs::read(sample.join("request.json")).unwrap();
        let mut state = State::from_json(&std::fs::read(sample.join("state.json")).unwrap()).unwrap();
        let request = Request::parse(&body).unwrap();
        let plan = chars().prune(&request, &options, Some(&mut state)).unwrap().plan;
        assert_eq!((plan.indices().len(), plan.clears_anew()), (1, false), "{}", sample.display());

        let forecast = plan.forecast().unwrap();
        assert_eq!((forecast.sent.written, forecast.plain.written), (0, 0), "{}", sample.display());
        assert!(1_000 < forecast.sent.read && forecast.sent.read < forecast.plain.read, "{}", sample.display());
    }
}

//! A subscription's limits, as Codex records them.

use serde_json::{Value, json};

use crate::{START, audit_of, time};

fn header(id: &str, more: Value) -> Value {
    json!({"timestamp": time(0), "type": "session_meta", "payload": crate::with(json!({"id": id}), more)})
}

fn count(second: u64, rate_limits: Value) -> Value {
    let info = json!({"last_token_usage": {"input_tokens": 100 + second, "output_tokens": 1}});
    json!({"timestamp": time(second), "type": "event_msg", "payload": {"type": "token_count", "info": info, "rate_limits": rate_limits}})
}

fn window(minutes: u64, used: f64) -> Value {
    json!({"window_minutes": minutes, "used_percent": used, "resets_at": START + 9_000})
}

fn limits(files: &[&[Value]]) -> Vec<(Option<String>, u64, f64)> {
    audit_of(files)
        .limits
        .into_iter()
        .map(|limit| (limit.allowance, limit.window_minutes, limit.used_percent))
        .collect()
}

#[test]
fn the_newest_statement_of_each_allowance_holds_whole() {
    let both =
        [header("a", json!({})), count(10, json!({"primary": window(300, 8.0), "secondary": window(10_080, 44.0)}))];
    assert_eq!(limits(&[&both]), [(None, 300, 8.0), (None, 10_080, 44.0)]);

    let later = [
        header("b", json!({})),
        count(20, json!({"limit_id": "codex", "primary": window(10_080, 51.5), "secondary": null})),
        count(30, json!({"limit_id": "codex_other", "limit_name": "Spark", "primary": window(300, 2.0)})),
        count(40, json!({"limit_id": "codex", "primary": null, "secondary": null})),
        count(50, json!({"primary": window(300, -1.0)})),
    ];
    assert_eq!(limits(&[&later, &both]), [(None, 10_080, 51.5), (Some("Spark".into()), 300, 2.0)]);
}

#[test]
fn a_forks_replay_of_old_limits_is_not_taken_for_news() {
    let parent = [
        header("a", json!({})),
        count(10, json!({"primary": window(300, 5.0)})),
        count(20, json!({"primary": window(300, 60.0)})),
    ];
    let mut replayed = count(10, json!({"primary": window(300, 5.0)}));
    replayed["timestamp"] = json!(time(99));
    let mut fork = [header("b", json!({"forked_from_id": "a"})), replayed, count(120, json!(null))];
    fork[0]["timestamp"] = json!(time(99));
    assert_eq!(limits(&[&parent, &fork]), [(None, 300, 60.0)]);
}

#[test]
fn an_older_version_states_the_reset_from_the_moment_of_its_line() {
    let stated = json!({"primary": {"window_minutes": 299, "used_percent": 7, "resets_in_seconds": 60}});
    let audit = audit_of(&[&[header("a", json!({})), count(10, stated)]]);
    let has_reset_by = |second: u64| audit.limits[0].has_reset_by(time(second).parse().unwrap());
    assert_eq!([69, 70].map(has_reset_by), [false, true]);
}

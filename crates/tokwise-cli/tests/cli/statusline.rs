//! The status line, and the limits that it leaves for the audit.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Home, assert_holds, finished};

fn line(home: &Home, status: &Value, columns: usize) -> String {
    let status = std::fs::File::open(home.write("status", status.to_string()).path("status")).unwrap();
    let mut command = home.command("statusline");
    let (code, stdout, stderr) = finished(command.env("COLUMNS", columns.to_string()).stdin(status).output().unwrap());
    assert_eq!(code, 0, "{stderr}");
    stdout.trim_end().into()
}

fn plain_status() -> Value {
    let usage = json!({"input_tokens": 10, "cache_creation_input_tokens": 1_990, "cache_read_input_tokens": 40_000});
    let context = json!({"context_window_size": 200_000, "current_usage": usage});
    let model = json!({"id": "claude-opus-4-6[1m]", "display_name": "Opus"});
    json!({"model": model, "cost": {"total_cost_usd": 1.5}, "context_window": context})
}

/// Every time lies late in its minute, so that a slow machine reads the same minutes.
fn subscribers_status(used: u64, cache_seconds: i64) -> Value {
    let after = |seconds: i64| Timestamp::now().as_second() + seconds + 58;
    let mut status = plain_status();
    status["prompt_cache"] = json!({"ttl": "1h", "expires_at": after(cache_seconds), "recache_tokens_if_cold": 35_000});
    status["rate_limits"] = json!({
        "five_hour": {"used_percentage": used, "resets_at": after(7_800)},
        "seven_day": {"used_percentage": 31.9, "resets_at": after(3 * 86_400)},
    });
    status
}

#[test]
fn unknown_is_shown_as_unknown() {
    let home = Home::new();
    assert_eq!(line(&home, &plain_status(), 0), "Opus ███░░░░░░░ 42,000 / 200,000 (21%) · cache 95% · ~$1.50");
    assert_eq!(line(&home, &plain_status(), 20), "21% · ~$1.50");
    let empty = json!({"context_window": {"current_usage": null}});
    assert_eq!(line(&home, &empty, 0), "context unknown · cache unknown · cost unknown");
    assert!(!home.path(".local").exists());
}

#[test]
fn the_fill_is_the_clients_own_and_not_held_against_another_window() {
    let mut status = plain_status();
    status["context_window"]["used_percentage"] = json!(42);
    assert_holds(&line(&Home::new(), &status, 0), &["█████░░░░░ 42,000 (42%)"]);
}

#[test]
fn a_subscriber_sees_the_limits_and_the_caches_clock_in_any_width() {
    let home = Home::new();
    let at = |columns: usize| line(&home, &subscribers_status(62, 240), columns);
    // An hour's write costs $10 a million.
    let clock = "cache cold in 4 min, ~$0.35 to rebuild";
    assert_holds(&at(200), &[&format!("5h 62%, resets in 2 h 10 min · 7d 31%, resets in 3 d · {clock} · ~$1.50")]);
    assert_eq!(at(55), format!("21% · 5h 62% · {clock}"));
    assert_eq!(at(12), "21% · 5h 62%");
    for columns in (1..150).step_by(7) {
        assert!(at(columns).chars().count() <= columns);
    }

    let mut wide = plain_status();
    wide["model"]["display_name"] = json!("模型模型");
    assert_eq!([62, 63].map(|columns| line(&home, &wide, columns).starts_with('模')), [false, true]);
}

#[test]
fn a_limit_that_has_reset_is_not_shown_and_a_cold_cache_is_called_so() {
    let mut status = subscribers_status(62, -600);
    status["rate_limits"]["five_hour"]["resets_at"] = json!(1_700_000_000);
    status["model"]["id"] = json!("acme-1");
    assert_holds(&line(&Home::new(), &status, 0), &["(21%) · 7d 31%, resets in 3 d · cache cold · ~$1.50"]);
}

#[test]
fn the_audit_shows_the_newest_limits_that_any_session_was_told() {
    let home = Home::new();
    let answer = json!({"id": "m", "role": "assistant", "usage": {"input_tokens": 10, "output_tokens": 1}});
    home.write(".claude/projects/p/s.jsonl", json!({"type": "assistant", "message": answer}).to_string());
    line(&home, &subscribers_status(62, 3_000), 0);
    // This session has been idle for longer.
    line(&home, &subscribers_status(20, 100), 0);
    assert_holds(&home.stdout("audit"), &["Claude Code, 5-hour   62%", ", in 2 h 10 min", "Claude Code, weekly   31%"]);
    assert_eq!(home.json("audit .claude")["limits"], json!([]));
    assert_holds(&home.stdout("audit --since 1d"), &["No requests were found", "Claude Code, 5-hour   62%"]);
    assert_holds(&home.stdout("report --since 1d -o -"), &["No requests were found", "Claude Code, 5-hour"]);

    let stored = ".local/share/tokwise/limits.json";
    let of_version_1 = r#"{"version":1,"seen_at":"2026-01-01T09:00:00Z","limits":[{"window_minutes":300,"used_percent":44.0,"resets_at":"2026-01-01T11:00:00Z"}]}"#;
    assert_holds(&home.write(stored, of_version_1).stdout("audit"), &["unknown  has reset; it was at 44%"]);
    assert_holds(&home.write(stored, "{").run("audit").2, &["warning", "limits.json", "line 1"]);
    line(&home, &subscribers_status(7, 3_000), 0);
    assert_eq!(home.json("audit")["limits"][0]["used_percent"], 7.0);
}

#[test]
fn a_status_that_tells_no_time_replaces_the_stored_limits_only_where_it_is_ahead() {
    let home = Home::new();
    let mut status = subscribers_status(62, 3_000);
    line(&home, &status, 0);
    status["prompt_cache"] = Value::Null;
    for (stated, stored) in [(20, 62.0), (70, 70.0)] {
        status["rate_limits"]["five_hour"]["used_percentage"] = json!(stated);
        line(&home, &status, 0);
        assert_eq!(home.json("audit")["limits"][0]["used_percent"], stored);
    }
}

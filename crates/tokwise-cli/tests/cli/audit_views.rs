//! What the audit prints of a period, of its conversations, and of one of them.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::{Home, assert_holds};

const DEAR: &str = "0d1f2e3c-4b5a-4968-8776-a5b4c3d2e1f0";

/// Each request reads `cart.rs`. The last comes after a pause, and misses the cache.
fn write(home: &Home, id: &str, sub_agent: Option<&str>, start: Timestamp, requests: u64) {
    let mut lines = String::new();
    for step in 1..=requests {
        let is_cold = step == 1 || step == requests;
        let at = start + SignedDuration::from_secs(if step == requests { 900 } else { step as i64 });
        let size = 20_000 + 5_000 * step;
        let read = if is_cold { 0 } else { size - 5_000 };
        let usage = json!({"input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": size - read, "output_tokens": 20});
        let call = json!({"type": "tool_use", "id": step, "name": "Read", "input": {"file_path": "/srv/shop/cart.rs"}});
        let answer = json!({"role": "assistant", "id": format!("{id}{sub_agent:?}{step}"), "model": "claude-opus-4-6", "usage": usage, "content": [call]});
        let result = json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": step, "content": "x".repeat(20_000)}]});
        for message in is_cold.then(|| json!({"role": "user", "content": "Go."})).into_iter().chain([answer, result]) {
            let line = json!({"type": message["role"], "sessionId": id, "isSidechain": sub_agent.is_some(), "agentId": sub_agent, "cwd": "/srv/shop", "timestamp": at, "message": message});
            lines += &format!("{line}\n");
        }
    }
    home.write(&format!(".claude/projects/p/{id}{}.jsonl", sub_agent.unwrap_or_default()), lines);
}

fn home() -> Home {
    let home = Home::new();
    let start = |text: &str| text.parse::<Timestamp>().unwrap();
    write(&home, DEAR, None, start("2026-03-04T09:00:00Z"), 5);
    write(&home, DEAR, Some("helper"), start("2026-03-04T09:01:00Z"), 1);
    write(&home, "00-cheap", None, start("2026-03-09T09:00:00Z"), 2);
    home
}

#[test]
fn the_overview_and_one_conversation_read_as_they_did() {
    let home = home();
    let without_date = |text: String| text.replace(&tokwise::Catalogue::built_in().date().to_string(), "DATE");
    let mut settings = insta::Settings::clone_current();
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| {
        insta::assert_snapshot!("text-audit", without_date(home.stdout("audit --timezone UTC")));
        insta::assert_snapshot!("text-audit-conversation", without_date(home.stdout("audit 0d1f --timezone UTC")));
    });
}

#[test]
fn a_conversation_is_chosen_by_its_id_or_as_the_last_and_a_file_of_that_name_wins() {
    let home = home();
    assert_holds(&home.stdout("audit --last"), &["Conversation 00-cheap"]);
    assert_holds(&home.stdout("audit .claude 0d1f2e3c-4b5a/helper"), &["Claude Code sub-agent", "Started by"]);
    assert_eq!(home.json("audit 0d1f")["conversations"][0]["detail"]["misses"][0]["cause"], "expired");
    let error = |arguments: &str| Some(home.run(arguments)).filter(|(status, ..)| *status == 1).unwrap().2;
    assert_holds(&error("audit 0"), &["0: 2 ids start so, such as 00-cheap, 0d1f"]);
    assert_holds(&error("audit nope"), &["nope: no such file or folder, and no conversation's id"]);
    assert_holds(&error("audit nope.jsonl"), &["nope.jsonl: No such file"]);
    home.write("0d1f", "notes");
    assert_holds(&error("audit 0d1f"), &["no transcript of"]);
}

#[test]
fn conversations_are_listed_dearest_first_with_date_project_and_agent() {
    let home = home();
    let table = home.stdout("audit --by conversation --timezone UTC");
    let rows: Vec<Vec<&str>> = table
        .lines()
        .filter(|line| line.starts_with('0'))
        .map(|line| line.split_whitespace().take(5).collect())
        .collect();
    assert_eq!(
        rows[..2],
        [
            ["0d1f2e3c-4b5a", "2026-03-04", "shop", "Claude", "Code"],
            ["00-cheap", "2026-03-09", "shop", "Claude", "Code"]
        ]
    );
    let csv = home.stdout("audit --by conversation --csv --timezone UTC");
    let first = csv.lines().nth(1).unwrap();
    assert!(first.starts_with(&format!("{DEAR},5,")) && first.ends_with(",2026-03-04,/srv/shop,claude-code"), "{csv}");
    for view in ["", "--details", "--last", "--by project", "--by conversation --csv", "--json 0d1f"] {
        let (_, stdout, stderr) = home.run(&format!("audit --private {view}"));
        assert!(stdout.contains("project 1") || stdout.contains("file 1"), "{stdout}");
        assert!(!(stdout + &stderr).contains("shop"), "{view}");
    }
}

#[test]
fn every_output_names_its_period() {
    let home = home();
    for view in ["", "--by week", "--details", "--csv", "--last"] {
        let (_, stdout, stderr) =
            home.run(&format!("audit --since 2026-03-09 --until 2026-03-09 --timezone UTC {view}"));
        assert_holds(&(stdout + &stderr), &["From 2026-03-09 to the end of 2026-03-09 (UTC)"]);
    }
    assert_eq!(home.json("audit --since 2026-03-09 --timezone UTC")["period"]["since"], "2026-03-09T00:00:00Z");
    assert_holds(&home.stdout("audit --since today --timezone UTC"), &["The newest is of 2026-03-09", " to now (UTC)"]);

    write(&home, "fresh", None, Timestamp::now() + SignedDuration::from_hours(24), 1);
    assert_holds(&home.stdout("audit --since Today"), &["for 1 request"]);
    assert_holds(&home.stdout("audit --until yesterday"), &["for 8 requests"]);
}

#[test]
fn an_id_that_is_not_random_is_listed_whole() {
    let home = home();
    write(&home, "session-2026-03-10T09", None, "2026-03-10T09:00:00Z".parse().unwrap(), 1);
    assert_holds(&home.stdout("audit --by conversation"), &["session-2026-03-10T09"]);
}

#[test]
fn shares_and_the_dearest_turn_say_so_where_a_part_has_no_price() {
    let home = home();
    let file = format!(".claude/projects/p/{DEAR}.jsonl");
    home.write(&file, std::fs::read_to_string(home.path(&file)).unwrap().replacen("claude-opus-4-6", "acme-1", 4));
    let wanted = ["Share of priced", "The dearest by what has a price is turn 2", "Percentages are of the priced $"];
    assert_holds(&home.stdout("audit 0d1f"), &wanted);
}

#[test]
fn without_prices_or_the_caches_figures_the_tokens_show_and_misses_are_unknown() {
    let home = Home::new();
    let usage = json!({"promptTokenCount": 900, "candidatesTokenCount": 5});
    let answer = json!({"uuid": "a", "sessionId": "s", "type": "assistant", "model": "acme-1", "usageMetadata": usage, "message": {"role": "model", "parts": [{"text": "Done."}]}});
    let text = home.write("chat.jsonl", answer.to_string()).stdout("audit chat.jsonl --last");
    assert!(text.contains("5  unknown  unpriced") && text.contains("No remedy was found"), "{text}");
    assert_holds(&home.stdout("report chat.jsonl -o -"), &["<b>~900 tokens</b>"]);
}

#[test]
fn a_conversation_with_sub_agents_tells_of_damaged_lines_too() {
    let home = home();
    let file = format!(".claude/projects/p/{DEAR}.jsonl");
    home.write(&file, std::fs::read_to_string(home.path(&file)).unwrap().replacen('\n', "\n{cut\n", 1));
    assert_holds(&home.stdout("audit 0d1f"), &["with its 1 sub-agent", "Skipped 1 damaged line."]);
}

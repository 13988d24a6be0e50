#[cfg(unix)]
use std::{io::Write, process::Stdio};

use serde_json::json;

use crate::{Home, assert_holds};

#[cfg(unix)]
fn with_input(home: &Home, arguments: &str, input: impl ToString) -> (i32, String, String) {
    let mut child =
        home.command(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();
    crate::finished(child.wait_with_output().unwrap())
}

/// `cat` is the server, so each line comes back as the server's.
#[cfg(unix)]
fn call_tool(home: &Home, flags: &str, name: &str, path: &str) -> String {
    let call = json!({"id": 1, "method": "tools/call", "params": {"name": name, "arguments": {"path": path}}});
    let content = json!([{"type": "text", "text": "x".repeat(40)}, {"type": "image", "data": "y".repeat(4_000)}]);
    let lines = format!("{call}\nnot JSON\nnor this\n{}\n", json!({"id": 1, "result": {"content": content}}));
    let (status, stdout, stderr) =
        with_input(home, &format!("mcp --tokenizer chars --root root {flags} -- cat"), &lines);
    assert_eq!((status, stdout), (0, lines));
    stderr
}

#[test]
#[cfg(unix)]
fn calls_are_booked_on_their_baseline_and_names_stay_text() {
    let home = Home::new();
    assert_holds(&home.stdout("savings"), &["has no entries yet", "tokwise mcp --"]);
    home.write("root/a", "z".repeat(4_000)).write("outside", "z".repeat(4_000));
    std::os::unix::fs::symlink(home.path("outside"), home.path("root/b")).unwrap();

    assert_eq!(call_tool(&home, "--name =cmd()", "read", "a").matches("not JSON").count(), 1);
    call_tool(&home, "--full-file read", "read", "a");
    call_tool(&home, "--name linked", "read", "b");
    assert_holds(&home.stdout("savings --by source --csv"), &["modelled,'=cmd(),", ",1,0,22,-22,,0,22"]);
    let rows = home.json("savings --by source")["modelled_rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["net_tokens"].clone())
        .collect::<Vec<_>>();
    assert_eq!(rows, [18, 978, -22]);
    assert_holds(
        &home.stdout("savings --by tool"),
        &["linked/read", "-22", "Not measured", "uncapped for 1 --full-file call"],
    );
    assert_eq!(home.json("savings --until 2020-01-01")["modelled"]["calls"], 0);
}

/// What a run is charged in which the server gives these results to these requests.
#[cfg(unix)]
fn charged(exchanges: &[(&str, serde_json::Value)]) -> i64 {
    let lines = exchanges.iter().enumerate().map(|(id, (method, result))| {
        format!(
            "{}\n{}\n",
            json!({"id": id, "method": method, "params": {"name": "tool"}}),
            json!({"id": id, "result": result})
        )
    });
    let home = Home::new();
    with_input(&home, "mcp --tokenizer chars -- cat", lines.collect::<String>());
    home.json("savings")["modelled"]["after_tokens"].as_i64().unwrap()
}

/// A call pays one token for the tool's name, and eight for its framing.
#[cfg(unix)]
const CALL: i64 = 1 + 8;

#[test]
#[cfg(unix)]
fn a_result_pays_for_the_larger_of_its_text_and_its_structured_content() {
    for (text_tokens, want) in [(0, 1_000), (10, 1_000), (1_500, 1_500)] {
        let content = [json!({"type": "text", "text": "word".repeat(text_tokens)})];
        let result = json!({"content": content, "structuredContent": "x".repeat(3_998)});
        assert_eq!(charged(&[("tools/call", result)]), want + CALL);
    }
}

#[test]
#[cfg(unix)]
fn a_run_pays_once_for_the_servers_instructions() {
    for greeting in ["initialize", "server/discover"] {
        let call = ("tools/call", json!({"content": []}));
        assert_eq!(
            charged(&[(greeting, json!({"instructions": "word".repeat(300)})), call.clone(), call]),
            300 + 2 * CALL
        );
    }
}

#[test]
#[cfg(unix)]
fn a_tools_icons_are_free_but_a_parameter_of_that_name_is_not() {
    let plain = json!({"name": "tool", "inputSchema": {"properties": {"icons": {"type": "array"}}}});
    let mut with_icons = plain.clone();
    with_icons["icons"] = json!([{"src": "x".repeat(4_000)}]);
    let run = [("tools/list", json!({"tools": [with_icons]})), ("tools/call", json!({"content": []}))];
    assert_eq!(charged(&run), json!([plain]).to_string().len() as i64 / 4 + CALL);
}

#[test]
fn savings_by_session_shows_the_clients_ids_as_text() {
    let home = Home::new();
    let entries = ["=1+1", "\u{9b}2J", ""]
        .map(|session| tokwise_ledger::Entry::unreported_request(tokwise::Api::Anthropic, None).in_session(session));
    tokwise_ledger::Ledger::at(home.path("ledger.db")).unwrap().append(&entries).unwrap();

    let savings = "savings --ledger ledger.db --by session";
    let table = home.stdout(savings);
    assert_holds(&table, &["(none)", "=1+1", "2J"]);
    assert!(!table.contains('\u{9b}'), "{table}");
    assert_holds(&home.stdout(&format!("{savings} --csv")), &["measured,'=1+1,1,1,"]);
    assert_eq!(home.json(savings)["measured_rows"][1]["key"], "=1+1");
}

#[test]
fn savings_calls_a_worst_case_by_its_name() {
    use tokwise::{Api, Request, Tokwise, prune::Options, watch::Watcher};

    // An hour's cache costs more to write, and without usage nothing shows what it gave back.
    let mut options = Options::off();
    options.mark_lifetime = Some(tokwise::cache::Lifetime::Long);
    let messages = [json!({"role": "user", "content": "word ".repeat(40_000)})];
    let body = json!({"model": "claude-opus-4-6", "cache_control": {}, "messages": messages}).to_string();
    let request = Request::parse(body.as_bytes()).unwrap();
    let sent = Watcher::new(Tokwise::new(), options).send(&request, jiff::Timestamp::now()).unwrap();
    let home = Home::new();
    let entry = tokwise_ledger::Entry::unreported_request(Api::Anthropic, Some(&sent.pending));
    tokwise_ledger::Ledger::at(home.path("ledger.db")).unwrap().append(&[entry]).unwrap();

    let shown = home.stdout("savings --ledger ledger.db");
    assert_holds(&shown, &["the worst case is a net loss of $0.15", "at worst -$0.15"]);
    assert!(!shown.contains("Measured"), "{shown}");
    home.stdout("report --ledger ledger.db");
    assert_holds(&home.read("tokwise-report.html"), &["at worst -$0.15"]);
}

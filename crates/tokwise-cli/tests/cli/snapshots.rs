//! Every `--help` and every `--json`, as users' scripts rely on them.
//!
//! A released flag or field may never go or change its meaning. Where a snapshot only gains some, or a wrong
//! figure is corrected, accept it with `INSTA_UPDATE=always cargo test`.

use std::path::Path;

use serde_json::{Value, json};

use crate::Home;

/// Each call that prints JSON, by the name of its snapshot. They run in this order, in one home folder.
const JSON_CALLS: &[(&str, &str)] = &[
    ("audit", "audit --json transcript.jsonl --by model --timezone UTC"),
    ("count", "count --json request.json"),
    ("cut", "cut --json server.sh --max 5"),
    ("fit", "fit --json request.json --dry-run --max 1000"),
    ("gauge", "gauge --json request.json --draft Hello"),
    ("gauge-previous", "gauge --json request.json --previous request.json response.json"),
    ("gauge-batch", "gauge --json batch.jsonl"),
    ("gauge-unavailable", "gauge --json response.json"),
    ("ledger-import", "ledger import --json released.db"),
    #[cfg(unix)]
    ("mcp", "mcp --json --inspect -- sh server.sh"),
    ("models", "models --json claude-sonnet-4-5"),
    ("prune", "prune --json request.json --dry-run --protect 0 --minimum 1"),
    ("savings", "savings --json --by label:team"),
    ("split", "split --json server.sh --max 50"),
    ("usage", "usage --json response.json request.json"),
];

/// An MCP server with one tool.
const SERVER: &str = r#"
while read -r request; do
  id=$(echo "$request" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  [ -z "$id" ] || echo '{"id": '"$id"', "result": {"instructions": "Read first.", "tools": [{"name": "read", "inputSchema": {}}]}}'
done"#;

/// The help of a command and of all commands under it, each with the words that call it.
fn helps(home: &Home, command: &str) -> Vec<(String, String)> {
    let help = home.stdout(&format!("{command} --help"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let under: Vec<_> = names.flat_map(|name| helps(home, format!("{command} {name}").trim())).collect();
    [(command.to_owned(), help)].into_iter().chain(under).collect()
}

#[test]
fn every_help() {
    for (command, help) in helps(&Home::new(), "") {
        let name = format!("help {command}").trim().replace(' ', "-");
        insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(name, help);
        });
    }
}

/// Two answers of Claude Code around a long result. The second comes after the cache has run out.
fn transcript() -> String {
    let answer = |id: &str, written: u64| {
        let usage = json!({"input_tokens": 5, "cache_read_input_tokens": 0, "cache_creation_input_tokens": written, "output_tokens": 9});
        let call = json!({"type": "tool_use", "id": id, "name": "Read", "input": {"file_path": "a"}});
        json!({"role": "assistant", "id": id, "model": "claude-sonnet-4-5", "usage": usage, "content": [call]})
    };
    let result = json!({"type": "tool_result", "tool_use_id": "first", "content": "word ".repeat(1_000)});
    let messages = [
        ("09:00", json!({"role": "user", "content": "Look."})),
        ("09:00", answer("first", 20_000)),
        ("09:01", json!({"role": "user", "content": [result]})),
        ("09:20", answer("second", 21_100)),
    ];
    let line = |(time, message): (&str, Value)| {
        let at = format!("2026-12-01T{time}:00Z");
        json!({"parentUuid": null, "type": message["role"], "sessionId": "s", "cwd": "/app", "timestamp": at, "message": message})
    };
    messages.map(|message| format!("{}\n", line(message))).concat()
}

#[test]
fn every_json() {
    let home = Home::new();
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/27308b1");
    let request = std::fs::read_to_string(released.join("anthropic/request.json")).unwrap();
    let usage = json!({"input_tokens": 900, "cache_read_input_tokens": 1_000, "output_tokens": 20});
    home.write("request.json", &request)
        .write("response.json", json!({"type": "message", "model": "claude-sonnet-4-5", "usage": usage}).to_string())
        .write(
            "batch.jsonl",
            format!("{{\"custom_id\": \"a\", \"params\": {}}}\n{{\"custom_id\": \"b\"}}\n", request.trim()),
        )
        .write("released.db", std::fs::read(released.join("ledger.db")).unwrap())
        .write("transcript.jsonl", transcript())
        .write("server.sh", SERVER);

    for (name, call) in JSON_CALLS {
        let (status, stdout, _) = home.run(call);
        let values = serde_json::Deserializer::from_str(&stdout).into_iter::<Value>();
        let printed: String = values.map(|value| format!("{:#}\n", value.unwrap())).collect();
        insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(format!("json-{name}"), format!("$ tokwise {call}\n{printed}exit status {status}"));
        });
    }
}

#[test]
#[cfg(unix)]
fn no_command_with_json_lacks_a_snapshot() {
    let helps = helps(&Home::new(), "");
    let with_json = helps.iter().filter(|(_, help)| help.contains(" --json ")).map(|(command, _)| command.as_str());
    let called = JSON_CALLS.iter().filter_map(|(_, call)| call.split(" --json").next());
    assert_eq!(with_json.collect::<std::collections::BTreeSet<_>>(), called.collect());
}

use std::collections::BTreeSet;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::{Home, assert_holds, finished};

pub fn request(result: &str) -> Value {
    let call = json!({"id": "call_1", "function": {"name": "read\u{1b}[2J", "arguments": "{}"}});
    json!({"model": "gpt-4o", "messages": [
        {"role": "user", "content": "Look."}, {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_1", "content": result},
        {"role": "assistant", "content": "Done."}, {"role": "user", "content": "Thanks."},
    ]})
}

#[test]
fn a_folder_is_counted_without_what_is_ignored_or_binary() {
    let home = Home::new();
    home.write("src/a.txt", "\u{feff}hello world").write("src/deep/b.txt", "hello").write("src/.gitignore", "*.log");
    home.write("src/noise.log", "ignored").write("src/picture", b"\x89PNG\0").write("src/latin", b"caf\xe9");
    let (status, stdout, stderr) = home.run("count src");
    assert_eq!(
        (status, stdout.split_whitespace().collect::<Vec<_>>().join(" ")),
        (0, "2 src/a.txt 1 src/deep/b.txt 3 in 2 files, by o200k_base".into())
    );
    assert_holds(&stderr, &["skipped, not text: src/picture", "skipped, not text: src/latin"]);

    let (status, stdout, stderr) = home.run("count src/latin missing src/a.txt --model claude-opus-4-6");
    assert_eq!((status, stdout.trim()), (1, "~2  src/a.txt"));
    assert_holds(&stderr, &["src/latin: byte 3: not UTF-8 text", "missing: No such file"]);
    assert_eq!(home.run("count --tokenizer o200").0, 2);
}

#[test]
fn the_gauge_shows_a_bar_only_where_the_window_is_known() {
    let home = Home::new();
    home.write("request.json", request(&"word ".repeat(50_000)).to_string());
    let known = home.stdout("gauge request.json");
    assert_holds(
        &known,
        &["█░", "/ 128,000 tokens (39%)", "results of read\\u{1b}[2J", "$0.125 uncached", "tokens in 1 old result"],
    );
    let unknown = home.stdout("gauge request.json --model acme-1");
    assert!(!unknown.contains(['█', '%', '$', '\u{1b}']), "{unknown}");
    assert_eq!(
        ["", "--window 100", "--model acme-1"].map(|flags| home.run(&format!("gauge request.json --check {flags}")).0),
        [0, 3, 1]
    );
}

#[test]
fn the_check_fails_where_the_output_asked_for_must_fit_and_does_not() {
    let home = Home::new();
    home.write("request.json", json!({"model": "gpt-4o", "input": "Hi", "max_output_tokens": 1_000}).to_string());
    let check = |flags: &str| home.run(&format!("gauge request.json --check {flags}"));
    assert_eq!(
        ["", "--window 1008", "--window 1007", "--window 1007 --model claude-haiku-4-5"].map(|flags| check(flags).0),
        [0, 0, 3, 0]
    );
    let (_, refused, _) = check("--window 1007");
    assert_holds(&refused, &["1,000 tokens asked for", "room for 7 of input", "will refuse"]);
}

#[test]
fn an_unavailable_gauge_has_every_key_of_an_available_one() {
    let home = Home::new();
    let keys = |json: &str| {
        let object: serde_json::Map<String, Value> = serde_json::from_str(json).unwrap();
        object.into_iter().map(|(key, _)| key).filter(|key| key != "error").collect::<BTreeSet<_>>()
    };
    home.write("good.json", request("Hi").to_string()).write("bad.json", "{");
    let (_, unknown, _) = home.run("gauge bad.json --json");
    assert_eq!(keys(&unknown), keys(&home.stdout("gauge good.json --json")));

    let line = |body: Value| json!({"custom_id": "a", "url": "/v1/chat/completions", "body": body});
    home.write("batch.jsonl", format!("{}\n{}\n", line(request("Hi")), line(json!({}))));
    let (_, printed, _) = home.run("gauge batch.jsonl --json");
    let (good, bad) = printed.split_once('\n').unwrap();
    assert_holds(bad, &["error"]);
    assert_eq!(keys(bad), keys(good));
}

#[test]
fn the_gauge_follows_a_chain_only_from_the_response_that_it_names() {
    let home = Home::new();
    let usage = json!({"input_tokens": 5_000, "output_tokens": 100});
    home.write("first.json", json!({"model": "gpt-4o", "input": "Hi"}).to_string())
        .write("answer.json", json!({"object": "response", "id": "resp_1", "usage": usage}).to_string());
    let after = |id: &str| {
        home.write("next.json", json!({"model": "gpt-4o", "previous_response_id": id, "input": "Bye"}).to_string());
        home.stdout("gauge next.json --previous first.json answer.json")
    };
    assert_holds(&after("resp_1"), &["5,108 / 128,000", "reported by the provider", "nothing"]);
    assert_holds(&after("resp_2"), &["server-state not counted", "does not name the response"]);
}

#[test]
fn a_broken_tokenizer_makes_the_gauge_unavailable() {
    let home = Home::new();
    home.write("request.json", request("Hi").to_string()).write("tokenizer.json", "{\"model\":");
    let (status, stdout, _) = home.run("gauge request.json --tokenizer tokenizer.json --json");
    let gauge: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!((status, &gauge["known"], &gauge["tokens"]), (1, &json!(false), &Value::Null));
    assert_eq!(gauge["error"], "tokenizer tokenizer.json: line 1, column 10: the JSON is cut off");
}

#[test]
fn a_batch_goes_on_past_a_bad_line() {
    let (home, line) = (Home::new(), json!({"custom_id": "a", "url": "/v1/chat/completions", "body": request("Hi")}));
    home.write(
        "batch.jsonl",
        format!("\u{feff}{line}\r\n\r\n{{\"custom_id\": \"b\", \"body\": {{\"messages\": 1}}}}\r\n{line}"),
    );
    let (status, stdout, stderr) = home.run("gauge batch.jsonl --json");
    let lines: Vec<Value> = stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        (status, lines.iter().map(|line| json!([line["id"], line["known"]])).collect()),
        (1, json!([["a", true], ["b", false], ["a", true]]))
    );
    assert_holds(&stderr, &["batch.jsonl:3: /body/messages: expected an array"]);
    assert_holds(&home.run("gauge batch.jsonl").1, &["2 requests:", "1 more could not be used"]);
}

#[test]
fn prune_writes_onto_its_input_and_a_dry_run_writes_nothing() {
    let (home, body) = (Home::new(), request(&"word ".repeat(50_000)).to_string());
    home.write("request.json", &body);
    assert_eq!(home.json("prune request.json --dry-run --state state")["cleared"][0]["id"], "call_1");
    assert!(home.read("request.json") == body && !home.path("state").exists());

    let report = home.json("prune request.json -o request.json --state state");
    assert_eq!(home.read("request.json"), request("[Old tool result content cleared]").to_string());
    assert_eq!(report["tokens_after"], home.json("gauge request.json")["tokens"]);
    assert!(!home.read("state").contains("word"));
    assert_holds(&home.stdout("prune request.json --dry-run --min-turns 3"), &["Nothing cleared", "--min-turns"]);
}

#[test]
fn a_file_that_is_no_state_is_left_alone() {
    let home = Home::new();
    home.write("request.json", request("Hi").to_string()).write("notes.json", "{\"my\": \"notes\"}");
    let (status, _, stderr) = home.run("prune request.json --state notes.json");
    assert_eq!(
        (status, stderr.trim(), home.read("notes.json").len()),
        (1, "error: notes.json: no pruning state: it has no `version`", 15)
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    let home = Home::new();
    home.write("request.json", request(&"word ".repeat(50_000)).to_string());
    let mut child =
        home.command("prune request.json --min-turns 9").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let report = "Nothing cleared: too few user turns (2); --min-turns changes that.\n";
    assert_eq!(finished(child.wait_with_output().unwrap()), (0, String::new(), report.to_owned()));

    let mut child = home.command("gauge request.json --check --window 9").stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert_eq!(child.wait().unwrap().code(), Some(3));
}

#[test]
fn the_users_catalogue_prices_a_response() {
    let home = Home::new();
    home.write(
        "response.json",
        json!({"model": "mine", "usage": {"prompt_tokens": 1_000_000, "completion_tokens": 0}}).to_string(),
    );
    assert_eq!(home.json("usage response.json")["cost_usd"], Value::Null);
    home.write(".config/tokwise/models.toml", "[models.mine]\nwindow = 4096\nprices.input = 0.3");
    assert_eq!(home.json("usage response.json")["cost_usd"], "0.3");
    assert_holds(&home.stdout("models MINE"), &["4,096", "Catalogue of 20"]);
}

#[test]
fn every_command_has_an_example() {
    let (home, help) = (Home::new(), Home::new().stdout("--help"));
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().map_while(|line| line.split_whitespace().next());
    for command in listed.filter(|command| *command != "help") {
        assert_holds(&home.stdout(&format!("{command} --help")), &["Example"]);
    }
}

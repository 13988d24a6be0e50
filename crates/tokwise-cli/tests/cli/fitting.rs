//! `cut`, `split`, `fit` and `count --max`.

use serde_json::{Value, json};

use crate::{Home, assert_holds};

const TEXT: &str = "One two three four five six seven.";

#[test]
fn count_exits_with_3_where_all_files_together_are_over_the_most() {
    let home = Home::new();
    home.write("a", "one two").write("b", "three four");
    assert_eq!(home.run("count a b --max 4").0, 0);
    for call in ["count a b --max 3", "count a b --max 3 --json"] {
        let (status, stdout, stderr) = home.run(call);
        assert_eq!((status, stderr.as_str()), (3, "error: 4 tokens are more than --max 3\n"));
        assert!(stdout.lines().count() >= 2);
    }
    assert_eq!(home.run("count a missing --max 1").0, 1);
}

#[test]
fn cut_prints_the_piece_and_nothing_else() {
    let home = Home::new();
    home.write("text", format!("\u{FEFF}{TEXT}")).write("binary", b"ab\xFF");
    assert_eq!(home.stdout("cut text --max 2"), "One two");
    assert_eq!(home.stdout("cut text --max 2 --keep end"), " seven.");
    assert_eq!(home.stdout("cut text --max 99"), TEXT);
    assert_eq!(home.run("cut binary --max 1"), (1, "".into(), "error: binary: byte 2: not UTF-8 text\n".into()));
}

#[test]
fn split_writes_lines_or_files_and_overwrites_nothing() {
    let home = Home::new();
    home.write("text", TEXT);
    let lines = home.stdout("split text --max 4 --overlap 1");
    let texts: Vec<Value> =
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["text"].take()).collect();
    assert_eq!(texts, ["One two three four", " four five six seven", " seven."]);

    assert_eq!(home.stdout("split text --max 5 -o parts"), "Wrote 2 pieces of at most 5 tokens to parts.\n");
    assert_eq!(home.read("parts/1.txt") + &home.read("parts/2.txt"), TEXT);
    assert_eq!(home.run("split text --max 9 -o parts").2, "error: parts: the folder is not empty\n");
}

#[test]
fn fit_writes_a_body_within_the_budget_or_exits_with_3_and_writes_nothing() {
    let home = Home::new();
    let say = |role: &str, text: &str| json!({"role": role, "content": text});
    let messages = [say("user", &TEXT.repeat(9)), say("assistant", "Yes."), say("user", "Thanks")];
    home.write("request.json", json!({"model": "gpt-4o", "messages": messages}).to_string());
    let report = home.stdout("fit request.json --max 20 -o fitted.json");
    assert_holds(&report, &["Cleared 0 results and dropped 1 turn", "→ 8 tokens"]);
    assert_eq!(home.json("gauge fitted.json")["tokens"], 8);

    let (status, stdout, stderr) = home.run("fit request.json --max 7");
    assert_eq!((status, stdout.as_str()), (3, ""));
    assert_holds(&stderr, &["request.json: what must stay", "has 8 tokens, and the most allowed is 7"]);
}

#[test]
fn the_gauge_shows_the_price_with_a_warm_cache() {
    let home = Home::new();
    let messages = [json!({"role": "user", "content": "word ".repeat(78_000)})];
    let request = json!({"model": "claude-opus-4-5", "cache_control": {"type": "ephemeral"}, "messages": messages});
    let usage = json!({"input_tokens": 0, "cache_creation_input_tokens": 78_000, "output_tokens": 0});
    home.write("request.json", request.to_string()).write("response.json", json!({"usage": usage}).to_string());
    let shown = home.stdout("gauge request.json --previous request.json response.json");
    assert_holds(&shown, &["$0.39 uncached", "~$0.039 while 78,000 tokens are warm, for 5 min", "then ~$0.488"]);
}

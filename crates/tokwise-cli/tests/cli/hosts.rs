//! `--host`, batch results, and the catalogue's search and comparison.

use serde_json::{Value, json};

use crate::{Home, assert_holds};

fn answer(model: &str) -> Value {
    json!({"model": model, "usage": {"prompt_tokens": 1_000_000, "completion_tokens": 0}})
}

#[test]
fn the_host_decides_the_price_and_an_unknown_cost_says_why() {
    let home = Home::new();
    home.write("llama", answer("llama-3.3-70b-versatile").to_string()).write("gpt", answer("gpt-4o").to_string());
    let priced = home.json("usage llama --host groq");
    assert_eq!([&priced["cost_usd"], &priced["host"], &priced["cost_basis"]], ["0.59", "groq", "list"]);
    assert_holds(
        &home.stdout("usage llama"),
        &["Unknown, since the catalogue has no price for llama-3.3-70b-versatile"],
    );

    let (status, stdout, stderr) = home.run("usage gpt gpt --host nobody");
    assert_eq!((status, stderr.matches("no host \"nobody\"").count()), (0, 1));
    assert_holds(&stdout, &["$2.50", "no price for gpt-4o on nobody, so that is its maker's"]);
}

#[test]
fn a_file_of_batch_results_gives_a_line_for_each_and_goes_on_past_a_damaged_one() {
    let home = Home::new();
    let done = json!({"custom_id": "done", "response": {"body": answer("gpt-4o")}});
    let failed = json!({"custom_id": "failed", "response": null, "error": {"code": "expired"}});
    home.write("results", format!("\u{feff}{done}\r\n\r\n{{\"custom_id\r\n{failed}\r\n"));
    let (status, stdout, stderr) = home.run("usage results --json");
    let lines = stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let got: Vec<Value> = lines.map(|line| json!([line["id"], line["cost_usd"]])).collect();
    assert_eq!((status, json!(got)), (1, json!([["done", "1.25"], [null, null], ["failed", null]])));
    assert_holds(&stderr, &["results:3: column"]);
    let (_, table, _) = home.run("usage results");
    assert_holds(&table, &["$1.25 + 1 unknown", "has failed or expired"]);
}

#[test]
fn models_are_searched_across_hosts_and_compared_on_a_request() {
    let home = Home::new();
    let hosts_of = |call: &str| -> Vec<Value> {
        home.json(call)["models"].as_array().unwrap().iter().map(|model| model["host"].clone()).collect()
    };
    assert_eq!(hosts_of("models sonnet-4.6"), [Value::Null]);
    assert!(
        ["bedrock", "vertex", "openrouter"]
            .iter()
            .all(|host| hosts_of("models sonnet-4.6 --all-hosts").contains(&json!(host)))
    );
    assert!(hosts_of("models qwen3-coder").contains(&json!("openrouter")));
    assert_eq!(home.run("models claude --host groq").0, 1);

    home.write("request", json!({"messages": [{"role": "user", "content": "word ".repeat(9_000)}]}).to_string());
    let call = "models --request request --output-tokens 0 claude-opus-4-6 gpt-4 groq/llama-3.3-70b-versatile";
    let compared = home.json(call);
    let names: Vec<&Value> = compared["models"].as_array().unwrap().iter().map(|row| &row["model"]).collect();
    assert_eq!(names, ["llama-3.3-70b-versatile", "claude-opus-4-6", "gpt-4"]);
    let gauged = home.json("gauge request --model gpt-4");
    assert_eq!(
        [&compared["models"][2]["tokens"], &compared["models"][2]["cost_usd"]],
        [&gauged["tokens"], &gauged["input_cost_usd"]]
    );
    assert_holds(&home.stdout(call), &["too large: 109%"]);
}

#[test]
fn a_users_model_of_some_family_does_not_hide_the_models_of_that_familys_host() {
    let home = Home::new();
    home.write("own.toml", "[models.my-mistral]\nwindow = 8192");
    let listed = |flags: &str| home.json(&format!("models --host mistral {flags}"))["models"].as_array().unwrap().len();
    assert!(listed("") > 1);
    assert_eq!(listed("--models own.toml"), listed(""));
}

#[test]
fn a_compared_cost_is_marked_as_an_estimate_where_its_count_is() {
    let home = Home::new();
    home.write("request.json", r#"{"messages": [{"role": "user", "content": "Hi"}]}"#);
    let marked = |model: &str| home.stdout(&format!("models --request request.json {model}")).matches("~$").count();
    assert_eq!([marked("gpt-4o"), marked("grok-4")], [0, 3]);
}

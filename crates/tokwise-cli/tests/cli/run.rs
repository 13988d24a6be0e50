//! How `run` starts each client. A script of the client's name stands in for it, and prints what it was given.

use std::process::Command;

use crate::{Home, assert_holds, finished};

const STAND_IN: &str = r#"#!/bin/sh
printf '%s\n' "arguments: $*"
env | grep -E 'BASE_URL|OVERRIDE|CONFIG_CONTENT'
if [ "$1" = -e ]; then cat "$2"; fi
"#;

/// What the stand-in printed and what tokwise said, with `P` for the proxy's URL.
fn run(home: &Home, flags: &str, command: &str, variables: &[(&str, &str)]) -> String {
    let program = command.split(' ').next().unwrap();
    // A file that we write cannot be run while another test's child still holds it open, so a child makes the copy.
    home.write("stand-in", STAND_IN);
    assert!(Command::new("install").arg(home.path("stand-in")).arg(home.path(program)).status().unwrap().success());
    let mut command = home.command(&format!("run --upstream http://127.0.0.1:9 {flags} -- ./{command}"));
    let (status, stdout, stderr) = finished(command.envs(variables.iter().copied()).output().unwrap());
    assert_eq!(status, 0, "{stderr}");
    let proxy = stdout
        .split_once("http://127.0.0.1:")
        .map(|(_, rest)| rest.split(|each: char| !each.is_ascii_digit()).next().unwrap());
    stdout.replace(&format!("http://127.0.0.1:{}", proxy.unwrap()), "P") + &stderr
}

#[test]
fn each_client_is_reached_in_its_own_way() {
    let cases: [(&str, &[&str]); 7] = [
        ("claude -p Hi", &["arguments: -p Hi\n", "ANTHROPIC_BASE_URL=P\n"]),
        ("codex exec Hi", &[r#"arguments: -c openai_base_url="P/v1" exec Hi"#]),
        ("npx -y @openai/codex@1.0 exec", &[r#"arguments: -y @openai/codex@1.0 -c openai_base_url="P/v1" exec"#]),
        ("gemini -p Hi", &["GOOGLE_GEMINI_BASE_URL=P\n", "GEMINI_CLI_AUTH_OVERRIDE=gemini-api-key"]),
        (
            "opencode -m google/m",
            &[r#"OPENCODE_CONFIG_CONTENT={"provider":{"google":{"options":{"baseURL":"P/v1beta"}}}}"#],
        ),
        ("pi -p Hi", &[".js -p Hi\n", r#""baseUrl":"P/v1beta""#, "registerProvider"]),
        ("pi install x", &["arguments: install x\n"]),
    ];
    for (command, want) in cases {
        let said = run(&Home::new(), "", command, &[]);
        assert_holds(&said, want);
        assert!(!said.contains("warning"), "{said}");
    }
}

#[test]
fn a_setting_that_wins_over_ours_is_named_with_the_one_to_paste_and_its_url_is_not_shown() {
    let cases = [
        (
            "claude",
            ".claude/settings.json",
            r#"{"env": {"ANTHROPIC_BASE_URL": "URL"}}"#,
            r#""ANTHROPIC_BASE_URL": "http://127.0.0.1:8787""#,
        ),
        ("gemini", ".gemini/.env", "GOOGLE_GEMINI_BASE_URL=URL", "GOOGLE_GEMINI_BASE_URL=http://127.0.0.1:8787"),
        (
            "opencode",
            ".config/opencode/opencode.jsonc",
            "\u{FEFF}// Mine\r\n{\"provider\": {\"anthropic\": {\"options\": {\"baseURL\": \"URL\",}}}}",
            r#"{"baseURL":"http://127.0.0.1:8787/v1"}"#,
        ),
        (
            "pi",
            ".pi/agent/models.json",
            r#"{"providers": {"anthropic": {"baseUrl": "URL"}}}"#,
            r#"{"baseUrl":"http://127.0.0.1:8787"}"#,
        ),
    ];
    for (client, file, content, setting) in cases {
        let home = Home::new();
        let content = content
            .replace("\"URL", "\"http://secret@gateway.invalid")
            .replace("=URL", "=http://secret@gateway.invalid");
        let said = run(home.write(file, &content), "", client, &[]);
        assert_holds(&said, &[&format!("{file} sets a base URL of its own"), setting]);
        assert!(!said.contains("secret"), "{said}");
        assert_eq!(home.read(file), content);
    }
}

#[test]
fn codexs_own_provider_is_taken_over_and_a_variable_that_it_ignores_stays() {
    let home = Home::new();
    home.write(
        ".codex/config.toml",
        "model_provider = 'mine'\n[model_providers.mine]\nbase_url = 'http://gateway.invalid'",
    );
    let said = run(&home, "", "codex", &[("OPENAI_BASE_URL", "http://other.invalid")]);
    assert_holds(&said, &[r#"-c model_providers.mine.base_url="P/v1""#, "OPENAI_BASE_URL=http://other.invalid"]);

    assert!(!run(&home, "", "codex", &[]).contains("OPENAI_BASE_URL"));

    home.write(".codex/config.toml", "key = secret");
    let said = run(&home, "", "codex", &[]);
    assert_holds(&said, &["config.toml: ", "it is not known whether a setting there overrides ours"]);
    assert!(!said.contains("secret"), "{said}");
}

#[test]
fn settings_that_cannot_be_read_get_a_warning_and_stop_nothing() {
    for content in ["[".repeat(200_000), "```json\n{}\n```".into()] {
        let said = run(Home::new().write(".claude/settings.json", content), "", "claude", &[]);
        assert_holds(&said, &["warning: .claude/settings.json: ", " at line 1 column "]);
    }
}

#[test]
fn the_first_line_says_what_will_be_done_for_the_model() {
    let cases = [
        (
            "",
            "claude --model claude-opus-5-6",
            "on claude-opus-5-6 it only measures; --cache auto would keep the cache warm\n",
        ),
        (
            "--cache auto --policy auto",
            "claude",
            "keeps the cache warm (pings need an API key); clearing needs --provider-clearing",
        ),
        (
            "--cache auto --policy auto",
            "pi --model anthropic/claude-opus-4-6:high",
            "API key) and clears old results\n",
        ),
        (
            "--cache auto --policy auto",
            "codex -m gpt-6.2-sol",
            "only measures; --cache auto serves only Claude; the history cannot",
        ),
        ("--cache auto", "agent", "tokwise: it keeps Claude's cache warm"),
    ];
    for (flags, command, want) in cases {
        assert_holds(&run(&Home::new(), flags, command, &[]), &[want]);
    }
}

#[test]
fn each_risk_takes_its_own_unit_and_refuses_the_others() {
    for (flags, is_taken) in [("--risk 5% --risk-usd $5", true), ("--risk $5", false), ("--risk-usd 5%", false)] {
        let (status, _, stderr) = Home::new().run(&format!("run --upstream http://127.0.0.1:9 {flags} -- true"));
        assert_eq!((status == 0, stderr.contains("expected a number of 0 or more")), (is_taken, !is_taken), "{stderr}");
    }
}

//! Where it went, in the finer kinds, and the names of files and commands.

use serde_json::{Value, json};
use tokwise_audit::{Audit, CauseKind};

use crate::session::{Session, audit, folder_of, text};
use crate::{causes, lines, time};

/// The sizes in the first conversation's last request, to the nearest hundred.
fn window(audit: &Audit) -> Vec<(CauseKind, u64)> {
    let fillings = &audit.conversations[0].detail.as_ref().unwrap().in_window;
    let mut sizes: Vec<_> = fillings.iter().map(|it| (it.kind, (it.tokens + 50) / 100 * 100)).collect();
    sizes.retain(|&(_, tokens)| tokens > 0);
    sizes.sort_by_key(|&(_, tokens)| tokens);
    sizes
}

#[test]
fn messages_are_split_by_whose_they_are() {
    let mut session = Session::new("s");
    session.user(&text(100)).user(&format!("<system-reminder>{}", text(200)));
    session.line(json!({"type": "attachment", "attachment": {"type": "edited_text_file", "snippet": text(100)}}), 100);
    session.line(json!({"type": "attachment", "attachment": {"type": "hook_system_message", "content": text(900)}}), 0);
    let listing = json!({"type": "skill_listing", "content": "short"});
    session.line(json!({"type": "attachment", "attachment": listing, "rendered": [{"content": text(300)}]}), 300);
    session.call("Write", json!({"content": text(700)}), "");
    let skill = json!({"role": "user", "content": text(200)});
    session.line(json!({"type": "user", "isMeta": true, "sourceToolUseID": "t", "message": skill}), 200);
    // The reasoning is not written down, and shows only in the output.
    session.answer(json!([{"type": "text", "text": text(900)}, {"type": "thinking", "thinking": ""}]), 900 + 1_100);
    session.user("Next").done();

    let audit = audit(&[&session], |options| options.with_details = true);
    use CauseKind::*;
    let want = [
        (UserText, 100),
        (Reminders, 300),
        (Skills, 500),
        (Arguments, 700),
        (Answers, 900),
        (Reasoning, 1_100),
        (Preamble, 10_000),
    ];
    assert_eq!(window(&audit), want);
    assert_eq!(causes(&audit, Messages).len(), 1, "released programs read all messages as one cause");
}

#[test]
fn output_beyond_the_text_is_no_reasoning_where_the_answer_had_none() {
    let mut session = Session::new("s");
    session.user("Go").answer(json!([{"type": "text", "text": text(900)}]), 1_200).user("Next").done();
    assert_eq!(window(&audit(&[&session], |options| options.with_details = true))[0], (CauseKind::Answers, 1_200));
}

/// A rollout of Codex that makes these calls, each with a result of 1,000 tokens.
fn codex(calls: &[(&str, String)]) -> String {
    let line = |kind: &str, payload: Value| json!({"timestamp": time(0), "type": kind, "payload": payload});
    let count = |step: usize| {
        let usage = json!({"input_tokens": 5_000 + 1_020 * step, "cached_input_tokens": 0, "output_tokens": 20});
        line("event_msg", json!({"type": "token_count", "info": {"last_token_usage": usage}}))
    };
    let steps = calls.iter().enumerate().flat_map(|(step, (tool, arguments))| {
        let call = json!({"type": "function_call", "name": tool, "arguments": arguments, "call_id": step});
        let result = json!({"type": "function_call_output", "call_id": step, "output": text(1_000)});
        [line("response_item", call), count(step), line("response_item", result)]
    });
    let head = [
        line("session_meta", json!({"id": "c", "cwd": "/srv/shop"})),
        line("turn_context", json!({"model": "gpt-5.4"})),
    ];
    lines(head.into_iter().chain(steps).chain([count(calls.len())]))
}

#[test]
fn reading_is_one_activity_and_a_file_is_one_file_however_it_is_read() {
    let mut session = Session::new("s");
    session.user("Go").read("/srv/shop/a.rs", 500).read("./a.rs", 500).call(
        "read",
        json!({"path": "a.rs"}),
        &text(500),
    );
    session.read("/srv/shop-2/a.rs", 500).read("/srv/shop-2/a.rs", 500).done();
    let rollout = codex(&[
        ("exec_command", json!({"cmd": "sed -n '1,90p' src/b.rs"}).to_string()),
        ("shell", json!({"command": ["bash", "-lc", "cat /srv/shop/src/b.rs"]}).to_string()),
        ("exec", r#"const r = await tools.exec_command({cmd: "nl -ba \"src/b.rs\""}); text(r.output);"#.into()),
        ("exec", r#"await tools.exec_command({"cmd":"cargo test","workdir":"."})"#.into()),
        ("exec", r#"await tools.exec_command({cmd, workdir: "/srv/hush"})"#.into()),
    ]);
    let audit = folder_of(&[&session]).write("codex.jsonl", rollout).audit();

    assert_eq!(audit.breakdown.iter().find(|cause| cause.kind == CauseKind::Reading).unwrap().count, 8);
    let mut reread: Vec<_> = audit.reread_files.iter().map(|it| (&*it.conversation, &*it.file, it.reads)).collect();
    reread.sort();
    assert_eq!(reread, [("c", "src/b.rs", 3), ("s", "a.rs", 3)]);
    assert_eq!(audit.commands.iter().filter_map(|command| command.name.as_deref()).collect::<Vec<_>>(), ["cargo"]);
    assert!(causes(&audit, CauseKind::Results).contains(&"Read x4".into()), "released programs read results by tool");
}

#[test]
fn a_command_is_whole_only_where_that_is_asked_for_and_a_private_audit_has_no_path() {
    let mut session = Session::new("s");
    session.user("Go").call("Bash", json!({"command": "TOKEN=hush curl -H 'key: hush' x"}), &text(900));
    session.call("Bash", json!({"command": "./ship-shop.sh hush"}), &text(500)).read("/srv/shop/cart.rs", 100).done();
    session.model = "/srv/models/small.gguf";
    session.user("On").done();
    let subjects = |audit: &Audit| -> Vec<String> {
        audit.dearest_results.iter().filter_map(|result| result.command.clone().or(result.file.clone())).collect()
    };
    let usual = audit(&[&session], |options| options.with_details = true);
    assert_eq!(subjects(&usual), ["curl", "ship-shop.sh", "cart.rs"]);
    assert!(!json!(usual).to_string().contains("hush"));
    assert_eq!(subjects(&audit(&[&session], |options| options.with_commands = true))[1], "./ship-shop.sh hush");

    let private = audit(&[&session], |options| {
        options.with_details = true;
        options.with_commands = true;
        options.is_private = true;
        options.by = Some(tokwise_audit::By::Project);
    });
    assert_eq!(subjects(&private), ["curl", "script 1", "file 1"]);
    assert_eq!(private.rows[0].key.as_deref(), Some("project 1"));
    assert!(["hush", "shop", "cart", "/srv"].iter().all(|name| !json!(private).to_string().contains(name)));
}

#[test]
fn a_cause_that_is_partly_priced_says_so() {
    let mut session = Session::new("s");
    session.user("Go").read("a", 1_000).done().user("On");
    session.model = "acme-1";
    let audit = audit(&[session.done()], |_| ());
    let reading = audit.breakdown.iter().find(|cause| cause.kind == CauseKind::Reading).unwrap();
    assert!(reading.cost_usd.is_some());
    assert_eq!((reading.tokens, reading.unpriced_tokens), (2 * audit.dearest_results[0].tokens, reading.tokens / 2));
}

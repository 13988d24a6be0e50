use serde_json::json;

use crate::Home;

/// One token a word, and two special ones.
fn word_tokenizer(home: &Home) {
    let special = |id, content| json!({"id": id, "content": content, "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false});
    let model = json!({"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"});
    let tokenizer = json!({"added_tokens": [special(1, "<s>"), special(2, "</s>")], "pre_tokenizer": {"type": "Whitespace"}, "model": model});
    home.write("model/tokenizer.json", tokenizer.to_string());
}

#[test]
fn a_chat_template_makes_the_count_exact() {
    let home = Home::new();
    word_tokenizer(&home);
    let tools = [json!({"type": "function", "function": {"name": "f"}})];
    home.write(
        "request.json",
        json!({"model": "mine", "tools": tools, "messages": [{"role": "user", "content": " one two "}]}).to_string(),
    );
    assert_eq!(home.json("gauge request.json --tokenizer model")["is_estimate"], true);

    let template = "{{ bos_token }}{{ tools[0].function | tojson }}{% for m in messages %} {{ m.role }} {{ m.content.strip() }}</s>{% endfor %}";
    home.write(
        "model/tokenizer_config.json",
        json!({"bos_token": {"content": "<s>"}, "chat_template": template}).to_string(),
    );
    home.write("model/models.toml", "[models.mine]\ntokenizer = 'tokenizer.json'");
    for flags in ["--tokenizer model/tokenizer.json", "--models model/models.toml"] {
        let gauge = home.json(&format!("gauge request.json {flags}"));
        // <s> {" name ": " f "} user one two </s>
        assert_eq!((&gauge["tokens"], &gauge["is_estimate"]), (&json!(11), &json!(false)), "{flags}");
    }
}

#[test]
fn text_that_spells_a_special_token_is_plain_text() {
    let home = Home::new();
    word_tokenizer(&home);
    assert_eq!(home.write("text", "<s>").json("count text --tokenizer model")["tokens"], 3);
}

#[test]
fn a_count_is_an_estimate_where_servers_differ() {
    let home = Home::new();
    word_tokenizer(&home);
    home.write("model/chat_template.jinja", "{% for m in messages %}{{ m.content }}</s>{% endfor %}");
    let text = json!({"type": "text", "text": "one"});
    let say = |role: &str, parts: usize| json!({"role": role, "content": vec![&text; parts]});
    let cases = [
        (json!([say("user", 1), say("assistant", 1), say("user", 1)]), false),
        (json!([say("user", 1), say("assistant", 1)]), true),
        (json!([say("user", 2)]), true),
        (json!([say("system", 2), say("user", 1)]), true),
        (json!([say("user", 1), say("tool", 2)]), true),
    ];
    for (messages, is_estimate) in cases {
        home.write("request.json", json!({"model": "mine", "messages": messages}).to_string());
        assert_eq!(home.json("gauge request.json --tokenizer model")["is_estimate"], is_estimate, "{messages}");
    }
}

/// Makes one token of "the".
fn byte_level_tokenizer(home: &Home) {
    let model = json!({"vocab": {"t": 0, "h": 1, "e": 2, "th": 3, "the": 4}, "merges": ["t h", "th e"]});
    let pre_tokenizer = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true});
    home.write("model/tokenizer.json", json!({"pre_tokenizer": pre_tokenizer, "model": model}).to_string());
}

#[test]
#[cfg(unix)]
fn a_damaged_table_is_made_anew_and_the_oldest_make_way() {
    let home = Home::new();
    byte_level_tokenizer(&home);
    let folder = home.path(".cache/tokwise/tokenizers");
    for day in 0..20 {
        home.write(&format!(".cache/tokwise/tokenizers/{day}"), "");
        let written = std::time::UNIX_EPOCH + std::time::Duration::from_secs(day * 86_400);
        std::fs::File::open(folder.join(day.to_string())).unwrap().set_modified(written).unwrap();
    }
    assert_eq!(home.write("text", "theth").json("count text --tokenizer model")["tokens"], 2);
    let kept: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!((kept.len(), folder.join("4").exists(), folder.join("5").exists()), (16, false, true));

    let table = kept.iter().find(|path| path.extension().is_some()).unwrap();
    let whole = std::fs::read(table).unwrap();
    std::fs::write(table, &whole[..whole.len() / 2]).unwrap();
    assert_eq!(home.json("count text --tokenizer model")["tokens"], 2);
    assert!(std::fs::read(table).unwrap() == whole);
}

#[test]
fn a_cache_folder_that_cannot_be_made_costs_only_time() {
    let home = Home::new();
    byte_level_tokenizer(&home);
    home.write(".cache", "a file").write("text", "\u{FEFF}theth");
    let (status, stdout, stderr) = home.run("count text --tokenizer model");
    assert_eq!((status, stdout.trim(), stderr.as_str()), (0, "2  text", ""));
    assert_eq!(
        home.write("text", b"the\xFF").run("count text --tokenizer model").2,
        "error: text: byte 3: not UTF-8 text\n"
    );
}

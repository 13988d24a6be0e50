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

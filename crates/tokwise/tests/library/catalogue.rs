use jiff::civil::date;
use tokwise::{Api, Catalogue, Conversation, Image, Part, Tokwise};

#[test]
fn every_model_can_be_counted_and_has_one_name() {
    let catalogue = Catalogue::built_in();
    for model in catalogue.models() {
        let gauge =
            Tokwise::new().gauge(Conversation::new(&model.name).user([Part::image(Image::sized(9, 9))])).unwrap();
        assert_eq!(gauge.uncounted.is_empty(), model.image_rule.is_some(), "{}", model.name);
        for name in model.aliases.iter().chain([&model.name]) {
            assert_eq!(catalogue.find(name), Some(model), "{name}");
        }
    }
}

#[test]
fn names_are_found_as_clients_spell_them() {
    for name in
        ["Claude-Sonnet-4-20250514", "anthropic/claude-sonnet-4-0", "claude-sonnet-4@20250514", "claude-sonnet-4-0[1m]"]
    {
        assert_eq!(Catalogue::built_in().find(name).unwrap().name, "claude-sonnet-4-0");
    }
    let hosted = [
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", Some("claude-sonnet-4-0")),
        ("anthropic/claude-sonnet-4.5", Some("claude-sonnet-4-5")),
        ("claude-3-5-sonnet-v2@20241022", Some("claude-3-5-sonnet")),
        ("gpt-4o-v2", None),
    ];
    for (name, want) in hosted {
        assert_eq!(Catalogue::built_in().find(name).map(|model| model.name.as_str()), want);
    }
}

#[test]
fn stating_a_window_changes_nothing_else() {
    let file = "[models.prod]\nwindow = 9\n[models.'host/claude-opus-4-6']\nwindow = 9\n[models.a]\nlike = 'b'\n[models.b]\nlike = 'prod'";
    let catalogue = Catalogue::built_in().with_overrides(file).unwrap();
    for (name, api) in [
        ("prod", Api::Anthropic),
        ("a", Api::Anthropic),
        ("prod", Api::OpenAiChat),
        ("host/claude-opus-4-6", Api::Anthropic),
    ] {
        let [with, without] = [&catalogue, Catalogue::built_in()].map(|each| each.resolve(Some(name), Some(api)));
        assert_eq!(with.window, Some(9));
        assert_eq!(
            (with.prefix_bound, &with.tokenizer, &with.prices),
            (without.prefix_bound, &without.tokenizer, &without.prices)
        );
    }
    assert_eq!(catalogue.find("claude-opus-4-6").unwrap().window, Some(1_000_000));
}

#[test]
fn an_unlisted_model_takes_tokenizer_and_binding_but_no_window_or_price() {
    let resolve = |name, api| Catalogue::built_in().resolve(Some(name), Some(api)).into_owned();
    let claude = resolve("claude-opus-9", Api::OpenAiChat);
    assert_eq!(
        (claude.tokenizer.as_str(), claude.prefix_bound, claude.window, claude.prices.len()),
        ("claude-4.7", true, None, 0)
    );
    assert!(
        !resolve("llama-9", Api::OpenAiChat).prefix_bound && resolve("my-gateway-alias", Api::Anthropic).prefix_bound
    );
}

#[test]
fn prices_have_dates() {
    let input = |day| {
        Catalogue::built_in().find("gemini-3.8-flash").unwrap().prices_on(day).unwrap().rates.input.unwrap().to_string()
    };
    assert_eq!([input(date(2026, 12, 31)), input(date(2027, 1, 1))], ["0.75", "1.5"]);
}

#[test]
fn a_users_file_adds_and_overrides() {
    let file = "\u{feff}[models.gpt-4o-2024-08-06]\r\nprices = { input = 1.1 }\r\n[models.mine]\r\nlike = 'gpt-5'\r\nwindow = 9\r\n";
    let catalogue = Catalogue::built_in().with_overrides(file).unwrap();
    let rates = catalogue.find("gpt-4o").unwrap().prices[0].rates;
    assert_eq!((rates.input, rates.output), ("1.1".parse().ok(), Some(10.into())));
    assert_eq!(
        catalogue.find("mine").map(|model| (model.max_input(), model.framing.as_str())),
        Some((Some(9), "gpt-5"))
    );

    let tiered = Catalogue::built_in().with_overrides("[models.'gpt-5.5']\nprices.output = 25").unwrap();
    assert_eq!(tiered.find("gpt-5.5").unwrap().prices[0].long_context_above, Some(272_000));

    let error = |file| Catalogue::built_in().with_overrides(file).unwrap_err().to_string();
    assert!(error("[models.x]\nwindwo = 1").starts_with("line 2: unknown field `windwo`"));
    assert!(error("[models.x]\nframing = 'y'").starts_with("models.\"x\": framing \"y\" is none of"));
    assert!(error("[models.gpt-4.1]\nwindow = 1").contains("quote a name"));
    assert!(error("[models.x]\nlong_context_above = 1").contains("go together"));
    assert!(error("[models.x]\nprices.input = -1").contains("dollars per million tokens"));
}

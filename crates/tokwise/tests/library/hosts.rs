//! Names and URLs as hosts spell them, and the terms that follow from them.

use jiff::civil::date;
use serde_json::json;
use tokwise::{Api, Catalogue, Host, Request, Tokwise};

use crate::bodies::gauge;

fn input_price(catalogue: &Catalogue, host: Option<&str>, name: &str) -> Option<String> {
    let model = catalogue.resolve_on(host, Some(name), None);
    Some(model.prices_on(date(2026, 12, 25))?.rates.input?.to_string())
}

#[test]
fn every_host_and_every_offer_can_be_read() {
    let catalogue = Catalogue::built_in();
    for host in Host::all() {
        assert_eq!(Host::named(&host.name.to_uppercase()).unwrap().name, host.name);
        if let Some(base) = host.base_url.as_ref().filter(|base| base.starts_with("https")) {
            assert_eq!(Host::at_url(&format!("{base}/chat/completions")).as_ref(), Some(&host.name));
        }
    }
    for line in include_str!("../../data/offers.tsv").lines() {
        let (place, rest) = line.split_once('\t').unwrap();
        let name = rest.split('\t').next().unwrap();
        assert_eq!(
            catalogue.find_on(Some(place), name).and_then(|model| model.host.clone()).as_deref(),
            place.split('/').next(),
            "{name}"
        );
    }
}

#[test]
fn a_model_is_found_under_the_names_of_frameworks_and_hosts() {
    let cases = [
        ("anthropic:claude-opus-4-6", "claude-opus-4-6"),
        ("gateway/anthropic:claude-opus-4-6", "claude-opus-4-6"),
        ("google-gla:gemini-2.5-flash", "gemini-2.5-flash"),
        ("openai:o3", "o3"),
        ("openrouter/anthropic/claude-4.6-opus-20260205", "claude-opus-4-6"),
        ("anthropic/claude-sonnet-3.7:thinking", "claude-3-7-sonnet"),
        ("openai/gpt-4.1:online:nitro", "gpt-4.1"),
        ("openai/gpt-5.2-20251211", "gpt-5.2"),
        ("openai/gpt-4o-20240513", "gpt-4o-2024-05-13"),
        ("azure/gpt-35-turbo-16k", "gpt-3.5-turbo-16k"),
        ("databricks-gpt-5-6-luna", "gpt-5.6-luna"),
        ("bedrock:eu.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5"),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5"),
        ("vertex_ai/claude-opus-4-7@default", "claude-opus-4-7"),
        ("ft:gpt-4o-mini-2024-07-18:acme:support:a1", "ft:gpt-4o-mini-2024-07-18"),
        ("azure/gpt-4o-mini-2024-07-18.ft-0e20", "ft:gpt-4o-mini-2024-07-18"),
        ("gpt-5.6", "gpt-5.6-sol"),
    ];
    for (name, want) in cases {
        assert_eq!(Catalogue::built_in().find(name).map(|model| model.name.as_str()), Some(want), "{name}");
    }
    for other in ["gpt-4.2", "claude-opus-6-4", "o4", "gpt-o4-mini", "gpt-5-mini-turbo", "", ":", "/", "ft:"] {
        assert_eq!(Catalogue::built_in().find(other), None, "{other}");
    }
}

#[test]
fn a_price_goes_by_host_and_region() {
    let cases = [
        (None, "claude-sonnet-4-6", Some("3")),
        (None, "global.anthropic.claude-sonnet-4-6", Some("3")),
        (None, "us.anthropic.claude-sonnet-4-6", Some("3.3")),
        (None, "us.anthropic.claude-sonnet-4-6-v1:0", Some("3.3")),
        (None, "us.anthropic.claude-opus-5-6", Some("4.4")),
        (Some("bedrock"), "claude-haiku-4-5", Some("1")),
        (Some("vertex/global"), "claude-sonnet-4-6@default", Some("3")),
        (Some("Vertex_AI/us-east5"), "claude-sonnet-4-6", Some("3.3")),
        (Some("openai/eu"), "gpt-5.5", Some("5.5")),
        (Some("azure/eu"), "gpt-4o-2024-08-06", Some("2.75")),
        (None, "azure/eu/gpt-4o-2024-08-06", Some("2.75")),
        (Some("azure/eu"), "gpt-4.1-2025-04-14", Some("2.2")),
        (Some("vertex/"), "claude-sonnet-4-6", Some("3")),
        (None, "us-gov.anthropic.claude-sonnet-4-5-20250929", Some("3.6")),
        (None, "arn:aws:bedrock:eu-west-2::foundation-model/meta.llama3-70b-instruct-v1:0", Some("3.45")),
        // The Gemini API serves this name with another model, and Vertex does not.
        (None, "gemini-2.5-pro", Some("0.75")),
        (Some("vertex"), "gemini-2.5-pro", Some("1.25")),
        (None, "grok-4", Some("3")),
        (None, "groq:llama-3.3-70b-versatile", Some("0.59")),
        (None, "llama-3.3-70b-versatile", None),
        (None, "dashscope/deepseek-v4-pro", Some("2.4")),
        (None, "perplexity/sonar", Some("1")),
        (None, "vertex_ai_beta/gemini-2.5-pro", Some("1.25")),
        // These are open weights, which anybody may serve.
        (None, "deepseek-r1", None),
        (None, "devstral-small", None),
        (Some("together"), "someone/Llama-3.3-70B-Instruct-Turbo", None),
        (Some("openrouter"), "openai/gpt-4o:free", Some("0")),
        (Some("huggingface"), "deepseek-ai/DeepSeek-R1", None),
        (Some("ollama"), "gpt-4o", None),
        (Some("nobody"), "gpt-4o", Some("2.5")),
        (None, "ft:gpt-4o-mini-2024-07-18:acme::a1", Some("0.3")),
        (None, "ft:gpt-5:acme::a1", None),
    ];
    for (host, name, want) in cases {
        assert_eq!(input_price(Catalogue::built_in(), host, name).as_deref(), want, "{name} on {host:?}");
    }
}

#[test]
fn a_frameworks_prefix_names_the_host_unless_a_router_spells_it_alike() {
    let cases = [
        ("cerebras/gpt-oss-120b", Some("cerebras")),
        ("deepseek:deepseek-chat", Some("deepseek")),
        ("alibaba:deepseek-v4-pro", Some("dashscope")),
        ("deepseek/deepseek-chat", None),
        ("openai/gpt-4o", None),
        ("mistral:7b", None),
    ];
    for (name, want) in cases {
        assert_eq!(Catalogue::built_in().resolve(Some(name), None).host.as_deref(), want, "{name}");
    }
}

#[test]
fn a_snapshot_keeps_its_window_where_the_host_lists_only_an_older_one() {
    assert_eq!(Catalogue::built_in().find_on(Some("azure"), "gpt-35-turbo-0125").unwrap().window, Some(16_385));
}

#[test]
fn a_deployment_has_the_terms_that_its_host_has_for_the_model_that_it_is_like() {
    let file = "[models.plain]\nlike = 'gpt-5.4'\n[models.small]\nlike = 'gpt-5.4'\nwindow = 9\n\
        [models.cheap]\nlike = 'gpt-5.4'\nprices.input = 1\n[models.twin]\nlike = 'cheap'";
    let catalogue = Catalogue::built_in().with_overrides(file).unwrap();
    let prices =
        ["plain", "small", "cheap", "twin"].map(|name| input_price(&catalogue, Some("azure/eu"), name).unwrap());
    assert_eq!(prices, ["2.75", "2.75", "1", "1"]);
    let limit = |name: &str| catalogue.find_on(Some("azure/eu"), name).unwrap().max_input();
    assert_eq!([limit("plain"), limit("small")], [limit("gpt-5.4"), Some(9)]);
}

#[test]
fn an_alias_costs_what_its_model_cost_on_that_day() {
    let in_september = Catalogue::built_in().find("gpt-5.6").unwrap().prices_on(date(2026, 9, 10)).unwrap();
    assert_eq!(in_september.rates.input, Some(4.into()));
}

#[test]
fn what_a_user_states_holds_over_a_hosts_list() {
    let file = "[models.claude-opus-4-6]\nprices.input = 1\n[models.claude-sonnet-4-6]\nwindow = 9\n\
        [models.'groq/own']\nprices.input = 7\n[models.mine]\nlike = 'grok-4'";
    let catalogue = Catalogue::built_in().with_overrides(file).unwrap();
    assert_eq!(input_price(&catalogue, None, "us.anthropic.claude-opus-4-6-v1").unwrap(), "1");
    assert_eq!(input_price(&catalogue, None, "us.anthropic.claude-sonnet-4-6").unwrap(), "3.3");
    assert_eq!(catalogue.find_on(Some("vertex"), "claude-sonnet-4-6").unwrap().window, Some(9));
    assert_eq!(
        [Some("groq"), Some("together")].map(|host| input_price(&catalogue, host, "own")),
        [Some("7".into()), None]
    );
    assert_eq!(input_price(&catalogue, None, "mine").unwrap(), "3");
}

#[test]
fn a_url_tells_the_host_and_its_region() {
    let cases = [
        ("https://bedrock-runtime.eu-west-1.amazonaws.com/model/m/converse", Some("bedrock/eu-west-1")),
        ("https://bedrock-mantle.us-east-1.api.aws/anthropic/v1/messages", Some("bedrock/us-east-1")),
        (
            "http://gateway.invalid/v1/projects/p/locations/global/publishers/google/models/m:generateContent",
            Some("vertex/global"),
        ),
        ("https://aiplatform.googleapis.com/v1/publishers/google/models/m:generateContent?key=a", Some("vertex")),
        ("https://acme.openai.azure.com/openai/v1/responses", Some("azure")),
        ("https://EU.api.openai.com/v1/responses", Some("openai/eu")),
        ("https://router.huggingface.co/together/v1/chat/completions", Some("huggingface/together")),
        ("http://localhost:11434/v1/chat/completions", Some("ollama")),
        ("https://api.deepseek.com", Some("deepseek")),
        ("https://api.openai.com.gateway.invalid/v1/responses", None),
        ("https://gateway.invalid/v1/responses?via=openrouter.ai/", None),
    ];
    for (url, want) in cases {
        assert_eq!(Host::at_url(url).as_deref(), want, "{url}");
    }
}

#[test]
fn a_path_tells_the_api_and_the_model() {
    let vertex = "/v1/projects/p/locations/l/publishers/anthropic/models";
    let cases = [
        (
            "/model/us.amazon.nova-pro-v1%3A0/converse-stream".into(),
            Some((Api::BedrockConverse, Some("us.amazon.nova-pro-v1%3A0"))),
        ),
        (
            "/model/arn:a:profile/us.anthropic.m/invoke".into(),
            Some((Api::Anthropic, Some("arn:a:profile/us.anthropic.m"))),
        ),
        (format!("{vertex}/m:streamRawPredict"), Some((Api::Anthropic, Some("publishers/anthropic/models/m")))),
        (format!("{vertex}/count-tokens:rawPredict"), None),
        ("/model/m/count-tokens".into(), None),
        ("/v1beta/interactions".into(), Some((Api::GeminiInteractions, None))),
        ("/api/chat".into(), Some((Api::Ollama, None))),
    ];
    for (path, want) in cases {
        assert_eq!(Api::at_path(&path), want, "{path}");
    }
    let is_metered = |model: &str| tokwise::Endpoint::at(&format!("/model/{model}/invoke")).is_some();
    assert_eq!(
        ["meta.llama3", "amazon.titan-embed-text-v2", "amazon.nova-canvas"].map(is_metered),
        [true, false, false]
    );
}

#[test]
fn no_count_is_exact_where_somebody_rewrites_the_body() {
    let chat = |model: &str| json!({"model": model, "messages": [{"role": "user", "content": "Hi"}], "n": 1});
    let on = |host: &'static str| {
        let body = chat("gpt-4o").to_string();
        let mut request = Request::parse(body.as_bytes()).unwrap();
        request.set_host(host);
        Tokwise::new().gauge(&request).unwrap().is_estimate
    };
    assert_eq!(["openai", "azure", "openrouter", "copilot", "vllm"].map(on), [false, false, true, true, true]);
    assert_eq!(
        ["gpt-4o", "openai/gpt-4o", "litellm_proxy/gpt-4o", "gemini-2.5-flash"]
            .map(|model| gauge(&chat(model)).is_estimate),
        [false, true, true, true]
    );
    assert!(gauge(&json!({"model": "gpt-4o", "system": "Be brief.", "messages": []})).is_estimate);
}

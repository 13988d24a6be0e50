//! Other hosts behind the proxy, and answers that run in the background.

use serde_json::{Value, json};
use tokwise::prune::Options;
use tokwise_meter::proxy::Upstreams;

use crate::rig::{Rig, answer, auto, cleared_in, uncached_conversation};
use crate::wire::{self, Upstream};

fn whole(body: Value) -> Vec<u8> {
    wire::response(200, &[], body.to_string().as_bytes())
}

#[test]
fn each_route_leads_to_its_own_host_which_the_ledger_keeps() {
    let router = Upstream::sending(whole(json!({"usage": {"prompt_tokens": 9, "completion_tokens": 1, "cost": 0.25}})));
    let cloud = Upstream::sending(answer());
    let mut upstreams = Upstreams::default();
    upstreams.add_route(&format!("openrouter={}/api/v1", router.url)).unwrap();
    upstreams.add_route(&format!("aws={}", cloud.url)).unwrap();
    let rig = Rig::with_upstreams(upstreams, auto());

    let chat = json!({"model": "openai/gpt-4o", "messages": []}).to_string();
    for path in ["/openrouter/chat/completions?a=1", "/openrouter/v1/chat/completions?a=1"] {
        rig.post(path, &["authorization: Bearer sk-or-made-up"], &chat);
    }
    let mut invoked = uncached_conversation(4);
    invoked.as_object_mut().unwrap().remove("model");
    invoked["anthropic_version"] = "bedrock-2023-05-31".into();
    rig.post("/aws/model/us.anthropic.claude-opus-4-6-v1%3A0/invoke", &[], invoked.to_string());
    assert_eq!(rig.post("/openrouterx/chat/completions", &[], &chat).second_word(), "404");

    assert!(router.seen().iter().map(|seen| seen.second_word()).eq(["/api/v1/chat/completions?a=1"; 2]));
    let [seen] = &cloud.seen()[..] else { panic!("one request is for the cloud") };
    assert_eq!((seen.second_word(), cleared_in(seen)), ("/model/us.anthropic.claude-opus-4-6-v1%3A0/invoke", 3));
    let hosts = rig.end().hosts.into_iter().map(|row| (row.key.unwrap(), row.sums.cost_usd, row.sums.billed_requests));
    let want = [("bedrock".into(), "0.00605".parse().ok(), 0), ("openrouter".into(), "0.5".parse().ok(), 2)];
    assert_eq!(hosts.collect::<Vec<_>>(), want);
}

#[test]
fn a_route_that_cannot_be_used_is_refused_without_its_url() {
    let error = |route: &str| Upstreams::default().add_route(route).unwrap_err();
    assert_eq!(error("bedrock"), "bedrock needs its base URL, as in bedrock=https://…");
    assert_eq!(error("a=ftp://secret@host.invalid"), "a: expected an http:// or https:// URL");
    assert!(
        error("v1=http://host.invalid").contains("another name")
            && !error("https://host.invalid?key=secret").contains("secret")
    );
    let mut upstreams = Upstreams::default();
    assert!(upstreams.add_route("groq").is_ok() && upstreams.add_route("groq").is_err());
}

#[test]
fn invoke_model_is_priced_by_its_path_whatever_its_body() {
    let upstream = Upstream::sending(whole(json!({"prompt_token_count": 1_000_000, "generation_token_count": 0})));
    let rig = Rig::measuring(&upstream);
    rig.post("/model/us.meta.llama3-3-70b-instruct-v1%3A0/invoke", &[], r#"{"prompt": "Hi"}"#);
    rig.post(
        "/model/us.amazon.nova-pro-v1%3A0/invoke",
        &[],
        r#"{"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}"#,
    );
    assert_eq!(rig.end().books.cost_usd, "1.52".parse().ok());
}

#[test]
fn a_background_answer_is_booked_once_when_its_usage_arrives() {
    let upstream = Upstream::answering(|request| {
        let queued = |id: &str| json!({"object": "response", "id": id, "status": "queued", "background": true});
        let usage = json!({"input_tokens": 700, "output_tokens": 30});
        whole(match request.second_word() {
            "/v1/responses" => queued(if request.text().contains("fetched") { "fetched" } else { "forgotten" }),
            "/v1/responses/fetched?early" => queued("fetched"),
            _ => json!({"object": "response", "id": "any", "status": "completed", "usage": usage}),
        })
    });
    let rig = Rig::with_policy(&upstream, Options::off());
    for input in ["fetched", "forgotten"] {
        rig.post("/v1/responses", &[], json!({"model": "gpt-4o", "input": input, "background": true}).to_string());
    }
    for id in ["fetched?early", "fetched", "fetched", "of-somebody-else"] {
        assert_eq!(rig.get(&format!("/v1/responses/{id}")).second_word(), "200");
    }
    let books = rig.end().books;
    assert_eq!((books.requests, books.unreported_requests, books.input_tokens), (2, 1, Some(700)));
    assert_eq!(books.cost_usd, "0.00205".parse().ok());
}

//! A request reaches its own provider, or nobody.

use tokwise::prune::Options;
use tokwise_meter::proxy::{Provider, Upstreams};

use crate::rig::{Rig, all_to, answer, auto, cleared_in, uncached_conversation};
use crate::wire::Upstream;

#[test]
fn each_request_reaches_its_own_provider_or_gets_a_404() {
    let providers = [Provider::Anthropic, Provider::OpenAi, Provider::ChatGpt, Provider::Gemini, Provider::CodeAssist];
    let upstream = Upstream::sending(answer());
    // Every provider has a folder of the mock, so that no request can leave this machine.
    let mut upstreams = Upstreams::default();
    providers.iter().for_each(|&provider| upstreams.set(provider, &format!("{}/{provider:?}", upstream.url)).unwrap());
    let rig = Rig::with_upstreams(upstreams, Options::off());

    let bearer = "authorization: Bearer made-up";
    let placed = [
        ("/v1/oauth/token", bearer, "/Anthropic/v1/oauth/token"),
        ("/v1/files", "anthropic-version: 2023-06-01", "/Anthropic/v1/files"),
        ("/v1/files", bearer, "/OpenAi/files"),
        ("/v1/files", "x-goog-api-key: made-up", "/Gemini/v1/files"),
    ];
    for (path, header, arrives_at) in placed {
        rig.post(path, &[header], "{}");
        assert_eq!(upstream.seen().last().unwrap().second_word(), arrives_at);
    }
    for path in [
        "/api/chat",
        "/api/v1/chat/completions",
        "/v1/projects/p/locations/l/publishers/google/models/m:generateContent",
    ] {
        let got = rig.post(path, &[bearer], "{}");
        assert!(got.second_word() == "404" && got.text().contains("--upstream"), "{path}");
    }
    assert_eq!((upstream.seen().len(), rig.stop().len()), (placed.len(), 1));
}

#[test]
fn a_client_that_leaves_out_anthropics_version_is_pruned_and_booked() {
    for base in ["", "/v1"] {
        let upstream = Upstream::sending(answer());
        let rig = Rig::with_upstreams(all_to(&format!("{}{base}", upstream.url)), auto());
        rig.post("/messages?beta=true", &[], uncached_conversation(4).to_string());
        let arrived = &upstream.seen()[0];
        assert_eq!((arrived.second_word(), cleared_in(arrived)), ("/v1/messages?beta=true", 3));
        assert_eq!(rig.end().books.requests, 1);
    }
}

#[test]
fn each_kind_of_model_call_that_passes_unmetered_gets_one_warning() {
    let upstream = Upstream::sending(answer());
    let rig = Rig::measuring(&upstream);
    let paths = [
        "/v1/audio/speech",
        "/v1/audio/translations",
        "/v1/embeddings",
        "/v1/embeddings",
        "/v1/files",
        "/v1/messages/count_tokens",
    ];
    paths.iter().for_each(|path| assert_eq!(rig.post(path, &[], "{}").second_word(), "200"));
    let ended = rig.end();
    let [audio, embeddings] = &ended.notices[..] else { panic!("{:?}", ended.notices) };
    assert!(audio.contains("audio models") && embeddings.contains("embeddings pass unmetered"));
    assert_eq!(ended.books.requests, 0);
}

//! What a URL path says about a request, whichever host it goes to.

use percent_encoding::percent_decode_str;

use crate::{Api, Endpoint};

/// After OpenAI's path for answers, this asks for a summary. It is billed, but never pruned.
const COMPACTION: &str = "/compact";

/// Bedrock has these paths for every kind of model. Those of text models are metered.
const BEDROCKS_CALLS: &str = "/invoke /invoke-with-response-stream /async-invoke /converse /converse-stream";

/// The calls of a model that we cannot meter: how their paths end, and what the user knows them as.
const UNMETERED: [(&str, &str); 11] = [
    ("/completions /v1/complete :generateAnswer /v1/chat", "other APIs for text"),
    ("/embeddings /api/embed :embedContent :batchEmbedContents :asyncBatchEmbedContent", "embeddings"),
    ("/batches :batchGenerateContent /batchPredictionJobs /model-invocation-job", "batches"),
    ("/audio/speech /audio/transcriptions /audio/translations /realtime/calls", "audio models"),
    (
        "/images/generations /images/edits /images/variations /videos /videos/edits /videos/extensions /remix \
         :predict :predictLongRunning",
        "image and video models",
    ),
    ("/runs /submit_tool_outputs /sessions /events", "agents that the provider runs"),
    ("/rerank /decisions", "ranking and decision models"),
    ("/ocr", "models that read documents"),
    ("/fine_tuning/jobs /tuningJobs /tunedModels /model-customization-jobs", "fine-tuning"),
    ("/cachedContents", "stored caches"),
    (BEDROCKS_CALLS, "Bedrock's embedding, image, video and ranking models"),
];

/// The API that bills a POST to this path. Where only the body tells, this stands in until that is read.
pub fn metered_api(path: &str) -> Option<Api> {
    Endpoint::at(path.trim_end_matches(COMPACTION)).map(|endpoint| endpoint.api.unwrap_or(Api::OpenAiChat))
}

/// The API in whose shape a POST to this path is refused, if it calls a model at all, metered or not.
pub fn api_of_call(path: &str) -> Option<Api> {
    metered_api(path).or_else(|| unmetered_call(path).map(|_| api_beside(path)))
}

/// The API of the provider that has this unmetered path.
fn api_beside(path: &str) -> Api {
    if path.contains("/model/") || path.contains("/model-") || path.ends_with("/async-invoke") {
        Api::BedrockConverse
    } else if path.contains(':') || path.ends_with("/cachedContents") {
        Api::Gemini
    } else if path.contains("/api/embed") {
        Api::Ollama
    } else if path.contains("/messages/") || path.ends_with("/v1/complete") {
        Api::Anthropic
    } else {
        Api::OpenAiChat
    }
}

/// The model that a path names in place of the body.
pub fn model_in(path: &str) -> Option<String> {
    Some(percent_decode_str(Endpoint::at(path)?.model?).decode_utf8_lossy().into())
}

/// Azure's name for a model that the user has deployed, for a body that names none.
pub(super) fn deployment_in(path: &str) -> Option<&str> {
    path.split_once("/openai/deployments/")?.1.split('/').next()
}

/// The id of the answer that a request to this path fetches or cancels, if it may be one that ran in the background.
pub fn answer_asked_for(path: &str) -> Option<&str> {
    let (collection, id) = path.trim_end_matches('/').trim_end_matches("/cancel").rsplit_once('/')?;
    let is_answer = ["/responses", "/interactions"].iter().any(|ending| collection.ends_with(ending));
    (is_answer && metered_api(path).is_none() && id != "input_tokens").then_some(id)
}

/// The path for the same request without a stream. Two clouds tell that by the path, and not by the body alone.
pub fn without_stream(path: &str) -> String {
    let endings = [("/invoke-with-response-stream", "/invoke"), (":streamRawPredict", ":rawPredict")];
    let replaced = endings.iter().find_map(|(stream, whole)| Some(format!("{}{whole}", path.strip_suffix(stream)?)));
    replaced.unwrap_or_else(|| path.into())
}

/// What a POST calls to a path that has no [`metered_api`], where that is a model all the same.
pub fn unmetered_call(path: &str) -> Option<&'static str> {
    let path = path.trim_end_matches('/');
    let ends_with_one = |endings: &str| endings.split(' ').any(|ending| path.ends_with(ending));
    UNMETERED.iter().find(|(endings, _)| ends_with_one(endings)).map(|(_, name)| *name)
}

/// Whether the path starts with these whole segments. `*` is any segment, and a method may follow after a colon.
pub fn is_under(path: &str, start: &str) -> bool {
    let mut segments = path.split('/').map(|segment| segment.split(':').next().unwrap_or(segment));
    start.split('/').all(|wanted| segments.next().is_some_and(|segment| wanted == "*" || wanted == segment))
}

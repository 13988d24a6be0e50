//! What a URL path says about a request, whichever host it goes to.

use tokwise::Api;

/// After OpenAI's path for answers, this asks for a summary. It is billed, but never pruned.
const COMPACTION: &str = "/compact";

/// The calls of a model that we cannot meter: how their paths end, and what the user knows them as.
const UNMETERED: [(&str, &str); 11] = [
    ("/invoke /invoke-with-response-stream /converse /converse-stream", "Bedrock's InvokeModel and Converse"),
    (":rawPredict :streamRawPredict", "partners' models on Vertex"),
    ("/api/chat /api/generate", "Ollama's own API"),
    ("/interactions", "Gemini's Interactions"),
    ("/completions /v1/complete :generateAnswer /v1/chat /v2/chat", "other APIs for text"),
    ("/embeddings /api/embed :embedContent :batchEmbedContents :asyncBatchEmbedContent", "embeddings"),
    ("/batches :batchGenerateContent /batchPredictionJobs", "batches"),
    ("/audio/speech /audio/transcriptions /audio/translations /realtime/calls", "audio models"),
    (
        "/images/generations /images/edits /images/variations /videos /videos/edits /videos/extensions /remix \
         :predict :predictLongRunning",
        "image and video models",
    ),
    ("/runs /submit_tool_outputs /sessions /events", "agents that the provider runs"),
    ("/rerank /decisions", "ranking and decision models"),
];

/// The API that bills a POST to this path.
pub fn metered_api(path: &str) -> Option<Api> {
    Api::at_path(path.trim_end_matches(COMPACTION)).map(|(api, _)| api)
}

/// What a POST calls to a path that has no [`metered_api`], where that is a model all the same.
pub(crate) fn unmetered_call(path: &str) -> Option<&'static str> {
    let path = path.trim_end_matches('/');
    let ends_with_one = |endings: &str| endings.split(' ').any(|ending| path.ends_with(ending));
    UNMETERED.iter().find(|(endings, _)| ends_with_one(endings)).map(|(_, name)| *name)
}

/// Whether the path starts with these whole segments. `*` is any segment, and a method may follow after a colon.
pub(crate) fn is_under(path: &str, start: &str) -> bool {
    let mut segments = path.split('/').map(|segment| segment.split(':').next().unwrap_or(segment));
    start.split('/').all(|wanted| segments.next().is_some_and(|segment| wanted == "*" || wanted == segment))
}

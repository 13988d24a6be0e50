//! The providers' APIs, by name and by URL path.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// How the paths end that name no model. Cohere's is near enough to Chat Completions to be read as that.
const ENDINGS: [(&str, Api); 7] = [
    ("/v1/messages", Api::Anthropic),
    ("/chat/completions", Api::OpenAiChat),
    ("/v2/chat", Api::OpenAiChat),
    ("/responses", Api::OpenAiResponses),
    ("/interactions", Api::GeminiInteractions),
    ("/api/chat", Api::Ollama),
    ("/api/generate", Api::Ollama),
];
/// Bedrock serves embeddings, pictures and rankings at the same path as text. These words in a name tell them.
const NO_TEXT_MODELS: [&str; 6] = ["embed", "image", "canvas", "stability.", "rerank", "nova-reel"];

/// A provider's API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Api {
    /// Anthropic Messages.
    #[serde(rename = "anthropic")]
    Anthropic,
    /// OpenAI Chat Completions.
    #[serde(rename = "openai-chat")]
    OpenAiChat,
    /// OpenAI Responses.
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    /// Gemini's `generateContent`.
    #[serde(rename = "gemini")]
    Gemini,
    /// Gemini's Interactions.
    #[serde(rename = "gemini-interactions")]
    GeminiInteractions,
    /// Bedrock's Converse.
    #[serde(rename = "bedrock-converse")]
    BedrockConverse,
    /// Ollama's own API.
    #[serde(rename = "ollama")]
    Ollama,
}

impl Api {
    /// Every API.
    pub const ALL: &[Self] = &[
        Self::Anthropic,
        Self::OpenAiChat,
        Self::OpenAiResponses,
        Self::Gemini,
        Self::GeminiInteractions,
        Self::BedrockConverse,
        Self::Ollama,
    ];

    /// The name that [`str::parse`] takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAiChat => "openai-chat",
            Self::OpenAiResponses => "openai-responses",
            Self::Gemini => "gemini",
            Self::GeminiInteractions => "gemini-interactions",
            Self::BedrockConverse => "bedrock-converse",
            Self::Ollama => "ollama",
        }
    }

    /// Whether a model of this vendor reads a body of this API as it is, and not as some server has rewritten it.
    pub(crate) fn is_native_to(self, vendor: &str) -> bool {
        match self {
            Self::Anthropic => vendor == "anthropic",
            Self::Gemini => vendor == "google",
            Self::OpenAiChat | Self::OpenAiResponses => matches!(vendor, "openai" | "unknown"),
            Self::GeminiInteractions | Self::BedrockConverse | Self::Ollama => false,
        }
    }

    /// Whether cache marks belong to the API itself, so that they may be added and retimed.
    #[doc(hidden)]
    pub fn has_own_marks(self) -> bool {
        matches!(self, Self::Anthropic | Self::BedrockConverse)
    }

    /// The API that generates an answer at this URL path, and the model where the path names one.
    ///
    /// Bedrock's InvokeModel and Vertex's `rawPredict` take each model's own body. They count as Anthropic's API where
    /// the path names that vendor, and otherwise only the body tells.
    pub fn at_path(path: &str) -> Option<(Self, Option<&str>)> {
        let Endpoint { api, model } = Endpoint::at(path)?;
        Some((api?, model))
    }
}

/// A URL path at which a model answers.
#[doc(hidden)]
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Endpoint<'p> {
    /// `None` where only the body's shape tells.
    pub api: Option<Api>,
    /// As the path spells it.
    pub model: Option<&'p str>,
}

impl<'p> Endpoint<'p> {
    /// `None` for any other path.
    pub fn at(path: &'p str) -> Option<Self> {
        let path = path.trim_end_matches('/');
        Self::of_google(path).or_else(|| Self::of_bedrock(path)).or_else(|| {
            let (_, api) = ENDINGS.into_iter().find(|(ending, _)| path.ends_with(ending))?;
            Some(Self { api: Some(api), model: None })
        })
    }

    fn of_google(path: &'p str) -> Option<Self> {
        let (resource, method) = path.rsplit_once(':')?;
        let model = resource.find("publishers/").or_else(|| resource.find("models/")).map(|at| &resource[at..]);
        let model = model.map(|model| model.trim_start_matches("models/"));
        match method {
            "generateContent" | "streamGenerateContent" => Some(Self { api: Some(Api::Gemini), model }),
            "rawPredict" | "streamRawPredict" if !resource.ends_with("/count-tokens") => {
                Some(Self { api: resource.contains("/publishers/anthropic/").then_some(Api::Anthropic), model })
            }
            _ => None,
        }
    }

    fn of_bedrock(path: &'p str) -> Option<Self> {
        // The id may be an ARN, which has a slash of its own.
        let (model, method) = path.split_once("/model/")?.1.rsplit_once('/')?;
        if NO_TEXT_MODELS.iter().any(|word| model.contains(word)) {
            return None;
        }
        let api = match method {
            "converse" | "converse-stream" => Some(Api::BedrockConverse),
            "invoke" | "invoke-with-response-stream" => model.contains("anthropic.").then_some(Api::Anthropic),
            _ => return None,
        };
        Some(Self { api, model: Some(model) })
    }
}

impl fmt::Display for Api {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Api {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|api| api.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            format!("expected one of {}", Self::ALL.iter().map(|api| api.name()).collect::<Vec<_>>().join(", "))
        })
    }
}

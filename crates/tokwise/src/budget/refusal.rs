//! The answer to a request that is past its budget, in the shape that its SDK reads.

use serde_json::json;

use crate::Api;

/// A budget is spent. Its text says which.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct OverBudget(pub String);

impl OverBudget {
    /// Payment Required. The SDKs retry 408, 409, 429 and every 5xx, but not this.
    pub const STATUS: u16 = 402;
    /// Anthropic's and OpenAI's SDKs obey the second, and AWS's take an error's name from the third.
    pub const HEADERS: [(&'static str, &'static str); 3] =
        [("content-type", "application/json"), ("x-should-retry", "false"), ("x-amzn-errortype", "BudgetExceeded")];

    /// The body of the answer.
    pub fn body(&self, api: Api) -> String {
        let message = format!("tokwise: {self}");
        let body = match api {
            Api::Anthropic => json!({"type": "error", "error": {"type": "billing_error", "message": message}}),
            Api::OpenAiChat | Api::OpenAiResponses => json!({
                "error": {"type": "insufficient_quota", "code": "budget_exceeded", "param": null, "message": message}
            }),
            Api::Gemini | Api::GeminiInteractions => {
                json!({"error": {"code": Self::STATUS, "status": "FAILED_PRECONDITION", "message": message}})
            }
            Api::BedrockConverse => json!({"message": message}),
            Api::Ollama => json!({"error": message}),
        };
        body.to_string()
    }
}

//! One shape for a request that has ended, whether or not it reported a usage.

use serde_json::{Value, json};

use crate::prune::Reason;
use crate::results::{NO_USAGE, UsageLine, with_hint};
use crate::traffic::Unreported;
use crate::watch::Outcome;

pub fn answered_fields(outcome: &Outcome) -> Value {
    let mut fields = json!(outcome);
    fields["usage"]["known"] = true.into();
    for field in ["host", "cost_usd", "cost_basis", "cost_unknown_because"] {
        fields["usage"][field] = fields[field].clone();
    }
    fields["is_worst_case"] = false.into();
    fields
}

pub fn unreported_fields(request: &Unreported) -> Value {
    // A request that went as it came has saved nothing, whatever it cost.
    let is_untouched = !request.is_worst_case;
    json!({
        "conversation": request.conversation,
        "model": request.model,
        "tokenizer": "",
        "window": null,
        "host": request.host,
        "usage": UsageLine::unknown(NO_USAGE),
        "cost_usd": null,
        "cost_basis": null,
        "cost_unknown_because": NO_USAGE,
        "input_cost_usd": null,
        "cleared_results": request.cleared_results,
        "saved_tokens": is_untouched.then_some(0),
        "saved_usd": request.worst_case_usd.or(is_untouched.then(Default::default)),
        "is_worst_case": request.is_worst_case,
        "miss": null,
        "is_ping": request.is_ping,
        "saved_by_remedy": request.worst_case_by_remedy,
    })
}

/// Adds why something new was cleared, or why not. `hint` is what the package's user can do about that.
pub fn note_reason(fields: &mut Value, reason: Option<Reason>, hint: fn(Reason) -> Option<&'static str>) {
    fields["reason"] = json!(reason.map(|reason| with_hint(reason.to_string(), hint(reason))));
    fields["reason_code"] = json!(reason.map(Reason::code));
}

//! What the URL and the headers say about a request, and what became of it. The proxy and each language's transport
//! share this.

mod keys;
mod paths;
mod unreported;

pub use keys::{Credentials, is_signed, is_signed_by_aws};
pub use paths::{answer_asked_for, api_of_call, is_under, metered_api, model_in, unmetered_call, without_stream};
pub use unreported::Unreported;

use crate::Request;

/// The request header that attributes a request, as `KEY=VALUE, KEY=VALUE`. It is not passed on.
pub const LABEL_HEADER: &str = "x-tokwise-label";

/// Gives a request what its URL says about the model and the host.
pub fn address(request: &mut Request, path: &str, host: Option<&str>) {
    let deployment = || paths::deployment_in(path).filter(|_| request.model().is_none()).map(Into::into);
    if let Some(model) = model_in(path).or_else(deployment) {
        request.set_model(model);
    }
    if let Some(host) = host {
        request.set_host(host.to_owned());
    }
}

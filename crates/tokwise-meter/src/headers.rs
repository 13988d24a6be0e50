//! The request headers that mean something to us.

/// The request header that attributes a request, as `KEY=VALUE, KEY=VALUE`. It is not passed on.
pub const LABEL_HEADER: &str = "x-tokwise-label";

/// Whether a signature may cover the request's body, so that any change would void it.
/// Beside AWS's, these are the HTTP signatures of RFC 9421 and of its draft, which Oracle's cloud uses.
pub fn is_signed(authorization: &str, signature_input: &str, query: &str) -> bool {
    is_signed_by_aws(authorization, query) || authorization.starts_with("Signature ") || !signature_input.is_empty()
}

pub(crate) fn is_signed_by_aws(authorization: &str, query: &str) -> bool {
    authorization.starts_with("AWS4-") || query.split('&').any(|pair| pair.starts_with("X-Amz-Signature="))
}

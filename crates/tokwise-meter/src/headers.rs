//! The request headers that mean something to us.

/// The request header that attributes a request, as `KEY=VALUE, KEY=VALUE`. It is not passed on.
pub const LABEL_HEADER: &str = "x-tokwise-label";

/// Whether AWS's signature covers the request, so that any change to its body would void it.
pub fn is_signed(authorization: &str, query: &str) -> bool {
    authorization.starts_with("AWS4-") || query.split('&').any(|pair| pair.starts_with("X-Amz-Signature="))
}

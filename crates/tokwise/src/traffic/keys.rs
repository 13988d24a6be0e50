//! What kind of credentials a request has. They are looked at, and never kept.

use crate::Host;

/// The values of a request's headers. One that it lacks is empty.
#[derive(Clone, Copy)]
pub struct Credentials<'h> {
    /// `authorization`
    pub authorization: &'h str,
    /// `x-api-key`
    pub api_key: &'h str,
    /// `anthropic-beta`, with commas between its values.
    pub betas: &'h str,
}

impl Credentials<'_> {
    /// Only what plainly is a key counts. Another Bearer token may be the login of some other subscription.
    /// A cloud has no such logins: it bills each request, whichever of its tokens comes with it.
    pub fn are_an_api_key(self, host: Option<&str>) -> bool {
        let bearer = self.authorization.split_once(' ').map_or("", |(_, token)| token.trim());
        let key = self.api_key;
        let is_login = [bearer, key].iter().any(|secret| secret.starts_with("sk-ant-oat"))
            || self.betas.split(',').any(|beta| beta.trim().starts_with("oauth-"));
        let is_plain_key = if bearer.is_empty() { !key.is_empty() } else { bearer.starts_with("sk-") || bearer == key };
        !is_login && (is_plain_key || host.and_then(Host::named).is_some_and(Host::is_cloud))
    }
}

/// Whether a signature may cover the request's body, so that any change would void it.
/// Beside AWS's, these are the HTTP signatures of RFC 9421 and of its draft, which Oracle's cloud uses.
pub fn is_signed(authorization: &str, signature_input: &str, query: &str) -> bool {
    is_signed_by_aws(authorization, query) || authorization.starts_with("Signature ") || !signature_input.is_empty()
}

/// Whether it has AWS's signature, which also covers the host.
pub fn is_signed_by_aws(authorization: &str, query: &str) -> bool {
    authorization.starts_with("AWS4-") || query.split('&').any(|pair| pair.starts_with("X-Amz-Signature="))
}

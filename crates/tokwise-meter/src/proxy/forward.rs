//! Passes one request on, and its answer back, byte for byte and at once.

use std::sync::Arc;
use std::time::Instant;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{AUTHORIZATION, CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, UPGRADE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::sync::oneshot;
use tokwise::Api;
use tokwise::prune::PROVIDER_CLEARING_BETA;
use tokwise_ledger::Labels;

use super::connection::Flushes;
use super::route::Route;
use super::{Provider, Shared};
use crate::exchange::{LARGEST_BODY, too_large};
use crate::headers::is_signed_by_aws;
use crate::{Answer, Event, Incoming, LABEL_HEADER, Prepared, is_signed, metered_api, session};

const SIGNED: &str = "AWS's signature covers the host, which a proxy changes, so AWS will refuse signed requests; \
    behind tokwise they need a Bearer key, such as AWS_BEARER_TOKEN_BEDROCK";

/// RFC 9110, 7.6.1.
const HOP_BY_HOP: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub(super) async fn handle(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(flushes): ConnectInfo<Flushes>,
    request: Request,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let route = Route::of(&parts.uri, &parts.headers);
    let provider = route.provider;
    if text(&parts.headers, UPGRADE.as_str()).eq_ignore_ascii_case("websocket") {
        // On this status, Codex uses HTTP at once and from then on.
        return error(provider, StatusCode::UPGRADE_REQUIRED, "tokwise passes no WebSockets; use HTTP");
    }
    // A signed request still goes to an upstream that the user has named, since a gateway may sign it anew.
    let authorization = text(&parts.headers, AUTHORIZATION.as_str());
    let query = parts.uri.query().unwrap_or_default();
    let is_signed = is_signed(authorization, text(&parts.headers, "signature-input"), query);
    let is_signed_by_aws = is_signed_by_aws(authorization, query);
    if is_signed_by_aws {
        shared.meter.notice(SIGNED);
    }
    let url = match shared.upstreams.url(&route, &parts.uri, &parts.headers) {
        Ok(url) => url,
        Err(cause) => {
            // Browsers and health probes ask for paths of their own, which are not worth a warning.
            if parts.method == Method::POST {
                shared.meter.notice(cause);
            }
            let message = if is_signed_by_aws { format!("{cause}; {SIGNED}") } else { cause.into() };
            return error(provider, StatusCode::NOT_FOUND, &message);
        }
    };
    let labels = shared.meter.labels_with(&shared.labels, &list(&parts.headers, LABEL_HEADER).join(","));
    let session = session(|name| parts.headers.get(name).map(HeaderValue::as_bytes));
    parts.headers.remove(LABEL_HEADER);
    parts.headers.remove(HOST);
    remove_hop_by_hop(&mut parts.headers);

    let is_post = parts.method == Method::POST;
    let (body, mut booking) = if let Some(api) = metered_api(&route.path).filter(|_| is_post) {
        let call = Call { api, path: route.path, is_signed, labels, session };
        match measure(&shared, call, &mut parts, body).await {
            Ok((body, booking)) => (Some(body), Some(booking)),
            Err(_) => return error(provider, StatusCode::BAD_REQUEST, "the request's body was cut short"),
        }
    } else {
        if is_post {
            shared.meter.let_pass(&route.path);
        }
        ((!body.is_end_stream()).then(|| reqwest::Body::wrap_stream(body.into_data_stream())), None)
    };
    let client = shared.clients.to(&url);
    let mut outgoing = reqwest::Request::new(parts.method, url);
    *outgoing.headers_mut() = parts.headers;
    *outgoing.body_mut() = body;

    match client.execute(outgoing).await {
        Ok(response) => relay(response, booking, flushes),
        Err(failure) => {
            // Once it has a connection, the provider may have billed the request.
            booking.iter_mut().filter(|_| failure.is_connect()).for_each(|booking| booking.answer = None);
            let cause = shared.clients.explain(failure);
            shared.meter.tell(&Event::Unreachable(&cause));
            error(provider, StatusCode::BAD_GATEWAY, &format!("tokwise cannot reach the provider: {cause}"))
        }
    }
}

/// What the path and the headers say about a call of a model.
struct Call {
    api: Api,
    path: String,
    is_signed: bool,
    labels: Labels,
    session: Option<String>,
}

/// Has the request booked when it is dropped, which also happens where the client leaves.
struct Booking {
    answer: Option<Answer>,
    done: Option<oneshot::Sender<Option<Answer>>>,
}

impl Drop for Booking {
    fn drop(&mut self) {
        if let Some(done) = self.done.take() {
            drop(done.send(self.answer.take()));
        }
    }
}

async fn measure(
    shared: &Arc<Shared>,
    Call { api, path, is_signed, labels, session }: Call,
    parts: &mut Parts,
    body: Body,
) -> Result<(reqwest::Body, Booking), axum::Error> {
    let expected = body.size_hint().lower().min(1 << 22) as usize;
    let mut chunks = body.into_data_stream();
    let mut received = Vec::with_capacity(expected);
    while received.len() <= LARGEST_BODY
        && let Some(chunk) = chunks.next().await
    {
        received.extend_from_slice(&chunk?);
    }
    let received = Bytes::from(received);
    let started = Instant::now();
    let (edited, edit) = oneshot::channel();
    let (done, ended) = oneshot::channel();
    let booking = Booking { answer: Some(Answer::awaited()), done: Some(done) };

    let encoding = text(&parts.headers, CONTENT_ENCODING.as_str()).to_owned();
    let whole = Some(received.clone()).filter(|body| body.len() <= LARGEST_BODY);
    let preparer = shared.clone();
    let prepare = move || {
        whole.map(|body| {
            preparer.meter.prepare(api, &Incoming { path: &path, encoding: &encoding, is_signed, body: &body })
        })
    };
    let settler = shared.clone();
    let keep_books = async move {
        let prepared = tokio::task::spawn_blocking(prepare).await;
        let mut prepared = prepared.ok().flatten().unwrap_or(Prepared::unmeasured(api));
        let _ = edited.send((prepared.body.take(), prepared.needs_beta_header));
        let answer = ended.await.ok().flatten();
        let settle = move || settler.meter.settle(prepared, answer, &labels, session.as_deref());
        drop(tokio::task::spawn_blocking(settle).await);
    };
    shared.tasks.spawn_on(keep_books, &shared.bookkeeping);

    if received.len() > LARGEST_BODY {
        shared.meter.notice(&format!("a request passes unchanged and unmeasured, since {}", too_large()));
        return Ok((reqwest::Body::wrap_stream(stream::iter([Ok(received)]).chain(chunks)), booking));
    }
    // A proxy that only measures does so while the request is already on its way.
    let (body, needs_beta_header) =
        if shared.meter.watcher().edits() { edit.await.unwrap_or_default() } else { (None, false) };
    if needs_beta_header {
        add_beta(&mut parts.headers);
    }
    if body.is_some() {
        ["content-encoding", "content-md5", "content-digest", "digest"]
            .iter()
            .for_each(|name| _ = parts.headers.remove(*name));
    }
    let body = body.map_or(received, Bytes::from);
    parts.headers.insert(CONTENT_LENGTH, body.len().into());
    shared.metrics.added_latency(started.elapsed());
    Ok((body.into(), booking))
}

fn relay(mut response: reqwest::Response, mut booking: Option<Booking>, flushes: Flushes) -> Response {
    let status = response.status();
    let mut headers = std::mem::take(response.headers_mut());
    remove_hop_by_hop(&mut headers);
    if let Some(booking) = &mut booking {
        booking.answer = Some(Answer::new(status.as_u16(), text(&headers, CONTENT_ENCODING.as_str())));
    }
    let chunks = response.bytes_stream().inspect(move |chunk| {
        if let (Ok(chunk), Some(Booking { answer: Some(answer), .. })) = (chunk, &mut booking) {
            answer.feed(chunk);
        }
    });
    // An error in the stream breaks the client's connection, so half an answer never looks whole.
    // The bytes that came before it go out first.
    let chunks = chunks.or_else(move |cut| {
        let flushes = flushes.clone();
        async move {
            flushes.next().await;
            Err(cut)
        }
    });
    (status, headers, Body::from_stream(chunks)).into_response()
}

fn text<'h>(headers: &'h HeaderMap, name: &str) -> &'h str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The items of a header's comma-separated values.
fn list(headers: &HeaderMap, name: &str) -> Vec<String> {
    let values = headers.get_all(name).iter().flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
    values.map(|item| String::from_utf8_lossy(item).trim().to_owned()).filter(|item| !item.is_empty()).collect()
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    for name in list(headers, CONNECTION.as_str()).iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

fn add_beta(headers: &mut HeaderMap) {
    let mut betas = list(headers, "anthropic-beta");
    if !betas.iter().any(|beta| beta == PROVIDER_CLEARING_BETA) {
        betas.push(PROVIDER_CLEARING_BETA.into());
        HeaderValue::try_from(betas.join(",")).map(|value| headers.insert("anthropic-beta", value)).ok();
    }
}

/// An error of our own, in the shape that the client's SDK reads.
fn error(provider: Option<Provider>, status: StatusCode, message: &str) -> Response {
    let body = match provider {
        Some(Provider::Anthropic) => json!({"type": "error", "error": {"type": "api_error", "message": message}}),
        Some(Provider::Gemini | Provider::CodeAssist) => {
            json!({"error": {"code": status.as_u16(), "status": "UNAVAILABLE", "message": message}})
        }
        _ => json!({"error": {"type": "server_error", "code": null, "param": null, "message": message}}),
    };
    (status, [(CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

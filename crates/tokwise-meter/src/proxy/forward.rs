//! Passes one request on, and its answer back, byte for byte and at once.

use std::sync::Arc;
use std::time::Instant;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, UPGRADE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::sync::oneshot;
use tokwise::Api;
use tokwise::prune::PROVIDER_CLEARING_BETA;
use tokwise_ledger::Labels;

use super::{LABEL_HEADER, Provider, Shared};
use crate::exchange::{LARGEST_BODY, too_large};
use crate::{Answer, Event, Meter, Prepared};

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

pub(super) async fn handle(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (mut parts, body) = request.into_parts();
    let provider = Provider::of(parts.uri.path(), &parts.headers);
    if text(&parts.headers, UPGRADE.as_str()).eq_ignore_ascii_case("websocket") {
        // On this status, Codex uses HTTP at once and from then on.
        return error(provider, StatusCode::UPGRADE_REQUIRED, "tokwise passes no WebSockets; use HTTP");
    }
    let Some(url) = shared.upstreams.url(provider, &parts.uri) else {
        return error(provider, StatusCode::NOT_FOUND, "tokwise cannot tell which provider this path is for");
    };
    let labels = take_labels(&mut parts.headers, &shared);
    remove_hop_by_hop(&mut parts.headers);
    parts.headers.remove(HOST);

    let (body, mut booking) = match Meter::api_at(parts.uri.path()).filter(|_| parts.method == Method::POST) {
        Some(api) => match measure(&shared, api, &mut parts, body, labels).await {
            Ok((body, booking)) => (Some(body), Some(booking)),
            Err(_) => return error(provider, StatusCode::BAD_REQUEST, "the request's body was cut short"),
        },
        None => ((!body.is_end_stream()).then(|| reqwest::Body::wrap_stream(body.into_data_stream())), None),
    };
    let is_loopback = url.host_str().is_some_and(|host| {
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    });
    let mut outgoing = reqwest::Request::new(parts.method, url);
    (*outgoing.headers_mut(), *outgoing.body_mut()) = (parts.headers, body);

    match shared.clients[usize::from(is_loopback)].execute(outgoing).await {
        Ok(response) => relay(response, booking),
        Err(failure) => {
            // Once it has a connection, the provider may have billed the request.
            booking.iter_mut().filter(|_| failure.is_connect()).for_each(|booking| booking.answer = None);
            // The URL may hold a key.
            let failure = failure.without_url();
            let causes = std::iter::successors(Some(&failure as &dyn std::error::Error), |cause| cause.source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            shared.meter.tell(&Event::Unreachable(&cause));
            error(provider, StatusCode::BAD_GATEWAY, &format!("tokwise cannot reach the provider: {cause}"))
        }
    }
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
    api: Api,
    parts: &mut Parts,
    body: Body,
    labels: Labels,
) -> Result<(reqwest::Body, Booking), axum::Error> {
    let expected = body.size_hint().lower().min(1 << 22) as usize;
    let (mut chunks, mut received) = (body.into_data_stream(), Vec::with_capacity(expected));
    while received.len() <= LARGEST_BODY
        && let Some(chunk) = chunks.next().await
    {
        received.extend_from_slice(&chunk?);
    }
    let (received, started) = (Bytes::from(received), Instant::now());
    let ((edited, edit), (done, ended)) = (oneshot::channel(), oneshot::channel());
    // Until the provider answers, a request that ends may or may not have been billed.
    let booking = Booking { answer: Some(Answer::new(200, "")), done: Some(done) };

    let (path, encoding) = (parts.uri.path().to_owned(), text(&parts.headers, CONTENT_ENCODING.as_str()).to_owned());
    let (preparer, settler, whole) =
        (shared.clone(), shared.clone(), Some(received.clone()).filter(|body| body.len() <= LARGEST_BODY));
    let keep_books = async move {
        let prepared =
            tokio::task::spawn_blocking(move || whole.and_then(|body| preparer.meter.prepare(&path, &encoding, &body)))
                .await;
        let mut prepared = prepared.ok().flatten().unwrap_or(Prepared::unmeasured(api));
        let _ = edited.send((prepared.body.take(), prepared.needs_beta_header));
        let answer = ended.await.ok().flatten();
        drop(tokio::task::spawn_blocking(move || settler.meter.settle(prepared, answer, &labels)).await);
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

fn relay(mut response: reqwest::Response, mut booking: Option<Booking>) -> Response {
    let (status, mut headers) = (response.status(), std::mem::take(response.headers_mut()));
    remove_hop_by_hop(&mut headers);
    if let Some(booking) = &mut booking {
        booking.answer = Some(Answer::new(status.as_u16(), text(&headers, CONTENT_ENCODING.as_str())));
    }
    // An error in the stream breaks the client's connection, so half an answer never looks whole.
    let chunks = response.bytes_stream().inspect(move |chunk| {
        if let (Ok(chunk), Some(Booking { answer: Some(answer), .. })) = (chunk, &mut booking) {
            answer.feed(chunk);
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

fn take_labels(headers: &mut HeaderMap, shared: &Shared) -> Labels {
    let mut labels = shared.labels.clone();
    for cause in list(headers, LABEL_HEADER).iter().filter_map(|label| labels.add(label).err()) {
        shared.meter.notice(&format!("a label in {LABEL_HEADER} is ignored: {cause}"));
    }
    headers.remove(LABEL_HEADER);
    labels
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

//! Passes one request on, and its answer back, byte for byte and at once.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, HOST, UPGRADE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde_json::json;
use tokwise::budget::OverBudget;
use tokwise::traffic::{LABEL_HEADER, answer_asked_for, api_of_call, is_signed, is_signed_by_aws, metered_api};
use tokwise_ledger::Labels;

use super::call::{Booking, Call, receive};
use super::connection::Flushes;
use super::named_route::NamedRoute;
use super::route::Route;
use super::{Provider, Shared};
use crate::headers::{list, text};
use crate::{Envelope, Event, Prepared};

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
    let named = shared.upstreams.named_route(parts.uri.path());
    let route = named.map_or_else(|| Route::of(&parts.uri, &parts.headers), |named| named.route(&parts.uri));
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
    let url = named.map(|named| Ok(named.url(&parts.uri)));
    let url = match url.unwrap_or_else(|| shared.upstreams.url(&route, &parts.uri, &parts.headers)) {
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
    parts.headers.remove(LABEL_HEADER);
    parts.headers.remove(HOST);
    remove_hop_by_hop(&mut parts.headers);

    let is_post = parts.method == Method::POST;
    if let Some(api) = api_of_call(&route.path).filter(|_| is_post)
        && let Err(refusal) = admit(&shared, &labels).await
    {
        // A client that is still sending would see a broken connection, and would try again.
        body.into_data_stream().try_for_each(async |_| Ok(())).await.ok();
        let status = StatusCode::from_u16(OverBudget::STATUS).unwrap_or(StatusCode::FORBIDDEN);
        return (status, OverBudget::HEADERS, refusal.body(api)).into_response();
    }
    let mut outgoing = reqwest::Request::new(parts.method, url.clone());
    let answered = if let Some(api) = metered_api(&route.path).filter(|_| is_post) {
        let Ok(received) = receive(body).await else {
            return error(provider, StatusCode::BAD_REQUEST, "the request's body was cut short");
        };
        let envelope = Arc::new(Envelope::new(Some(url), named.and_then(NamedRoute::host), parts.headers, labels));
        Call { api, path: route.path, is_signed, envelope }.send(&shared, outgoing, received).await
    } else {
        if is_post {
            shared.meter.let_pass(&route.path, &labels);
        }
        *outgoing.headers_mut() = parts.headers;
        *outgoing.body_mut() = (!body.is_end_stream()).then(|| reqwest::Body::wrap_stream(body.into_data_stream()));
        match answer_asked_for(&route.path) {
            Some(id) => {
                let (mut booking, _) = Booking::start(&shared, std::future::ready(Prepared::fetching(id)));
                booking.send(outgoing).await.map(|response| (response, Some(booking)))
            }
            None => shared.clients.to(&url).execute(outgoing).await.map(|response| (response, None)),
        }
    };
    match answered {
        Ok((response, booking)) => relay(response, booking, flushes),
        Err(failure) => {
            let cause = shared.clients.explain(failure);
            shared.meter.tell(&Event::Unreachable(&cause));
            error(provider, StatusCode::BAD_GATEWAY, &format!("tokwise cannot reach the provider: {cause}"))
        }
    }
}

async fn admit(shared: &Arc<Shared>, labels: &Labels) -> Result<(), OverBudget> {
    if !shared.meter.has_budgets() {
        return Ok(());
    }
    // The answers that clients already have must count first.
    shared.backlog.worked_off().await;
    let asked = shared.clone();
    let labels = labels.clone();
    tokio::task::spawn_blocking(move || asked.meter.admit(&labels, Timestamp::now())).await.unwrap_or(Ok(()))
}

fn relay(mut response: reqwest::Response, mut booking: Option<Booking>, flushes: Flushes) -> Response {
    let status = response.status();
    let mut headers = std::mem::take(response.headers_mut());
    remove_hop_by_hop(&mut headers);
    let chunks = response.bytes_stream().inspect(move |chunk| {
        if let (Ok(chunk), Some(booking)) = (chunk, &mut booking) {
            booking.feed(chunk);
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

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    for name in list(headers, CONNECTION.as_str()).iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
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

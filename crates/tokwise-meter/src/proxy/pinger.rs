//! The proxy's timer, which sends each ping when it is due.

use std::sync::Arc;
use std::time::Duration;

use axum::http::Method;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::call::Booking;
use crate::Prepared;

/// A timer stands still while a laptop sleeps, so the wall clock is read again at least this often.
const LONGEST_NAP: Duration = Duration::from_secs(5);
/// A ping writes nothing, so an answer that takes longer than this is not coming.
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) async fn run(shared: Arc<Shared>, stopping: CancellationToken) {
    let pinging = async {
        loop {
            let Some(due) = shared.meter.next_ping_at() else {
                shared.schedule_changed.notified().await;
                continue;
            };
            if let Ok(nap) = Duration::try_from(due.duration_since(Timestamp::now())) {
                let _ = tokio::time::timeout(nap.min(LONGEST_NAP), shared.schedule_changed.notified()).await;
                continue;
            }
            let starter = shared.clone();
            let stopping = stopping.clone();
            let runtime = tokio::runtime::Handle::current();
            let start_those_due = move || {
                for ping in starter.meter.pings(Timestamp::now()) {
                    starter.tasks.spawn_on(send(starter.clone(), ping, stopping.clone()), &runtime);
                }
            };
            drop(shared.tasks.spawn_blocking_on(start_those_due, &shared.bookkeeping).await);
        }
    };
    stopping.run_until_cancelled(pinging).await;
}

async fn send(shared: Arc<Shared>, mut ping: Prepared, stopping: CancellationToken) {
    let is_in_time = ping.is_in_time(Timestamp::now()) && !stopping.is_cancelled();
    let request = ping.url().filter(|_| is_in_time).map(|url| {
        let mut request = reqwest::Request::new(Method::POST, url);
        *request.headers_mut() = ping.envelope.headers_of_ping(ping.needs_beta_header);
        *request.body_mut() = ping.body.take().map(Into::into);
        *request.timeout_mut() = Some(PATIENCE);
        request
    });
    let (mut booking, _) = Booking::start(&shared, std::future::ready(ping));
    let Some(request) = request else { return };
    match booking.send(request).await {
        Ok(mut response) => {
            while let Ok(Some(chunk)) = response.chunk().await {
                booking.feed(&chunk);
            }
        }
        Err(failure) => shared.meter.notice(&format!("a ping has failed: {}", shared.clients.explain(failure))),
    }
}

//! Sends one call of a model as the meter has prepared it, and has it booked however it ends.

use std::sync::Arc;
use std::time::Instant;

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use futures_util::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::DropGuard;
use tokwise::Api;

use super::Shared;
use super::backlog::Job;
use crate::envelope::{ABOUT_THE_BODY, add_beta};
use crate::exchange::{LARGEST_BODY, too_large};
use crate::headers::text;
use crate::prepared::Edit;
use crate::{Answer, Envelope, Incoming, Prepared, Settled};

/// What the path and the headers say about a call of a model.
#[derive(Clone)]
pub(super) struct Call {
    pub api: Api,
    pub path: String,
    pub is_signed: bool,
    pub envelope: Arc<Envelope>,
}

pub(super) struct Received {
    bytes: Bytes,
    /// What is still to come of a body that is too large to be read.
    rest: Option<BodyDataStream>,
}

/// Has a request booked when it is dropped, which also happens where the client leaves.
pub(super) struct Booking {
    answer: Option<Answer>,
    done: Option<oneshot::Sender<Option<Answer>>>,
    job: Job,
    shared: Arc<Shared>,
}

/// An edited body, which the pings may hold too.
struct SharedBody(Arc<Vec<u8>>);

impl AsRef<[u8]> for SharedBody {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

type Answered = reqwest::Result<(reqwest::Response, Option<Booking>)>;

impl Drop for Booking {
    fn drop(&mut self) {
        self.shared.backlog.add(self.job.clone());
        if let Some(done) = self.done.take() {
            drop(done.send(self.answer.take()));
        }
    }
}

impl Booking {
    /// Settles what `prepared` gives once the booking is dropped. The task outlives the proxy's own runtime.
    pub fn start(
        shared: &Arc<Shared>,
        prepared: impl Future<Output = Prepared> + Send + 'static,
    ) -> (Self, JoinHandle<Option<Settled>>) {
        let (done, ended) = oneshot::channel();
        let settler = shared.clone();
        let (job, until_booked) = Job::begin();
        let keep_books = async move {
            let _until_booked = until_booked;
            let prepared = prepared.await;
            let answer = ended.await.ok().flatten();
            let settle = move || {
                let settled = settler.meter.settle(prepared, answer, Timestamp::now());
                settler.schedule_changed.notify_one();
                settled
            };
            spawn_blocking(settle).await.ok().flatten()
        };
        let booking = Self { answer: None, done: Some(done), job, shared: shared.clone() };
        (booking, shared.tasks.spawn_on(keep_books, &shared.bookkeeping))
    }

    /// Sends the request, and notes how its answer begins.
    pub async fn send(&mut self, request: reqwest::Request) -> reqwest::Result<reqwest::Response> {
        self.answer = Some(Answer::awaited());
        let result = self.shared.clients.to(request.url()).execute(request).await;
        match &result {
            Ok(response) => {
                let encoding = text(response.headers(), CONTENT_ENCODING.as_str());
                self.answer = Some(Answer::new(response.status().as_u16(), encoding));
            }
            // Once it has a connection, the provider may have billed the request.
            Err(failure) if failure.is_connect() => self.answer = None,
            Err(_) => {}
        }
        result
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.answer.iter_mut().for_each(|answer| answer.feed(bytes));
    }
}

pub(super) async fn receive(body: Body) -> Result<Received, axum::Error> {
    let expected = body.size_hint().lower().min(1 << 22) as usize;
    let mut chunks = body.into_data_stream();
    let mut received = Vec::with_capacity(expected);
    while received.len() <= LARGEST_BODY
        && let Some(chunk) = chunks.next().await
    {
        received.extend_from_slice(&chunk?);
    }
    Ok(Received { rest: (received.len() > LARGEST_BODY).then_some(chunks), bytes: received.into() })
}

impl Call {
    /// `request` has its method and its URL.
    pub async fn send(self, shared: &Arc<Shared>, mut request: reqwest::Request, received: Received) -> Answered {
        let Received { bytes, rest } = received;
        *request.headers_mut() = self.envelope.headers.clone();
        if let Some(rest) = rest {
            shared.meter.pass_unchanged(&too_large());
            let (mut booking, _) =
                Booking::start(shared, std::future::ready(Prepared::unmeasured(self.api, self.envelope)));
            *request.body_mut() = Some(reqwest::Body::wrap_stream(stream::iter([Ok(bytes)]).chain(rest)));
            return Ok((booking.send(request).await?, Some(booking)));
        }

        // A client cannot recover from the refusal of something that it did not send, so that gets a second try.
        let spare = shared.meter.watcher().edits().then(|| request.try_clone()).flatten();
        let (response, booking, settled) = self.clone().attempt(shared, request, bytes.clone()).await?;
        let Some(spare) = spare.filter(|_| response.status().is_client_error()) else {
            return Ok((response, Some(booking)));
        };
        drop(booking);
        if !matches!(settled.await, Ok(Some(Settled::SendAgain))) {
            return Ok((response, None));
        }
        let (response, booking, _) = self.attempt(shared, spare, bytes).await?;
        Ok((response, Some(booking)))
    }

    async fn attempt(
        self,
        shared: &Arc<Shared>,
        mut request: reqwest::Request,
        received: Bytes,
    ) -> reqwest::Result<(reqwest::Response, Booking, JoinHandle<Option<Settled>>)> {
        let started = Instant::now();
        let (dispatch, edit) = oneshot::channel();
        let (reading, until_read) = Job::begin();
        let prepared = self.prepare(shared, received.clone(), dispatch, until_read);
        let (mut booking, settled) = Booking::start(shared, prepared);

        // A proxy that only measures does so while the request is already on its way.
        let edits = shared.meter.watcher().edits();
        let edit = if edits { edit.await.unwrap_or_default() } else { Edit::default() };
        let headers = request.headers_mut();
        if edit.needs_beta_header {
            add_beta(headers);
        }
        if edit.body.is_some() {
            ABOUT_THE_BODY.iter().for_each(|name| _ = headers.remove(*name));
        }
        let body = edit.body.map(SharedBody).map_or(received, Bytes::from_owner);
        headers.insert(CONTENT_LENGTH, body.len().into());
        *request.body_mut() = Some(body.into());
        let request_waited = started.elapsed();
        let response = booking.send(request).await;

        // The client's next request must find this one, also where it comes before a stream is closed.
        let answered = Instant::now();
        if edits {
            reading.done().await;
        } else {
            shared.backlog.add(reading);
        }
        shared.metrics.added_latency(request_waited + answered.elapsed());
        Ok((response?, booking, settled))
    }

    /// `until_read` is dropped once the meter has read the request, and has stored its record.
    fn prepare(
        self,
        shared: &Arc<Shared>,
        body: Bytes,
        dispatch: oneshot::Sender<Edit>,
        until_read: DropGuard,
    ) -> impl Future<Output = Prepared> + use<> {
        let Self { api, path, is_signed, envelope } = self;
        let unmeasured = Prepared::unmeasured(api, envelope.clone());
        let at = Timestamp::now();
        let preparer = shared.clone();
        let prepare = move || {
            let _until_read = until_read;
            let encoding = text(&envelope.headers, CONTENT_ENCODING.as_str());
            let incoming = Incoming { path: &path, encoding, is_signed, body: &body, envelope: envelope.clone() };
            preparer.meter.prepare_and_dispatch(api, &incoming, at, Some(dispatch))
        };
        let prepared = if shared.meter.watcher().edits() {
            shared.bookkeeping.spawn_blocking(prepare).left_future()
        } else {
            shared.backlog.worked_off().then(|()| spawn_blocking(prepare)).right_future()
        };
        prepared.map(|prepared| prepared.unwrap_or(unmeasured))
    }
}

//! One port for all four APIs. It holds no key of its own, makes no retries and follows no redirects.

mod forward;
mod metrics;
mod route;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::serve::ListenerExt;
use tokio::net::TcpSocket;
use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokwise_ledger::Labels;

pub use route::{Provider, Upstreams};

use crate::Meter;
use metrics::Metrics;

/// The request header that attributes a request, as `KEY=VALUE, KEY=VALUE`. It is not passed on.
pub const LABEL_HEADER: &str = "x-tokwise-label";

/// Each thread that counts keeps a few megabytes of cache.
const COUNTING_THREADS: usize = 8;
const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A running proxy, on threads of its own.
pub struct Proxy {
    address: SocketAddr,
    runtime: Runtime,
    /// It outlives the first, so that a stream that is cut at the end is still booked.
    bookkeeping: Runtime,
    shared: Arc<Shared>,
    stopping: CancellationToken,
    stop_signals: Option<tokio::sync::mpsc::Receiver<()>>,
}

struct Shared {
    meter: Meter,
    upstreams: Upstreams,
    labels: Labels,
    metrics: Arc<Metrics>,
    /// One that honours `HTTPS_PROXY`, and one for loopback that does not.
    clients: [reqwest::Client; 2],
    bookkeeping: tokio::runtime::Handle,
    /// The server, and every request that is not booked yet.
    tasks: TaskTracker,
}

impl Proxy {
    /// Starts to serve. `labels` go on every entry, under those of [`LABEL_HEADER`].
    ///
    /// # Errors
    /// If the address cannot be listened on.
    pub fn start(address: SocketAddr, upstreams: Upstreams, meter: Meter, labels: Labels) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread().enable_all().build()?;
        let bookkeeping =
            Builder::new_multi_thread().worker_threads(1).max_blocking_threads(COUNTING_THREADS).build()?;
        let metrics = Arc::new(Metrics::new(meter.watcher().tokwise().catalogue().clone()));
        let observer = metrics.clone();
        let meter = meter.with_listener(Arc::new(move |event| observer.observe(event)));
        let shared = Arc::new(Shared {
            meter,
            upstreams,
            labels,
            metrics,
            clients: clients()?,
            bookkeeping: bookkeeping.handle().clone(),
            tasks: TaskTracker::new(),
        });

        let context = runtime.enter();
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        let (address, listener) =
            (socket.local_addr()?, socket.listen(4096)?.tap_io(|stream| _ = stream.set_nodelay(true)));
        let metrics = async |State(shared): State<Arc<Shared>>| {
            ([(CONTENT_TYPE, METRICS_TYPE)], shared.metrics.render(shared.meter.books.as_ref()))
        };
        let routes =
            Router::new().route("/healthz", get("ok\n")).route("/metrics", get(metrics)).fallback(forward::handle);
        let stopping = CancellationToken::new();
        let server = axum::serve(listener, routes.with_state(shared.clone()))
            .with_graceful_shutdown(stopping.clone().cancelled_owned());
        shared.tasks.spawn(server.into_future());
        drop(context);
        Ok(Self { address, runtime, bookkeeping, shared, stopping, stop_signals: None })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Takes over SIGTERM, SIGHUP and Ctrl-C for [`serve_until_signal`](Self::serve_until_signal), and raises the limit on
    /// open files, since each stream takes two. Call it before announcing the address.
    ///
    /// # Errors
    /// If the signals cannot be watched.
    pub fn own_the_process(&mut self) -> io::Result<()> {
        let (_context, (sender, receiver)) = (self.runtime.enter(), tokio::sync::mpsc::channel(2));
        #[cfg(unix)]
        let signals = {
            use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
            use tokio::signal::unix::{SignalKind, signal};
            let limit = getrlimit(Resource::Nofile);
            let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum.or(Some(10_240)), ..limit });
            let kinds = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()].into_iter();
            kinds
                .filter(|kind| !crate::child::is_ignored(kind.as_raw_value()))
                .map(signal)
                .collect::<io::Result<Vec<_>>>()?
        };
        #[cfg(windows)]
        let signals = [tokio::signal::windows::ctrl_c()?];
        for mut signal in signals {
            let sender = sender.clone();
            self.runtime.spawn(async move { while signal.recv().await.is_some() && sender.send(()).await.is_ok() {} });
        }
        self.stop_signals = Some(receiver);
        Ok(())
    }

    /// Serves until a signal comes, then finishes its streams and its books. A second signal cuts the streams.
    pub fn serve_until_signal(mut self) {
        let mut signals = self.stop_signals.take();
        let mut next_signal = async move || match &mut signals {
            Some(signals) => _ = signals.recv().await,
            None => std::future::pending().await,
        };
        self.runtime.block_on(next_signal());
        self.finish(next_signal());
    }

    /// Takes no new request, gives open streams this long to end, and finishes its books.
    pub fn stop(self, patience: Duration) {
        self.finish(async move { tokio::time::sleep(patience).await });
    }

    fn finish(self, impatience: impl Future<Output = ()>) {
        self.stopping.cancel();
        self.shared.tasks.close();
        self.runtime.block_on(async {
            tokio::select! {
                () = self.shared.tasks.wait() => {}
                () = impatience => {}
            }
        });
        self.runtime.shutdown_timeout(Duration::from_secs(2));
        self.bookkeeping.block_on(self.shared.tasks.wait());
        self.shared.meter.finish();
    }
}

fn clients() -> io::Result<[reqwest::Client; 2]> {
    // It fails only where the program has chosen a provider already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = || {
        let patient = reqwest::Client::builder().connect_timeout(Duration::from_secs(30));
        patient.redirect(reqwest::redirect::Policy::none()).retry(reqwest::retry::never())
    };
    Ok([builder().build().map_err(io::Error::other)?, builder().no_proxy().build().map_err(io::Error::other)?])
}

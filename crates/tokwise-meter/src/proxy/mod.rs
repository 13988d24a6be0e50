//! One port for every API and host. It has no key of its own, and follows no redirects. Its only requests of its own are
//! pings, and the second try of a request that was refused with our changes in it.

mod backlog;
mod call;
mod clients;
mod connection;
mod forward;
mod metrics;
mod named_route;
mod pinger;
mod route;
mod upstreams;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokwise_ledger::Labels;

pub use route::Provider;
pub use upstreams::Upstreams;

use crate::Meter;
use backlog::Backlog;
use clients::Clients;
use connection::{Connections, Flushes};
use metrics::Metrics;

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
    clients: Clients,
    bookkeeping: tokio::runtime::Handle,
    /// The server, and every request that is not booked yet.
    tasks: TaskTracker,
    backlog: Backlog,
    /// Wakes the timer of the pings.
    schedule_changed: Notify,
}

impl Proxy {
    /// Starts to serve. `labels` go on every entry, under those of [`LABEL_HEADER`](tokwise::traffic::LABEL_HEADER).
    ///
    /// # Errors
    /// If the address cannot be listened on.
    pub fn start(address: SocketAddr, upstreams: Upstreams, meter: Meter, labels: Labels) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread().enable_all().build()?;
        let bookkeeping = Builder::new_multi_thread()
            .worker_threads(1)
            .max_blocking_threads(COUNTING_THREADS)
            .enable_time()
            .build()?;
        let metrics = Arc::new(Metrics::new(meter.watcher().tokwise().catalogue().clone()));
        let observer = metrics.clone();
        let meter = meter.with_listener(Arc::new(move |event| observer.observe(event)));
        let shared = Arc::new(Shared {
            clients: Clients::new(&meter)?,
            meter,
            upstreams,
            labels,
            metrics,
            bookkeeping: bookkeeping.handle().clone(),
            tasks: TaskTracker::new(),
            backlog: Backlog::default(),
            schedule_changed: Notify::new(),
        });

        let context = runtime.enter();
        let listener =
            listen(address).map_err(|cause| io::Error::other(format!("cannot listen on {address}: {cause}")))?;
        let address = listener.local_addr()?;
        let metrics = async |State(shared): State<Arc<Shared>>| {
            ([(CONTENT_TYPE, METRICS_TYPE)], shared.metrics.render(shared.meter.books.as_ref()))
        };
        let routes =
            Router::new().route("/healthz", get("ok\n")).route("/metrics", get(metrics)).fallback(forward::handle);
        let stopping = CancellationToken::new();
        let service = routes.with_state(shared.clone()).into_make_service_with_connect_info::<Flushes>();
        let server =
            axum::serve(Connections(listener), service).with_graceful_shutdown(stopping.clone().cancelled_owned());
        shared.tasks.spawn(server.into_future());
        shared.tasks.spawn(pinger::run(shared.clone(), stopping.clone()));
        drop(context);
        Ok(Self { address, runtime, bookkeeping, shared, stopping, stop_signals: None })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Takes over SIGTERM, SIGHUP and Ctrl-C, or their like on Windows, for [`serve_until_signal`](Self::serve_until_signal).
    /// Call it before announcing the address.
    ///
    /// # Errors
    /// If the signals cannot be watched.
    pub fn own_the_process(&mut self) -> io::Result<()> {
        let _context = self.runtime.enter();
        let (sender, receiver) = tokio::sync::mpsc::channel(2);
        #[cfg(unix)]
        {
            use tokio::signal::unix::{SignalKind, signal};
            let kinds = [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()].into_iter();
            for kind in kinds.filter(|kind| !crate::child::is_ignored(kind.as_raw_value())) {
                let (mut signal, sender) = (signal(kind)?, sender.clone());
                self.runtime
                    .spawn(async move { while signal.recv().await.is_some() && sender.send(()).await.is_ok() {} });
            }
        }
        #[cfg(windows)]
        self.runtime.spawn(pass_on_console_events(sender)?);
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

    /// Takes no new request and sends no more pings, gives open streams this long to end, and finishes its books.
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
        self.shared.meter.finish(jiff::Timestamp::now());
    }
}

#[cfg(windows)]
fn pass_on_console_events(stop: tokio::sync::mpsc::Sender<()>) -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};

    let (mut interrupt, mut quit) = (ctrl_c()?, ctrl_break()?);
    let (mut close, mut shutdown) = (ctrl_close()?, ctrl_shutdown()?);
    Ok(async move {
        loop {
            // Five seconds after a console closes, Windows ends its processes. So that counts as two signals.
            let signals = tokio::select! {
                _ = interrupt.recv() => 1,
                _ = quit.recv() => 1,
                _ = close.recv() => 2,
                _ = shutdown.recv() => 2,
            };
            for _ in 0..signals {
                _ = stop.send(()).await;
            }
        }
    })
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// Lets this process open as many files as the system allows, since each stream takes two.
/// A child that starts afterwards inherits the higher limit, which breaks programs that use `select`.
pub fn raise_limit_on_open_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        // macOS states no maximum, but may refuse more than this. A limit that is higher already stays.
        let wanted = limit.maximum.or(limit.current.map(|current| current.max(10_240)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current: wanted, ..limit });
    }
}

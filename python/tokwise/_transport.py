"""The proxy's work inside the process, as a transport for httpx2 or httpx."""

from __future__ import annotations

import os
import sys

from tokwise import _callback, _keepalive, _native
from tokwise._inputs import engine
from tokwise._results import Outcome

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Callable, Iterator, Mapping
    from typing import Any

    from typing_extensions import Unpack

    from tokwise._types import PolicyName, Settings, Tokenizer

# After these errors of httpx the provider has not seen the request. After any other it may bill it.
_NOT_SENT = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError", "UnsupportedProtocol", "LocalProtocolError")
_ABOUT_THE_OLD_BODY = (
    "content-length",
    "transfer-encoding",
    "content-encoding",
    "content-md5",
    "content-digest",
    "digest",
)


class Transport:
    """Measures and prunes each request, and books it. One object serves sync and async clients.

    `ledger` is a path or URL, True for the one that the command uses, or False for none.
    `on_outcome`, sync or async, is called when a booked request has ended; `last` holds the latest.
    `transport` sends the requests; by default a plain client does, with the environment's proxies.
    """

    def __init__(
        self,
        policy: PolicyName = "off",
        *,
        ledger: str | os.PathLike[str] | bool = True,
        labels: Mapping[str, str] | None = None,
        tokenizer: Tokenizer | None = None,
        on_outcome: Callable[[Outcome], object] | None = None,
        transport: Any = None,
        **settings: Unpack[Settings],
    ) -> None:
        import threading

        usual = os.environ.get("TOKWISE_LEDGER", "") if ledger else None
        location = usual if isinstance(ledger, bool) else os.fspath(ledger)
        pairs = [f"{key}={value}" for key, value in (labels or {}).items()]
        self._arguments = engine(tokenizer), _native.Policy(policy, **settings), location, pairs
        self._inner, self._on_outcome, self._lock = transport, on_outcome, threading.RLock()
        self._clients: dict[str, Any] = {}
        self._open: tuple[_native.Meter, Callable[[], object]] | None = None
        self._process = os.getpid()
        self.last: Outcome | None = None
        _native.Meter.check(location, pairs)

    def _leave_the_parent(self) -> None:
        """A forked child has none of its parent's threads, and must not share its connections."""
        if self._process != os.getpid():
            import threading

            self._process, self._lock, self._open, self._clients = os.getpid(), threading.RLock(), None, {}

    def _meter(self) -> _native.Meter:
        """It is made at the first request, and anew after `close`, since another client may share this transport."""
        import weakref

        self._leave_the_parent()
        with self._lock:
            if self._open is None:
                meter = _native.Meter(*self._arguments)
                self._open = meter, weakref.finalize(self, _finish, meter)
            return self._open[0]

    def _client(self, request: Any, kind: str) -> Any:
        self._leave_the_parent()
        with self._lock:
            if kind not in self._clients:
                library = _library(request)
                self._clients[kind] = getattr(library, kind)(
                    transport=self._inner, limits=library.Limits(max_connections=1000)
                )
            return self._clients[kind]

    def _prepare(self, request: Any, body: bytes | None) -> tuple[Any, _native.Exchange | None]:
        """The request to send, and its place in the books. `body` is None for a request that is not metered."""
        headers = request.headers.copy()
        authorization = headers.get("authorization", "")
        signature_input = headers.get("signature-input", "")
        is_signed = _native.Meter.is_signed(authorization, signature_input, request.url.query.decode())
        labels = headers.get(_native.LABEL_HEADER, "")
        # A signature that covers the label header would not survive its removal.
        if not (is_signed and _native.LABEL_HEADER in authorization + signature_input):
            headers.pop(_native.LABEL_HEADER, None)

        path = request.url.path
        exchange = None
        if body is not None:
            encoding = headers.get("content-encoding", "")
            exchange = self._meter().prepare(
                body, path=path, encoding=encoding, is_signed=is_signed, labels=labels, headers=headers.raw
            )
        elif request.method == "POST":
            self._meter().let_pass(path)
            _log_notices(self._meter())

        betas = headers.get_list("anthropic-beta", split_commas=True)
        if exchange and exchange.beta and exchange.beta not in betas:
            headers["anthropic-beta"] = ",".join([*betas, exchange.beta])
        if exchange and (edited := exchange.body) is not None:
            for name in _ABOUT_THE_OLD_BODY:
                headers.pop(name, None)
            content = {"content": edited}
        else:
            content = {"stream": request.stream}
        extensions = dict(request.extensions)
        outgoing = type(request)(request.method, request.url, headers=headers, extensions=extensions, **content)
        if isinstance(outgoing.stream, _library(request).ByteStream):
            # A transport of the user's own may ask for `content`, which httpx allows only once it has been read.
            outgoing.read()
        return outgoing, exchange

    def _book(self, exchange: _native.Exchange | None) -> Outcome | None:
        if exchange is None:
            return None
        meter = self._meter()
        fields = meter.settle(exchange)
        _log_notices(meter)
        if fields is None:
            return None
        self.last = outcome = Outcome(**fields)
        return outcome

    def _settle(self, exchange: _native.Exchange | None) -> None:
        if (outcome := self._book(exchange)) and self._on_outcome:
            _callback.call(self._on_outcome, outcome)

    async def _settle_async(self, exchange: _native.Exchange | None) -> None:
        if (outcome := self._book(exchange)) and self._on_outcome:
            await _callback.call_async(self._on_outcome, outcome)

    def _relay(self, response: Any, exchange: _native.Exchange | None) -> Any:
        library = _library(response)
        source = response.stream
        if exchange is None:
            return library.Response(
                response.status_code, headers=response.headers, stream=source, extensions=response.extensions
            )
        exchange.begin(response.status_code, response.headers.get("content-encoding", ""))
        feed = exchange.feed
        transport = self

        class Tee(library.SyncByteStream, library.AsyncByteStream):  # type: ignore[misc, name-defined]
            def __iter__(self) -> Iterator[bytes]:
                for chunk in source:
                    feed(chunk)
                    yield chunk

            async def __aiter__(self) -> AsyncIterator[bytes]:
                async for chunk in source:
                    feed(chunk)
                    yield chunk

            def close(self) -> None:
                try:
                    source.close()
                finally:
                    transport._settle(exchange)

            async def aclose(self) -> None:
                try:
                    await source.aclose()
                finally:
                    await transport._settle_async(exchange)

        return library.Response(
            response.status_code, headers=response.headers, stream=Tee(), extensions=response.extensions
        )

    def handle_request(self, request: Any) -> Any:
        client = self._client(request, "Client")
        request, exchange = self._prepare(request, request.read() if _generates(request) else None)
        if self._inner is None:
            request.extensions["trace"] = _keepalive.tracer(request.extensions.get("trace"))
        try:
            return self._relay(client.send(request, stream=True), exchange)
        except BaseException as error:
            _note_failure(error, request, exchange)
            self._settle(exchange)
            raise

    async def handle_async_request(self, request: Any) -> Any:
        from anyio import to_thread

        client = self._client(request, "AsyncClient")
        if _generates(request):
            request, exchange = await to_thread.run_sync(self._prepare, request, await request.aread())
        else:
            request, exchange = self._prepare(request, None)
        if self._inner is None:
            request.extensions["trace"] = _keepalive.async_tracer(request.extensions.get("trace"))
        try:
            return self._relay(await client.send(request, stream=True), exchange)
        except BaseException as error:
            _note_failure(error, request, exchange)
            await self._settle_async(exchange)
            raise

    def _flush(self) -> None:
        with self._lock:
            if self._open:
                (_, finish), self._open = self._open, None
                finish()

    def close(self) -> None:
        """Closes the sync connections, and books what is queued. The end of the process books it too."""
        if client := self._clients.pop("Client", None):
            client.close()
        self._flush()

    async def aclose(self) -> None:
        """Closes the async connections, and books what is queued."""
        if client := self._clients.pop("AsyncClient", None):
            await client.aclose()
        self._flush()

    def __enter__(self) -> Transport:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Transport:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _library(value: object) -> Any:
    """httpx2 or httpx, whichever made this object."""
    return sys.modules[type(value).__module__.partition(".")[0]]


def _generates(request: Any) -> bool:
    return request.method == "POST" and _native.Meter.reads(request.url.path)


def _note_failure(error: BaseException, request: Any, exchange: _native.Exchange | None) -> None:
    library = _library(request)
    if exchange and not isinstance(error, tuple(getattr(library, name) for name in _NOT_SENT)):
        exchange.await_answer()


def _log_notices(meter: _native.Meter) -> None:
    for notice in meter.take_notices():
        import logging

        logging.getLogger("tokwise").warning("tokwise: %s", notice)


def _finish(meter: _native.Meter) -> None:
    meter.finish()
    _log_notices(meter)


def _client(kind: str, policy: PolicyName, options: dict[str, Any]) -> Any:
    """The SDKs moved from httpx to httpx2, and the one in use has imported its own."""
    from importlib import import_module

    library = sys.modules.get("httpx2") or sys.modules.get("httpx") or import_module("httpx2")
    # Gemini's SDK takes the client's time-out, and httpx's own is 5 s. This one is Anthropic's and OpenAI's default.
    timeout = library.Timeout(600, connect=5.0)
    return getattr(library, kind)(transport=Transport(policy, **options), follow_redirects=True, timeout=timeout)


def http_client(policy: PolicyName = "off", **options: Any) -> Any:
    """A client for an SDK, as in `Anthropic(http_client=tokwise.http_client("auto"))`.

    It takes `Transport`'s options.
    """
    return _client("Client", policy, options)


def async_http_client(policy: PolicyName = "off", **options: Any) -> Any:
    """The same for the SDKs' async clients."""
    return _client("AsyncClient", policy, options)

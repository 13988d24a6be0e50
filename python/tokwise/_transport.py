"""The proxy's work inside the process, as a transport for httpx2 or httpx."""

from __future__ import annotations

import os
import sys

from tokwise import _arguments, _callback, _keepalive, _live, _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Callable, Iterator, Mapping
    from typing import Any

    from typing_extensions import Unpack

    from tokwise._pinger import Pinger
    from tokwise._results import Outcome
    from tokwise._types import Budget, CacheMode, PolicyName, Settings, Tokenizer

    # It serves as the transport of either library, whose base classes cannot be imported here.
    _AnyTransport = Any
else:
    _AnyTransport = object

# After these errors of httpx the provider has not seen the request. After any other it may bill it.
_NOT_SENT = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError", "UnsupportedProtocol", "LocalProtocolError")
# A ping writes nothing, so an answer that takes more seconds than this is not coming.
_PING_PATIENCE = 120
_ABOUT_THE_OLD_BODY = (
    "content-length",
    "transfer-encoding",
    "content-encoding",
    "content-md5",
    "content-digest",
    "digest",
)


class Transport(_AnyTransport):  # type: ignore[misc]
    """Measures and prunes each request, and books it. One object serves sync and async clients.

    `cache="auto"` keeps Claude's prompt cache warm, with pings from a thread of its own until it is closed.
    `budget` is dollars, such as 5, "20/day" or "user=*:1/day", or a list of those. Past one, the answer is a 402.
    `ledger` is a path or URL, True for the one that the command uses, or False for none.
    `on_outcome`, sync or async, is called when a request or ping is booked; `last` holds the latest that was no ping.
    `transport` sends the requests; by default a plain client does, with the environment's proxies.
    """

    def __init__(
        self,
        policy: PolicyName = "off",
        *,
        cache: CacheMode = "off",
        risk_usd: float | None = None,
        budget: Budget | None = None,
        ledger: str | os.PathLike[str] | bool = True,
        labels: Mapping[str, str] | None = None,
        tokenizer: Tokenizer | None = None,
        on_outcome: Callable[[Outcome], object] | None = None,
        transport: Any = None,
        **settings: Unpack[Settings],
    ) -> None:
        import threading

        rule = _arguments.policy_json(policy, settings)
        self._setup = _live.setup(
            rule, cache=cache, risk_usd=risk_usd, budget=budget, ledger=ledger, labels=labels, tokenizer=tokenizer
        )
        # The pings' thread has no event loop, so it cannot use a transport that is async alone.
        self._can_ping = cache == "auto" and (transport is None or hasattr(transport, "handle_request"))
        self._pinger: Pinger | None = None
        self._library: Any = None
        self._inner, self._on_outcome, self._lock = transport, on_outcome, threading.RLock()
        self._clients: dict[str, Any] = {}
        self._open: tuple[_native.Meter, Callable[[], object]] | None = None
        self._process = os.getpid()
        self.last: Outcome | None = None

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
                meter = _native.Meter(self._setup)
                if self._can_ping:
                    from tokwise._pinger import Pinger

                    self._pinger = Pinger(meter, self._ping)
                self._open = meter, weakref.finalize(self, _finish, meter, self._pinger)
            return self._open[0]

    def _client(self, request: Any, kind: str) -> Any:
        self._leave_the_parent()
        with self._lock:
            if kind not in self._clients:
                self._library = library = _library(request)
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
        if request.method == "POST":
            _live.admit(self._meter(), path, labels)
        exchange = None
        if body is not None:
            exchange = self._meter().prepare(
                body,
                url=str(request.url),
                path=path,
                encoding=headers.get("content-encoding", ""),
                is_signed=is_signed,
                can_ping=self._can_ping,
                labels=labels,
                headers=headers.raw,
            )
        elif _native.Meter.may_fetch(path):
            exchange = self._meter().fetch(path)
        elif request.method == "POST":
            self._meter().let_pass(path, labels)
            _live.log_notices(self._meter())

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
        outcome = _live.book(self._meter(), exchange)
        if self._pinger:
            self._pinger.wake()
        if outcome and not outcome.is_ping:
            self.last = outcome
        return outcome

    def _ping(self, ping: _native.Exchange) -> None:
        """It runs on a thread of its own, where nobody would catch an error."""
        if (address := ping.address_of_ping()) is None:
            return
        url, headers = address
        patience = {"timeout": self._library.Timeout(_PING_PATIENCE, connect=5.0).as_dict()}
        request = self._library.Request("POST", url, headers=headers, content=ping.body, extensions=patience)
        try:
            response = self._send(request, ping)
            try:
                response.read()
            finally:
                response.close()
        except Exception as error:
            import logging

            logging.getLogger("tokwise").warning("tokwise: a ping has failed: %s", type(error).__name__)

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

    def _is_refused_for_our_sake(self, response: Any, exchange: _native.Exchange | None) -> bool:
        """A client cannot recover from the refusal of something that it did not send, so that gets a second try."""
        if exchange is None or not response.is_client_error:
            return False
        self._book(exchange)
        return exchange.should_be_sent_again

    def _send(self, request: Any, exchange: _native.Exchange | None) -> Any:
        if self._inner is None:
            request.extensions["trace"] = _keepalive.tracer(request.extensions.get("trace"))
        try:
            return self._relay(self._client(request, "Client").send(request, stream=True), exchange)
        except BaseException as error:
            _note_failure(error, request, exchange)
            self._settle(exchange)
            raise

    async def _send_async(self, request: Any, exchange: _native.Exchange | None) -> Any:
        if self._inner is None:
            request.extensions["trace"] = _keepalive.async_tracer(request.extensions.get("trace"))
        try:
            return self._relay(await self._client(request, "AsyncClient").send(request, stream=True), exchange)
        except BaseException as error:
            _note_failure(error, request, exchange)
            await self._settle_async(exchange)
            raise

    def handle_request(self, request: Any) -> Any:
        try:
            return self._handle(request)
        except _native.BudgetError as error:
            return _refusal(request, error)

    async def handle_async_request(self, request: Any) -> Any:
        try:
            return await self._handle_async(request)
        except _native.BudgetError as error:
            return _refusal(request, error)

    def _handle(self, request: Any) -> Any:
        body = request.read() if _generates(request) else None
        outgoing, exchange = self._prepare(request, body)
        response = self._send(outgoing, exchange)
        if not self._is_refused_for_our_sake(response, exchange):
            return response
        response.close()
        return self._send(*self._prepare(request, body))

    async def _handle_async(self, request: Any) -> Any:
        from anyio import to_thread

        if request.method != "POST":
            return await self._send_async(*self._prepare(request, None))
        # Any POST may be held against a budget, and the wait for the ledger must not stop the event loop.
        if not _generates(request):
            return await self._send_async(*await to_thread.run_sync(self._prepare, request, None))
        body = await request.aread()
        outgoing, exchange = await to_thread.run_sync(self._prepare, request, body)
        response = await self._send_async(outgoing, exchange)
        if not self._is_refused_for_our_sake(response, exchange):
            return response
        await response.aclose()
        return await self._send_async(*await to_thread.run_sync(self._prepare, request, body))

    def _flush(self) -> None:
        with self._lock:
            if self._open:
                (_, finish), self._open = self._open, None
                finish()

    def close(self) -> None:
        """Closes the sync connections, ends the pings, and books what is queued, as the end of the process does."""
        if self._pinger:
            self._pinger.wait_for_answers()
        if client := self._clients.pop("Client", None):
            client.close()
        self._flush()

    async def aclose(self) -> None:
        """Closes all connections, ends the pings, and books what is queued."""
        if client := self._clients.pop("AsyncClient", None):
            await client.aclose()
        self.close()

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


def _refusal(request: Any, error: Exception) -> Any:
    """An SDK would take an exception for a broken connection, and would try again."""
    status, headers, body = _native.refusal(request.url.path, str(error))
    return _library(request).Response(status, headers=headers, content=body.encode())


def _note_failure(error: BaseException, request: Any, exchange: _native.Exchange | None) -> None:
    library = _library(request)
    if exchange and not isinstance(error, tuple(getattr(library, name) for name in _NOT_SENT)):
        exchange.await_answer()


def _finish(meter: _native.Meter, pinger: Pinger | None) -> None:
    if pinger:
        pinger.wait_for_answers()
    _live.finish(meter)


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

"""The proxy's work inside the process, as a transport for httpx2 or httpx."""

from __future__ import annotations

import os
import sys

from tokwise import _native
from tokwise._inputs import engine
from tokwise._results import Outcome

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import AsyncIterator, Callable, Iterator, Mapping
    from typing import Any

    from typing_extensions import Unpack

    from tokwise._types import PolicyName, Settings, Tokenizer


class Transport:
    """Measures and prunes each request, and books it. One object serves sync and async clients.

    `ledger` is a path or URL, True for the one that the command uses, or False for none.
    `on_outcome` is called with each answered request; `last` holds the latest.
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

    def _prepare(self, request: Any, body: bytes) -> tuple[Any, _native.Exchange | None]:
        exchange = self._meter().prepare(request.url.path, request.headers.get("content-encoding", ""), body)
        if exchange is None or (exchange.body is None and exchange.beta is None):
            return request, exchange
        headers, pruned = request.headers.copy(), exchange.body
        for name in ("content-length", "transfer-encoding", *(("content-encoding",) if pruned else ())):
            headers.pop(name, None)
        betas = headers.get_list("anthropic-beta", split_commas=True)
        if exchange.beta and exchange.beta not in betas:
            headers["anthropic-beta"] = ",".join([*betas, exchange.beta])
        changed = type(request)(
            request.method, request.url, headers=headers, content=pruned or body, extensions=request.extensions
        )
        return changed, exchange

    def _settle(self, exchange: _native.Exchange | None) -> None:
        meter = self._meter()
        fields = meter.settle(exchange) if exchange else None
        _log_notices(meter)
        if fields:
            fields["usage"] |= {"known": True, "cost_usd": fields["cost_usd"]}
            self.last = outcome = Outcome(**fields)
            if self._on_outcome:
                self._on_outcome(outcome)

    def _relay(self, response: Any, exchange: _native.Exchange | None) -> Any:
        library, source, settle = _library(response), response.stream, self._settle
        if exchange is None:
            return library.Response(
                response.status_code, headers=response.headers, stream=source, extensions=response.extensions
            )
        exchange.begin(response.status_code, response.headers.get("content-encoding", ""))
        feed = exchange.feed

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
                    settle(exchange)

            async def aclose(self) -> None:
                try:
                    await source.aclose()
                finally:
                    settle(exchange)

        return library.Response(
            response.status_code, headers=response.headers, stream=Tee(), extensions=response.extensions
        )

    def handle_request(self, request: Any) -> Any:
        client, exchange = self._client(request, "Client"), None
        if _generates(request):
            request, exchange = self._prepare(request, request.read())
        try:
            return self._relay(client.send(request, stream=True), exchange)
        except BaseException:
            self._settle(exchange)
            raise

    async def handle_async_request(self, request: Any) -> Any:
        from anyio import to_thread

        client, exchange = self._client(request, "AsyncClient"), None
        if _generates(request):
            request, exchange = await to_thread.run_sync(self._prepare, request, await request.aread())
        try:
            return self._relay(await client.send(request, stream=True), exchange)
        except BaseException:
            self._settle(exchange)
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
    return getattr(library, kind)(transport=Transport(policy, **options), follow_redirects=True)


def http_client(policy: PolicyName = "off", **options: Any) -> Any:
    """A client for an SDK, as in `Anthropic(http_client=tokwise.http_client("auto"))`.

    It takes `Transport`'s options.
    """
    return _client("Client", policy, options)


def async_http_client(policy: PolicyName = "off", **options: Any) -> Any:
    """The same for the SDKs' async clients."""
    return _client("AsyncClient", policy, options)

"""TCP keep-alive, without which a router may drop a connection while the model thinks in silence.

It is set through httpx's `trace` extension. A transport with socket options would ignore the environment's proxies.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable
    from typing import Any

# These are the values of Anthropic's own client. macOS calls the first option TCP_KEEPALIVE.
_TCP_OPTIONS = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 60, "TCP_KEEPCNT": 5}


def tracer(inner: Callable[[str, Any], object] | None) -> Callable[[str, Any], None]:
    """For a sync client. `inner` is the request's own `trace`, if it has one."""

    def trace(event: str, info: Any) -> None:
        _keep_alive(event, info)
        if inner:
            inner(event, info)

    return trace


def async_tracer(inner: Callable[[str, Any], Awaitable[object]] | None) -> Callable[[str, Any], Awaitable[None]]:
    """The same for an async client."""

    async def trace(event: str, info: Any) -> None:
        _keep_alive(event, info)
        if inner:
            await inner(event, info)

    return trace


def _keep_alive(event: str, info: Any) -> None:
    if not event.endswith(".connect_tcp.complete"):
        return
    import socket
    from contextlib import suppress

    connection = info["return_value"].get_extra_info("socket")
    # A system that lacks an option must still get its request through.
    with suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _TCP_OPTIONS.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

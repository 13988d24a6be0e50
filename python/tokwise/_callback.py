"""Calls the user's `on_outcome`. Its failure is logged and goes no further.

An SDK takes any exception from its HTTP client for a broken connection, and would send and pay for the request again.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    from tokwise._results import Outcome

    Callback = Callable[[Outcome], object]

# An event loop forgets a task that nobody refers to.
_running: set[object] = set()


def call(callback: Callback, outcome: Outcome) -> None:
    """For a sync client. An async callback runs on this thread's event loop, or else on one of its own."""
    if (unfinished := _start(callback, outcome)) is None:
        return
    import asyncio

    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        loop = None
    if loop is None:
        # `asyncio.run` would also unset the loop that the program has chosen for this thread.
        own_loop = asyncio.new_event_loop()
        try:
            own_loop.run_until_complete(_finish(unfinished))
        finally:
            own_loop.close()
    else:
        task = loop.create_task(_finish(unfinished))
        _running.add(task)
        task.add_done_callback(_running.discard)


async def call_async(callback: Callback, outcome: Outcome) -> None:
    """For an async client. The callback also hears of a request that was cancelled."""
    if (unfinished := _start(callback, outcome)) is not None:
        from anyio import CancelScope

        with CancelScope(shield=True):
            await _finish(unfinished)


def _start(callback: Callback, outcome: Outcome) -> Awaitable[object] | None:
    from collections.abc import Awaitable

    try:
        result = callback(outcome)
    except Exception:
        _log_failure()
        return None
    return result if isinstance(result, Awaitable) else None


async def _finish(unfinished: Awaitable[object]) -> None:
    try:
        await unfinished
    except Exception:
        _log_failure()


def _log_failure() -> None:
    import logging

    logging.getLogger("tokwise").exception("tokwise: on_outcome failed; the request is not affected")

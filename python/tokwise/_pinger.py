"""The transport's timer, which sends each ping when it is due."""

from __future__ import annotations

import threading
import time
import weakref

from tokwise import _live

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from tokwise import _native

# A timer stands still while a laptop sleeps, so the wall clock is read again at least this often, in seconds.
_LONGEST_NAP = 5.0
# At the end, the pings that are under way get this many seconds to be answered and booked.
_LAST_WAIT = 5.0


class Pinger:
    """It has a thread only while a ping is ahead. No thread of its own keeps the program or the transport alive."""

    def __init__(self, meter: _native.Meter, send: Callable[[_native.Exchange], None]) -> None:
        self._meter = meter
        self._send = weakref.WeakMethod(send)
        self._changed = threading.Condition()
        self._is_running = False
        self._under_way: list[threading.Thread] = []

    def wait_for_answers(self) -> None:
        deadline = time.monotonic() + _LAST_WAIT
        for thread in self._under_way:
            if thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))

    def wake(self) -> None:
        """Call it whenever a request or a ping has been settled."""
        with self._changed:
            self._changed.notify()
            if not self._is_running and self._meter.next_ping_at() is not None:
                self._is_running = True
                threading.Thread(target=self._run, name="tokwise-pings", daemon=True).start()

    def _run(self) -> None:
        while self._wait_until_due():
            self._start_those_due()

    def _start_those_due(self) -> None:
        send = self._send()
        # Each has a thread, so that a slow answer makes no other ping late.
        for ping in self._meter.pings(None):
            thread = threading.Thread(target=send, args=[ping], name="tokwise-ping", daemon=True)
            thread.start()
            self._under_way = [*filter(threading.Thread.is_alive, self._under_way), thread]
        _live.log_notices(self._meter)

    def _wait_until_due(self) -> bool:
        """False where no ping is ahead."""
        with self._changed:
            while (microseconds := self._meter.next_ping_at()) is not None:
                if (nap := microseconds / 1e6 - time.time()) <= 0:
                    return True
                self._changed.wait(min(nap, _LONGEST_NAP))
            self._is_running = False
            return False

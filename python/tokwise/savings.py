"""The `sums` of a ledger; and for the author of an MCP server, the arithmetic of honest savings in tokens.

>>> run, balance = Run(resident_definition_tokens=1500), Balance()
>>> for _ in range(2):
...     credit = balance.book(run.saving(file_tokens=9000, content_tokens=400, request_tokens=12).net)
>>> balance
Balance(credited=860, debt=0)
"""

from tokwise import _native
from tokwise._arguments import ArgumentError, whole_number
from tokwise._results import Record
from tokwise._sums import Measured, Modelled, Remedy, Sums, sums

__all__ = ["Balance", "Measured", "Modelled", "Remedy", "Run", "Saving", "Sums", "sums"]


class Saving(Record):
    """What one call stood in for, and what it cost with every overhead. `net` is negative for a loss."""

    before: int
    after: int
    net: int


class Run:
    """One run of a server, whose first call pays for the tool definitions that are loaded up front."""

    def __init__(self, resident_definition_tokens: int = 0) -> None:
        self._unpaid = whole_number("resident_definition_tokens", resident_definition_tokens)

    def saving(self, *, file_tokens: int, content_tokens: int, request_tokens: int, full_file: bool = False) -> Saving:
        """`request_tokens` is the tool's name and its compact arguments.

        The files count for at most 4 times the content, unless the tool always returns a `full_file`.
        """
        before, after = _native.saving(
            whole_number("file_tokens", file_tokens),
            whole_number("content_tokens", content_tokens),
            whole_number("request_tokens", request_tokens),
            self._unpaid,
            bool(full_file),
        )
        self._unpaid = 0
        return Saving(before=before, after=after, net=before - after)


class Balance:
    """A shortfall becomes debt, which later surplus pays off before anything is credited."""

    def __init__(self, credited: int = 0, debt: int = 0) -> None:
        self.credited = whole_number("credited", credited)
        self.debt = whole_number("debt", debt)

    def book(self, net: int) -> int:
        """Books a signed saving, and returns how much of it is credited."""
        if not hasattr(net, "__index__"):
            raise ArgumentError("net: expected a whole number")
        before = self.credited
        self.credited, self.debt = _native.book(self.credited, self.debt, net)
        return self.credited - before

    def __repr__(self) -> str:
        return f"Balance(credited={self.credited}, debt={self.debt})"

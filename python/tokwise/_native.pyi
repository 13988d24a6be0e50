from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, final

__all__ = [
    "LABEL_HEADER",
    "VERSION",
    "Engine",
    "Exchange",
    "InputError",
    "Measurement",
    "Meter",
    "Policy",
    "Setup",
    "StateError",
    "TokenizerError",
    "TokwiseError",
    "book",
    "dump_plain",
    "is_host",
    "run_command",
    "saving",
]

LABEL_HEADER: str
VERSION: str

class TokwiseError(ValueError): ...
class InputError(TokwiseError): ...
class TokenizerError(TokwiseError): ...
class StateError(TokwiseError): ...

def dump_plain(value: object) -> bytes | None: ...
def is_host(name: str) -> bool: ...
def run_command(arguments: Sequence[str]) -> int: ...
def saving(files: int, content: int, request: int, definitions: int, full_file: bool) -> tuple[int, int]: ...
def book(credited: int, debt: int, net: int) -> tuple[int, int]: ...

@final
class Policy:
    def __new__(
        cls,
        policy: str,
        *,
        protect: int | None = None,
        keep_requests: int | None = None,
        minimum: int | None = None,
        min_turns: int | None = None,
        keep_tools: Sequence[str] = ...,
        risk: float | None = None,
        window: int | None = None,
        cache_ttl: str | None = None,
        provider_clearing: bool = False,
        unbound: bool = False,
        uncached: bool = False,
    ) -> Policy: ...

@final
class Measurement:
    def with_draft(self, text: str, images: Sequence[bytes | tuple[int, int]]) -> dict[str, Any]: ...

@final
class Engine:
    def __new__(cls, tokenizer: str | PathLike[str] | Callable[[str], int] | None, models: str | None) -> Engine: ...
    def count(self, text: str, model: str | None) -> tuple[int, str, bool]: ...
    def measure(
        self,
        body: bytes,
        api: str | None,
        model: str | None,
        host: str | None,
        report: str | None,
        window: int | None,
        image_limit: int | None,
    ) -> Measurement: ...
    def prune(
        self,
        body: bytes,
        api: str | None,
        model: str | None,
        host: str | None,
        policy: Policy,
        state: str | None,
        at: float | None,
    ) -> tuple[bytes, dict[str, Any], str | None]: ...
    def usage(self, response: bytes, model: str | None, host: str | None) -> dict[str, Any]: ...
    @staticmethod
    def report_on_sending(body: bytes, api: str | None, model: str | None) -> str: ...
    @staticmethod
    def complete_report(report: str, response: bytes | None) -> str: ...

@final
class Exchange:
    @property
    def body(self) -> bytes | None: ...
    @property
    def beta(self) -> str | None: ...
    @property
    def url(self) -> str | None: ...
    @property
    def should_be_sent_again(self) -> bool: ...
    def address_of_ping(self) -> tuple[str, list[tuple[bytes, bytes]]] | None: ...
    def note_not_sent(self) -> None: ...
    def await_answer(self) -> None: ...
    def begin(self, status: int, encoding: str) -> None: ...
    def feed(self, chunk: bytes) -> None: ...

@final
class Setup:
    def __new__(
        cls,
        engine: Engine,
        policy: Policy,
        *,
        cache: str,
        risk_usd: float | None,
        ledger: str | None,
        labels: Sequence[str],
    ) -> Setup: ...

@final
class Meter:
    def __new__(cls, setup: Setup) -> Meter: ...
    @staticmethod
    def reads(path: str) -> bool: ...
    @staticmethod
    def is_signed(authorization: str, signature_input: str, query: str) -> bool: ...
    @staticmethod
    def may_fetch(path: str) -> bool: ...
    def fetch(self, path: str) -> Exchange | None: ...
    def let_pass(self, path: str) -> None: ...
    def prepare(
        self,
        body: bytes,
        *,
        url: str,
        path: str,
        encoding: str,
        is_signed: bool,
        can_ping: bool,
        labels: str,
        headers: Sequence[tuple[bytes, bytes]],
    ) -> Exchange | None: ...
    def prepare_body(
        self, body: bytes, *, model: str | None, url: str, has_api_key: bool, at: float
    ) -> Exchange | None: ...
    def next_ping_at(self) -> int | None: ...
    def pings(self, at: float | None) -> list[Exchange]: ...
    def settle(self, exchange: Exchange) -> dict[str, Any] | None: ...
    def take_notices(self) -> list[str]: ...
    def finish(self, at: float | None) -> None: ...

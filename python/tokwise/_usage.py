"""What a provider reported: its price, and the report that anchors the next gauge."""

from __future__ import annotations

from tokwise import _arguments, _native
from tokwise._inputs import Body, engine, response_as_json
from tokwise._results import Usage

TYPE_CHECKING = False
if TYPE_CHECKING:
    from datetime import datetime
    from typing import Any

    from tokwise._types import Api


def usage(response: object, *, model: str | None = None, host: str | None = None) -> Usage:
    """Reads and prices a response: an SDK's object, a dict, JSON, an event stream's text, or a list of its events.

    It also takes LangChain's `AIMessage` and pydantic-ai's `ModelResponse`.
    """
    name = _arguments.optional("model", model, _arguments.text)
    return Usage(**engine(None).usage(response_as_json(response), name, _arguments.known_host(host)))


class Report:
    """What the provider reported for a request, to be kept on its answer. It anchors the next gauge.

    Make it when the request is sent, or give that time as `at`. Complete it with `with_response`, or with a `usage`:
    the tokens of the prompt, or a `Usage`. It holds no text.

    >>> Report([{"role": "user", "content": "Hello"}], model="gpt-4o", usage=8).prompt_tokens
    8
    """

    def __init__(
        self,
        request: object,
        *,
        model: str | None = None,
        api: Api | None = None,
        usage: int | Usage | None = None,
        at: datetime | None = None,
    ) -> None:
        body = Body(request, api=api, model=model)
        self._json = _native.report_on_sending(body.json, body.reading, _arguments.seconds("at", at))
        if usage is not None:
            self._json = self.with_usage(usage)._json

    @classmethod
    def from_json(cls, text: str) -> Report:
        """Reads what `to_json` of this or an earlier release wrote."""
        report = cls.__new__(cls)
        report._json = _native.report_with_response(_arguments.text("text", text).removeprefix("\ufeff"), None)
        return report

    def with_response(self, response: object) -> Report:
        """This report, with the usage of the response or of its stream."""
        return self.from_json(_native.report_with_response(self._json, response_as_json(response)))

    def with_usage(self, usage: int | Usage) -> Report:
        """This report, with the tokens of the prompt, or with a `Usage`. A number says nothing of the cache."""
        if isinstance(usage, Usage):
            stated = usage.to_dict()
        else:
            stated = {"prompt_tokens": _arguments.whole_number("usage", usage)}
        return self.from_json(_native.report_with_usage(self._json, _arguments.options_json(stated)))

    @property
    def prompt_tokens(self) -> int | None:
        """Without them the report states nothing."""
        return self._count("prompt_tokens")

    @property
    def output_tokens(self) -> int | None:
        return self._count("output_tokens")

    @property
    def reasoning_tokens(self) -> int | None:
        return self._count("reasoning_tokens")

    @property
    def model(self) -> str | None:
        """The model that was charged."""
        name: str | None = self.to_dict()["model"]
        return name

    def _count(self, field: str) -> int | None:
        tokens: int | None = self.to_dict()[field]
        return tokens

    def to_json(self) -> str:
        """Versioned JSON, to store."""
        return self._json

    def to_dict(self) -> dict[str, Any]:
        """The same as a dict, which `previous` takes too."""
        import json

        fields: dict[str, Any] = json.loads(self._json)
        return fields

    def __repr__(self) -> str:
        return f"Report(prompt_tokens={self.prompt_tokens}, output_tokens={self.output_tokens}, model={self.model!r})"

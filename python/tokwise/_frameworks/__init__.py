"""A framework's own messages. They are written as Chat Completions, and edits of those are carried back to them.

No framework is imported: its objects are told by their fields, so that their dumps are read too.
"""

from __future__ import annotations

from typing import Any

from tokwise import _native
from tokwise._frameworks import langchain, pydantic_ai
from tokwise._frameworks.common import Framework, Written, field

_FRAMEWORKS: tuple[Framework, ...] = (langchain, pydantic_ai)


def likeness_of(messages: list[Any], system: object) -> Likeness | None:
    """None where these are an API's own messages. `system` is a system prompt that was given beside them."""
    found = (framework for framework in _FRAMEWORKS if any(map(framework.is_message, messages)))
    framework = next(found, None)
    return None if framework is None else Likeness(framework, messages, system)


def response_of(answer: object) -> dict[str, Any] | None:
    """The usage of a framework's answer, as a response of Chat Completions. None for any other object."""
    return next((framework.response_of(answer) for framework in _FRAMEWORKS if framework.is_message(answer)), None)


class Likeness:
    """`messages` are those of Chat Completions, and are like the ones which the framework will send."""

    def __init__(self, framework: Framework, given: list[Any], system: object) -> None:
        self._framework = framework
        self._given = given
        # Each has the position of the message that it was written from. That of instructions is None.
        self._written: list[tuple[int | None, Written]] = [(None, each) for each in framework.instructions(given)]
        if system:
            content = system if isinstance(system, str | list) else field(system, "content")
            self._written.insert(0, (None, Written({"role": "system", "content": content})))
        for position, message in enumerate(given):
            try:
                written = framework.write(message)
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise _native.InputError(f"request[{position}]: its content cannot be read: {error}") from error
            if written is None:
                raise _native.InputError(f"request[{position}]: a {type(message).__name__} is no message here")
            self._written += [(position, each) for each in written]
        self.messages = [each.json for _, each in self._written]

    def restore(self, edited: list[Any], dropped: list[int]) -> tuple[list[Any], list[int]]:
        """The given messages with the same edits, and the positions of those that are gone.

        A message that was not edited is the very same object.
        """
        messages = list(self._given)
        gone = set(dropped)
        remaining = iter(edited)
        for place, (position, written) in enumerate(self._written):
            now = None if place in gone else next(remaining)
            if position is not None and messages[position] is not None:
                messages[position] = self._edit(messages[position], written, now)
        kept = [message for message in messages if message is not None]
        return kept, [position for position, message in enumerate(messages) if message is None]

    def _edit(self, message: Any, written: Written, now: Any) -> Any:
        if now is None:
            return None if written.part is None else self._framework.without_part(message, written.part)
        if written.json.get("reasoning_details") and not now["reasoning_details"]:
            return self._framework.without_reasoning(message)
        if written.json.get("role") == "tool" and now.get("content") != written.json.get("content"):
            note = now["content"] if isinstance(now["content"], str) else now["content"][0]["text"]
            return self._framework.with_result(message, written.part, note)
        return message

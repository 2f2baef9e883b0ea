"""What a parser gives, and the message that it adds up to."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Text:
    """More of the answer."""

    text: str
    problem: str | None = None  # why this text, which looks like a call or a tag, is not one


@dataclass(frozen=True)
class Reasoning:
    """More of the reasoning."""

    text: str
    problem: str | None = None  # on a last, empty event, if the reasoning is unfinished


@dataclass(frozen=True)
class ToolCall:
    """One whole call."""

    name: str
    arguments: dict[str, Any]
    id: str  # the model's own if its syntax has ids, and else a new one

    def to_dict(self) -> dict[str, Any]:
        """An entry of `tool_calls` in OpenAI's shape, where the arguments are JSON text."""
        arguments = json.dumps(self.arguments, ensure_ascii=False)
        function = {"name": self.name, "arguments": arguments}
        return {"id": self.id, "type": "function", "function": function}


@dataclass(frozen=True)
class ToolCallDelta:
    """More of a call's arguments. The `ToolCall` with this id follows, unless it is malformed."""

    name: str
    text: str  # the pieces of one call join to JSON
    id: str


Event = Text | Reasoning | ToolCall | ToolCallDelta  # what a `Parser` gives


def to_message(events: Iterable[Event]) -> dict[str, Any]:
    events = list(events)
    reasoning = "".join(event.text for event in events if isinstance(event, Reasoning))
    message = {
        "role": "assistant",
        "content": "".join(event.text for event in events if isinstance(event, Text)),
        "reasoning_content": reasoning or None,
        "tool_calls": [event.to_dict() for event in events if isinstance(event, ToolCall)],
    }
    problems = [e.problem for e in events if isinstance(e, Text | Reasoning) and e.problem]
    return {**message, "problems": problems} if problems else message

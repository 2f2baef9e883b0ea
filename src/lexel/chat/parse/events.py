"""What the parser makes of a reply."""

import json
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Text:
    """More of the answer."""

    text: str
    problem: str | None = None  # why this text, which looks like a tool call, is not one


@dataclass(frozen=True)
class Reasoning:
    """More of the reasoning."""

    text: str


@dataclass(frozen=True)
class ToolCall:
    """One whole call."""

    name: str
    arguments: dict[str, Any]
    id: str  # differs between the calls of a reply, and is the same each time it is parsed

    def to_dict(self) -> dict[str, Any]:
        """An entry of `tool_calls` in OpenAI's shape, where the arguments are JSON text."""
        arguments = json.dumps(self.arguments, ensure_ascii=False)
        function = {"name": self.name, "arguments": arguments}
        return {"id": self.id, "type": "function", "function": function}


Event = Text | Reasoning | ToolCall

"""A conversation with a model that can call the program's functions."""

import inspect
import json
import threading
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from lexel.assistant.chat_model import Model
from lexel.assistant.options import Options, Thinking
from lexel.assistant.outputs import Delta, Message, Reply
from lexel.chat.tool_schema import JSON_TYPES, Schema, tool_schema
from lexel.errors import InputError

MAX_TOOL_ROUNDS = 8

_Function = TypeVar("_Function", bound=Callable[..., object])


@dataclass(frozen=True)
class ToolResult:
    """A call that the model made, and the text that it got back."""

    name: str
    arguments: dict[str, object]
    result: str


class Assistant:
    """Keeps the whole history in `messages`; the model sees as much of it as fits its window."""

    def __init__(
        self,
        model: Model,
        *,
        system: str | None = None,
        tools: Iterable[Callable[..., object]] = (),
        options: Options | None = None,
    ) -> None:
        self.model = model
        self.options = options or Options()
        self.messages: list[Message] = [{"role": "system", "content": system}] if system else []
        self._tools: dict[str, Tool] = {}
        self._last_options = self.options
        for function in tools:
            self.tool(function)

    def tool(self, function: _Function) -> _Function:
        """Let the model call `function`. Works as a decorator."""
        tool = Tool(function)
        if tool.name in self._tools:
            raise InputError(f"there is already a tool named {tool.name}")
        self._tools[tool.name] = tool
        return function

    def stream(
        self, text: str, *, thinking: Thinking | None = None, cancel: threading.Event | None = None
    ) -> Generator[Delta | ToolResult | Reply, None, None]:
        """Answer `text`, calling tools on the way. The one `Reply` comes last.

        The history changes only just before that `Reply`. A stream that fails, is closed early or
        gives no answer leaves it as it was.
        """
        options = replace(self.options, thinking=thinking or self.options.thinking)
        self._last_options = options
        messages = [*self.messages, {"role": "user", "content": text}]
        for rounds in range(MAX_TOOL_ROUNDS + 1):
            if rounds:  # only the first call can be forced, and the last round has no tools
                choice = "auto" if rounds < MAX_TOOL_ROUNDS else "none"
                options = replace(options, tool_choice=choice)
            tools = self._definitions()
            events = self.model.stream(messages, options, tools=tools, fit=True, cancel=cancel)
            with closing(events):
                for event in events:
                    if isinstance(event, Reply):
                        reply = event
                    elif isinstance(event, Delta):
                        yield event
            if reply.finish_reason != "tool_calls":
                break
            messages.append(reply.message)
            for call in reply.message["tool_calls"]:
                done = self._call(call["function"], cancel)
                messages.append(
                    {"role": "tool", "tool_call_id": call["id"], "content": done.result}
                )
                yield done
        # A reply that was cut short may hold calls, which were not made.
        answer = {key: value for key, value in reply.message.items() if key != "tool_calls"}
        if reply.text or rounds:  # the model would imitate an empty answer in its history
            self.messages[:] = [*messages, answer | {"content": reply.text}]
        yield reply

    def ask(
        self, text: str, *, thinking: Thinking | None = None, cancel: threading.Event | None = None
    ) -> Reply:
        """The last event of `stream`."""
        *_, reply = self.stream(text, thinking=thinking, cancel=cancel)
        assert isinstance(reply, Reply)
        return reply

    def suggest(self, *, cancel: threading.Event | None = None) -> list[str]:
        """Questions that the user might ask next. It may run on another thread."""
        messages, tools = list(self.messages), self._definitions()
        return self.model.suggest(messages, self._last_options, tools=tools, cancel=cancel)

    def clear(self) -> None:
        """Forget all but the system message."""
        self.messages[:] = [message for message in self.messages[:1] if message["role"] == "system"]

    def _definitions(self) -> list[Message] | None:
        return [tool.definition for tool in self._tools.values()] or None

    def _call(self, function: Message, cancel: threading.Event | None) -> ToolResult:
        name, arguments = function["name"], json.loads(function["arguments"])
        if cancel and cancel.is_set():
            return ToolResult(name, arguments, "Error: cancelled by the user before it was called")
        if name not in self._tools:
            return ToolResult(name, arguments, f"Error: the tools are {', '.join(self._tools)}")
        return ToolResult(name, arguments, self._tools[name].call(arguments))


class Tool:
    """A function, with the schema that its type hints and docstring give."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.name: str = getattr(function, "__name__", "")
        is_named_function = callable(function) and self.name.isidentifier()
        if not is_named_function or inspect.iscoroutinefunction(function):
            raise TypeError(f"a tool is a named function that is not async, unlike {function!r}")
        self.function = function
        self.definition = tool_schema(function, lenient=True)

    def call(self, arguments: Mapping[str, Any]) -> str:
        """The result as text. An error is returned as text too, so the model can try again."""
        parameters = self.definition["function"]["parameters"]
        properties = parameters["properties"]
        for name in parameters["required"]:
            if name not in arguments:
                return f"Error: {self.name} needs the argument {name}"
        for name, value in arguments.items():
            if name not in properties:
                return f"Error: {self.name} has no argument {name}"
            if not _fits(value, properties[name]):
                return f"Error: {name} must match {json.dumps(properties[name])}"
        try:
            result = self.function(**arguments)
            if isinstance(result, str):
                return result
            return json.dumps(result, ensure_ascii=False, default=str)
        except Exception as error:
            return f"Error: {type(error).__name__}: {error}"


def _fits(value: Any, schema: Schema) -> bool:
    """Whether a JSON value matches a schema that `tool_schema` made."""
    if "enum" in schema:
        return any(type(value) is type(one) and value == one for one in schema["enum"])
    if "anyOf" in schema:
        return any(_fits(value, part) for part in schema["anyOf"])
    kind = JSON_TYPES.get(type(value))
    if schema.get("type", kind) != kind and (kind, schema["type"]) != ("integer", "number"):
        return False
    if kind == "array":
        return all(_fits(item, schema.get("items", {})) for item in value)
    if kind == "object":
        return all(_fits(item, schema.get("additionalProperties", {})) for item in value.values())
    return True

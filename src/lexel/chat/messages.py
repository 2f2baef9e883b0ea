"""Checking OpenAI-style messages, and bringing them into one shape."""

import dataclasses
import json
import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, SupportsIndex, cast

from lexel._support.arguments import kind_of
from lexel.errors import InputError, UnsupportedError

MAX_DEPTH = 100
INSTRUCTION_ROLES = ("system", "developer")  # the second is OpenAI's newer name for the first
ROLES = (*INSTRUCTION_ROLES, "user", "assistant", "tool")
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")

_READ_KEYS = frozenset(["tool_calls", *REASONING_KEYS])
_TEXT_PARTS = ("text", "input_text", "output_text")

Ids = Iterable[SupportsIndex]
Content = str | dict[str, Any] | list[Any] | float | None  # a tool's result can be any data


class MessageTypeError(InputError, TypeError):
    """A message or a tool, which may well have come from a file, has a field of the wrong type."""


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any]
    written: str | None = None  # the arguments, if they came as JSON text
    given: Mapping[str, Any] = field(default_factory=dict)  # the whole call, in OpenAI's shape


@dataclass(frozen=True)
class Sample:
    """A reply as the model gave it."""

    ids: list[int]
    header: str  # what the prompt ended with


@dataclass(slots=True)
class Message:
    index: int
    role: str
    content: Content
    reasoning: str | None = None
    calls: tuple[Call, ...] = ()
    # The other fields. A template can print them all, so the role and content keep their places.
    extras: Mapping[str, Any] = field(default_factory=dict)
    sample: Sample | None = None

    @property
    def is_learned(self) -> bool:
        """False for an assistant message of weight 0, which is only context for the others."""
        return self.role != "assistant" or self.extras.get("weight", 1) != 0

    @property
    def place(self) -> str:
        return f"messages[{self.index}] ({self.role})"


def read_messages(given: object, roles: Collection[str]) -> list[Message]:
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise MessageTypeError(f"messages is a list, not {type(given).__name__}")
    return [read_message(one, n, roles) for n, one in enumerate(given)]


def read_history(messages: object) -> list[dict[str, Any]]:
    """A checked copy. A content that was a list of parts is joined into one text."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Sequence):
        raise MessageTypeError(f"messages is a list, not {type(messages).__name__}")
    history: list[dict[str, Any]] = plain_data(list(messages), "messages")
    for number, message in enumerate(history):
        message["content"] = read_message(message, number, ROLES).content
    return history


def read_message(given: object, index: int, roles: Collection[str]) -> Message:
    place = f"messages[{index}]"
    fields = given if type(given) is dict else plain_data(given, place)
    if not isinstance(fields, dict):
        kind = kind_of(fields)
        raise MessageTypeError(f"{place} is {kind}, not an object with a role and content")
    role, content = fields.get("role"), fields.get("content")
    if not isinstance(role, str) or role not in roles:
        found = "no role" if role is None else f"the unknown role {role!r:.40}"
        raise InputError(f"{place} has {found}; the roles are {', '.join(roles)}")
    is_plain = type(content) is str and type(role) is str and len(fields) == 2
    if is_plain and next(iter(fields)) == "role":  # most messages, which need no copy
        return Message(index, role, content)

    fields = {k: v for k, v in plain_data(fields, place).items() if v is not None}
    role = fields["role"]
    reasoning = next((fields[key] for key in REASONING_KEYS if key in fields), None)
    calls = fields.get("tool_calls", [])
    if not isinstance(reasoning, str | None):
        raise MessageTypeError(f"{place}: the reasoning is {kind_of(reasoning)}, not text")
    if not isinstance(calls, list | tuple):
        raise MessageTypeError(f"{place}: tool_calls is {kind_of(calls)}, not a list")
    if role != "assistant" and (calls or reasoning):
        raise InputError(f"{place}: only an assistant message can hold tool calls or reasoning")
    if role != "assistant" and content is None:
        raise InputError(f'{place} ({role}) has no "content"')
    if role == "assistant" and (weight := fields.get("weight", 1)) not in (0, 1):
        raise InputError(f"{place}: the weight is {weight!r:.40}, and a mask has only 0 and 1")
    for name in ("function_call", "refusal", "audio"):
        if fields.get(name):
            raise UnsupportedError(f'{place}: "{name}" is not supported; use content or tool_calls')
    return Message(
        index,
        role,
        _content(fields.get("content", None if calls else ""), role, place),
        reasoning,
        tuple(_call(call, f"{place}.tool_calls[{n}]") for n, call in enumerate(calls)),
        {k: None if k in ("role", "content") else fields[k] for k in fields if k not in _READ_KEYS},
    )


def _content(content: Any, role: str, place: str) -> Content:
    is_list = isinstance(content, list | tuple)
    if isinstance(content, str | None) or (role == "tool" and not is_list):
        return cast(Content, content)
    if role == "tool" and not all(map(_is_part, content)):
        return list(content)
    if not is_list:
        raise MessageTypeError(f"{place}: the content is {kind_of(content)}, not text or a list")
    return "".join(_part(part, f"{place}.content[{n}]") for n, part in enumerate(content))


def _is_part(item: object) -> bool:
    if isinstance(item, dict):
        return "type" in item or item.keys() == {"text"}
    return isinstance(item, str)


def _part(part: Any, place: str) -> str:
    if isinstance(part, dict):
        if (kind := part.get("type", "text")) not in _TEXT_PARTS:
            raise UnsupportedError(f"{place} is of type {kind!r:.40}; only text can be encoded")
        part = part.get("text")
    if not isinstance(part, str):
        raise MessageTypeError(f"{place} holds no text")
    return part


def _call(call: Any, place: str) -> Call:
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(name := function.get("name"), str):
        raise InputError(f"{place} has no function name")
    if not name.strip():
        raise InputError(f"{place} has an empty function name")
    given = function.get("arguments", {})
    if function is call:
        call = {key: value for key, value in call.items() if key not in ("name", "arguments")}
    written = given if isinstance(given, str) and given.strip() else None
    return Call(name, read_arguments({} if given == "" else given, place), written, call)


def read_arguments(given: object, place: str) -> dict[str, Any]:
    """The arguments of a call, from an object or its JSON text."""
    if isinstance(given, str):
        try:
            given = json.loads(given)
        except (ValueError, RecursionError):
            raise InputError(f"{place}: the arguments are not valid JSON") from None
    arguments = plain_data(given, place)
    if not isinstance(arguments, dict):
        raise MessageTypeError(f"{place}: the arguments are {kind_of(arguments)}, not an object")
    return arguments


def as_parts(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The messages with each text as a list of one part, which is all that some templates read."""
    return [
        {**message, "content": [{"type": "text", "text": text}]}
        if isinstance(text := message.get("content"), str)
        else message
        for message in messages
    ]


def schema_of(tool: object) -> Mapping[str, Any]:
    """The part of a tool's definition that holds its name, with or without OpenAI's wrapper."""
    function = tool.get("function", tool) if isinstance(tool, dict) else None
    return function if isinstance(function, dict) else {}


def read_ids(ids: Any) -> list[int]:
    """A list, from any sequence, array or tensor of ids."""
    if isinstance(ids, str | bytes):
        raise TypeError(f"expected token ids, not {type(ids).__name__}")
    return list(map(operator.index, ids.tolist() if hasattr(ids, "tolist") else ids))


def plain_data(value: Any, place: str, depth: int = 0, *, strict: bool = True) -> Any:
    """A copy in JSON's types: a template must not reach the methods of any other object."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if depth > MAX_DEPTH:
        raise InputError(f"{place} is nested more than {MAX_DEPTH} deep")
    inner = partial(plain_data, place=place, depth=depth + 1, strict=strict)
    if isinstance(value, Mapping):
        return {inner(key): inner(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(inner, value)) if isinstance(value, list) else tuple(map(inner, value))
    if isinstance(value, str):
        return str.__str__(value)  # `str()` would give an enum's name
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {one.name: inner(getattr(value, one.name)) for one in dataclasses.fields(value)}
    for method in ("model_dump", "tolist"):  # the OpenAI client's objects, and NumPy's
        if callable(getattr(value, method, None)):
            return inner(getattr(value, method)())
    if strict:
        raise MessageTypeError(f"{place} holds a {type(value).__name__}, which is not JSON data")
    return f"<{type(value).__name__}>"

"""A Python function as the JSON schema that transformers hands to a chat template."""

import inspect
import json
import re
import typing
from collections.abc import Callable
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, Union

from lexel.errors import InputError

Schema = dict[str, Any]

_SCALARS = {int: "integer", float: "number", str: "string", bool: "boolean", NoneType: "null"}
_TYPES = _SCALARS | {list: "array", tuple: "array", dict: "object"}
_ARGUMENT = re.compile(r"([ \t]*)(\w+)(?:[ \t]*\([^()]*\))?:(.*)")
_CHOICES = re.compile(r"\(choices:\s*(.*?)\)\s*$", re.IGNORECASE)


def tool_schema(function: Callable[..., Any]) -> Schema:
    """From its type hints and its docstring, which is in Google's style."""
    name = function.__name__
    if not (doc := (inspect.getdoc(function) or "").strip()):
        raise InputError(f"the tool {name} has no docstring")
    hints = typing.get_type_hints(function)
    notes = _argument_notes(_section(doc, "Args:", "Returns:|Raises:") or "")
    properties, required = {}, []
    for place, (argument, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if place == 0 and argument in ("self", "cls") and argument not in hints:
            continue
        if argument not in hints or argument not in notes:
            raise InputError(f"the tool {name} needs a type hint and an Args: line for {argument}")
        schema, note = _of_type(hints[argument]), notes[argument]
        if choices := _CHOICES.search(note):
            schema["enum"] = [
                c.strip() if isinstance(c, str) else c for c in json.loads(choices[1])
            ]
            note = note[: choices.start()].strip()
        properties[argument] = schema | {"description": note}
        if parameter.default is parameter.empty:
            required.append(argument)
    parameters = {"type": "object", "properties": properties}
    described: Schema = {
        "name": name,
        "description": re.split("Args:|Returns:|Raises:", doc)[0].strip(),
        "parameters": parameters | ({"required": required} if required else {}),
    }
    try:
        described["return"] = _of_type(hints["return"])
    except (KeyError, InputError):
        pass
    else:
        if (returns := _section(doc, "Returns:", "Raises:")) is not None:
            described["return"]["description"] = returns.strip()
    return {"type": "function", "function": described}


def _section(doc: str, heading: str, enders: str) -> str | None:
    parts = re.split(rf"\n\s*{heading}\n", doc, maxsplit=1)
    return re.split(enders, parts[1])[0] if len(parts) == 2 else None


def _argument_notes(section: str) -> dict[str, str]:
    notes: dict[str, list[str]] = {}
    current: list[str] = []
    indent = None
    for line in filter(str.strip, section.split("\n")):
        match = _ARGUMENT.fullmatch(line)
        if match and (indent is None or len(match[1]) <= indent):
            indent, current = len(match[1]), [match[3]]
            notes[match[2]] = current
        else:
            current.append(line)
    return {name: " ".join(map(str.strip, lines)).strip() for name, lines in notes.items()}


def _of_type(hint: Any) -> Schema:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return {}
    if isinstance(hint, type) and issubclass(hint, Enum):
        return _of_values([member.value for member in hint])
    if origin is Literal:
        return _of_values(list(arguments))
    if origin in (Union, UnionType):
        return _of_union(arguments)
    if not arguments and (origin or hint) in _TYPES:
        return {"type": _TYPES[origin or hint]}
    if origin is list:
        return {"type": "array", "items": _of_type(arguments[0])}
    if origin is tuple and len(arguments) > 1 and ... not in arguments:
        return {"type": "array", "prefixItems": list(map(_of_type, arguments))}
    if origin is dict:
        return {"type": "object", "additionalProperties": _of_type(arguments[-1])}
    raise InputError(f"the type {hint} has no JSON schema; give the tool as a dict")


def _of_values(values: list[Any]) -> Schema:
    if not values or not all(type(value) in _SCALARS for value in values):
        raise InputError(f"the choices {values} are not all JSON values; give the tool as a dict")
    kinds = list(dict.fromkeys(_SCALARS[type(value)] for value in values))
    return {"type": kinds if len(kinds) > 1 else kinds[0], "enum": values}


def _of_union(members: tuple[Any, ...]) -> Schema:
    options = [_of_type(member) for member in members if member is not NoneType]
    schema: Schema = options[0] if len(options) == 1 else {"anyOf": options}
    if all([*option] == ["type"] and isinstance(option["type"], str) for option in options):
        kinds = sorted({option["type"] for option in options})
        schema = {"type": kinds if len(kinds) > 1 else kinds[0]}
    return schema | ({"nullable": True} if NoneType in members else {})

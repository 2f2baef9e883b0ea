"""The JSON schema of a Python function, from its type hints and Google-style docstring.

By default the schema equals transformers' `get_json_schema`, since models were trained on that.
A `lenient` one needs no docstring and no hints, and is plain JSON Schema, against which the
arguments of a call can be checked.
"""

import inspect
import json
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union

from lexel.errors import InputError, located

Schema = dict[str, Any]

_SCALARS: dict[object, str] = {int: "integer", float: "number", str: "string", bool: "boolean"}
_SCALARS[NoneType] = "null"
JSON_TYPES = {**_SCALARS, list: "array", dict: "object"}
_STRICT_TYPES = {**JSON_TYPES, tuple: "array"}
_LENIENT_TYPES = {**JSON_TYPES, Sequence: "array", Mapping: "object"}

_HEADING = re.compile("Args:|Returns:|Raises:")
_LENIENT_HEADING = re.compile(r"^(?:Args|Arguments|Returns|Raises):$", re.MULTILINE)
_ARGUMENT = re.compile(r"([ \t]*)(\w+)(?:[ \t]*\([^()]*\))?:(.*)")
_CHOICES = re.compile(r"\(choices:\s*(.*?)\)\s*$", re.IGNORECASE)


def tool_schema(function: Callable[..., Any], *, lenient: bool = False) -> Schema:
    """The tool's definition in OpenAI's shape: `{"type": "function", "function": ...}`."""
    name, doc = function.__name__, (inspect.getdoc(function) or "").strip()
    if not (doc or lenient):
        raise InputError(f"the tool {name} has no docstring")
    signature = inspect.signature(function, eval_str=lenient)
    if lenient:
        properties = {n: _lenient_property(p, doc, name) for n, p in signature.parameters.items()}
    else:
        hints = typing.get_type_hints(function)
        properties = _strict_properties(list(signature.parameters), hints, doc, name)
    required = [n for n in properties if signature.parameters[n].default is signature.empty]
    parameters: Schema = {"type": "object", "properties": properties}
    if required or lenient:
        parameters["required"] = required
    description = (_LENIENT_HEADING if lenient else _HEADING).split(doc)[0].strip()
    described: Schema = {"name": name, "description": description, "parameters": parameters}
    if not lenient and "return" in hints:
        with suppress(InputError):  # a result that has no schema is left out
            described["return"] = _of_type(hints["return"], lenient=False)
            if (returns := _section(doc, "Returns:", "Raises:")) is not None:
                described["return"]["description"] = returns.strip()
    return {"type": "function", "function": described}


def _lenient_property(parameter: inspect.Parameter, doc: str, tool: str) -> Schema:
    place = f"the parameter {parameter.name} of the tool {tool}"
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise InputError(f"{place} cannot be given by name")
    try:
        schema = _of_type(parameter.annotation, lenient=True)
    except InputError as error:
        raise located(error, place) from None
    # An indented "name (type): text" under any heading, and the deeper lines that follow it.
    entry = rf"^( +){parameter.name}(?: \(.*?\))?: (.+(?:\n\1 +.+)*)"
    if match := re.search(entry, doc, re.MULTILINE):
        schema["description"] = " ".join(match[2].split())
    return schema


def _strict_properties(names: list[str], hints: Mapping[str, Any], doc: str, tool: str) -> Schema:
    notes = _argument_notes(_section(doc, "Args:", "Returns:|Raises:") or "")
    if names and names[0] in ("self", "cls") and names[0] not in hints:
        names = names[1:]
    properties = {}
    for name in names:
        if name not in hints or name not in notes:
            raise InputError(f"the tool {tool} needs a type hint and an Args: line for {name}")
        schema, note = _of_type(hints[name], lenient=False), notes[name]
        if choices := _CHOICES.search(note):
            values = json.loads(choices[1])
            schema["enum"] = [one.strip() if isinstance(one, str) else one for one in values]
            note = note[: choices.start()].strip()
        properties[name] = schema | {"description": note}
    return properties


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


def _of_type(hint: Any, *, lenient: bool) -> Schema:
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    kind = (_LENIENT_TYPES if lenient else _STRICT_TYPES).get(origin)
    if hint is Any or (lenient and hint in (object, inspect.Parameter.empty)):
        return {}
    if origin is Annotated:
        return _of_type(parts[0], lenient=lenient)
    if origin is Literal:
        return {"enum": list(parts)} if lenient else _of_values(list(parts))
    if origin in (Union, UnionType):
        options = [_of_type(part, lenient=lenient) for part in parts]
        return {"anyOf": options} if lenient else _of_union(options)
    if not lenient and isinstance(hint, type) and issubclass(hint, Enum):
        return _of_values([member.value for member in hint])
    if kind and not parts:
        return {"type": kind}
    if kind and origin is not tuple:
        key = "items" if kind == "array" else "additionalProperties"
        return {"type": kind, key: _of_type(parts[-1], lenient=lenient)}
    if kind and len(parts) > 1 and ... not in parts:
        return {"type": kind, "prefixItems": [_of_type(part, lenient=lenient) for part in parts]}
    if lenient:
        raise InputError(f"JSON cannot hold the type {hint}")
    raise InputError(f"the type {hint} has no JSON schema; give the tool as a dict")


def _of_values(values: list[Any]) -> Schema:
    if not values or not all(type(value) in _SCALARS for value in values):
        raise InputError(f"the choices {values} are not all JSON values; give the tool as a dict")
    kinds = list(dict.fromkeys(_SCALARS[type(value)] for value in values))
    return {"type": kinds if len(kinds) > 1 else kinds[0], "enum": values}


def _of_union(members: list[Schema]) -> Schema:
    """transformers writes `None` as "nullable", and a union of plain types as a list of them."""
    options = [member for member in members if member != {"type": "null"}]
    schema: Schema = options[0] if len(options) == 1 else {"anyOf": options}
    if all([*option] == ["type"] and isinstance(option["type"], str) for option in options):
        kinds = sorted({option["type"] for option in options})
        schema = {"type": kinds if len(kinds) > 1 else kinds[0]}
    return schema | ({"nullable": True} if len(options) < len(members) else {})

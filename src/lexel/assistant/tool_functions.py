"""Python functions as tools: describing them to the model, and calling them for it."""

import inspect
import json
import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from lexel.errors import InputError

Schema = dict[str, Any]

_JSON_TYPES: Mapping[object, str] = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    Sequence: "array",
    dict: "object",
    Mapping: "object",
    type(None): "null",
}
_SECTION = re.compile(r"^(?:Args|Arguments|Returns|Raises):$", re.MULTILINE)


@dataclass(frozen=True)
class Tool:
    function: Callable[..., object]
    name: str
    description: str
    parameters: Schema

    @property
    def definition(self) -> Schema:
        """In OpenAI's shape."""
        facts = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": facts}

    def call(self, arguments: Mapping[str, Any]) -> str:
        """The result as text. What goes wrong is text too, so that the model can try again."""
        properties = self.parameters["properties"]
        for name in self.parameters["required"]:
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


def describe(function: Callable[..., object]) -> Tool:
    """A tool from a function's name, type hints and docstring (with Google-style `Args:`)."""
    name = getattr(function, "__name__", "")
    if not callable(function) or not name.isidentifier() or inspect.iscoroutinefunction(function):
        raise TypeError(f"a tool is a named function that is not async, unlike {function!r}")
    docstring = inspect.getdoc(function) or ""
    properties, required = {}, []
    for parameter in inspect.signature(function, eval_str=True).parameters.values():
        place = f"the parameter {parameter.name} of the tool {name}"
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InputError(f"{place} cannot be given by name")
        properties[parameter.name] = schema = _schema(parameter.annotation, place)
        entry = rf"^( +){parameter.name}(?: \(.*?\))?: (.+(?:\n\1 +.+)*)"
        if match := re.search(entry, docstring, re.MULTILINE):
            schema["description"] = " ".join(match[2].split())
        if parameter.default is parameter.empty:
            required.append(parameter.name)
    parameters = {"type": "object", "properties": properties, "required": required}
    return Tool(function, name, _SECTION.split(docstring)[0].strip(), parameters)


def _schema(hint: Any, place: str) -> Schema:
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint in (Any, object, inspect.Parameter.empty):
        return {}
    if origin is typing.Annotated:
        return _schema(parts[0], place)
    if origin is Literal:
        return {"enum": list(parts)}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_schema(part, place) for part in parts]}
    if origin not in _JSON_TYPES:
        raise InputError(f"{place} has the type {hint}, which JSON cannot hold")
    schema: Schema = {"type": _JSON_TYPES[origin]}
    if parts and schema["type"] in ("array", "object"):
        key = "items" if schema["type"] == "array" else "additionalProperties"
        schema[key] = _schema(parts[-1], place)
    return schema


def _fits(value: Any, schema: Schema) -> bool:
    if "enum" in schema:
        return any(type(value) is type(one) and value == one for one in schema["enum"])
    if "anyOf" in schema:
        return any(_fits(value, part) for part in schema["anyOf"])
    kind = _JSON_TYPES.get(type(value))
    if schema.get("type", kind) != kind and (kind, schema["type"]) != ("integer", "number"):
        return False
    if kind == "array":
        return all(_fits(item, schema.get("items", {})) for item in value)
    if kind == "object":
        return all(_fits(item, schema.get("additionalProperties", {})) for item in value.values())
    return True

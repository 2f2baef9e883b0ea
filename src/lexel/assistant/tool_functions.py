"""Python functions as tools: describing them to the model, and calling them for it."""

import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any

from lexel.chat.tool_schema import JSON_TYPES, Schema, tool_schema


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

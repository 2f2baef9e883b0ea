"""The options of one call to `Chat`, and the variables that they give the template."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from lexel.chat.messages import MessageTypeError, plain_data, schema_of
from lexel.chat.render.bound_template import TOOL_VARIABLES, BoundTemplate
from lexel.chat.render.notes import mark, mark_key, with_tracers, without_notes
from lexel.chat.syntaxes import usual_syntax
from lexel.errors import InputError

_TOOLS_OWNER = 99_999_999  # in the mark of a tool, this stands where a message's number would


@dataclass(frozen=True)
class Options:
    tools: Sequence[Any] | None = None
    tool_style: str = "xml"
    thinking: bool | None = None
    now: datetime | None = None
    variables: Mapping[str, Any] | None = None
    trusted: Collection[str] = ()

    def checked(self) -> "Options":
        """A copy that later changes to the caller's data cannot reach."""
        usual_syntax(self.tool_style)
        if not isinstance(self.thinking, bool | None):
            raise TypeError(f"thinking is True, False or None, not {self.thinking!r:.40}")
        if not isinstance(self.now, datetime | None):
            raise TypeError(f"now is a datetime, not {type(self.now).__name__}")
        if not isinstance(self.variables, Mapping | None):
            raise TypeError(f"variables is a mapping, not {type(self.variables).__name__}")
        variables = plain_data(self.variables or {}, "variables")
        if taken := variables.keys() & {"messages", "add_generation_prompt", "tools"}:
            raise InputError(f'"{min(taken)}" is an argument of its own, not one of the variables')
        return replace(
            self,
            tools=None if self.tools is None else _tools(self.tools),
            now=self.now or datetime.now(),
            variables=variables,
            trusted=frozenset([self.trusted] if isinstance(self.trusted, str) else self.trusted),
        )


def _tools(given: object) -> list[Any]:
    if isinstance(given, str):  # as data sets store them, since a column needs one schema
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    tools = plain_data(given, "tools")
    if not isinstance(tools, list | tuple):
        raise MessageTypeError("tools is not a list of JSON schemas")
    for n, tool in enumerate(tools):
        if not isinstance(tool, dict | str):
            raise MessageTypeError(f"tools[{n}] is not a JSON schema")
    return list(tools)


@dataclass(frozen=True)
class Variables:
    """All that a template is given besides the messages, for each of its two runs."""

    plain: Mapping[str, Any]
    traced: Mapping[str, Any]
    tool_keys: Mapping[str, str]  # the mark of each tool, and how an error names the tool


def make_variables(bound: BoundTemplate, options: Options) -> Variables:
    plain: dict[str, Any] = {"tools": None, "documents": None, **bound.markers.named}
    if options.thinking is not None:
        plain["enable_thinking"] = options.thinking
    for name, value in (options.variables or {}).items():
        if not isinstance(value, str):
            plain[name] = bound.shield.data(value)
        else:  # a setting, which the template may compare or build a marker from
            is_token = str(name).endswith("_token")
            plain[name] = value if is_token else bound.shield.text(value, edges=False)
    if options.tools is not None:
        plain[usual_syntax(options.tool_style).tools_variable] = bound.shield.data(options.tools)

    traced = {k: v if isinstance(v, str) else with_tracers(v) for k, v in plain.items()}
    keys: dict[str, str] = {}
    for name in TOOL_VARIABLES:
        if isinstance(plain.get(name), list | tuple):
            traced[name] = [_marked_tool(tool, name, keys) for tool in traced[name]]
    return Variables(plain, traced, keys)


def _marked_tool(tool: Any, variable: str, keys: dict[str, str]) -> Any:
    """`tool` with a mark in its name; the mark is added to `keys`."""
    name = mark_key(_TOOLS_OWNER, len(keys))
    if isinstance(tool, str):
        keys[name] = f"a tool in {variable}"
        return tool.rstrip() + mark(name) + tool[len(tool.rstrip()) :]
    schema = schema_of(tool)
    if not isinstance(schema.get("name"), str):
        raise InputError(f"a tool in {variable} has no name")
    keys[name] = f"the tool {without_notes(schema['name'])!r:.60} (in {variable})"
    marked = {**schema, "name": schema["name"] + mark(name)}
    return marked if schema is tool else {**tool, "function": marked}

"""The options of one call to `Chat`, and the variables that they give the template."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from lexel.chat.messages import MessageTypeError, plain_data, schema_of
from lexel.chat.render.markers import Shield
from lexel.chat.render.notes import mark, mark_key, with_tracers, without_notes
from lexel.chat.syntaxes import usual_syntax
from lexel.errors import InputError

TOOL_VARIABLES = ("tools", "xml_tools", "python_tools")
_TOOLS_OWNER = 99_999_999  # in the mark of a tool, this stands where a message's number would


@dataclass
class Options:
    tools: Sequence[Any] | None = None
    tool_style: str = "xml"
    thinking: bool | None = None
    now: datetime | None = None
    variables: Mapping[str, Any] | None = None
    trusted: Collection[str] = ()

    def __post_init__(self) -> None:
        """Check the options, and copy them, since the caller may change its data later."""
        usual_syntax(self.tool_style)
        if not isinstance(self.thinking, bool | None):
            raise TypeError(f"thinking is True, False or None, not {self.thinking!r:.40}")
        if not isinstance(self.now, datetime | None):
            raise TypeError(f"now is a datetime, not {type(self.now).__name__}")
        if not isinstance(self.variables, Mapping | None):
            raise TypeError(f"variables is a mapping, not {type(self.variables).__name__}")
        self.variables = plain_data(self.variables or {}, "variables")
        if taken := self.variables.keys() & {"messages", "add_generation_prompt", "tools"}:
            raise InputError(f'"{min(taken)}" is an argument of its own, not one of the variables')
        self.tools = None if self.tools is None else _tools(self.tools)
        self.now = self.now or datetime.now()
        self.trusted = frozenset([self.trusted] if isinstance(self.trusted, str) else self.trusted)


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


class Variables:
    """All that a template is given besides the messages, in its `plain` and its `traced` run."""

    def __init__(self, options: Options, named_tokens: Mapping[str, str], shield: Shield) -> None:
        plain: dict[str, Any] = {"tools": None, "documents": None, **named_tokens}
        if options.thinking is not None:
            plain["enable_thinking"] = options.thinking
        for name, value in (options.variables or {}).items():
            if not isinstance(value, str):
                plain[name] = shield.data(value)
            else:  # a setting, which the template may compare or build a marker from
                is_token = str(name).endswith("_token")
                plain[name] = value if is_token else shield.text(value, edges=False)
        if options.tools is not None:
            plain[usual_syntax(options.tool_style).tools_variable] = shield.data(options.tools)

        self.plain = plain
        self.traced = {k: v if isinstance(v, str) else with_tracers(v) for k, v in plain.items()}
        self.with_tools = tuple(name for name in TOOL_VARIABLES if plain.get(name))
        self.tool_keys: dict[str, str] = {}  # each tool's mark, and how an error names the tool
        for name in self.with_tools:
            if isinstance(plain[name], list | tuple):
                self.traced[name] = [self._marked(tool, name) for tool in self.traced[name]]

    def _marked(self, tool: Any, variable: str) -> Any:
        """`tool` with a mark in its name."""
        key = mark_key(_TOOLS_OWNER, len(self.tool_keys))
        if isinstance(tool, str):
            self.tool_keys[key] = f"a tool in {variable}"
            return tool.rstrip() + mark(key) + tool[len(tool.rstrip()) :]
        schema = schema_of(tool)
        if not isinstance(name := schema.get("name"), str):
            raise InputError(f"a tool in {variable} has no name")
        self.tool_keys[key] = f"the tool {without_notes(name)!r:.60} (in {variable})"
        marked = {**schema, "name": name + mark(key)}
        return marked if schema is tool else {**tool, "function": marked}

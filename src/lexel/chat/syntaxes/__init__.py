"""The ways in which models write tool calls, and the registry of them.

A *family* is a subclass of `CallSyntax`, which learns its tags from what a template writes. To add
one, write it in a new file and list it in `FAMILIES`.
"""

from collections.abc import Sequence
from dataclasses import replace

from lexel.chat.syntaxes.call_syntax import CallSyntax, WrittenSyntax
from lexel.chat.syntaxes.delimiters import NAME
from lexel.chat.syntaxes.json_calls import USUAL_JSON, JsonCalls
from lexel.chat.syntaxes.literals import JSON
from lexel.chat.syntaxes.named_calls import ChannelCalls, NamedCalls
from lexel.chat.syntaxes.parameter_calls import ParameterCalls
from lexel.chat.syntaxes.python_calls import PythonCalls
from lexel.errors import UnsupportedError

# A template gets the first that reads back the calls which it writes.
FAMILIES: list[type[CallSyntax]] = [JsonCalls, ChannelCalls, NamedCalls, ParameterCalls]
# One for each `tool_style`, for templates that teach a syntax but write no call.
USUAL_SYNTAXES: list[WrittenSyntax] = [USUAL_JSON, PythonCalls("<code>", "</code>", lead="<code>")]


def usual_syntax(style: object) -> WrittenSyntax:
    """The syntax that a `tool_style` stands for, unless the template has another of that style."""
    for syntax in USUAL_SYNTAXES:
        if syntax.style == style:
            return syntax
    styles = " and ".join(f'"{syntax.style}"' for syntax in USUAL_SYNTAXES)
    raise UnsupportedError(f"unknown tool style {style!r:.40}; the styles are {styles}")


def style_of(tool_variables: Sequence[str], style: str) -> str:
    """`style`, unless the tools are given only in a variable for code, such as `python_tools`."""
    for syntax in USUAL_SYNTAXES:
        if syntax.is_code and [*tool_variables] == [syntax.tools_variable]:
            return syntax.style
    return style


def with_json_arguments(syntax: CallSyntax) -> tuple[CallSyntax, str]:
    """The syntax most like `syntax` that has its arguments last and in JSON, and what follows them.

    A grammar can then hold a call to its schema, whatever the family.
    """
    if isinstance(syntax, JsonCalls) and NAME in syntax.lead:
        return replace(syntax, notation=JSON, lead=syntax.lead.rstrip("\"' ")), "}" + syntax.tail
    if isinstance(syntax, NamedCalls):
        return replace(syntax, notation=JSON), syntax.tail
    if NAME in syntax.head:
        return NamedCalls(syntax.head, syntax.tail, syntax.between, lead=syntax.lead), syntax.tail
    head, tail = f"{syntax.head}{NAME}(**", f"){syntax.tail}"
    return NamedCalls(head, tail, lead=head), tail


def unreadable(what: str, tag: str) -> str:
    """The complaint that a template writes `what` in a syntax that no family reads back."""
    seen = f" (it starts with {tag})" if tag else ""
    return f"this chat template has no syntax for {what} that Lexel can read{seen}"

"""The ways in which models write tool calls and reasoning, and the registry of them.

To add a syntax for calls, subclass `CallSyntax` in a new file and list it in `CALL_SYNTAXES`.
A syntax for reasoning is a pair of tags, and needs only its line in `REASONING_SYNTAXES`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from lexel.chat.syntaxes.call_syntax import CallSyntax
from lexel.chat.syntaxes.json_calls import JsonCalls
from lexel.chat.syntaxes.python_calls import PythonCalls
from lexel.errors import UnsupportedError


class ReasoningSyntax(NamedTuple):
    """Reasoning that stands between two tags, such as `<think>` and `</think>`."""

    opening: str
    closing: str

    def write(self, reasoning: str, answer: str, *, is_open: bool) -> str:
        """A reply's text. `is_open` says that the opening tag has been written already."""
        start = "" if is_open else f"{self.opening}\n"
        reasoning = reasoning.strip("\n")
        return f"{start}{reasoning}\n{self.closing}\n{answer}"

    def read(self, reply: str) -> tuple[str, str]:
        """The reasoning and the answer, cut at the last closing tag as templates cut them."""
        reasoning, _, answer = reply.rpartition(self.closing)
        return reasoning.strip().removeprefix(self.opening).strip(), answer

    def is_open_after(self, text: str) -> bool:
        return text.rfind(self.opening) > text.rfind(self.closing)


# Where several fit a template, the first is taken. It is also assumed where none does.
CALL_SYNTAXES: list[CallSyntax] = [
    JsonCalls("<tool_call>", "</tool_call>"),
    PythonCalls("<code>", "</code>"),
]
REASONING_SYNTAXES = [
    ReasoningSyntax("<think>", "</think>"),
    ReasoningSyntax("[THINK]", "[/THINK]"),
    ReasoningSyntax("<seed:think>", "</seed:think>"),
]


def usual_syntax(style: object) -> CallSyntax:
    """The syntax that a `tool_style` stands for, unless the template has another of that style."""
    for syntax in CALL_SYNTAXES:
        if syntax.style == style:
            return syntax
    styles = " and ".join(dict.fromkeys(f'"{syntax.style}"' for syntax in CALL_SYNTAXES))
    raise UnsupportedError(f"unknown tool style {style!r:.40}; the styles are {styles}")


def style_of(tool_variables: Sequence[str], style: str) -> str:
    """`style`, unless the tools are given only in a variable for code, such as `python_tools`."""
    for syntax in CALL_SYNTAXES:
        if syntax.is_code and [*tool_variables] == [syntax.tools_variable]:
            return syntax.style
    return style


def unreadable(what: str, tag: str) -> str:
    """The complaint that a template writes `what` in a syntax that is not in the registry."""
    seen = f" (it starts with {tag})" if tag else ""
    *known, last = [REASONING_SYNTAXES[0].opening, *map(str, CALL_SYNTAXES)]
    return (
        f"this chat template has no syntax for {what} that Lexel can read{seen}; "
        f"it reads {', '.join(known)}, and {last}"
    )

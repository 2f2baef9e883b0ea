"""What a syntax for tool calls must provide: how to write a call, find its end, and read it.

A *block* is an opening tag, a *body* and a closing tag. A body can hold several calls.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

from lexel.chat.messages import plain_data, read_arguments
from lexel.errors import InputError, located

NamedCall = tuple[str, dict[str, Any]]
Parameters = Mapping[str, Mapping[str, Any]]  # by tool, the JSON schema of each of its parameters

_JSON = json.JSONEncoder(ensure_ascii=False, allow_nan=False)


class EndFinder:
    """Finds where one body ends in a streamed reply. This one stops at the first closing tag."""

    def __init__(self, closing: str) -> None:
        self.closing = closing

    def scan(self, text: str, start: int, *, final: bool) -> tuple[int, bool]:
        """How far the body surely goes from `start`, and whether it ends there.

        What lies beyond comes again at the next call, with more text unless this one is `final`.
        """
        if self.closing and (end := text.find(self.closing, start)) >= 0:
            return end, True
        return len(text) if final else max(start, len(text) - len(self.closing)), False


@dataclass(frozen=True)
class CallSyntax(ABC):
    opening: str
    closing: str  # empty where the body shows its own end to `end_finder`

    language: ClassVar[str]  # of the body, for messages
    style: ClassVar[str] = "xml"  # the `tool_style` that asks for it; this one is the default
    tools_variable: ClassVar[str] = "tools"  # in which a template takes tools of that style
    padding: ClassVar[str] = ""  # what a model is shown on each side of a body
    # The tags also hold ordinary code, so a body that is no call may be no mistake.
    is_code: ClassVar[bool] = False

    @abstractmethod
    def write(self, name: str, arguments: dict[str, Any]) -> str:
        """The body of one call; an InputError says why it cannot be written."""

    @abstractmethod
    def read(self, body: str, parameters: Parameters) -> list[NamedCall]:
        """The calls in a body; a ValueError says why there are none. `parameters` may be empty."""

    def end_finder(self) -> EndFinder:
        return EndFinder(self.closing)

    def escape(self, body: str, markers: Collection[str]) -> str:
        """A body that means the same, but spells none of `markers`."""
        if found := [marker for marker in markers if marker in body]:
            raise InputError(f"a call in {self.opening} cannot hold {min(found)}")
        return body

    def start(self, name: str | None) -> str:
        """Text that commits a model to calling this tool, or any tool."""
        return self.opening

    def fitted_to(self, written: str, call: NamedCall) -> "CallSyntax | None":
        """This syntax, if it reads `call` back from what a template has `written` for it.

        A family whose tags differ between models can return a copy with the tags that it finds.
        """
        rest = written.partition(self.opening)[2]
        end, _ = self.end_finder().scan(rest, 0, final=True)
        try:
            return self if self.read(rest[:end], {}) == [call] else None
        except ValueError:
            return None

    def is_taught_by(self, source: str) -> bool:
        """Whether a template that never writes such a call tells the model how to."""
        return self.opening in source

    def checked_body(self, name: str, arguments: object) -> str:
        """`write`, for a name and arguments as a caller gave them."""
        if not isinstance(name, str):
            raise TypeError(f"the name of a tool is a str, not {type(name).__name__}")
        if not name.strip():
            raise InputError("the name of a tool cannot be empty")
        place = f"the call to {name!r:.60}"
        arguments = read_arguments(arguments, place)
        try:
            return self.write(name, arguments)
        except InputError as error:
            raise located(error, place) from None

    def __str__(self) -> str:
        return f"{self.language} in {self.opening}"


class QuotedSyntax(CallSyntax):
    """A syntax such as JSON, with strings in which a backslash escapes and a tag is only text."""

    quotes: ClassVar[tuple[str, ...]]  # what opens and closes a string, longest first
    comment: ClassVar[str] = ""  # the character that starts a comment, if any

    def end_finder(self) -> EndFinder:
        return _OutsideStrings(self)

    def escape(self, body: str, markers: Collection[str]) -> str:
        # A "<" can only stand inside a string, where its escape means the same.
        for marker in markers:
            if marker.startswith("<"):
                body = body.replace(marker, "\\u003c" + marker[1:])
        return body


@cache
def _signs(syntax: QuotedSyntax) -> tuple[re.Pattern[str], set[str], int]:
    """A regex for the start of any sign that matters, their unfinished forms, and the longest."""
    signs = [syntax.closing, *syntax.quotes, *syntax.comment, "\n", "\\\\"]
    start = re.compile(f"[{re.escape(''.join(sign[0] for sign in signs))}]")
    return start, {sign[:n] for sign in signs for n in range(1, len(sign))}, max(map(len, signs))


class _OutsideStrings(EndFinder):
    """Stops at the first closing tag that is in no string."""

    def __init__(self, syntax: QuotedSyntax) -> None:
        super().__init__(syntax.closing)
        self._syntax = syntax
        self._next_sign, self._unfinished, self._longest = _signs(syntax)
        self._quote = ""  # that opened the string which is being read
        self._in_comment = False

    def scan(self, text: str, start: int, *, final: bool) -> tuple[int, bool]:
        at = start
        while match := self._next_sign.search(text, at):
            at = match.start()
            ahead = text[at : at + self._longest]
            if not final and ahead in self._unfinished:
                return at, False  # what comes next decides
            if not self._quote and ahead.startswith(self.closing):
                return at, True
            at += self._step(ahead)
        return len(text), False

    def _step(self, ahead: str) -> int:
        """Take in the sign that `ahead` starts with, and give its length."""
        if ahead[0] == "\n":  # ends a comment, and a one-line string that was left open
            self._in_comment = False
            self._quote = self._quote if len(self._quote) > 1 else ""
        elif self._quote and ahead.startswith(self._quote):
            length, self._quote = len(self._quote), ""
            return length
        elif self._quote:
            return 2 if ahead[0] == "\\" else 1
        elif not self._in_comment:
            self._in_comment = ahead[0] == self._syntax.comment
            self._quote = next(filter(ahead.startswith, self._syntax.quotes), "")
            return len(self._quote) or 1
        return 1


def json_text(value: object) -> str:
    try:
        return _JSON.encode(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"the arguments are not JSON ({error})") from None


def as_json(arguments: dict[str, Any]) -> Any:
    """Arguments that were read from a reply, in JSON's types and with no lone surrogate."""
    try:
        text = json_text(plain_data(arguments, "the call"))
        return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16"))
    except (TypeError, ValueError):
        raise ValueError("an argument has no JSON form") from None

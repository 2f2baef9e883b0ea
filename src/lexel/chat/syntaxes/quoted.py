"""What JSON and Python share: strings in quotes, in which a tag is only text."""

import re
from collections.abc import Collection
from functools import cache
from typing import ClassVar

from lexel.chat.syntaxes.call_syntax import CallSyntax, EndFinder


class QuotedSyntax(CallSyntax):
    """A syntax with a closing tag, and with strings in which a backslash escapes."""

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
            self._in_comment, self._quote = False, self._quote if len(self._quote) > 1 else ""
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

"""What JSON and Python share: strings in quotes, in which a tag is only text."""

import re
from collections.abc import Collection
from typing import ClassVar

from lexel.chat.syntaxes.call_syntax import CallSyntax, EndFinder


class QuotedSyntax(CallSyntax):
    quotes: ClassVar[tuple[str, ...]]  # what opens and closes a string, longest first
    comment: ClassVar[str] = ""  # what starts a comment, in which quotes mean nothing

    def end_finder(self) -> EndFinder:
        return _OutsideStrings(self)

    def escape(self, body: str, markers: Collection[str]) -> str:
        # A "<" can only stand inside a string, where its escape means the same.
        for marker in markers:
            if marker.startswith("<"):
                body = body.replace(marker, "\\u003c" + marker[1:])
        return body


class _OutsideStrings(EndFinder):
    """Stops at the first closing tag that is in no string."""

    def __init__(self, syntax: QuotedSyntax) -> None:
        super().__init__(syntax.closing)
        self._syntax = syntax
        firsts = {sign[:1] for sign in (syntax.closing, syntax.comment, *syntax.quotes)}
        self._next_sign = re.compile(f"[\\\\\n{re.escape(''.join(sorted(firsts)))}]")
        self._quote = ""  # that opened the string which is being read
        self._in_comment = False

    def scan(self, text: str, start: int, *, final: bool) -> tuple[int, bool]:
        signs = (self.closing, "\\\\", *self._syntax.quotes)
        longest, at = max(map(len, signs)), start
        while match := self._next_sign.search(text, at):
            at = match.start()
            ahead = text[at : at + longest]
            is_near_end = not final and len(ahead) < longest
            if is_near_end and any(sign != ahead and sign.startswith(ahead) for sign in signs):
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

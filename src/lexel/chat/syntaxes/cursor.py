"""A place in a reply that is still arriving.

What reads a reply is a generator, which yields whenever it needs more text. So a syntax is written
as if the reply were whole, and its result cannot depend on how the text was cut.
"""

import re
from collections.abc import Callable, Generator
from functools import lru_cache
from typing import NamedTuple, TypeVar

from lexel.chat.syntaxes.delimiters import Delimiter

T = TypeVar("T")
Reading = Generator[None, None, T]
Writer = Callable[[str], object]

_WHITESPACE = re.compile(r"\s*")


class Found(NamedTuple):
    delimiter: Delimiter
    match: re.Match[str]

    @property
    def text(self) -> str:
        return self.match[0]

    def slot(self, name: str) -> str:
        return self.match.groupdict().get(name) or ""


class Cursor:
    """Only `skip`, `take`, `until` and `spaces` move it forward."""

    def __init__(self, text: str = "", *, is_whole: bool = False) -> None:
        self._text, self._at = text, 0
        self._is_whole = is_whole
        self._forgotten = 0  # characters before `_text`
        self._mark: int | None = None
        self._marked: list[str] = []  # what was read since the mark, and has left `_text`

    @property
    def position(self) -> int:
        return self._forgotten + self._at

    def add(self, piece: str, *, is_last: bool) -> None:
        if self._mark is not None:
            self._marked.append(self._text[self._mark : self._at])
            self._mark = 0
        self._forgotten += self._at
        self._text, self._at = self._text[self._at :] + piece, 0
        self._is_whole = is_last

    def mark(self) -> None:
        """Remember what is read from here on, for `release` or `rewind`."""
        self._mark, self._marked = self._at, []

    def release(self) -> str:
        """What was read since the mark."""
        text = "".join([*self._marked, self._text[self._mark : self._at]])
        self._mark, self._marked = None, []
        return text

    def rewind(self) -> None:
        earlier = "".join(self._marked)
        self._text, self._at = earlier + self._text, self._mark or 0
        self._forgotten -= len(earlier)
        self._mark, self._marked = None, []

    def is_at_end(self) -> Reading[bool]:
        while self._at == len(self._text) and not self._is_whole:
            yield
        return self._at == len(self._text)

    def peek(self, *delimiters: Delimiter) -> Reading[Found | None]:
        """The first of `delimiters` that stands right here."""
        for one in delimiters:
            while not self._is_whole and one.waiting.match(self._text, self._at):
                yield
            if match := one.match(self._text, self._at):
                return Found(one, match)
        return None

    def skip(self, found: Found) -> None:
        self._at += len(found.text)

    def take(self, *delimiters: Delimiter) -> Reading[Found | None]:
        if found := (yield from self.peek(*delimiters)):
            self.skip(found)
        return found

    def until(self, delimiters: tuple[Delimiter, ...], write: Writer) -> Reading[Found | None]:
        """Write the text up to the next of `delimiters`, and stop before it. None at the end."""
        search = _any_start(delimiters).search
        while True:
            start = search(self._text, self._at)
            self._pass(start.start() if start else len(self._text), write)
            if not start:
                if (yield from self.is_at_end()):
                    return None
            elif found := (yield from self.peek(*delimiters)):
                return found
            elif self._at < len(self._text):
                self._pass(self._at + 1, write)
            else:
                return None

    def spaces(self, write: Writer = len) -> Reading[None]:
        while match := _WHITESPACE.match(self._text, self._at):
            self._pass(match.end(), write)
            if self._at < len(self._text) or self._is_whole:
                return
            yield

    def _pass(self, end: int, write: Writer) -> None:
        text, self._at = self._text[self._at : end], end
        if text:
            write(text)


@lru_cache(maxsize=1024)
def _any_start(delimiters: tuple[Delimiter, ...]) -> re.Pattern[str]:
    return re.compile("|".join(["(?!)", *(one.start for one in delimiters)]), re.DOTALL)


def result_of(reading: Reading[T]) -> T:
    """For a cursor whose text is whole, and so never waits."""
    try:
        next(reading)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise AssertionError("the text is not whole")

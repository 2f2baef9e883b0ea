"""The records in JSON of any layout: an array, values one after another, or both.

An array is read an item at a time, so memory does not grow with the file. Messages that stand
alone, in an array or one after another, make one conversation.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from lexel._support.text_decoding import BOM
from lexel.chat.shapes import has_shape, is_message
from lexel.corpus.read.records import MAX_RECORD_BYTES, TOO_LONG
from lexel.errors import FormatError

# Files that were joined with `cat` can have a byte order mark before any value.
_FILLED = re.compile(rf"[^\s{BOM}]")
_LONGEST_ATOM = 32  # an error this near the end of the text may only be where a block ended
_SHOWN = 24  # characters on each side of a fault
_DECODE = json.JSONDecoder().raw_decode


class Value(NamedTuple):
    value: Any
    line: int  # where it starts, from 1
    item: int  # its number in an array, from 1; or 0
    size: int  # in characters


def json_records(blocks: Iterable[bytes], name: str, field: str = "text") -> Iterator[Value]:
    """Each record in the UTF-8 `blocks` of the input called `name`.

    An object that has `field` is a record, even if it has a role as a message does.
    """

    def is_turn(value: Any) -> bool:
        return is_message(value) and field not in value and not has_shape(value)

    cursor, loose, has_records = _Cursor(blocks, name), [], False
    while start := cursor.peek():
        if start == "[":
            found = _grouped(cursor.line, cursor.items(), is_turn)
        elif is_turn((one := cursor.value()).value):
            loose.append(one)
            found = iter(())
        else:
            found = iter([one])
        for record in found:
            has_records = True
            yield record
        if loose and has_records:
            raise cursor.error("single messages are mixed with whole conversations", cursor.started)
    if loose:
        yield _joined(loose[0].line, loose)


def _grouped(line: int, items: Iterator[Value], is_turn: Callable[[Any], bool]) -> Iterator[Value]:
    """The items of an array or, if they are messages, the array itself."""
    if (first := next(items, None)) and is_turn(first.value):
        yield _joined(line, [first, *items])
    elif first:
        yield first
        yield from items


def _joined(line: int, messages: list[Value]) -> Value:
    return Value([one.value for one in messages], line, 0, sum(one.size for one in messages))


class _Cursor:
    """A place in a text, which is decoded as far as it is needed."""

    def __init__(self, blocks: Iterable[bytes], name: str) -> None:
        self.line = self.started = 1  # of the place, and of the start of the last value
        self._blocks, self._name = iter(blocks), name
        self._decode = codecs.getincrementaldecoder("utf-8")().decode
        self._text, self._at, self._column = "", 0, 1

    def error(self, cause: str, line: int) -> FormatError:
        return FormatError(cause, place=f"{self._name} line {line}")

    def peek(self) -> str:
        """Go to the next character that is not blank, and give it. At the end, that is ""."""
        while True:
            found = _FILLED.search(self._text, self._at)
            self._go_to(found.start() if found else len(self._text))
            if found or not self._read_more():
                return found[0] if found else ""

    def value(self, item: int = 0) -> Value:
        self.peek()
        self.started = self.line
        while True:
            try:
                value, end = _DECODE(self._text, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.pos > len(self._text) - _LONGEST_ATOM or "Unterm" in error.msg
                offset = error.pos - self._at
                if may_go_on and self._read_more():
                    continue
                raise self._invalid(error.msg.removesuffix(" at"), offset) from None
            except (RecursionError, ValueError):
                cause = "the JSON is nested too deeply or has a huge number"
                raise self.error(cause, self.line) from None
            may_go_on = type(value) in (int, float) and end > len(self._text) - _LONGEST_ATOM
            size = end - self._at
            if not may_go_on or not self._read_more():
                self._go_to(self._at + size)
                return Value(value, self.started, item, size)

    def items(self) -> Iterator[Value]:
        """Those of the array that starts here."""
        number, following = 0, "["
        self._go_to(self._at + 1)
        while self.peek() != "]" or following == ",":
            yield self.value(number := number + 1)
            if (following := self.peek()) not in (",", "]"):
                cause = "a comma is missing" if following else "the array is cut short"
                raise self._invalid(cause)
            self._go_to(self._at + (following == ","))
        self._go_to(self._at + 1)

    def _invalid(self, cause: str, offset: int = 0) -> FormatError:
        """A fault, `offset` characters ahead. A line can be long, so it shows the text around."""
        self._go_to(at := self._at + offset)
        before = self._text[max(at - _SHOWN, 0) : at].rpartition("\n")[2]
        after = self._text[at : at + _SHOWN].partition("\n")[0]
        where = f"at column {self._column}, after {before!r} and before {after!r}"
        return self.error(f"not valid JSON ({cause}) {where}", self.line)

    def _go_to(self, index: int) -> None:
        if lines := self._text.count("\n", self._at, index):
            self.line += lines
            self._at, self._column = self._text.rindex("\n", self._at, index) + 1, 1
        self._column += index - self._at
        self._at = index

    def _read_more(self) -> bool:
        """At least double what is held, so that a long value is parsed only a few times."""
        pieces, added = [self._text[self._at :]], 0
        if len(pieces[0]) > MAX_RECORD_BYTES:
            raise self.error(TOO_LONG, self.line)
        try:
            for block in self._blocks:
                pieces.append(self._decode(block))
                if (added := added + len(pieces[-1])) > len(pieces[0]):
                    break
            else:
                self._decode(b"", True)
        except UnicodeDecodeError as error:
            lines = "".join(pieces).count("\n") + error.object.count(b"\n", 0, error.start)
            raise self.error("not UTF-8 text; save the file as UTF-8", self.line + lines) from None
        self._text, self._at = "".join(pieces), 0
        return added > 0

"""Reading data in JSON, or in a notation like it, and passing it on as JSON text as it comes."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lexel.chat.messages import MAX_DEPTH, plain_data
from lexel.chat.syntaxes.cursor import Cursor, Reading, Writer, result_of
from lexel.chat.syntaxes.delimiters import KEY, WORD, Delimiter, as_written, delimiter
from lexel.errors import InputError

_JSON = json.JSONEncoder(ensure_ascii=False, allow_nan=False)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_CONSTANTS = {"true": "true", "false": "false", "null": "null"}
_CONSTANTS |= {"True": "true", "False": "false", "None": "null", "none": "null"}
_BACKSLASH = delimiter("\\")
_ESCAPE = Delimiter(
    "\\",
    r"\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U[0-9a-fA-F]{8}|.)",
    r"\\",
    r"(?:\\(?:u\w{0,3}|x\w?|U\w{0,7})?)?\Z",
)


@dataclass(frozen=True)
class Notation:
    """How data is written. The defaults are JSON's."""

    language: str = "JSON"
    brackets: str = "{}"  # of an object
    assign: str = ":"
    quotes: tuple[str, ...] = ('"',)
    bare_keys: bool = False
    # If nothing is escaped, a quote ends a string only where one of these frames follows.
    after_string: tuple[str, ...] = ()
    inner: "Notation | None" = None  # for the lists and objects inside, if they differ

    def value(self, cursor: Cursor, write: Writer, depth: int = 0) -> Reading[None]:
        if depth > MAX_DEPTH:
            raise ValueError("the call is nested too deeply")
        inner = self.inner or self
        yield from cursor.spaces()
        if quote := (yield from cursor.take(*self._quotes)):
            yield from self._string(cursor, write, quote.delimiter.frame)
        elif (yield from cursor.peek(delimiter("{"))):
            yield from inner.object(cursor, write, depth)
        elif (yield from cursor.take(delimiter("["))):
            write("[")
            yield from self.items(cursor, "]", lambda: inner.value(cursor, write, depth + 1), write)
            write("]")
        else:
            found = yield from cursor.take(delimiter(WORD))
            word = found.text if found else ""
            if word not in _CONSTANTS and not _NUMBER.fullmatch(word):
                raise self.error("a value")
            write(_CONSTANTS.get(word, word))

    def object(self, cursor: Cursor, write: Writer, depth: int = 0) -> Reading[None]:
        def member() -> Reading[None]:
            write(json_text((yield from self.key(cursor))) + ": ")
            yield from self.value(cursor, write, depth + 1)

        yield from self.expect(cursor, self.brackets[0])
        write("{")
        yield from self.items(cursor, self.brackets[1], member, write)
        write("}")

    def items(
        self, cursor: Cursor, closing: str, item: Callable[[], Reading[None]], write: Writer = len
    ) -> Reading[None]:
        """Read items, with commas between them, up to and with `closing`."""
        yield from cursor.spaces()
        is_first = True
        while not (yield from cursor.take(delimiter(closing))):
            if not is_first:
                yield from self.expect(cursor, ",")
                write(", ")
            yield from item()
            yield from cursor.spaces()
            is_first = False

    def key(self, cursor: Cursor) -> Reading[str]:
        """A member's key, and the sign after it."""
        yield from cursor.spaces()
        if quote := (yield from cursor.take(*self._quotes)):
            pieces: list[str] = []
            yield from self._string(cursor, pieces.append, quote.delimiter.frame)
            yield from self.expect(cursor, self.assign)
            return str(json.loads("".join(pieces)))
        if self.bare_keys and (found := (yield from cursor.take(delimiter(KEY + self.assign)))):
            return found.slot("key").strip()
        raise self.error("a key")

    def expect(self, cursor: Cursor, sign: str) -> Reading[None]:
        yield from cursor.spaces()
        if not (yield from cursor.take(delimiter(sign))):
            raise self.error(f"'{sign}'")

    def error(self, expected: str) -> ValueError:
        return ValueError(f"the call is not valid {self.language} (expected {expected})")

    @cached_property
    def _quotes(self) -> tuple[Delimiter, ...]:
        return tuple(map(delimiter, self.quotes))

    def _string(self, cursor: Cursor, write: Writer, quote: str) -> Reading[None]:
        ends = tuple(delimiter(quote, following) for following in self.after_string)
        signs = ends or (delimiter(quote), _BACKSLASH)
        write('"')
        while found := (yield from cursor.until(signs, lambda text: write(in_string(text)))):
            if found.delimiter is not _BACKSLASH:
                cursor.skip(found)
                write('"')
                return
            if not (escape := (yield from cursor.take(_ESCAPE))):
                break
            write(self._as_json_escape(escape.text))
        raise self.error(f"a closing {quote}")

    def _as_json_escape(self, escape: str) -> str:
        if escape[1] in '"\\/bfnrt' or (escape[1] == "u" and escape[2:]):
            return escape
        if "'" not in self.quotes:
            raise self.error("an escape after \\")
        if escape[2:]:
            return in_string(chr(min(int(escape[2:], 16), 0x110000)))
        return "'" if escape == "\\'" else in_string(escape)


JSON = Notation()
PYTHON = Notation("Python", quotes=('"', "'"))  # and JSON, since templates mix the two


def in_string(text: str) -> str:
    """`text` as it stands between the quotes of a JSON string."""
    return _JSON.encode(as_written(text))[1:-1]


def read_literal(text: str, notation: Notation = PYTHON) -> Any:
    """The value that is all of `text`; a ValueError if there is none."""
    cursor = Cursor(text.strip(), is_whole=True)
    pieces: list[str] = []
    result_of(notation.value(cursor, pieces.append))
    if not result_of(cursor.is_at_end()):
        raise notation.error("the end")
    return json.loads("".join(pieces))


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

"""Calls that have tags around each parameter, and strings without quotes or escapes.

<tool_call><function=weather><parameter=city>Oslo</parameter></function></tool_call>
<invoke name="weather"><parameter name="city" string="true">Oslo</parameter></invoke>
<tool_call>weather<arg_key>city</arg_key><arg_value>Oslo</arg_value></tool_call>
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from lexel.chat.messages import MAX_DEPTH
from lexel.chat.syntaxes.call_syntax import PROBE_KEY, PROBE_VALUE, CallSink, CallSyntax, Examples
from lexel.chat.syntaxes.cursor import Cursor, Found, Reading, Writer
from lexel.chat.syntaxes.delimiters import KEY, WORD, Delimiter, as_written, delimiter
from lexel.chat.syntaxes.literals import JSON, in_string, json_text, read_literal

_SECOND_KEY, _FIRST, _SECOND = "probelater", 74010005, 74010006
_PAIR = re.compile(
    f"(?>(.*?){PROBE_KEY})(?>(.*?){_FIRST})(?>(.*?){_SECOND_KEY}).*?{_SECOND}(.*)", re.DOTALL
)


@dataclass(frozen=True)
class ParameterCalls(CallSyntax):
    before_value: str = ""  # with slots for the key and, if it says so, for the value's type
    after_value: str = ""
    string_type: str = ""  # what that slot holds for a string
    wrapper: tuple[str, str] = ("", "")  # around some strings, such as CDATA's
    quotes_strings: bool = False  # every value is JSON
    item_key: str = ""  # of a list's items, if lists and objects are parameters inside parameters

    @classmethod
    def candidates(cls, examples: Examples) -> Iterator[Self]:
        numbers = {PROBE_KEY: _FIRST, _SECOND_KEY: _SECOND}
        if not (pair := _PAIR.fullmatch(examples.of(numbers))):
            return
        start, middle, gap, end = pair.groups()
        closing = examples.shared(gap, end.replace(_SECOND_KEY, PROBE_KEY))
        if PROBE_KEY in closing:  # then the key's tag is its last, whatever else the two share
            closing = "".join(re.findall(rf".*{PROBE_KEY}\W", closing, re.DOTALL))
        opening = gap.removeprefix(closing).lstrip()
        if not closing.strip() or not opening or not start.endswith(opening):
            return
        found = cls(
            before_value=opening + KEY + middle,
            after_value=closing.rstrip().replace(PROBE_KEY, KEY),
        )
        body = f"{opening}{PROBE_KEY}{middle}{_FIRST}{closing.rstrip()}"
        found = found.framed(examples, {PROBE_KEY: _FIRST}, body)
        found = replace(found, head=found.head.rstrip())

        def around(value: object) -> tuple[str, str]:
            written = examples.of({PROBE_KEY: value}).partition(PROBE_KEY)[2]
            return written.partition(PROBE_VALUE)[0], written.rpartition(PROBE_VALUE)[2]

        for_string = around(PROBE_VALUE)[0]
        words = zip(re.split(r"(\w+)", middle), re.split(r"(\w+)", for_string), strict=False)
        if for_string == middle + '"':
            found = replace(found, quotes_strings=True)
        elif differing := next((pair for pair in words if pair[0] != pair[1]), None):
            typed = opening + KEY + WORD.join(for_string.rsplit(differing[1], 1))
            found = replace(found, before_value=typed, string_type=differing[1])
        before, behind = around(f"{PROBE_VALUE}<&\n{PROBE_VALUE}")
        wrapper = before.removeprefix(for_string), behind.partition(closing.strip())[0].strip()
        item = re.fullmatch(
            rf"{re.escape(middle)}.*?(\w+){re.escape(middle)}", around([PROBE_VALUE])[0], re.DOTALL
        )
        yield replace(
            found,
            wrapper=wrapper if wrapper[0] else ("", ""),
            item_key=item[1] if item and KEY in found.after_value else "",
        )

    @property
    def has_escapes(self) -> bool:
        return self.quotes_strings

    def read_body(self, cursor: Cursor, head: Found, sink: CallSink) -> Reading[None]:
        sink.begin(name := head.slot("name"), head.slot("id"))
        schemas = sink.parameters.get(name, {})
        following = tuple(filter(None, [self.tail, self.other_tail, self.between]))
        sink.write("{")
        keys: set[str] = set()
        while found := (yield from self._next_parameter(cursor)):
            if (key := as_written(found.slot("key"))) in keys:
                raise ValueError(f"the call to {name:.60} repeats an argument")
            sink.write(f"{', ' * bool(keys)}{json_text(key)}: ")
            keys.add(key)
            yield from self._value(cursor, found, schemas.get(key), following, sink.write, 0)
        sink.write("}")

    def _next_parameter(self, cursor: Cursor) -> Reading[Found | None]:
        yield from cursor.spaces()
        return (yield from cursor.take(delimiter(self.before_value)))

    def _value(
        self,
        cursor: Cursor,
        found: Found,
        schema: object,
        following: tuple[str, ...],
        write: Writer,
        depth: int,
    ) -> Reading[None]:
        """The value of the parameter `found`, after which come more parameters or `following`."""
        closing = self.after_value.replace(KEY, found.slot("key"))
        types = types_of(schema)
        if self.string_type:
            types = {"string"} if found.slot("word") == self.string_type else {"any"}
        if self.item_key and (yield from cursor.peek(delimiter(self.before_value))):
            yield from self._nested(cursor, schema, closing, write, depth)
            return
        if self.wrapper[0] and (yield from cursor.take(delimiter(self.wrapper[0]))):
            closing, types = self.wrapper[1] + closing, {"string"}

        # A value can hold its own closing tag, so that counts only where the call goes on.
        ends = tuple(delimiter(closing, frame) for frame in (self.before_value, *following))
        ends += () if following else (delimiter(closing),)
        if types == {"string"} and not self.quotes_strings:
            write('"')
            yield from _up_to(cursor, ends, lambda text: write(in_string(text)))
            write('"')
            return
        pieces: list[str] = []
        yield from _up_to(cursor, ends, pieces.append)
        text = as_written("".join(pieces))
        write(json_text(read_literal(text, JSON) if self.quotes_strings else typed(text, types)))

    def _nested(
        self, cursor: Cursor, schema: object, closing: str, write: Writer, depth: int
    ) -> Reading[None]:
        if depth > MAX_DEPTH:
            raise ValueError("the call is nested too deeply")
        brackets = ""
        while found := (yield from self._next_parameter(cursor)):
            key = as_written(found.slot("key"))
            if brackets:
                write(", ")
            else:
                is_list = key == self.item_key and "object" not in types_of(schema)
                write((brackets := "[]" if is_list else "{}")[0])
            if brackets == "{}":
                write(f"{json_text(key)}: ")
            inner = _part(schema, "items") or _part(_part(schema, "properties"), key)
            yield from self._value(cursor, found, inner, (closing,), write, depth + 1)
        if not (yield from cursor.take(delimiter(closing))):
            raise ValueError("a parameter is never closed")
        write(brackets[1])


def _up_to(cursor: Cursor, ends: tuple[Delimiter, ...], write: Writer) -> Reading[None]:
    if not (end := (yield from cursor.until(ends, write))):
        raise ValueError("a parameter, or the call after it, is never closed")
    cursor.skip(end)


def _part(schema: object, key: str) -> object:
    return schema.get(key) if isinstance(schema, Mapping) else None


def types_of(schema: object) -> set[str]:
    """The JSON types that a parameter's schema allows; none if it does not say."""
    declared = _part(schema, "type")
    listed = declared if isinstance(declared, list) else [declared]
    types = {one.lower() for one in listed if isinstance(one, str)}
    for union in ("anyOf", "oneOf", "allOf"):
        if isinstance(choices := _part(schema, union), list):
            types = types.union(*(types_of(choice) or {"any"} for choice in choices))
    values = _part(schema, "enum") or [_part(schema, "const")]
    if not types and isinstance(values, list) and all(isinstance(one, str) for one in values):
        types = {"string"}
    return types | {"null"} if types and _part(schema, "nullable") else types


def typed(text: str, types: set[str]) -> Any:
    """The value that a parameter of these types has, where a template wrote it as `text`."""
    with suppress(ValueError):
        value = read_literal(text)
        json_text(value)  # refuses a number that is too large
        kinds = {"any", *_KINDS[type(value)]}
        if not isinstance(value, str) and ("string" not in types or kinds & types):
            is_whole = isinstance(value, float) and value.is_integer()
            return int(value) if is_whole and types - {"null"} == {"integer"} else value
    if types and "string" not in types:
        if types & {"integer", "number"} and re.fullmatch(r"[-+]?[0-9]+", text.strip()):
            return int(text)
        if not text.strip():
            return [] if "array" in types else {} if "object" in types else text
    return text


_KINDS: dict[type, tuple[str, ...]] = {
    str: ("string",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
}

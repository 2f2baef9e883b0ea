"""Calls as JSON objects that hold the name, alone or in a list.

<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>
[TOOL_CALLS][{"name": "weather", "arguments": {"city": "Oslo"}, "id": "a1b2c3d4e"}]
{"name": "weather", "parameters": {"city": "Oslo"}}
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

from lexel.chat.messages import read_arguments
from lexel.chat.syntaxes.call_syntax import (
    PROBE_ARGUMENTS,
    PROBE_ID,
    PROBE_NAME,
    CallSink,
    Examples,
    WrittenSyntax,
)
from lexel.chat.syntaxes.cursor import Cursor, Found, Reading, result_of
from lexel.chat.syntaxes.delimiters import NAME, WORD, Delimiter, delimiter
from lexel.chat.syntaxes.literals import JSON, PYTHON, Notation, json_text

# An example in a template's source, where a quote or a newline may be escaped.
_LESSON = re.compile(
    r"""(<[^<>\s/]+>)(?:\s|\\n)*\{\\?"name\\?":[^\n]{0,99}?arguments[^\n]{0,99}?\}"""
    r"""(?:\s|\\n)*(</[^<>\s]+>)"""
)


@dataclass(frozen=True)
class JsonCalls(WrittenSyntax):
    name_key: str = "name"  # empty where the name is the key of the arguments
    arguments_key: str = "arguments"
    id_key: str = ""
    notation: Notation = JSON

    padding = "\n"

    @classmethod
    def candidates(cls, examples: Examples) -> Iterator[Self]:
        for notation, body, call in objects_in(examples.of(PROBE_ARGUMENTS), JSON, PYTHON):
            keys = {json_text(value): key for key, value in call.items()}
            name, id = keys.get(json_text(PROBE_NAME), ""), keys.get(json_text(PROBE_ID), "")
            text = json_text(PROBE_ARGUMENTS)
            arguments = keys.get(text) or keys.get(json_text(text))
            if arguments and (name or arguments == PROBE_NAME):
                bare = cls(name_key=name, arguments_key=arguments, id_key=id, notation=notation)
                yield bare.framed(examples, PROBE_ARGUMENTS, body)

    def taught_by(self, source: str) -> Self | None:
        if self.head in source or not (lesson := _LESSON.search(source)):
            return super().taught_by(source)
        lead = self.lead.replace(self.head, lesson[1])
        return replace(self, head=lesson[1], tail=lesson[2], lead=lead)

    @property
    def has_escapes(self) -> bool:
        return True

    @cached_property
    def openings(self) -> tuple[Delimiter, ...]:
        if self.head:
            return (delimiter(self.opening, spelled=True),)
        return tuple(delimiter(head.frame, "{") for head in self.heads)

    @cached_property
    def heads(self) -> tuple[Delimiter, ...]:
        # Where the template writes no tag, a model often puts a marker of its own in front.
        frames = [self.head] if self.head else [f"<|{WORD}|>", ""]
        return tuple(delimiter(frame, spelled=True) for frame in frames)

    def write(self, name: str, arguments: dict[str, Any]) -> str:
        return json_text({self.name_key: name, self.arguments_key: arguments})

    def read_body(self, cursor: Cursor, head: Found, sink: CallSink) -> Reading[None]:
        yield from cursor.spaces()
        if (yield from cursor.take(delimiter("[", "{"))):
            yield from self.notation.items(cursor, "]", lambda: self._call(cursor, sink))
            return
        yield from self._call(cursor, sink)
        while self.tail and not self.between:
            yield from cursor.spaces()
            if not (yield from cursor.peek(delimiter("{"))):
                return
            yield from self._call(cursor, sink)

    def _call(self, cursor: Cursor, sink: CallSink) -> Reading[None]:
        fields: dict[str, Any] = {}
        keys = (self.arguments_key, "arguments", "parameters")
        begun = len(sink.drafts)

        def member() -> Reading[None]:
            key = yield from self.notation.key(cursor)
            yield from cursor.spaces()
            name = fields.get(self.name_key) if self.name_key else key
            is_next = len(sink.drafts) == begun and (key in keys or not self.name_key)
            if is_next and _is_text(name) and (yield from cursor.peek(delimiter("{"))):
                sink.begin(str(name), self._id(fields))
                yield from self.notation.object(cursor, sink.write)
            else:
                pieces: list[str] = []
                yield from self.notation.value(cursor, pieces.append)
                fields[key] = json.loads("".join(pieces))

        yield from self.notation.expect(cursor, "{")
        yield from self.notation.items(cursor, "}", member)
        given = [fields[key] for key in keys if key in fields]
        if len(sink.drafts) > begun:
            if given or (fields and not self.name_key):
                raise ValueError("the call has two sets of arguments")
            sink.drafts[-1].id = sink.drafts[-1].id or self._id(fields)
        elif _is_text(name := fields.get(self.name_key)) and (given or self.head):
            if not given and (others := fields.keys() - {self.name_key, self.id_key, "id", "type"}):
                raise ValueError(f'the call has "{min(others):.60}" for "{self.arguments_key}"')
            arguments = read_arguments(given[0] if given else {}, "the call")
            sink.begin(str(name), self._id(fields))
            sink.write(json_text(arguments))
        else:
            raise ValueError("the call has no name")

    def _id(self, fields: dict[str, Any]) -> str:
        return fields[self.id_key] if self.id_key and _is_text(fields.get(self.id_key)) else ""


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value) and value.isprintable()


def objects_in(text: str, *notations: Notation) -> Iterator[tuple[Notation, str, dict[str, Any]]]:
    """Each object that one of `notations` reads in a short `text`, as written and as data."""
    for notation, start in product(notations, range(len(text))):
        if text[start] == notation.brackets[0]:
            cursor = Cursor(text[start:], is_whole=True)
            pieces: list[str] = []
            with suppress(ValueError):
                result_of(notation.object(cursor, pieces.append))
                yield notation, text[start : start + cursor.position], json.loads("".join(pieces))


USUAL_JSON = JsonCalls(
    "<tool_call>", "</tool_call>", lead=f'<tool_call>\n{{"name": "{NAME}", "arguments":'
)

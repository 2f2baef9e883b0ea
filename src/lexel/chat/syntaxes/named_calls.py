"""Calls as a name and then the arguments, which are JSON or in a notation like it.

[TOOL_CALLS]weather[ARGS]{"city": "Oslo"}
<|tool_call>call:weather{city:<|"|>Oslo<|"|>}<tool_call|>
<|tool_call_start|>[weather(city="Oslo")]<|tool_call_end|>
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from lexel.chat.syntaxes.call_syntax import (
    PROBE_ARGUMENTS,
    PROBE_KEY,
    PROBE_VALUE,
    TAG,
    CallSink,
    CallSyntax,
    Examples,
)
from lexel.chat.syntaxes.cursor import Cursor, Found, Reading
from lexel.chat.syntaxes.delimiters import NAME, REST, WORD, Delimiter, delimiter
from lexel.chat.syntaxes.json_calls import objects_in
from lexel.chat.syntaxes.literals import JSON, PYTHON, Notation

_BARE_KEY = re.compile(rf"([{{(])\s*{PROBE_KEY}\s*([:=])\s*(\S+?){PROBE_VALUE}\3")
_RECIPIENT = re.compile(rf"(\w+=)([\w.]*){NAME}\s*({TAG})\w.*({TAG})\s*", re.DOTALL)


@dataclass(frozen=True)
class NamedCalls(CallSyntax):
    notation: Notation = JSON

    @classmethod
    def candidates(cls, examples: Examples) -> Iterator[Self]:
        example = examples.of(PROBE_ARGUMENTS)
        notations = [JSON, PYTHON]
        if bare := _BARE_KEY.search(example):
            bracket, assign, quote = bare.groups()
            quotes = PYTHON.quotes if quote in PYTHON.quotes else (quote,)
            notation = Notation("arguments", "{}", assign, quotes, bare_keys=True)
            if bracket == "(":
                notation = replace(notation, language="Python", brackets="()", inner=PYTHON)
            notations.append(notation)
        for notation, body, arguments in objects_in(example, *notations):
            if arguments == PROBE_ARGUMENTS:
                found = cls(notation=notation).framed(examples, PROBE_ARGUMENTS, body)
                yield found
                yield replace(found, notation=replace(notation, after_string=found.after_string()))

    @property
    def has_escapes(self) -> bool:
        return not self.notation.after_string

    def read_body(self, cursor: Cursor, head: Found, sink: CallSink) -> Reading[None]:
        if self.is_tagged or (yield from cursor.peek(delimiter("", self.notation.brackets[0]))):
            sink.begin(head.slot("name"), head.slot("id"))
        yield from self.notation.object(cursor, sink.write)

    def after_string(self) -> tuple[str, ...]:
        """What follows a string, if the template escapes nothing in it."""
        if not self.notation.inner:
            return (",", "]", self.notation.brackets[1], self.notation.assign)
        # An ordinary quote is common inside a string, so look further ahead.
        opening, closing = list(self.notation.brackets)
        following = [self.tail, self.between + opening] if self.between else [self.tail]
        return (f",{WORD}{self.notation.assign}", *(closing + frame for frame in following))


@dataclass(frozen=True)
class ChannelCalls(NamedCalls):
    """Harmony's. The template writes the first form, and the model mostly the second.

    to=functions.weather<|channel|>commentary json<|message|>{"city": "Oslo"}
    <|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city": "Oslo"}
    """

    @classmethod
    def candidates(cls, examples: Examples) -> Iterator[Self]:
        return (one for one in super().candidates(examples) if _RECIPIENT.fullmatch(one.head))

    @cached_property
    def openings(self) -> tuple[Delimiter, ...]:
        return tuple(delimiter(head.frame.partition(NAME)[0]) for head in self.heads)

    @cached_property
    def heads(self) -> tuple[Delimiter, ...]:
        to, namespace, channel, message = _RECIPIENT.findall(self.head)[0]
        return tuple(
            delimiter(f"{first}{to}{space}{NAME}{REST}{message}")
            for first in ("", f"{channel}{WORD} ")
            for space in (namespace, "")  # a built-in tool keeps its own, as in `browser.search`
        )

"""A reply, as it streams in, turned into text, reasoning and tool calls."""

import operator
import re
from dataclasses import replace
from typing import Any, SupportsIndex

from lexel.chat.messages import Ids, read_ids
from lexel.chat.parse.events import Event, Text, to_message
from lexel.chat.parse.reader import Reader
from lexel.chat.parse.reply_format import ReplyFormat
from lexel.chat.syntaxes.delimiters import SPELLED
from lexel.errors import InputError

_SURROGATE = re.compile("[\ud800-\udfff]")


class Parser:
    """Made by `Chat.parser`, for one reply."""

    def __init__(self, reply_format: ReplyFormat, _deltas: bool = False) -> None:
        self._markers = reply_format.markers
        self._stream = reply_format.tokenizer.decode_stream()
        self._reader = Reader(reply_format, deltas=_deltas)
        self._silent_ids = reply_format.end_ids - self._markers.by_id.keys()
        self._recent = ""  # the end of what ordinary tokens have spelled since the last marker
        self._finished = False

    def step(self, id: SupportsIndex) -> list[Event]:
        """The events that this id completes, if any. A marker's text is a tag only as its id."""
        self._check_is_open()
        return self._reader.read(self._text_of(operator.index(id)))

    def feed(self, text: str) -> list[Event]:
        """The events that this text completes, if any. It can be cut anywhere."""
        if not isinstance(text, str):
            raise TypeError(f"feed takes a str, not {type(text).__name__}; give an id to step")
        self._check_is_open()
        return self._reader.read(_SURROGATE.sub("\ufffd", text))

    def finish(self) -> list[Event]:
        """The events that were still held back."""
        if self._finished:
            return []
        self._finished = True
        return self._reader.read(self._stream.finish(), is_last=True)

    def _check_is_open(self) -> None:
        if self._finished:
            raise InputError("this parser has finished; make a new one for the next reply")

    def _text_of(self, id: int) -> str:
        """What `id` adds, with a note before the last character of a marker that is spelled."""
        self._reader.has_ids = True
        if id in self._silent_ids:
            return ""
        piece = self._stream.step(id)
        if id in self._markers.by_id:
            self._recent = ""
            return piece
        old = len(self._recent)
        text = self._recent + piece
        self._recent = text[-self._markers.longest :] if self._markers.longest else ""
        ends = [found.end() - 1 for found in self._markers.any.finditer(text) if found.end() > old]
        for end in reversed(ends):
            text = text[:end] + SPELLED + text[end:]
        return text[old:]


def parse_reply(reply: Ids | str, format: ReplyFormat) -> dict[str, Any]:
    parser = Parser(format)
    if isinstance(reply, str):
        events = parser.feed(reply)
    else:
        events = [event for id in read_ids(reply) for event in parser.step(id)]
    return to_message(events + parser.finish())


def without_reasoning(text: str, format: ReplyFormat) -> str:
    """`text` with its calls and its end as they are written."""
    grammar = replace(format.grammar, ends=(), leads=())
    format = replace(format, grammar=grammar, starts_in_reasoning=None, foreign_tags={})
    events = Reader(format, only_strips=True).read(text, is_last=True)
    return "".join(event.text for event in events if isinstance(event, Text))

"""A reply, as it streams in, turned into text, reasoning and tool calls."""

import operator
import re
from dataclasses import replace
from typing import Any, SupportsIndex

from lexel.chat.messages import Ids, read_ids
from lexel.chat.parse.events import Event, Text, to_message
from lexel.chat.parse.reader import Reader
from lexel.chat.parse.reply_format import ReplyFormat
from lexel.chat.probing.probe import ANSWER, THOUGHT
from lexel.chat.syntaxes import unreadable
from lexel.chat.syntaxes.delimiters import SPELLED
from lexel.errors import InputError, UnsupportedError

_SURROGATE = re.compile("[\ud800-\udfff]")


class Parser:
    """Made by `Chat.parser`, for one reply."""

    def __init__(self, reply_format: ReplyFormat, _deltas: bool = False) -> None:
        self._decoder = _IdDecoder(reply_format)
        self._reader = Reader(reply_format, deltas=_deltas)
        self._finished = False

    def step(self, id: SupportsIndex) -> list[Event]:
        """The events that this id completes, if any. A marker's text is a tag only as its id."""
        self._check_is_open()
        self._reader.has_ids = True
        return self._reader.read(self._decoder.text_of(operator.index(id)))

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
        return self._reader.read(self._decoder.stream.finish(), is_last=True)

    def _check_is_open(self) -> None:
        if self._finished:
            raise InputError("this parser has finished; make a new one for the next reply")


class _IdDecoder:
    """Decodes ids, with a note before the last character of each marker that is only spelled."""

    def __init__(self, format: ReplyFormat) -> None:
        self._markers = format.markers
        self._silent_ids = format.end_ids - format.markers.by_id.keys()
        self._recent = ""  # the end of what ordinary tokens have spelled since the last marker
        self.stream = format.tokenizer.decode_stream()

    def text_of(self, id: int) -> str:
        if id in self._silent_ids:
            return ""
        piece = self.stream.step(id)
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


def checked(format: ReplyFormat) -> ReplyFormat:
    """`format`, if it tells the reasoning from the answer in a reply that the template wrote."""
    if format.example:
        reader = Reader(replace(format, starts_in_reasoning=None, reasoning_is_closed=False))
        found = to_message(reader.read(format.example, is_last=True))
        if (found["reasoning_content"], found["content"].strip()) != (THOUGHT, ANSWER):
            start = format.example.partition(THOUGHT)[0].removeprefix(ANSWER).strip()
            raise UnsupportedError(unreadable("reasoning", start))
    return format


def parse_reply(reply: Ids | str, format: ReplyFormat) -> dict[str, Any]:
    reader = Reader(format)
    if isinstance(reply, str):
        text = _SURROGATE.sub("\ufffd", reply)
    else:
        reader.has_ids, decoder = True, _IdDecoder(format)
        text = "".join(map(decoder.text_of, read_ids(reply))) + decoder.stream.finish()
    return to_message(reader.read(text, is_last=True))


def without_reasoning(text: str, format: ReplyFormat) -> str:
    """`text` with its calls and its end as they are written."""
    grammar = replace(format.grammar, ends=(), leads=())
    format = replace(format, grammar=grammar, starts_in_reasoning=None, foreign_tags={})
    events = Reader(format, only_strips=True).read(text, is_last=True)
    return "".join(event.text for event in events if isinstance(event, Text))

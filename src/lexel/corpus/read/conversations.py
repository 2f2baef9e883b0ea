"""The conversations in JSON or JSONL text, as people pipe it to a command or paste it in a page."""

import json
import re
from collections.abc import Iterator
from typing import Any

from lexel._support.files import parse_json
from lexel._support.text_decoding import BOM
from lexel.chat.request import ChatRequest
from lexel.corpus.read.records import conversation_of, is_conversation
from lexel.errors import FormatError, InputError

# Files that were joined with `cat` can have a byte order mark before any value.
_VALUE_START = re.compile(rf"[^\s{BOM}]")


def conversations_in(text: str, name: str) -> Iterator[tuple[str, ChatRequest]]:
    """Each conversation in `text`, after its place in the input called `name`.

    The text holds conversations, lists of them, or the messages of one conversation one by one.
    """
    single_messages = []
    has_conversations = False
    for place, value in _json_values(text, name):
        if isinstance(value, dict) and "role" in value:
            single_messages.append(value)
        elif isinstance(value, list) and value and all(map(is_conversation, value)):
            has_conversations = True
            yield from (_read(f"{place} item {n}", item) for n, item in enumerate(value, 1))
        else:
            has_conversations = True
            yield _read(place, value)
        if single_messages and has_conversations:
            raise FormatError("single messages are mixed with whole conversations", place=place)
    if single_messages:
        yield _read(name, single_messages)
    elif not has_conversations:
        raise FormatError("holds no conversation", place=name)


def _read(place: str, value: object) -> tuple[str, ChatRequest]:
    try:
        return place, conversation_of(value)
    except InputError as error:
        raise FormatError(error.cause, place=place) from None


def _json_values(text: str, name: str) -> Iterator[tuple[str, Any]]:
    """The place and value of each JSON value in `text`, whether it takes one line or many."""
    decoder = json.JSONDecoder()
    line, counted = 1, 0
    following = first = _VALUE_START.search(text)
    while found := following:
        start = found.start()
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            parse_json("\n" * (line - 1) + text[start:], name)  # says what is wrong, and where
            raise
        following = _VALUE_START.search(text, end)
        is_alone = found is first and not following
        yield (name if is_alone else f"{name} line {line}"), value

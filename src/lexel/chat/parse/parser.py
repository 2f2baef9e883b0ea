"""A reply, as it streams in, turned into text, reasoning and tool calls.

Everything is decided on the decoded text, so it does not matter how that was cut into tokens.
"""

import hashlib
import json
import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, SupportsIndex

from lexel.chat.messages import Ids, read_ids
from lexel.chat.parse.reply_format import ReplyFormat
from lexel.chat.syntaxes.call_syntax import CallSyntax, EndFinder
from lexel.errors import InputError, UnsupportedError

_MAX_RESCANS = 8  # of a reply's tail, so that many unclosed blocks cannot take quadratic time


@dataclass(frozen=True)
class Text:
    """More of the answer."""

    text: str
    problem: str | None = None  # why this text, which looks like a tool call, is not one


@dataclass(frozen=True)
class Reasoning:
    """More of the reasoning."""

    text: str


@dataclass(frozen=True)
class ToolCall:
    """One whole call."""

    name: str
    arguments: dict[str, Any]
    id: str  # differs between the calls of a reply, and is the same each time it is parsed

    def to_dict(self) -> dict[str, Any]:
        """An entry of `tool_calls` in OpenAI's shape, where the arguments are JSON text."""
        arguments = json.dumps(self.arguments, ensure_ascii=False)
        function = {"name": self.name, "arguments": arguments}
        return {"id": self.id, "type": "function", "function": function}


Event = Text | Reasoning | ToolCall


class Parser:
    """Made by `Chat.parser`, for one reply."""

    def __init__(self, reply_format: ReplyFormat) -> None:
        self._stream = reply_format.tokenizer.decode_stream()
        self._reader = _Reader(reply_format)
        self._end_ids = reply_format.end_ids
        self._finished = False

    def step(self, id: SupportsIndex) -> list[Event]:
        """The events that this id completes, if any. End-of-turn ids give no text."""
        if self._finished:
            raise InputError("this parser has finished; make a new one for the next reply")
        id = operator.index(id)
        return [] if id in self._end_ids else self._reader.read(self._stream.step(id))

    def finish(self) -> list[Event]:
        """The events that were still held back."""
        if self._finished:
            return []
        self._finished = True
        return self._reader.finish(self._stream.finish())


def parse_reply(reply: Ids | str, format: ReplyFormat, *, knows_prompt: bool) -> dict[str, Any]:
    if isinstance(reply, str):
        end = next(filter(reply.rstrip().endswith, format.end_texts), None)
        text = reply.rstrip().removesuffix(end) if end else reply
    else:
        text = format.tokenizer.decode([id for id in read_ids(reply) if id not in format.end_ids])
    return to_message(_read_whole(text, format, knows_prompt=knows_prompt, reads_calls=True))


def without_reasoning(text: str, format: ReplyFormat) -> str:
    format = replace(format, starts_in_reasoning=False, foreign_tags={})
    events = _read_whole(text, format, knows_prompt=False, reads_calls=False)
    return "".join(event.text for event in events if isinstance(event, Text))


def _read_whole(
    text: str, format: ReplyFormat, *, knows_prompt: bool, reads_calls: bool
) -> list[Event]:
    reader = _Reader(format, reads_calls)
    events = reader.finish(text)
    if reader.closed_unopened and not knows_prompt:  # so the prompt had opened the reasoning
        reader = _Reader(replace(format, starts_in_reasoning=True), reads_calls)
        events = reader.finish(text)
    return events


def to_message(events: Iterable[Event]) -> dict[str, Any]:
    events = list(events)
    texts = [event for event in events if isinstance(event, Text)]
    reasoning = "".join(event.text for event in events if isinstance(event, Reasoning))
    message = {
        "role": "assistant",
        "content": "".join(text.text for text in texts),
        "reasoning_content": reasoning or None,
        "tool_calls": [event.to_dict() for event in events if isinstance(event, ToolCall)],
    }
    problems = [text.problem for text in texts if text.problem]
    return {**message, "problems": problems} if problems else message


class _Reader:
    """Turns pieces of text into events. Unless it `reads_calls`, it passes them on as text.

    Whitespace that only sets the reasoning or a call apart from the answer is dropped.
    """

    def __init__(self, format: ReplyFormat, reads_calls: bool = True) -> None:
        self._format = format
        self._reads_calls = reads_calls
        self._syntaxes = {syntax.opening: syntax for syntax in format.calls}
        tags = [*format.reasoning, *self._syntaxes, *format.foreign_tags]
        self._tag = re.compile("|".join(map(re.escape, tags)))
        self._partial_tags = {tag[:n] for tag in tags for n in range(1, len(tag))}
        self._longest = max(map(len, tags))
        self._events: list[Event] = []
        self._unread = ""  # the end of the text so far, which may be the start of a tag
        self._call: CallSyntax | None = None  # of the block that is open
        self._body: list[str] = []
        self._end_finder = EndFinder("")
        self._calls = self._rescans = 0
        self._in_reasoning = self._was_opened = format.starts_in_reasoning
        self.closed_unopened = False  # the reply ended reasoning that it had not begun
        self._gave_answer = self._gave_reasoning = False
        self._after_tag = format.starts_in_reasoning  # only whitespace has come since a tag
        self._space: list[str] = []  # held back, in case a tag follows
        self._gap = ""  # whitespace dropped before a block, to keep words apart if none follows

    def read(self, piece: str) -> list[Event]:
        self._scan(self._unread + piece, final=False)
        events, self._events = self._events, []
        return events

    def finish(self, piece: str) -> list[Event]:
        """Read the last piece, and give up all that was held back."""
        self._scan(self._unread + piece, final=True)
        while syntax := self._call:
            # A stray quote can hide the closing tag, so the first one counts after all.
            text = "".join(self._body)
            end, closed = EndFinder(syntax.closing).scan(text, 0, final=True)
            self._rescans += 1
            if not closed and not self._must_be_call(syntax) and self._rescans < _MAX_RESCANS:
                end = 0  # a mere mention of the tag must not hide the calls after it
            self._end_call(syntax, text[:end], closed)
            self._scan(text[end + len(syntax.closing) * closed :], final=True)
        if any(self._space) and not self._in_reasoning and not self._after_tag:
            self._events.append(Text("".join(self._space)))
        self._space = []
        events, self._events = self._events, []
        return events

    def _scan(self, text: str, *, final: bool) -> None:
        at = 0
        while True:
            if syntax := self._call:
                end, closed = self._end_finder.scan(text, at, final=final)
                self._body.append(text[at:end])
                if not closed:
                    break
                self._end_call(syntax, "".join(self._body), closed=True)
                at = end + len(syntax.closing)
            elif match := self._tag.search(text, at):
                self._write(text[at : match.start()])
                self._take_tag(match[0])
                at = match.end()
            else:
                starts = range(max(at, len(text) - self._longest), 0 if final else len(text))
                end = next((n for n in starts if text[n:] in self._partial_tags), len(text))
                self._write(text[at:end])
                break
        self._unread = text[end:]

    def _take_tag(self, tag: str) -> None:
        reasoning = self._format.reasoning
        if tag == (reasoning.closing if self._in_reasoning else reasoning.opening):
            self._drop_space()
            self._in_reasoning = not self._in_reasoning
            self._was_opened = True
        elif self._in_reasoning:  # any other tag is text here, but a model may repeat the prompt's
            self._write("" if tag == reasoning.opening and self._after_tag else tag)
        elif syntax := self._syntaxes.get(tag):
            is_wary = self._rescans >= _MAX_RESCANS
            self._end_finder = EndFinder(syntax.closing) if is_wary else syntax.end_finder()
            self._call, self._body = syntax, []
        elif tag == reasoning.closing:
            self.closed_unopened |= not self._was_opened
            self._write(tag)
        else:
            raise UnsupportedError(self._format.foreign_tags[tag])

    def _write(self, text: str, problem: str | None = None) -> None:
        """Pass text on as an event, but hold back the whitespace at its end."""
        if not (core := text.rstrip()):
            self._space.append(text)
            return
        whole = "".join([*self._space, core])
        self._space = [text[len(core) :]]
        if self._after_tag and (self._in_reasoning or not self._gave_answer):
            space = whole[: len(whole) - len(whole.lstrip())]
            indent = space.rpartition("\n")[2] if "\n" in space else ""
            whole = "\n" * (self._in_reasoning and self._gave_reasoning) + indent + whole.lstrip()
        self._after_tag = False
        if self._in_reasoning:
            self._events.append(Reasoning(whole))
            self._gave_reasoning = True
            return
        if self._gap and not whole[0].isspace():
            whole = self._gap + whole
        self._gap, self._gave_answer = "", True
        if problem and whole != core:
            self._events.append(Text(whole.removesuffix(core)))
        self._events.append(Text(core, problem) if problem else Text(whole))

    def _end_call(self, syntax: CallSyntax, body: str, closed: bool) -> None:
        self._call = None
        block = syntax.opening + body + syntax.closing * closed
        if not self._reads_calls:
            self._write(block)
            return
        try:
            if not closed:
                raise ValueError(f"{syntax.opening} is never closed")
            calls = syntax.read(body, self._format.parameters)
        except ValueError as error:
            self._write(block, str(error) if self._must_be_call(syntax) else None)
            return
        for name, arguments in calls:
            digest = hashlib.sha256(ascii((self._calls, name, arguments)).encode()).hexdigest()
            self._events.append(ToolCall(name, arguments, f"call_{digest[:16]}"))
            self._calls += 1
        self._drop_space()

    def _must_be_call(self, syntax: CallSyntax) -> bool:
        return not syntax.is_code or syntax == self._format.expected_call

    def _drop_space(self) -> None:
        if self._gave_answer and not self._in_reasoning:
            self._gap = self._gap or "".join(self._space)
        self._space, self._after_tag = [], True

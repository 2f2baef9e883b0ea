"""A reply, as it streams in, turned into text, reasoning and tool calls.

Everything is decided on the decoded text, so it does not matter how that was cut into tokens.
"""

import hashlib
import operator
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsIndex

from lexel.chat.blocks import Block
from lexel.chat.events import Event, Reasoning, Text, ToolCall
from lexel.chat.tools import TAGS, read_json_calls, read_python_calls
from lexel.errors import InputError, UnsupportedError

if TYPE_CHECKING:
    from lexel.tokenizer import Tokenizer

_MAX_RESCANS = 8


@dataclass(frozen=True)
class Syntax:
    """What to look for in a reply."""

    think_tags: tuple[str, str]
    thinking: bool  # the prompt has opened the reasoning
    styles: Collection[str]
    expects_code: bool  # so that a `<code>` block which is no call is a problem
    parameters: Mapping[str, Sequence[str]]  # of the tools, if they are known
    foreign: Mapping[str, str]  # the tags that start what cannot be read, and the error for each
    reads_calls: bool = True  # or only steps over them


class Reader:
    """Turns pieces of text into events."""

    def __init__(self, syntax: Syntax) -> None:
        self._syntax = syntax
        self._styles = {TAGS[style][0]: style for style in syntax.styles}
        tags = [*syntax.think_tags, *self._styles, *syntax.foreign]
        self._tag = re.compile("|".join(map(re.escape, tags)))
        self._partial_tags = {tag[:n] for tag in tags for n in range(1, len(tag))}
        self._longest = max(map(len, tags))
        self._thinking = syntax.thinking
        self._block: Block | None = None
        self._unread = ""
        self._space: list[str] = []  # held back, since it is dropped before a block
        self._gap = ""  # the whitespace before a block, for when none follows it
        self._answered = self._reasoned = False
        self._at_edge = syntax.thinking  # nothing but whitespace has come since a block's tag
        self._calls = 0
        self._rescans = 0
        self._events: list[Event] = []
        self.closed_unopened = False  # the reply ended reasoning that it had not begun
        self._has_thought = syntax.thinking

    def read(self, piece: str) -> list[Event]:
        self._scan(self._unread + piece, final=False)
        events, self._events = self._events, []
        return events

    def finish(self) -> list[Event]:
        self._scan(self._unread, final=True)
        while block := self._block:
            # A stray quote hides the closing tag, so the first one counts after all.
            body, closed, rest = block.text().partition(TAGS[block.style][1])
            self._rescans += 1
            if not closed and not self._is_meant(block) and self._rescans < _MAX_RESCANS:
                body, rest = "", body  # a mention of the tag must not hide the calls after it
            self._end_block(block, body, bool(closed))
            self._scan(rest, final=True)
        if any(self._space) and not self._thinking and not self._at_edge:
            self._events.append(Text("".join(self._space)))
        self._space = []
        events, self._events = self._events, []
        return events

    def _scan(self, text: str, *, final: bool) -> None:
        at = 0
        while True:
            if block := self._block:
                at, closed = block.scan(text, at, final=final)
                if not closed:
                    break
                self._end_block(block, block.text(), closed=True)
            elif match := self._tag.search(text, at):
                self._write(text[at : match.start()])
                self._meet(match[0])
                at = match.end()
            else:
                starts = range(max(at, len(text) - self._longest), 0 if final else len(text))
                end = next((n for n in starts if text[n:] in self._partial_tags), len(text))
                self._write(text[at:end])
                at = end
                break
        self._unread = text[at:]

    def _meet(self, tag: str) -> None:
        opening, closing = self._syntax.think_tags
        if tag == (closing if self._thinking else opening):
            self._pass_edge()
            self._thinking, self._has_thought = not self._thinking, True
        elif self._thinking:  # any other tag here is talk, but a model may repeat the prompt's
            self._write("" if tag == opening and self._at_edge else tag)
        elif tag in self._styles:
            self._block = Block(self._styles[tag], sees_strings=self._rescans < _MAX_RESCANS)
        elif tag == closing:
            self.closed_unopened |= not self._has_thought
            self._write(tag)
        else:
            raise UnsupportedError(self._syntax.foreign[tag])

    def _write(self, text: str, problem: str | None = None) -> None:
        """Pass text on, but for the whitespace that only sets blocks apart."""
        if not (core := text.rstrip()):
            self._space.append(text)
            return
        whole, self._space = "".join([*self._space, core]), [text[len(core) :]]
        if self._at_edge and (self._thinking or not self._answered):
            space = whole[: len(whole) - len(whole.lstrip())]
            indent = space.rpartition("\n")[2] if "\n" in space else ""
            whole = "\n" * (self._thinking and self._reasoned) + indent + whole.lstrip()
        self._at_edge = False
        if self._thinking:
            self._events.append(Reasoning(whole))
            self._reasoned = True
            return
        if self._gap and not whole[0].isspace():
            whole = self._gap + whole
        self._gap, self._answered = "", True
        if problem and whole != core:
            self._events.append(Text(whole.removesuffix(core)))
        self._events.append(Text(core, problem) if problem else Text(whole))

    def _end_block(self, block: Block, body: str, closed: bool) -> None:
        self._block = None
        opening, closing = TAGS[block.style]
        syntax = self._syntax
        if not syntax.reads_calls:
            self._write(opening + body + closing * closed)
            return
        try:
            if not closed:
                raise ValueError(f"{opening} is never closed")
            if block.style == "xml":
                calls = read_json_calls(body)
            else:
                calls = read_python_calls(body, syntax.parameters)
                if syntax.parameters and not all(name in syntax.parameters for name, _ in calls):
                    raise ValueError("the code calls something that is not a tool")
        except ValueError as error:
            problem = str(error) if self._is_meant(block) else None
            self._write(opening + body + closing * closed, problem)
            return
        for name, arguments in calls:
            digest = hashlib.sha256(ascii((self._calls, name, arguments)).encode()).hexdigest()
            self._events.append(ToolCall(name, arguments, f"call_{digest[:16]}"))
            self._calls += 1
        self._pass_edge()

    def _is_meant(self, block: Block) -> bool:
        return block.style == "xml" or self._syntax.expects_code

    def _pass_edge(self) -> None:
        if self._answered and not self._thinking:
            self._gap = self._gap or "".join(self._space)
        self._space, self._at_edge = [], True


class Parser:
    """Made by `Chat.parser`, for one reply."""

    def __init__(self, tokenizer: "Tokenizer", syntax: Syntax, end_ids: Collection[int]) -> None:
        self._stream = tokenizer.decode_stream()
        self._reader = Reader(syntax)
        self._end_ids = end_ids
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
        return self._reader.read(self._stream.finish()) + self._reader.finish()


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

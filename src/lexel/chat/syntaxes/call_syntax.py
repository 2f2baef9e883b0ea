"""What every syntax for tool calls has: frames around the *bodies* that a family reads.

A *block* is a head, a body and a tail. With several calls, another frame stands between the bodies.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

from lexel.chat.messages import read_arguments
from lexel.chat.syntaxes.cursor import Cursor, Found, Reading, result_of
from lexel.chat.syntaxes.delimiters import (
    ID,
    INDEX,
    MAX_FRAME,
    NAME,
    SPELLED,
    Delimiter,
    before_slots,
    delimiter,
)
from lexel.chat.syntaxes.literals import as_json

NamedCall = tuple[str, dict[str, Any]]
Parameters = Mapping[str, Mapping[str, Any]]  # by tool, the JSON schema of each of its parameters

# The words of the calls that a syntax is learned from. Some templates insist on ids of this length.
PROBE_NAME, PROBE_KEY, PROBE_VALUE, PROBE_ID = "probename", "probekey", "probevalue", "probeid00"
PROBE_ARGUMENTS = {PROBE_KEY: PROBE_VALUE}
ANY_PROBE_ID = re.compile(r"probeid0\d")
TAG = r"<[^<>\s]+>|\[\[/?\w+\]\]|\[/?(?:[A-Z_]+|[a-z_]{4,})\]|[«‹⟨◁【][^\s«‹⟨◁【]+?[»›⟩▷】]"


@dataclass(frozen=True)
class Examples:
    """A template, as what writes blocks of calls."""

    write: Callable[[Sequence[NamedCall]], str]  # gives nothing if the template refuses
    shared: Callable[[str, str], str]  # the common start of two texts, in whole tags and words

    def of(self, arguments: dict[str, Any], count: int = 1) -> str:
        """Nothing if it is too long to be a syntax, since regexes would take long over it."""
        text = self.write([(PROBE_NAME, arguments)] * count)
        return text if len(text) <= MAX_FRAME else ""


@dataclass
class CallDraft:
    """A call that is being read."""

    name: str
    id: str  # empty unless the model has written one
    pieces: list[str] = field(default_factory=list)  # of the arguments, as JSON text


class CallSink:
    """Takes the calls of a block as they are read. A subclass can pass them on before it ends."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters  # may be empty
        self.drafts: list[CallDraft] = []
        self.calls: list[NamedCall] = []

    def begin(self, name: str, id: str = "") -> None:
        self.drafts.append(CallDraft(name, id))

    def write(self, arguments: str) -> None:
        self.drafts[-1].pieces.append(arguments)

    def accept(self) -> None:
        """The drafts have proved to be whole calls."""
        texts = ["".join(draft.pieces) for draft in self.drafts]
        arguments = [as_json(read_arguments(text, "the call")) for text in texts]
        self.calls += zip((draft.name for draft in self.drafts), arguments, strict=True)
        self.drafts = []


@dataclass(frozen=True)
class CallSyntax(ABC):
    head: str = ""
    tail: str = ""
    between: str = ""  # empty where each call has a block of its own
    other_tail: str = ""  # after several calls, if that differs
    lead: str = ""  # a block up to the first call's arguments

    style: ClassVar[str] = "xml"  # the `tool_style` that asks for it; this one is the default
    tools_variable: ClassVar[str] = "tools"  # in which a template takes tools of that style
    # The tags also hold ordinary code, so a body that is no call may be no mistake.
    is_code: ClassVar[bool] = False

    @classmethod
    def candidates(cls, examples: Examples) -> Iterator[Self]:
        """The syntaxes of this family that the template may be writing. The caller checks them."""
        yield from ()

    @abstractmethod
    def read_body(self, cursor: Cursor, head: Found, sink: CallSink) -> Reading[None]:
        """Give `sink` the calls in one body; a ValueError says why there are none."""

    @property
    def has_escapes(self) -> bool:
        """Whether `\\u003c` in a string means `<`."""
        return False

    @cached_property
    def opening(self) -> str:
        """The start of the head, which shows that a call is meant."""
        tag = re.match(TAG, fixed := before_slots(self.head))
        return tag[0] if tag else fixed.strip() or self.head

    @property
    def is_tagged(self) -> bool:
        """Whether it opens with fixed text, and so can be told in the middle of an answer."""
        return bool(before_slots(self.head))

    @cached_property
    def openings(self) -> tuple[Delimiter, ...]:
        return (delimiter(self.opening, spelled=True),)

    @cached_property
    def heads(self) -> tuple[Delimiter, ...]:
        return (delimiter(self.head, spelled=True),)

    @cached_property
    def tails(self) -> tuple[Delimiter, ...]:
        tails = sorted({self.tail, self.other_tail or self.tail}, key=len, reverse=True)
        return tuple(delimiter(tail.strip(), spelled=True) for tail in tails)

    def read(self, cursor: Cursor, sink: CallSink) -> Reading[None]:
        """Read one block; a ValueError says what is wrong with it."""
        if not (first := (yield from cursor.take(*self.heads))):
            raise ValueError(f"{self.opening} is not followed by a call")
        head = first
        more = [delimiter(self.between.lstrip())] if self.between else []
        while True:
            yield from self.read_body(cursor, head, sink)
            if more or self.tail:
                yield from cursor.spaces()
            if not (found := (yield from cursor.peek(*more, *self.tails))):
                raise ValueError(f"{self.opening or 'the call'} is never closed")
            if SPELLED in first.text and (SPELLED in found.text or not re.search(TAG, found.text)):
                raise ValueError("the call is only quoted")
            sink.accept()
            cursor.skip(found)
            if found.delimiter not in more:
                return
            head = found

    def read_all(self, text: str, parameters: Parameters) -> list[NamedCall]:
        """The calls in a text that is only blocks, with whitespace between them."""
        cursor, sink = Cursor(text.strip(), is_whole=True), CallSink(parameters)
        while not result_of(cursor.is_at_end()):
            result_of(self.read(cursor, sink))
            result_of(cursor.spaces())
        return sink.calls

    def reads_back(self, text: str, calls: Sequence[NamedCall]) -> bool:
        """Whether `text` gives `calls` to a reader who knows the types of their parameters."""
        parameters = {
            name: {k: {"type": "string"} if isinstance(v, str) else {} for k, v in given.items()}
            for name, given in calls
        }
        try:
            found = self.read_all(text, parameters)
        except ValueError:
            return False
        return json.dumps(found, sort_keys=True) == json.dumps(calls, sort_keys=True)

    def start(self, name: str, id: str) -> str:
        """Text that commits a model to calling this tool."""
        lead = (self.lead or self.head).replace(ID, id)
        lead = " " * bool(re.match(r"\w+=", lead)) + lead  # a recipient follows the role's name
        return lead.replace(NAME, name)

    def framed(self, examples: Examples, arguments: dict[str, Any], body: str) -> Self:
        """A copy with the frames around `body`, which the template wrote for `arguments`."""
        any_number = re.compile(re.sub(r"\d+", r"\\d+", re.escape(body)))
        one = examples.of(arguments)
        head, *_, tail = map(_with_slots, any_number.split(one))
        between = other_tail = ""
        if len(frames := any_number.split(examples.of(arguments, 2))) == 3:
            _, between, other_tail = map(_with_slots, frames)
            rest = between.strip().removeprefix(tail.strip())
            if between.strip().startswith(tail.strip()) and rest.endswith(head.strip()):
                between = ""
        elif head.rstrip().endswith("["):
            between = ","
        inside = body[: max(body.partition(PROBE_KEY)[0].rfind("{"), 0)].rstrip()
        lead = _named(one.partition(body)[0] + inside)
        return replace(
            self, head=head, tail=tail, between=between, other_tail=other_tail, lead=lead
        )


class WrittenSyntax(CallSyntax):
    """A syntax that Lexel can write itself, for a template that teaches it but writes no call."""

    padding: ClassVar[str] = ""  # what a model is shown on each side of a body

    @abstractmethod
    def write(self, name: str, arguments: dict[str, Any]) -> str:
        """The body of one call; an InputError says why it cannot be written."""

    def taught_by(self, source: str) -> Self | None:
        """This syntax, if a template with that source tells the model to use it."""
        return self if self.head in source else None


def _named(text: str) -> str:
    return ANY_PROBE_ID.sub(ID, text).replace(PROBE_NAME, NAME)


def _with_slots(text: str) -> str:
    return re.sub(r"(?<![^\W_])[012](?![^\W_])", INDEX, _named(text))

"""A reply so far: the events that were passed on, and the message that they make."""

from collections.abc import Iterator
from itertools import dropwhile
from typing import Any, Literal

from lexel.assistant.outputs import Delta, Logprob, Message
from lexel.stream import StopFinder


class Draft:
    """Ends the answer at its first stop string. The first `known` characters are the prompt's."""

    def __init__(self, stops: StopFinder, known: int) -> None:
        self._stops, self._known = stops, known
        self._parts: dict[str, list[str]] = {"text": [], "reasoning": []}
        self.calls: list[dict[str, Any]] = []
        self.logprobs: list[Logprob] = []
        self.unsent: list[Logprob] = []  # of the tokens whose text has not come out yet

    @property
    def is_stopped(self) -> bool:
        return self._stops.found

    @property
    def has_answer(self) -> bool:
        return bool(self._parts["text"] or self._known)

    def add(self, kind: Literal["text", "reasoning"], text: str) -> Iterator[Delta]:
        text, self._known = text[self._known :], max(self._known - len(text), 0)
        return self._kept(kind, self._stops.feed(text) if kind == "text" else text)

    def finish(self) -> Iterator[Delta]:
        return self._kept("text", self._stops.finish())

    def message(self) -> Message:
        text, reasoning = "".join(self._parts["text"]), "".join(self._parts["reasoning"])
        extras = {"reasoning_content": reasoning, "tool_calls": self.calls}
        content = None if self.calls and not text else text
        return {"role": "assistant", "content": content} | {k: v for k, v in extras.items() if v}

    def _kept(self, kind: Literal["text", "reasoning"], text: str) -> Iterator[Delta]:
        if not text:
            return
        scored, self.unsent = self.unsent if kind == "text" else [], []
        if not self._parts[kind] and not text[0].isspace():  # the parser has dropped these
            scored = list(dropwhile(lambda one: one.token.isspace(), scored))
        self._parts[kind].append(text)
        self.logprobs += scored
        yield Delta(kind, text, tuple(scored))

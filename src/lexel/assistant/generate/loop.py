"""The loop that makes one reply, id by id."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any
from uuid import uuid4

import lexel
from lexel.assistant.backends.backend import Predictor
from lexel.assistant.generate.prompting import Request
from lexel.assistant.generate.sampling import Sampler
from lexel.assistant.generate.stop_strings import StopFinder
from lexel.assistant.outputs import Delta, FinishReason, Message, Reply
from lexel.chat import Event, Parser, Reasoning, ToolCall
from lexel.tokenizer import runtime_of

_ANSWER_TOKENS = 512  # that the reasoning must leave, or half of a shorter reply


def generate(
    request: Request,
    tokenizer: "lexel.Tokenizer",
    predictor: Predictor,
    sampler: Sampler,
    room: int,
    cancelled: Callable[[], bool],
) -> Generator[Delta, None, Reply]:
    limit = min(room, request.options.max_tokens or room)
    ids, cached = list(request.ids), predictor.cached(request.ids)
    script = _Script(request, tokenizer, limit)
    parser = Parser(tokenizer, request.syntax, request.end_ids)
    draft = _Draft(request)
    reason: FinishReason = "length"
    while len(ids) - len(request.ids) < limit:
        if not script.forced:
            if (logits := predictor.logits(ids, cancelled)) is None:
                reason = "cancelled"
                break
            script.propose(sampler.choose(logits, script.allowed))
        ids.append(id := script.take())
        yield from draft.add(parser.step(id))
        if script.ends_with(id) or draft.is_over:
            reason = "stop"
            break
    yield from draft.add(parser.finish())
    yield from draft.finish()
    return Reply(
        message=draft.message(),
        finish_reason="tool_calls" if reason == "stop" and draft.calls else reason,
        thinking=request.thinking,
        prompt_tokens=len(request.ids),
        cached_tokens=cached,
        completion_tokens=len(ids) - len(request.ids),
        reasoning_tokens=script.reasoning_tokens,
        dropped_tokens=request.dropped_tokens,
    )


class _Script:
    """Steers the reply by writing ids for the model: the reasoning's tags, a call's start."""

    def __init__(self, request: Request, tokenizer: "lexel.Tokenizer", limit: int) -> None:
        def encode(text: str, plain: bool = False) -> list[int]:
            return (
                runtime_of(tokenizer).encode_part(text, plain=plain, at_start=False) if text else []
            )

        opening, closing = request.think_frame
        self._open_id, self._close_id = map(tokenizer.markers.get, request.syntax.think_tags)
        self._closing = encode(closing)
        self._answer_start = encode(request.opening)
        self._end_ids = request.end_ids
        # With Python-style tools, the model would write a program and then invent its result. So
        # a block must start with a tool's name, and ends the reply.
        code_tags = tokenizer.markers if request.syntax.expects_code else {}
        self._code_start, self._code_end = map(code_tags.get, ("<code>", "</code>"))
        names, choice = request.syntax.parameters, request.options.tool_choice
        self._names = [
            encode(name, plain=True) for name in ([choice] if choice in names else names)
        ]
        self._rest_of_names: list[list[int]] = []
        budget = request.options.thinking_budget
        self._budget = (
            limit if budget is None else min(budget, max(limit - _ANSWER_TOKENS, limit // 2))
        )
        self._in_reasoning = request.syntax.thinking
        self.reasoning_tokens = 0
        self.forced: deque[int] = deque()
        if self._in_reasoning:
            self._check_budget()
        elif request.thinking and self._open_id is not None:
            # After earlier turns without their reasoning, the model would often skip it.
            self.forced += encode(opening if self._budget else opening + closing)
        else:
            self._start_answer()

    @property
    def allowed(self) -> list[int]:
        """The only ids that may be sampled now; none means any."""
        return [rest[0] for rest in self._rest_of_names] if all(self._rest_of_names) else []

    def propose(self, id: int) -> None:
        """Accept a sampled id, unless it would end the reply before any answer."""
        if self._in_reasoning and id in self._end_ids and self._close_id is not None:
            self.forced += self._closing
        else:
            self.forced.append(id)
            self.reasoning_tokens += self._in_reasoning and id != self._close_id

    def take(self) -> int:
        id = self.forced.popleft()
        self._rest_of_names = [rest[1:] for rest in self._rest_of_names if rest[:1] == [id]]
        if not self._in_reasoning:
            self._in_reasoning = id == self._open_id
            if id == self._code_start:
                self._rest_of_names = self._names
        elif id == self._close_id:
            self._in_reasoning = False
            self._start_answer()
        self._check_budget()
        return id

    def ends_with(self, id: int) -> bool:
        return id in self._end_ids or (id == self._code_end and not self._in_reasoning)

    def _start_answer(self) -> None:
        self.forced += self._answer_start
        self._answer_start = []

    def _check_budget(self) -> None:
        is_spent = self._in_reasoning and self.reasoning_tokens >= self._budget
        if is_spent and not self.forced and self._close_id is not None:
            self.forced += self._closing


class _Draft:
    """The parser's events, gathered into a message."""

    def __init__(self, request: Request) -> None:
        self._stops = StopFinder(request.options.stop)
        self._ends_at_call = request.syntax.expects_code
        self._parts: dict[str, list[str]] = {"text": [], "reasoning": []}
        self.calls: list[dict[str, Any]] = []

    @property
    def is_over(self) -> bool:
        return self._stops.found or (self._ends_at_call and bool(self.calls))

    def add(self, events: Iterable[Event]) -> Iterator[Delta]:
        for event in events:
            if self._stops.found:
                return
            if isinstance(event, ToolCall):
                # The parser's id would recur whenever the same call does.
                self.calls.append(event.to_dict() | {"id": f"call_{uuid4().hex[:24]}"})
            elif isinstance(event, Reasoning):
                yield from self._kept(Delta("reasoning", event.text))
            else:
                yield from self._kept(Delta("text", self._stops.feed(event.text)))

    def finish(self) -> Iterator[Delta]:
        return self._kept(Delta("text", self._stops.held))

    def message(self) -> Message:
        text, reasoning = "".join(self._parts["text"]), "".join(self._parts["reasoning"])
        extras = {"reasoning_content": reasoning, "tool_calls": self.calls}
        content = None if self.calls and not text else text
        return {"role": "assistant", "content": content} | {k: v for k, v in extras.items() if v}

    def _kept(self, delta: Delta) -> Iterator[Delta]:
        if delta.text:
            self._parts[delta.kind].append(delta.text)
            yield delta

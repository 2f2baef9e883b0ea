"""The loop that makes one reply, id by id."""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from lexel.assistant.backends.backend import Predictor
from lexel.assistant.generate.prompting import ReplyPlan
from lexel.assistant.generate.sampling import Sampler
from lexel.assistant.generate.steering import Steering
from lexel.assistant.outputs import Delta, FinishReason, Message, Reply
from lexel.chat import Event, Parser, Reasoning, Text, ToolCall
from lexel.stream import StopFinder

_LETTER = "x"


def generate(
    plan: ReplyPlan, predictor: Predictor, sampler: Sampler, cancelled: Callable[[], bool]
) -> Generator[Delta, None, Reply]:
    """Yield the text as it comes, and return the reply."""
    ids, cached = list(plan.ids), predictor.cached(plan.ids)
    steering = Steering(plan)
    parser = Parser(plan.format)
    draft = _Draft(plan)
    if plan.respelled is not None:
        # The parser would trim the whitespace that a reply starts with, so it gets a letter first.
        for id in plan.format.tokenizer.encode(_LETTER, add_special_tokens=False):
            yield from draft.add(parser.step(id))
    reason: FinishReason = "length"
    while len(ids) - len(plan.ids) < plan.limit:
        if not steering.forced:
            if (logits := predictor.logits(ids, cancelled)) is None:
                reason = "cancelled"
                break
            steering.propose(sampler.choose(logits, steering.allowed))
        ids.append(id := steering.take())
        yield from draft.add(parser.step(id))
        if steering.ends_with(id) or draft.is_over:
            reason = "stop"
            break
    yield from draft.add(parser.finish())
    yield from draft.finish()
    return Reply(
        message=draft.message(),
        finish_reason="tool_calls" if reason == "stop" and draft.calls else reason,
        thinking=plan.thinking,
        prompt_tokens=len(plan.ids),
        cached_tokens=cached,
        completion_tokens=len(ids) - len(plan.ids),
        reasoning_tokens=steering.reasoning_tokens,
        dropped_tokens=plan.dropped_tokens,
    )


class _Draft:
    """Gathers the parser's events into a message, up to the first stop string."""

    def __init__(self, plan: ReplyPlan) -> None:
        self._stops = StopFinder(plan.options.stop)
        self._ends_at_call = plan.format.expected_call.is_code
        self._parts: dict[str, list[str]] = {"text": [], "reasoning": []}
        # How many characters are still to come that are no part of the reply.
        self._known = 0 if plan.respelled is None else len(_LETTER + plan.respelled)
        self.calls: list[dict[str, Any]] = []

    @property
    def is_over(self) -> bool:
        return self._stops.found or (self._ends_at_call and bool(self.calls))

    def add(self, events: Iterable[Event]) -> Iterator[Delta]:
        for event in events:
            if self._stops.found:
                return
            if isinstance(event, ToolCall):
                self.calls.append(event.to_dict())
            elif isinstance(event, Reasoning):
                yield from self._kept(Delta("reasoning", self._new(event.text)))
            elif isinstance(event, Text):
                yield from self._kept(Delta("text", self._stops.feed(self._new(event.text))))

    def finish(self) -> Iterator[Delta]:
        return self._kept(Delta("text", self._stops.finish()))

    def message(self) -> Message:
        text, reasoning = "".join(self._parts["text"]), "".join(self._parts["reasoning"])
        extras = {"reasoning_content": reasoning, "tool_calls": self.calls}
        content = None if self.calls and not text else text
        return {"role": "assistant", "content": content} | {k: v for k, v in extras.items() if v}

    def _new(self, text: str) -> str:
        known, self._known = self._known, max(self._known - len(text), 0)
        return text[known:]

    def _kept(self, delta: Delta) -> Iterator[Delta]:
        if delta.text:
            self._parts[delta.kind].append(delta.text)
            yield delta

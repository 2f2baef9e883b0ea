"""The loop that makes one reply, id by id."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import replace

from lexel.assistant.backends.backend import Predictor
from lexel.assistant.generate.draft import Draft
from lexel.assistant.generate.prompting import ReplyPlan
from lexel.assistant.generate.sampling import Sampler
from lexel.assistant.generate.steering import Steering
from lexel.assistant.outputs import Delta, FinishReason, Reply
from lexel.chat import Event, Parser, Reasoning, Text, ToolCall, ToolCallDelta
from lexel.stream import StopFinder

Piece = Delta | ToolCallDelta

_LETTER = "x"


def generate(
    plan: ReplyPlan, predictor: Predictor, sampler: Sampler, cancelled: Callable[[], bool]
) -> Generator[Piece, None, Reply]:
    """Yield the text as it comes, and return the reply."""
    return _Generation(plan, predictor, sampler, cancelled).run()


class _Generation:
    def __init__(
        self, plan: ReplyPlan, predictor: Predictor, sampler: Sampler, cancelled: Callable[[], bool]
    ) -> None:
        self._plan, self._predictor = plan, predictor
        self._sampler, self._cancelled = sampler, cancelled
        self._ids = list(plan.ids)
        self._written = 0  # ids, with those of the calls that were written again
        self._settled = len(plan.ids)  # ids; a call that is being read began after these
        self._streamed: set[str] = set()  # the ids of the calls that have had a delta
        self._begun: ToolCallDelta | None = None  # of the call that is being read
        self._reason: FinishReason | None = None
        known = 0 if plan.respelled is None else len(_LETTER + plan.respelled)
        self._draft = Draft(StopFinder(plan.options.stop), known)

    def run(self) -> Generator[Piece, None, Reply]:
        plan, draft = self._plan, self._draft
        cached, steering = self._predictor.cached(plan.ids), Steering(plan)
        parser = Parser(plan.format, True)
        if plan.respelled is not None:
            # The parser would trim the whitespace that a reply starts with, so it gets a letter.
            for id in plan.format.tokenizer.encode(_LETTER, add_special_tokens=False):
                yield from self._pass_on(parser.step(id))
        end = len(plan.ids) + plan.room
        while not self._reason and self._written < plan.limit and len(self._ids) < end:
            if not steering.forced and not self._sample(steering):
                self._reason = "cancelled"
                break
            was_reasoning = steering.in_reasoning
            self._written += steering.respelling.is_new(steering.forced[0])
            self._ids.append(id := steering.take(draft.has_answer))
            if was_reasoning:
                self._settled = len(self._ids)
            yield from self._pass_on(parser.step(id))
            if steering.ends_with(id) or draft.is_stopped:
                self._reason = self._reason or "stop"
        yield from self._pass_on(parser.finish())
        yield from draft.finish()
        reason = self._reason or "length"
        return Reply(
            message=draft.message(),
            finish_reason="tool_calls" if reason == "stop" and draft.calls else reason,
            thinking=plan.thinking,
            prompt_tokens=plan.prompt_tokens,
            cached_tokens=cached,
            completion_tokens=self._written,
            reasoning_tokens=steering.reasoning_tokens,
            dropped_tokens=plan.dropped_tokens,
            logprobs=tuple(draft.logprobs),
        )

    def _sample(self, steering: Steering) -> bool:
        if (logits := self._predictor.logits(self._ids, self._cancelled)) is None:
            return False
        format, rivals = self._plan.format, self._plan.options.logprobs
        id = self._sampler.choose(logits, steering.allowed)
        is_text = not (steering.in_reasoning or id in format.end_ids or id in format.markers.by_id)
        if rivals is not None and is_text:
            self._draft.unsent += steering.respelling.scored(id, logits, rivals)
        steering.propose(id)
        return True

    def _pass_on(self, events: Iterable[Event]) -> Generator[Piece, None, None]:
        plan, draft = self._plan, self._draft
        is_one_call = plan.format.expected_call.is_code or not plan.options.parallel_tool_calls
        for event in events:
            if draft.is_stopped or (is_one_call and draft.calls):
                break
            if isinstance(event, ToolCallDelta):
                self._begun = event
                # A strict call that no grammar holds is sent only once it has been checked.
                is_held = not plan.grammar and plan.constraints.is_strict(event.name)
                if plan.options.stream_arguments and not is_held:
                    self._streamed.add(event.id)
                    yield event
                continue
            if isinstance(event, Reasoning):
                yield from draft.add("reasoning", event.text)
            elif isinstance(event, ToolCall):
                yield from self._call(event, bool(plan.grammar) or plan.constraints.admits(event))
            else:
                yield from self._text(event)
            self._settled = len(self._ids)
        if is_one_call and draft.calls:
            self._reason = self._reason or "stop"

    def _text(self, event: Text) -> Generator[Piece, None, None]:
        plan, begun = self._plan, self._begun
        if event.problem and plan.grammar and plan.format.calls and self._reason != "stop":
            return  # a call that was cut off
        if event.problem and begun and not plan.grammar and plan.constraints.is_strict(begun.name):
            yield from self._call(ToolCall(begun.name, {}, begun.id), is_sound=False)
        else:
            yield from self._draft.add("text", event.text)

    def _call(self, call: ToolCall, is_sound: bool) -> Generator[Piece, None, None]:
        entry, self._draft.unsent, self._begun = call.to_dict(), [], None
        if not is_sound:
            reply = self._write_again(call.name)
            self._written += reply.completion_tokens
            if "tool_calls" not in reply.message:
                self._reason = reply.finish_reason
                return
            entry["function"] = reply.message["tool_calls"][0]["function"]
        self._draft.calls.append(entry)
        if self._plan.options.stream_arguments and call.id not in self._streamed:
            yield ToolCallDelta(call.name, entry["function"]["arguments"], call.id)

    def _write_again(self, name: str) -> Reply:
        """Go back to where a call began that breaks its schema, and hold the model to that."""
        plan = self._plan
        grammar, format = plan.constraints.of_call(name)
        again = replace(
            plan,
            ids=self._ids[: self._settled],
            options=replace(plan.options, stop=(), logprobs=None, max_tokens=None),
            format=replace(format, starts_in_reasoning=False, reasoning_is_closed=True),
            thinking=False,
            room=plan.limit - self._written,
            respelled=None,
            grammar=grammar,
        )
        pieces = generate(again, self._predictor, self._sampler, self._cancelled)
        while True:
            try:
                next(pieces)
            except StopIteration as stop:
                reply: Reply = stop.value
                return reply

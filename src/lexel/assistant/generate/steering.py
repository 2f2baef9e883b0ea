"""Steering a reply, by writing some of its ids instead of sampling them."""

from collections import deque
from functools import partial

from lexel.assistant.generate.prompting import ReplyPlan
from lexel.tokenizer import runtime_of

_ANSWER_TOKENS = 512  # the reasoning must leave this many for the answer, or half of a short reply


class Steering:
    """Opens and closes the reasoning, starts a tool call that is demanded, and heals a prompt.

    Every id of the reply passes through the queue `forced`. The model samples only if it is empty.
    """

    def __init__(self, plan: ReplyPlan) -> None:
        tokenizer, call = plan.format.tokenizer, plan.format.expected_call
        encode = partial(runtime_of(tokenizer).encode_part, plain=False, at_start=False)
        opening, closing = plan.spaced_think_tags
        # Only tags that start with a marker have the same ids wherever they stand.
        self._open_ids, self._close_ids = (
            encode(tag) if plan.format.markers.any.match(tag) else []
            for tag in plan.format.reasoning
        )
        self._taken: list[int] = []
        self._closing = encode(closing)
        self._answer_start = encode(plan.answer_start) if plan.answer_start else []
        self._end_ids = plan.format.end_ids
        # With Python-style tools, the model would write a program and then invent its result. So
        # a block must start with a tool's name, and ends the reply.
        code_tags = tokenizer.markers if call.is_code else {}
        self._code_start, self._code_end = map(code_tags.get, (call.opening, call.tail))
        names, choice = plan.format.parameters, plan.options.tool_choice
        self._names = [
            encode(name, plain=True) for name in ([choice] if choice in names else names)
        ]
        self._rest_of_names: list[list[int]] = []  # of each name that could still be written
        budget = plan.options.thinking_budget
        most = max(plan.limit - _ANSWER_TOKENS, plan.limit // 2)
        self._budget = plan.limit if budget is None else min(budget, most)
        self._in_reasoning = bool(plan.format.starts_in_reasoning)
        self._tokenizer = tokenizer
        self._unspelled = (plan.respelled or "").encode()  # what the next ids must agree with
        self.reasoning_tokens = 0
        self.forced: deque[int] = deque()
        if self._in_reasoning:
            self._check_budget()
        elif plan.thinking and self._open_ids:
            # Earlier turns are shown without their reasoning, so the model would often skip it.
            self.forced += encode(opening if self._budget else opening + closing)
        else:
            self._start_answer()

    @property
    def allowed(self) -> list[int]:
        """The only ids that may be sampled now; none means any."""
        if self._unspelled:  # the message's text must not become a marker
            markers = set(self._tokenizer.markers.values())
            return [
                id for id in self._tokenizer.continuations(self._unspelled) if id not in markers
            ]
        return [rest[0] for rest in self._rest_of_names] if all(self._rest_of_names) else []

    def propose(self, id: int) -> None:
        """Queue a sampled id. If it would end the reply while reasoning, close that instead."""
        if self._in_reasoning and id in self._end_ids and self._close_ids:
            self.forced += self._closing
        else:
            self.forced.append(id)
            self.reasoning_tokens += self._in_reasoning and [id] != self._close_ids

    def take(self) -> int:
        """The reply's next id."""
        self._taken.append(id := self.forced.popleft())
        self._unspelled = self._unspelled[len(self._tokenizer.id_to_token(id) or b"") :]
        self._rest_of_names = [rest[1:] for rest in self._rest_of_names if rest[:1] == [id]]
        if not self._in_reasoning:
            self._in_reasoning = self._ends_in(self._open_ids)
            if id == self._code_start:
                self._rest_of_names = self._names
        elif self._ends_in(self._close_ids):
            self._in_reasoning = False
            self._start_answer()
        self._check_budget()
        return id

    def ends_with(self, id: int) -> bool:
        return id in self._end_ids or (id == self._code_end and not self._in_reasoning)

    def _ends_in(self, tag: list[int]) -> bool:
        return bool(tag) and self._taken[-len(tag) :] == tag

    def _start_answer(self) -> None:
        self.forced += self._answer_start
        self._answer_start = []

    def _check_budget(self) -> None:
        is_spent = self._in_reasoning and self.reasoning_tokens >= self._budget
        if is_spent and not (self.forced or self._unspelled) and self._close_ids:
            self.forced += self._closing

"""Steering a reply, by writing some of its ids instead of sampling them."""

from collections import deque
from collections.abc import Sequence
from functools import partial

from lexel.assistant.generate.constraints import Matcher
from lexel.assistant.generate.healing import Respelling
from lexel.assistant.generate.prompting import ReplyPlan
from lexel.tokenizer import runtime_of

_ANSWER_TOKENS = 512  # the reasoning must leave this many for the answer, or half of a short reply


class Steering:
    """Opens and closes the reasoning, holds the answer to its grammar, and heals a prompt.

    Every id of the reply passes through the queue `forced`. The model samples only if it is empty.
    """

    def __init__(self, plan: ReplyPlan) -> None:
        tokenizer, call = plan.format.tokenizer, plan.format.expected_call
        encode = partial(runtime_of(tokenizer).encode_part, plain=False, at_start=False)
        opening, closing = plan.spaced_think_tags
        # Only tags that start with a marker have the same ids wherever they stand.
        self._open_ids, self._close_ids = (
            encode(tag) if plan.format.markers.any.match(tag) else []
            for tag in plan.format.grammar.reasoning
        )
        self._taken: list[int] = []
        self._closing = encode(closing)
        self._answer_start = encode(plan.answer_start) if plan.answer_start else []
        self._end_ids = plan.format.end_ids
        # With Python-style tools, the model would write a program and then invent its result. So
        # a block must start with a tool's name, and ends the reply.
        code_tags = tokenizer.markers if call.is_code else {}
        self._code_start, self._code_end = map(code_tags.get, (call.opening, call.tail))
        self._names = [encode(name, plain=True) for name in plan.format.parameters]
        self._rest_of_names: list[list[int]] = []  # of each name that could still be written
        budget = plan.options.thinking_budget
        most = max(plan.limit - _ANSWER_TOKENS, plan.limit // 2)
        self._budget = plan.limit if budget is None else min(budget, most)
        self._in_reasoning = bool(plan.format.starts_in_reasoning)
        self._has_reasoned = plan.format.reasoning_is_closed
        self.respelling = Respelling(tokenizer, plan.respelled or "")
        self._grammar = plan.grammar
        self._matcher: Matcher | None = None
        self._before_grammar = 0  # how many of the ids in `forced`
        self._skips_ahead = plan.options.logprobs is None
        # Under a grammar, the model cannot write what stands between reasoning and answer.
        header = "".join(one.frame for one in plan.format.grammar.header)
        space = closing[len(closing.rstrip()) :]
        self._has_header = bool(header)
        self._to_answer = encode(header or space) if plan.grammar else []
        self.reasoning_tokens = 0
        self.forced: deque[int] = deque()
        if self._in_reasoning and plan.grammar and not self._close_ids:
            self.forced += self._closing  # its end would be missed, and the grammar with it
            self._in_reasoning = False
            self._start_answer()
        elif self._in_reasoning:
            self._check_budget()
        elif plan.thinking and self._open_ids:
            # Earlier turns are shown without their reasoning, so the model would often skip it.
            self.forced += encode(opening if self._budget else opening + closing)
        else:
            self._start_answer()

    @property
    def in_reasoning(self) -> bool:
        return self._in_reasoning

    @property
    def allowed(self) -> Sequence[int]:
        """The only ids that may be sampled now; none means any."""
        if self._matcher:
            return self._matcher.allowed()
        if self.respelling.rest:
            return self.respelling.allowed()
        return [rest[0] for rest in self._rest_of_names] if all(self._rest_of_names) else []

    def propose(self, id: int) -> None:
        """Queue a sampled id. If it would end the reply while reasoning, close that instead."""
        if self._in_reasoning and id in self._end_ids and self._close_ids:
            self.forced += self._closing
        else:
            self.forced.append(id)
            self.reasoning_tokens += self._in_reasoning and [id] != self._close_ids

    def take(self, has_answer: bool) -> int:
        """The reply's next id. `has_answer` says that some of the answer's text has come."""
        self._taken.append(id := self.forced.popleft())
        self.respelling.consume(id)
        if self._matcher:
            return self._matched(id, self._matcher)
        self._rest_of_names = [rest[1:] for rest in self._rest_of_names if rest[:1] == [id]]
        if not self._in_reasoning:
            is_quoted = has_answer and self._has_reasoned  # as the parser reads it
            self._in_reasoning = self._ends_in(self._open_ids) and not is_quoted
            if id == self._code_start:
                self._rest_of_names = self._names
        elif self._ends_in(self._close_ids):
            self._in_reasoning, self._has_reasoned = False, True
            if self._has_header or not self.forced:
                self.forced += self._to_answer
            self._start_answer()
        self._check_budget()
        return id

    def ends_with(self, id: int) -> bool:
        if self._matcher:
            return not self._before_grammar and self._matcher.is_done
        return id in self._end_ids or (id == self._code_end and not self._in_reasoning)

    def _ends_in(self, tag: list[int]) -> bool:
        return bool(tag) and self._taken[-len(tag) :] == tag

    def _start_answer(self) -> None:
        self.forced += self._answer_start
        self._answer_start = []
        if self._grammar:
            self._matcher, self._before_grammar = Matcher(self._grammar), len(self.forced)

    def _matched(self, id: int, matcher: Matcher) -> int:
        if self._before_grammar:
            self._before_grammar -= 1
        else:
            matcher.consume(id)
        if self._skips_ahead and not self.forced:
            self.forced += matcher.forced()
        return id

    def _check_budget(self) -> None:
        is_spent = self._in_reasoning and self.reasoning_tokens >= self._budget
        if is_spent and not (self.forced or self.respelling.rest) and self._close_ids:
            self.forced += self._closing

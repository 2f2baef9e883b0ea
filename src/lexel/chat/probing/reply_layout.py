"""All the fixed text that a template writes inside the assistant's turns.

A reply has *parts*: reasoning, text and blocks of calls. Each is cut out of a probed turn by
taking off what is known already, and what remains around the calls is shown to each family.
"""

import re
import secrets
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from lexel.chat.probing.call_handling import CallHandling, learn_calls
from lexel.chat.probing.probe import ANSWER, RESULT, THOUGHT, Probe, after, between
from lexel.chat.probing.reasoning_handling import in_mode
from lexel.chat.probing.turn_format import TurnFormat, learn_turns
from lexel.chat.syntaxes import FAMILIES
from lexel.chat.syntaxes.call_syntax import (
    ANY_PROBE_ID,
    PROBE_ARGUMENTS,
    PROBE_KEY,
    PROBE_NAME,
    CallSyntax,
    Examples,
    NamedCall,
)
from lexel.chat.syntaxes.delimiters import NAME, WORD
from lexel.chat.syntaxes.reasoning import ReasoningSyntax
from lexel.errors import FormatError

# A syntax is taken only if it reads these back.
_TRIALS: list[dict[str, Any]] = [
    {},
    {
        "a": "007 \"x\" 'y' \\n <b> &\né",
        "b": -1.5,
        "c": True,
        "d": [1, "two"],
        "e": {"f": {"g": 1}},
    },
]
_LONG_ID = "call_0123456789abcdef"
_CHANGES_LIST = re.compile(r"\.(?:append|extend)\(")


class ReplyLayout:
    def __init__(
        self,
        probe: Probe,
        calls: CallHandling,
        reasoning: ReasoningSyntax,
        turns: TurnFormat | None,
        stops: Collection[str],
    ) -> None:
        if calls.takes_calls and not calls.most_calls and _CHANGES_LIST.search(probe.source):
            # No sandbox lets a template change a list, but without that it may still show a call.
            with suppress(FormatError):
                probe = probe.varied(_CHANGES_LIST.sub(".count(", probe.source))
                calls = learn_calls(probe)
                turns = learn_turns(probe, calls, reasoning, stops)
        self._probe, self._calls, self._turns = probe, calls, turns
        self._header = turns.headers[-1].strip() if turns and turns.headers else ""

        lead, _, ending = self._turn(probe.answer).partition(ANSWER)
        to_answer = between(in_mode(probe, True).reply(probe.reasoned), [THOUGHT], ANSWER)
        talking = self._turn(calls.message(PROBE_ARGUMENTS, content=ANSWER), tools=True)
        to_call = after(talking.partition(PROBE_NAME)[0], ANSWER)

        # Where each part is a message of its own, `header` starts the next one. Then the tag that
        # closes the reasoning closes any part, and not the turn.
        is_repeated = self._header in to_answer + to_call and self._without(lead, reasoning).strip()
        self.header = self._header if is_repeated else ""
        part_closings = [reasoning.closing] if self.header else []
        opening = reasoning.opening.removeprefix(self.header).strip()
        self.reasoning = ReasoningSyntax(opening, reasoning.closing)

        # With no token to close a turn, a model stops on the one that opens the next.
        closers, openers = (turns.closers, turns.openers) if turns else ((), ())
        ends = {*stops, *(closers or probe.tags(" ".join(openers)))}
        self.ends = ends - {*part_closings, self._header}
        self._edges = {*self.ends, *openers} - {self.header}
        closing = self._up_to_edge(ending)
        self.end_space = closing[len(closing.rstrip()) :]

        # What can stand before a reply: the header, or whitespace that the prompt stops short of.
        indent = "" if lead.strip() else lead.removeprefix(self._prompt_space())
        self.leads = [indent, self._header + lead[: len(lead) - len(lead.lstrip())]]

        # Text can have tags of its own, and others when a call follows.
        leads = [lead, talking.partition(ANSWER)[0]] if to_call else [lead]
        openings = [self._without(one, self._skeleton).lstrip() for one in leads]
        self.text_openings = [*filter(None, dict.fromkeys(openings))] if openings[0] else []
        own = probe.shared(closing, to_call) if self.text_openings else ""
        self._turn_tail = closing.removeprefix(own).strip() if own else ""  # after calls as well
        closings = [own or closing, self._turn_tail, *part_closings]
        self.text_closings = [text.rstrip() for text in closings if text.strip()]

        if not self.header and self.text_openings and self.calls:
            # A prompt can end with a mere sign, which the model writes again before each part.
            sign = to_call.removesuffix(self.calls.head.partition(NAME)[0]).strip()
            self.header = sign if sign and self._header.endswith(sign) else ""

    @cached_property
    def other_channels(self) -> list[str]:
        """What opens any other part, where just one word tells reasoning from text."""
        if not self.header or not self.text_openings:
            return []
        words = [re.split(r"(\w+)", one) for one in (self.reasoning.opening, self.text_openings[0])]
        if len(words[0]) != len(words[1]) or len(self._probe.units(self.reasoning.opening)) < 3:
            return []
        frame = "".join(a if a == b else WORD for a, b in zip(*words, strict=True))
        # A text can name its type, as in `<|channel|>final <|constrain|>json<|message|>`.
        *start, last = self._probe.units(self.text_openings[0])
        typed = f"{''.join(start)}<|{WORD}|> {WORD}{last}"
        return [frame, typed] if frame.count(WORD) == 1 else []

    @cached_property
    def calls(self) -> CallSyntax | None:
        """The syntax of the calls that the template writes, if any family reads them back."""
        if not self._calls.most_calls:
            return None
        examples = Examples(self.write, self._probe.shared)
        trials = [[(PROBE_NAME, arguments)] for arguments in _TRIALS]
        written = [(self.write(calls), calls) for calls in trials]
        for family in FAMILIES:
            for syntax in family.candidates(examples):
                if all(syntax.reads_back(text, calls) for text, calls in written):
                    return syntax
        return None

    @cached_property
    def first_call_tag(self) -> str:
        """What a call starts with, to know one by even if it cannot be read."""
        head = self.write([(PROBE_NAME, PROBE_ARGUMENTS)]).partition(PROBE_NAME)[0]
        return next(iter(self._probe.tags(head)), head.strip())

    @cached_property
    def opens_in_some_mode(self) -> bool:
        """Whether any generation prompt of the template leaves the reasoning open."""
        prompt = in_mode(self._probe, True).reply(prompt=True)
        return self.reasoning.is_open_after(prompt)

    @cached_property
    def reasoned_reply(self) -> str:
        """A turn with probing words as reasoning and answer; nothing if the template has none."""
        turn = self._turn(self._probe.reasoned)
        last = max(turn.rfind(ANSWER), turn.rfind(THOUGHT))
        return turn[:last] + self._up_to_edge(turn[last:]) if THOUGHT in turn else ""

    def write(self, calls: Sequence[NamedCall]) -> str:
        """The calls as the template writes them, with no reasoning or end of turn."""
        message = self._calls.message(*(arguments for _, arguments in calls))
        text = self._turn(message, tools=True)
        if PROBE_NAME not in text:  # some templates write a call only once it has its result
            text = self._turn(message, self._probe.result, tools=True).partition(RESULT)[0]
        if PROBE_NAME not in text:
            return ""
        text = self._without(text, [*self._skeleton, *self.ends])
        if self.text_openings and self.text_closings:
            text = self._without(text, [self.text_openings[0] + self.text_closings[0]])
        # The end is sought after the last of the data, which the caller keeps free of these tags.
        last = max(text.rfind(PROBE_NAME), text.rfind(PROBE_KEY))
        text = text[:last] + self._up_to_edge(text[last:])
        return text.strip().removesuffix(self._turn_tail).strip()

    def write_call(self, name: str, arguments: dict[str, Any]) -> str:
        """One call under its own name, with a new id if the template writes one."""
        text = self.write([(PROBE_NAME, arguments)])
        return ANY_PROBE_ID.sub(self.new_id(), text).replace(PROBE_NAME, name)

    def new_id(self) -> str:
        """An id for a call, of a form that the template accepts."""
        return f"call_{secrets.token_hex(12)}" if self._takes_long_ids else secrets.token_hex(5)[:9]

    @cached_property
    def _takes_long_ids(self) -> bool:
        message = self._calls.message(PROBE_ARGUMENTS)
        accepted = self._probe.text(message, tools=True)
        message["tool_calls"][0]["id"] = _LONG_ID
        return not accepted or bool(self._probe.text(message, tools=True))

    @property
    def _skeleton(self) -> list[str]:
        return [*self.reasoning, self.header]

    def _turn(self, *messages: dict[str, Any], tools: bool = False) -> str:
        """The output from the end of the first message's header."""
        text = self._probe.reply(*messages, tools=tools)
        if self._header and self._header in text:
            return text.partition(self._header)[2]
        prompted = self._probe.reply(prompt=True, tools=tools)
        return text.removeprefix(self._probe.shared(text, prompted))

    def _prompt_space(self) -> str:
        prompt = after(self._turns.prompt, self._header) if self._turns else ""
        return prompt[: len(prompt) - len(prompt.lstrip())]

    def _up_to_edge(self, text: str) -> str:
        return text[: min([len(text), *(text.find(tag) for tag in self._edges if tag in text)])]

    @staticmethod
    def _without(text: str, tags: Sequence[str]) -> str:
        """`text` without any of `tags` at its start."""
        while tag := next((one for one in tags if one and text.lstrip().startswith(one)), ""):
            text = text.lstrip().removeprefix(tag)
        return text

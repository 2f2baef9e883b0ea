"""What a template does with tool calls and with reasoning."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal

from lexel.chat.messages import REASONING_KEYS, Call
from lexel.chat.probing.probe import (
    ANSWER,
    ARGUMENTS,
    ASKED,
    NAME,
    RESULT,
    THOUGHT,
    VALUE,
    Probe,
    after,
    between,
    calling,
)
from lexel.chat.syntaxes import CALL_SYNTAXES, REASONING_SYNTAXES, ReasoningSyntax
from lexel.chat.syntaxes.call_syntax import CallSyntax

_READS_FIELD = re.compile(r"""(?:\w\.|\[['"]|get\(['"])reasoning(?:_content)?\b""")

# Where a message's reasoning goes: to a field that the template reads, or into the content. It is
# "left out" where the template would cut it off, and "none" where the template knows of none.
Place = Literal["field", "content", "left out", "none"]


@dataclass(frozen=True)
class CallHandling:
    syntaxes: Mapping[str, CallSyntax]  # by style, those that the template writes or teaches
    is_foreign: bool = False  # it writes calls in a syntax that is not in the registry
    opening_tag: str = ""  # of the calls that it writes
    most_calls: int = 0  # that it writes for one message, before their results
    takes_calls: bool = False  # it writes them, or fails on them and must be left to say why
    takes_json_text: bool = False  # arguments given as JSON text are written as they are
    no_content: Mapping[str, Any] = field(default_factory=dict)  # for a call with no text beside it
    drops_old_text: bool = False  # it takes the text beside a call for reasoning, so drops it later

    def is_left_to_write(self, syntax: CallSyntax | None) -> bool:
        """Whether the template, and not Lexel, writes calls when the model is to use `syntax`."""
        return self.takes_calls and not (syntax and syntax.is_code)

    def for_template(self, call: Call) -> dict[str, Any]:
        """`call` in OpenAI's shape, with its arguments in the form that the template takes."""
        as_text = call.written is not None and self.takes_json_text
        function = {"name": call.name, "arguments": call.written if as_text else call.arguments}
        given = {**call.given, "function": {**call.given.get("function", {}), **function}}
        given.setdefault("type", "function")
        return given


def learn_calls(probe: Probe) -> CallHandling:
    syntaxes = {one.style: one for one in reversed(CALL_SYNTAXES) if one.is_taught_by(probe.source)}
    # transformers leaves an absent content out; other values are tried only where that fails.
    contents: list[dict[str, Any]] = [{}, {"content": None}, {"content": ""}]
    always_fails = True
    for following, no_content in product([[probe.result], []], contents):
        whole = probe.text(probe.asked, calling(ARGUMENTS, **no_content), *following, tools=True)
        written, always_fails = after(whole, ASKED), always_fails and not whole
        prints_none = no_content == {"content": None} and re.search("None|null", written)
        if NAME in written and not prints_none:
            break
    else:
        return CallHandling(syntaxes, is_foreign=always_fails, takes_calls=always_fails)

    fits = (syntax.fitted_to(written, (NAME, ARGUMENTS)) for syntax in CALL_SYNTAXES)
    if own := next(filter(None, fits), None):
        syntaxes[own.style] = own
    without_call = probe.tags(probe.text(probe.asked, probe.answer, probe.again))
    own_tags = (tag for tag in probe.tags(written.partition(NAME)[0]) if tag not in without_call)
    json_text = f'{{"x":"{VALUE}"}}'
    from_text = probe.text(probe.asked, calling(json_text, **no_content), tools=True)
    twice = [probe.asked, calling(ARGUMENTS, {"x": THOUGHT}, **no_content), *[probe.result] * 2]
    two = probe.text(*twice, tools=True).partition(RESULT)[0]
    talking = [probe.asked, calling(ARGUMENTS, content=THOUGHT), probe.result]
    return CallHandling(
        syntaxes,
        is_foreign=own is None,
        opening_tag=next((tag for tag in own_tags if "think" not in tag), ""),
        most_calls=sys.maxsize if VALUE in two and THOUGHT in two else 1,
        takes_calls=True,
        takes_json_text=json_text in from_text,
        no_content=no_content,
        drops_old_text=THOUGHT in probe.text(*talking, tools=True)
        and THOUGHT not in (probe.text(*talking, probe.answer, tools=True) or THOUGHT),
    )


class ReasoningHandling:
    """`found` is from `find_syntax`, and `prompt` is the template's generation prompt."""

    def __init__(self, probe: Probe, found: ReasoningSyntax | None, prompt: str) -> None:
        self.syntax = syntax = found or REASONING_SYNTAXES[0]
        shown = probe.text(probe.asked, probe.reasoned)
        inline = {**probe.answer, "content": f"{syntax.opening}{THOUGHT}{syntax.closing}{ANSWER}"}
        # Some templates keep reasoning only beside a call, so the source is searched too.
        if THOUGHT in shown or _READS_FIELD.search(probe.source):
            self.place: Place = "field"
        elif found is None:
            self.place = "none"
        elif syntax.closing in prompt or THOUGHT not in probe.text(probe.asked, inline):
            self.place = "left out"
        else:
            self.place = "content"

        # Whether the template writes the opening tag in a finished turn, and in the prompt.
        lead = between(probe.text(probe.asked, probe.answer), [ASKED], ANSWER)
        self._opened_in_turn = syntax.is_open_after(lead)
        self.opened_in_prompt = syntax.is_open_after(prompt)
        # What starts reasoning in a syntax that is not in the registry, if anything.
        prompted = after(probe.text(probe.asked, prompt=True), ASKED)
        before = [] if found else probe.tags(between(shown, [ASKED], THOUGHT))
        self.foreign_tag = next((tag for tag in before if tag not in prompted), "")

    def for_template(self, reasoning: str, text: str) -> tuple[str, dict[str, str]]:
        """The content and the other fields of a message that has this reasoning and text.

        Reasoning that the text holds already is not written again.
        """
        if self.place == "field":
            return text, dict.fromkeys(REASONING_KEYS, reasoning)
        if self.place == "content" and reasoning and self.syntax.read(text)[0] != reasoning.strip():
            return self.syntax.write(reasoning, text, is_open=self._opened_in_turn), {}
        return text, {}


def find_syntax(probe: Probe) -> ReasoningSyntax | None:
    """The syntax in which the template writes reasoning, or else one that its source names."""
    ending = between(probe.text(probe.asked, probe.reasoned), [THOUGHT], ANSWER)
    written = [one for one in REASONING_SYNTAXES if one.closing in ending]
    named = [one for one in REASONING_SYNTAXES if any(tag in probe.source for tag in one)]
    return next(iter(written + named), None)

"""What a template does with tool calls."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from lexel.chat.messages import Call
from lexel.chat.probing.probe import (
    ARGUMENTS,
    ASKED,
    NAME,
    RESULT,
    THOUGHT,
    VALUE,
    Probe,
    after,
    calling,
)
from lexel.chat.syntaxes import CALL_SYNTAXES
from lexel.chat.syntaxes.call_syntax import CallSyntax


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

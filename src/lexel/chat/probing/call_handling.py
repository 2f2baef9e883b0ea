"""What a template does with the tool calls of a message."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from lexel.chat.messages import Call
from lexel.chat.probing.probe import ANSWER, RESULT, THOUGHT, Probe, after, calling
from lexel.chat.syntaxes import USUAL_SYNTAXES
from lexel.chat.syntaxes.call_syntax import (
    PROBE_ARGUMENTS,
    PROBE_KEY,
    PROBE_NAME,
    PROBE_VALUE,
    CallSyntax,
    WrittenSyntax,
)
from lexel.chat.syntaxes.literals import json_text

_COMPACT = f'{{"{PROBE_KEY}":"{PROBE_VALUE}"}}'  # as no template would write an object itself
_SPELLING = re.compile(r"""[\s'"]""")  # in which two ways to print one object differ
_ASKS_FOR_PYTHON = re.compile(r"arguments\W{0,4}\|\s*string")


@dataclass(frozen=True)
class CallHandling:
    taught: Mapping[str, WrittenSyntax]  # by style, the syntaxes that its instructions show
    takes_calls: bool = False  # it writes them, or fails on them and must be left to say why
    most_calls: int = 0  # that it writes for one message, before their results
    takes_json_text: bool = False  # it writes JSON text as it is, just where an object would stand
    needs_json_text: bool = False  # it fails on an object, or prints it as Python does
    no_content: Mapping[str, Any] = field(default_factory=dict)  # for a call with no text beside it
    drops_old_text: bool = False  # it takes the text beside a call for reasoning, so drops it later

    def is_left_to_write(self, syntax: CallSyntax | None) -> bool:
        """Whether the template, and not Lexel, writes calls when the model is to use `syntax`."""
        return self.takes_calls and not (syntax and syntax.is_code)

    def for_template(self, call: Call) -> dict[str, Any]:
        """`call` in OpenAI's shape, with its arguments in the form that the template takes."""
        as_text = call.written is not None and self.takes_json_text
        arguments = call.written if as_text else self._form_of(call.arguments)
        function = {"name": call.name, "arguments": arguments}
        given = {**call.given, "function": {**call.given.get("function", {}), **function}}
        given.setdefault("type", "function")
        return given

    def message(self, *arguments: dict[str, Any], **fields: object) -> dict[str, Any]:
        """A message to probe with, which has a call for each of `arguments`."""
        return calling(*map(self._form_of, arguments), **{**self.no_content, **fields})

    def _form_of(self, arguments: dict[str, Any]) -> object:
        return json_text(arguments) if self.needs_json_text else arguments


def learn_calls(probe: Probe) -> CallHandling:
    lessons = (syntax.taught_by(probe.source) for syntax in USUAL_SYNTAXES)
    taught = {syntax.style: syntax for syntax in lessons if syntax}
    # transformers leaves an absent content out; other values are tried only where that fails.
    contents: list[dict[str, Any]] = [{}, {"content": None}, {"content": ""}]
    always_fails = True
    for given, following, no_content in product(
        [PROBE_ARGUMENTS, _COMPACT], [[probe.result], []], contents
    ):
        written = probe.reply(calling(given, **no_content), *following, tools=True)
        if given == _COMPACT and _COMPACT not in written:
            continue
        always_fails = always_fails and not written
        prints_none = no_content == {"content": None} and re.search(
            "None|null", written.partition(PROBE_VALUE)[0]
        )
        if PROBE_NAME in written and not prints_none:
            break
    else:
        return CallHandling(taught, takes_calls=always_fails)

    unended, ended = (
        probe.text(calling(given, **one), tools=True) for one in (no_content, contents[2])
    )
    ending = after(probe.text(probe.answer), ANSWER)
    if ending.strip() and ended == unended + ending:
        no_content = contents[2]  # the template ends the turn only after a content
    of_text, of_object = (
        probe.text(calling(one, **no_content), tools=True) for one in (_COMPACT, PROBE_ARGUMENTS)
    )
    takes_text = _COMPACT in of_text
    prints_object = str(PROBE_ARGUMENTS) in written and not _ASKS_FOR_PYTHON.search(probe.source)
    is_garbled = prints_object or PROBE_VALUE not in written
    needs_text = given == _COMPACT or (takes_text and is_garbled)
    # Some templates put text into another frame than an object, which no model was taught.
    is_alike = _SPELLING.sub("", of_text) == _SPELLING.sub("", of_object)
    found = CallHandling(
        taught,
        takes_calls=True,
        takes_json_text=takes_text and (needs_text or is_alike),
        needs_json_text=needs_text,
        no_content=no_content,
    )
    two_calls = found.message(PROBE_ARGUMENTS, {PROBE_KEY: THOUGHT})
    two = probe.text(two_calls, probe.result, probe.result, tools=True).partition(RESULT)[0]
    talking = [found.message(PROBE_ARGUMENTS, content=THOUGHT), probe.result]
    return replace(
        found,
        most_calls=sys.maxsize if PROBE_VALUE in two and THOUGHT in two else 1,
        drops_old_text=THOUGHT in probe.text(*talking, tools=True)
        and THOUGHT not in (probe.text(*talking, probe.answer, tools=True) or THOUGHT),
    )

"""Running a template on made-up messages, to see how it writes calls, reasoning and turns.

The messages hold odd words, which can then be found in the template's output.
"""

import copy
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import product, takewhile
from typing import Any

from lexel.chat.jinja.template import Template, TemplateError
from lexel.chat.messages import REASONING_KEYS, as_parts
from lexel.chat.syntaxes.call_syntax import PROBE_ID, PROBE_NAME, TAG

# Digits, since a template may change the case of letters.
SYSTEM, ASKED, ANSWER, AGAIN = "74010001", "74010002", "74010003", "74010004"
THOUGHT, RESULT = "probethought", "proberesult"

_NO_REASONING = dict.fromkeys(REASONING_KEYS, "")
_PARAMETERS = {"x": {"type": "string", "description": "x"}}
_SCHEMA = {"type": "object", "properties": _PARAMETERS, "required": ["x"]}
_FUNCTION = {"name": "probetool", "description": "x", "parameters": _SCHEMA}
_TOOL = {"type": "function", "function": _FUNCTION}


class Probe:
    """A *tag* is a marker, as the regex `markers` finds them, or text such as `<a>` or `[A]`.

    `tool_variables` are the variables that hold tools. `flags` has, by role, the words such as
    `/no_think` that set the template's mode.
    """

    def __init__(
        self,
        template: Template,
        markers: str,
        variables: Mapping[str, Any],
        tool_variables: Sequence[str],
        flags: Mapping[str, str],
    ) -> None:
        self.source = template.source
        self._template = template
        self.reply_fields: Mapping[str, str] = {}  # that every assistant message must have
        self._variables = variables
        self._now = datetime.now()
        self._tool_variables = tool_variables or ["tools"]
        self.tag_pattern = f"{markers}|{TAG}"
        self.tags = re.compile(self.tag_pattern).findall
        self.units = re.compile(rf"{self.tag_pattern}|\w+|[\s\S]").findall  # tags and words, whole

        self._system = {"role": "system", "content": f"{flags.get('system', '')} {SYSTEM}".lstrip()}
        self._asked = {"role": "user", "content": f"{flags.get('user', '')} {ASKED}".lstrip()}
        self.answer: dict[str, Any] = {"role": "assistant", "content": ANSWER}
        self.reasoned = {**self.answer, **dict.fromkeys(REASONING_KEYS, THOUGHT)}
        self.again = {"role": "user", "content": AGAIN}
        self.result = {"role": "tool", "content": RESULT, "tool_call_id": PROBE_ID}
        self.result["name"] = "probetool"

        # Some templates read content only as a list of parts, and some cannot do without a system
        # message, tools, or a field for reasoning. If parts do not help, content is text again.
        for in_parts in (False, True, False):
            self.in_parts = in_parts
            needs = [{}, _NO_REASONING], ["system" in flags, True], [bool(tool_variables), True]
            for self.reply_fields, system, self._has_tools in product(*needs):
                self._start = [self._system] if system else []
                if self.text(self.answer, self.again):
                    break
            if ASKED in self.text():
                break

    def text(self, *following: dict[str, Any], prompt: bool = False, tools: bool = False) -> str:
        """The output for the user's question and the `following` messages; nothing if refused."""
        return self._output([*self._start, self._asked, *following], prompt, tools)

    def reply(self, *following: dict[str, Any], prompt: bool = False, tools: bool = False) -> str:
        """What `text` has after the question."""
        return after(self.text(*following, prompt=prompt, tools=tools), ASKED)

    def varied(self, source: str | None = None, **variables: object) -> "Probe":
        """The same conversations, with further variables or on another template."""
        other = copy.copy(self)
        template = self._template if source is None else Template(source)
        vars(other).update(_template=template, _variables={**self._variables, **variables})
        return other

    def text_with_system(self) -> str:
        return self._output([self._system, self._asked])

    def writes_role(self, role: str) -> bool:
        return AGAIN in self._output([*self._start, {"role": role, "content": AGAIN}, self._asked])

    def shared(self, a: str, b: str) -> str:
        """The common start of two texts, in whole tags and words."""
        pairs = zip(self.units(a), self.units(b), strict=False)
        return "".join(unit for unit, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    def _output(self, given: list[Any], prompt: bool = False, tools: bool = False) -> str:
        variables = {**self._variables, "add_generation_prompt": prompt}
        given = [{**self.reply_fields, **m} if m["role"] == "assistant" else m for m in given]
        variables["messages"] = as_parts(given) if self.in_parts else given
        if tools or self._has_tools:
            variables |= {name: [_TOOL] for name in self._tool_variables}
        try:
            return self._template.render(variables, now=self._now).text
        except TemplateError:
            return ""


def calling(*arguments: object, **fields: object) -> dict[str, Any]:
    """An assistant message with a call for each of one or two `arguments`."""
    calls = [
        {"id": id, "type": "function", "function": {"name": PROBE_NAME, "arguments": given}}
        for id, given in zip([PROBE_ID, "probeid01"], arguments, strict=False)
    ]
    return {"role": "assistant", "tool_calls": calls, **fields}


def after(text: str, *words: str) -> str:
    """What follows the last of `words`; nothing if there is none."""
    ends = [text.rindex(word) + len(word) for word in words if word in text]
    return text[max(ends) :] if ends else ""


def between(text: str, first: Sequence[str], second: str) -> str:
    """What stands between the last of `first` and `second`."""
    return after(text[: max(text.rfind(second), 0)], *first)

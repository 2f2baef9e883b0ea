"""Running a template on made-up messages, whose words can then be found in its output."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import product, takewhile
from typing import Any

from lexel.chat.jinja.template import Template, TemplateError
from lexel.chat.messages import REASONING_KEYS, as_parts

# Digits, since a template may change the case of letters.
SYSTEM, ASKED, ANSWER, AGAIN = "74010001", "74010002", "74010003", "74010004"
THOUGHT, NAME, VALUE, RESULT = "probethought", "probename", "probevalue", "proberesult"
CALL_ID = "probeid00"  # some templates insist on nine characters
ARGUMENTS = {"x": VALUE}

_PARAMETERS = {"x": {"type": "string", "description": "x"}}
_SCHEMA = {"type": "object", "properties": _PARAMETERS, "required": ["x"]}
_FUNCTION = {"name": "probetool", "description": "x", "parameters": _SCHEMA}
_TOOL = {"type": "function", "function": _FUNCTION}
_LOOKS_LIKE_TAG = r"<[^<>\s]+>|\[/?[A-Z_]+\]"


class Probe:
    """A *tag* is a marker, as the regex `markers` finds them, or text such as `<a>` or `[A]`.

    `tool_variables` are those that hold tools. `flags` has the mode flags for each role's message.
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
        self._template, self._variables, self._now = template, variables, datetime.now()
        self._tool_variables = tool_variables or ["tools"]
        self.tag_pattern = f"{markers}|{_LOOKS_LIKE_TAG}"
        self.tags = re.compile(self.tag_pattern).findall
        self.units = re.compile(rf"{self.tag_pattern}|\w+|[\s\S]").findall  # tags and words, whole

        self.system = {"role": "system", "content": f"{flags.get('system', '')} {SYSTEM}".lstrip()}
        self.asked = {"role": "user", "content": f"{flags.get('user', '')} {ASKED}".lstrip()}
        self.answer = {"role": "assistant", "content": ANSWER}
        self.reasoned = {**self.answer, **dict.fromkeys(REASONING_KEYS, THOUGHT)}
        self.again = {"role": "user", "content": AGAIN}
        self.result = {"role": "tool", "content": RESULT, "tool_call_id": CALL_ID}
        self.result["name"] = "probetool"

        # Some templates read content only as a list of parts, and some cannot do without a system
        # message or without tools. If parts do not help, the content goes back to being text.
        for in_parts in (False, True, False):
            self.in_parts = in_parts
            for system, tools in product(["system" in flags, True], [bool(tool_variables), True]):
                self._start, self._has_tools = [self.system] if system else [], tools
                if self.text(self.asked, self.answer, self.again):
                    break
            if ASKED in self.text(self.asked):
                break

    def text(self, *messages: dict[str, Any], prompt: bool = False, tools: bool = False) -> str:
        """The template's output, or nothing if it refuses."""
        given = [*([] if messages[0] is self.system else self._start), *messages]
        variables = {**self._variables, "add_generation_prompt": prompt}
        variables["messages"] = as_parts(given) if self.in_parts else given
        if tools or self._has_tools:
            variables |= {name: [_TOOL] for name in self._tool_variables}
        try:
            return self._template.render(variables, now=self._now).text
        except TemplateError:
            return ""

    def writes_role(self, role: str) -> bool:
        return AGAIN in self.text({"role": role, "content": AGAIN}, self.asked)

    def shared(self, a: str, b: str) -> str:
        """The common start of two texts, in whole tags and words."""
        pairs = zip(self.units(a), self.units(b), strict=False)
        return "".join(unit for unit, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def calling(*arguments: object, **fields: object) -> dict[str, Any]:
    """An assistant message with one call for each of `arguments`."""
    calls = [
        {"id": CALL_ID, "type": "function", "function": {"name": NAME, "arguments": given}}
        for given in arguments
    ]
    return {"role": "assistant", "tool_calls": calls, **fields}


def after(text: str, *words: str) -> str:
    """What follows the last of `words`; nothing if there is none."""
    ends = [text.rindex(word) + len(word) for word in words if word in text]
    return text[max(ends) :] if ends else ""


def between(text: str, first: Sequence[str], second: str) -> str:
    """What stands between the last of `first` and `second`."""
    return after(text[: max(text.rfind(second), 0)], *first)

"""Running a template on made-up messages, to see how it writes calls, reasoning and turns.

The messages hold odd words, which can then be found in the template's output.
"""

import re
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate, product, takewhile
from typing import Any, Literal

from lexel.chat.jinja.template import Template, TemplateError
from lexel.chat.messages import REASONING_KEYS, Call, as_parts
from lexel.chat.syntaxes import CALL_SYNTAXES, REASONING_SYNTAXES, ReasoningSyntax
from lexel.chat.syntaxes.call_syntax import CallSyntax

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
_READS_FIELD = re.compile(r"""(?:\w\.|\[['"]|get\(['"])reasoning(?:_content)?\b""")
# Tags that the assistant writes itself, though a template may put them at the edge of a turn.
_IN_TURN = re.compile(
    r"think|tool_?call|tool_response>|(answer|code)>|<\|(agent|skill|chain):", re.IGNORECASE
)
_MAX_HEADER = 40  # characters from a turn's opening tag to its text

# Where a message's reasoning goes: to a field that the template reads, or into the content. It is
# "left out" where the template would cut it off, and "none" where the template knows of none.
Place = Literal["field", "content", "left out", "none"]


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
        self._variables = variables
        self._now = datetime.now()
        self._tool_variables = tool_variables or ["tools"]
        self.tag_pattern = f"{markers}|{_LOOKS_LIKE_TAG}"
        self.tags = re.compile(self.tag_pattern).findall
        self.units = re.compile(rf"{self.tag_pattern}|\w+|[\s\S]").findall  # tags and words, whole

        self._system = {"role": "system", "content": f"{flags.get('system', '')} {SYSTEM}".lstrip()}
        self._asked = {"role": "user", "content": f"{flags.get('user', '')} {ASKED}".lstrip()}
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
                self._start = [self._system] if system else []
                self._has_tools = tools
                if self.text(self.answer, self.again):
                    break
            if ASKED in self.text():
                break

    def text(self, *following: dict[str, Any], prompt: bool = False, tools: bool = False) -> str:
        """The output for the user's question and the `following` messages; nothing if refused."""
        return self._output([*self._start, self._asked, *following], prompt, tools)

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
        variables["messages"] = as_parts(given) if self.in_parts else given
        if tools or self._has_tools:
            variables |= {name: [_TOOL] for name in self._tool_variables}
        try:
            return self._template.render(variables, now=self._now).text
        except TemplateError:
            return ""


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
        whole = probe.text(calling(ARGUMENTS, **no_content), *following, tools=True)
        written = after(whole, ASKED)
        always_fails = always_fails and not whole
        prints_none = no_content == {"content": None} and re.search("None|null", written)
        if NAME in written and not prints_none:
            break
    else:
        return CallHandling(syntaxes, is_foreign=always_fails, takes_calls=always_fails)

    fits = (syntax.fitted_to(written, (NAME, ARGUMENTS)) for syntax in CALL_SYNTAXES)
    if own := next(filter(None, fits), None):
        syntaxes[own.style] = own
    without_call = probe.tags(probe.text(probe.answer, probe.again))
    own_tags = (tag for tag in probe.tags(written.partition(NAME)[0]) if tag not in without_call)
    json_text = f'{{"x":"{VALUE}"}}'
    from_text = probe.text(calling(json_text, **no_content), tools=True)
    two_calls = calling(ARGUMENTS, {"x": THOUGHT}, **no_content)
    with_results = probe.text(two_calls, probe.result, probe.result, tools=True)
    two = with_results.partition(RESULT)[0]
    talking = [calling(ARGUMENTS, content=THOUGHT), probe.result]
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
        shown = probe.text(probe.reasoned)
        inline = {**probe.answer, "content": f"{syntax.opening}{THOUGHT}{syntax.closing}{ANSWER}"}
        # Some templates keep reasoning only beside a call, so the source is searched too.
        if THOUGHT in shown or _READS_FIELD.search(probe.source):
            self.place: Place = "field"
        elif found is None:
            self.place = "none"
        elif syntax.closing in prompt or THOUGHT not in probe.text(inline):
            self.place = "left out"
        else:
            self.place = "content"

        # Whether the template writes the opening tag in a finished turn, and in the prompt.
        lead = between(probe.text(probe.answer), [ASKED], ANSWER)
        self._opened_in_turn = syntax.is_open_after(lead)
        self.opened_in_prompt = syntax.is_open_after(prompt)
        # What starts reasoning in a syntax that is not in the registry, if anything.
        prompted = after(probe.text(prompt=True), ASKED)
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
    ending = between(probe.text(probe.reasoned), [THOUGHT], ANSWER)
    written = [one for one in REASONING_SYNTAXES if one.closing in ending]
    named = [one for one in REASONING_SYNTAXES if any(tag in probe.source for tag in one)]
    return next(iter(written + named), None)


@dataclass(frozen=True)
class TurnFormat:
    """The text that a template writes around the assistant's turns."""

    prompt: str  # the generation prompt
    headers: tuple[str, ...]  # what can open a turn, longest first; each starts with the last
    model_writes_header: bool
    leads: tuple[str, ...]  # what comes just before a turn that has no header
    closers: tuple[str, ...]  # what ends a turn, as its last token
    openers: tuple[str, ...]  # what starts the next turn
    boundaries: frozenset[str]  # every tag that opens or ends a turn

    def last_turn(self, prompt: str) -> str:
        edges = [*self.headers[-1:], *self.leads, *self.closers]
        return prompt[max([0, *map(prompt.rfind, edges)]) :]


def learn_turns(
    probe: Probe, calls: CallHandling, think: str, stops: Collection[str]
) -> TurnFormat | None:
    """None if the template refuses a plain exchange.

    `think` is the tag that opens reasoning, and the model ends a reply on one of `stops`.
    """
    history = probe.text(probe.answer, probe.again)
    if not all(word in history for word in (ASKED, ANSWER, AGAIN)):
        return None
    lead = between(history, [ASKED], ANSWER)
    gap = between(history, [ANSWER], AGAIN)
    prompted = after(probe.text(prompt=True), ASKED)
    prompt = prompted.removeprefix(probe.shared(prompted, after(probe.text(), ASKED)))
    if not prompt and probe.tags(always := after(prompted, *stops)):
        prompt = always if history.endswith(always) else ""  # it is written, asked for or not

    # The header is as much of the generation prompt as a finished turn has too.
    starts = list(accumulate(probe.units(prompt)))
    common = [start for start in starts if start in lead and think not in start]
    header = max(common, key=len, default="").rstrip()
    headers = [start for start in reversed(starts) if header and len(start) >= len(header)]
    lead = lead.partition(think)[0]
    model_writes_header = False
    if not prompt and (unprompted := lead.removeprefix(probe.shared(lead, prompted))).strip():
        repeated = _repeated_header(probe, unprompted)
        headers = [repeated or unprompted.rstrip(" ")]
        model_writes_header = bool(repeated)

    closers, openers = _turn_ends(probe, history, lead, header, stops)
    openers += probe.tags(header)[:1] or [header.strip()]
    leads = [] if header else [lead]
    if calls.takes_calls:
        call = calling(ARGUMENTS, **calls.no_content)
        called = probe.text(call, tools=True)
        answered = probe.text(call, probe.result, probe.answer, tools=True)
        closers, openers = _call_ends(probe, called, answered, closers, openers)
        leads.append(between(answered, [RESULT, CALL_ID], ANSWER).partition(think)[0])

    edges = {*openers, *_system_tags(probe, history)}
    edges.update(*map(probe.tags, [lead, header, gap]))
    boundaries = {tag for tag in edges if tag and not _IN_TURN.search(tag)}.union(closers)
    return TurnFormat(
        prompt,
        tuple(headers),
        model_writes_header,
        leads=tuple(text.rstrip(" ") for text in leads if text.strip()),
        closers=tuple(dict.fromkeys(closers)),
        openers=tuple(dict.fromkeys(filter(None, openers))),
        boundaries=frozenset(boundaries),
    )


def _repeated_header(probe: Probe, header: str) -> str:
    """The first tag of `header`, if it comes again inside one reply, where the model writes it."""
    reasoned = probe.text(probe.reasoned)
    called = probe.text(calling(ARGUMENTS, content=ANSWER), tools=True)
    inside = between(reasoned, [THOUGHT], ANSWER) + between(called, [ANSWER], VALUE)
    return next((tag for tag in probe.tags(header)[:1] if tag in inside), "")


def _turn_ends(
    probe: Probe, history: str, lead: str, header: str, stops: Collection[str]
) -> tuple[list[str], list[str]]:
    """What closes a plain turn, last or not, and what opens the user's turn after it."""
    lead = lead[lead.rfind(header) + len(header) :]

    def tags(text: str) -> list[str]:
        # A template that wraps the answer in tags of its own ends the turn after them.
        found: list[str] = probe.tags(text)
        return [tag for tag in found if not _closes_tag_in(tag, lead)] or found

    ending = after(probe.text(probe.answer), ANSWER)  # when the answer comes last
    gap = between(history, [ANSWER], AGAIN)  # when the user speaks again
    closing = probe.shared(ending, gap)
    in_gap = tags(gap)
    following = gap.removeprefix(closing)
    if stop := next((tag for tag in tags(closing) if tag in stops), None):
        return [stop], [tag for tag in tags(gap.partition(stop)[2]) if tag != stop][:1]
    if len(tags(ending)) > 1 and closing == ending and following.strip():
        return tags(ending)[-1:], tags(following)[:1]  # all of the ending belongs to the turn
    if closers := tags(ending)[:1]:
        closers += in_gap[:1] if len(in_gap) > 1 else []
        return closers, [tag for tag in in_gap if tag not in closers][:1]
    opens_user = history.partition(ASKED)[0].rstrip().endswith(gap.strip())
    if len(in_gap) > 1 and in_gap[0] not in header and not opens_user:
        return in_gap[:1], in_gap[1:2]  # only the last turn is left open
    return [closing.strip()] if closing.strip() else [], tags(following)[:1] or [following.strip()]


def _call_ends(
    probe: Probe, called: str, answered: str, closers: list[str], openers: list[str]
) -> tuple[list[str], list[str]]:
    """`closers` and `openers`, made to fit a turn that is a call.

    `called` is the output up to the call, and `answered` goes on to its result and an answer.
    """
    ending = after(called, NAME, VALUE, CALL_ID)
    to_result = between(answered, [VALUE], RESULT)
    if closers and not any(closer in ending or closer in to_result for closer in closers):
        closers = closers + probe.tags(ending)[-1:]
    before_value = between(called, [ASKED], VALUE)
    inner = probe.tags(before_value.partition(NAME)[2])  # these stand inside a call
    following = probe.tags(to_result.removeprefix(probe.shared(to_result, after(called, VALUE))))
    to_open = [t for t in following if t not in inner and not _closes_tag_in(t, before_value)]
    return closers, [tag for tag in openers if tag not in inner] + to_open[:1]


def _closes_tag_in(tag: str, text: str) -> bool:
    return "/" in tag and tag.replace("/", "") in text


def _system_tags(probe: Probe, history: str) -> list[str]:
    """The tags that start the output, and those on each side of a system message.

    Instructions about tools can name any tag, so only those next to a role or a message count.
    """
    run_of_tags = re.compile(rf"(?:\s*(?:\w+\s*)?(?:{probe.tag_pattern}))*")
    text = probe.text_with_system()
    runs = [run_of_tags.findall(part)[0] for part in (text or history, after(text, SYSTEM))]
    header = text.partition(SYSTEM)[0].rstrip()[-_MAX_HEADER:]
    return [*probe.tags(" ".join(runs)), *probe.tags(header)[-1:]]

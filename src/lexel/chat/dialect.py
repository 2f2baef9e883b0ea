"""What a template does with messages, learned by running it on a few short conversations."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from typing import Any, Literal

from lexel.chat.jinja.template import TemplateError
from lexel.chat.messages import REASONING_KEYS
from lexel.chat.syntaxes import CALL_SYNTAXES, REASONING_SYNTAXES
from lexel.chat.syntaxes.call_syntax import CallSyntax
from lexel.chat.syntaxes.reasoning import ReasoningSyntax
from lexel.chat.tracing import shared_start

# Runs the template: (messages, whether to give it tools, whether to add the generation prompt).
Run = Callable[[list[dict[str, Any]], bool, bool], str]

_TAG = r"<[^<>\s]+>|\[/?[A-Z_]+\]"
_IN_TURN = re.compile(
    r"think|tool_?call|tool_response>|(answer|code)>|<\|(agent|skill|chain):", re.IGNORECASE
)
_READS_REASONING = re.compile(r"""(?:\w\.|\[['"]|get\(['"])reasoning(?:_content)?\b""")
_HEADER = 40  # characters, at most, from a turn's opening tag to its text

# Digits, since a template may change the case of letters.
_SYSTEM, _ASKED, _ANSWER, _AGAIN = "74010001", "74010002", "74010003", "74010004"
_THOUGHT, _NAME, _VALUE, _RESULT = "probethought", "probename", "probevalue", "proberesult"
_ID = "probeid00"  # some templates insist on nine characters
_PARAMETERS = {"x": {"type": "string", "description": "x"}}
_SCHEMA = {"type": "object", "properties": _PARAMETERS, "required": ["x"]}
PROBE_TOOL = {
    "type": "function",
    "function": {"name": "probetool", "description": "x", "parameters": _SCHEMA},
}


@dataclass(frozen=True)
class Framing:
    """The text that a template writes around the assistant's turns."""

    prompt: str  # the generation prompt
    headers: tuple[str, ...]  # the starts of `prompt` that can open a turn, longest first
    leads: tuple[str, ...]  # what comes just before a turn that has no header
    closers: tuple[str, ...]  # what ends a turn, as its last token
    openers: tuple[str, ...]  # what starts the next
    boundaries: frozenset[str]  # every tag that opens or ends a turn


@dataclass(frozen=True)
class Calling:
    """How a template writes tool calls."""

    syntaxes: dict[str, CallSyntax]
    written: bool = False
    fails: bool = False  # on every call; it is given them all the same, to say why
    is_foreign: bool = False
    opener: str = ""
    takes_text: bool = False  # arguments given as JSON text are written as they are
    no_content: tuple[str | None, ...] = ()  # the content to give where there is none, if any
    drops_old_content: bool = False  # it takes the text beside a call for reasoning


@dataclass(frozen=True)
class Thinking:
    """What becomes of reasoning."""

    tags: ReasoningSyntax
    place: Literal["field", "content", "left out", "none"]
    opened_in_turn: bool  # the template writes the opening tag of a finished turn
    opened_in_prompt: bool
    foreign_tag: str  # what starts reasoning in a syntax other than `tags`, if anything


@dataclass(frozen=True)
class Dialect:
    framing: Framing | None  # None if the template refuses every conversation that was tried
    calling: Calling
    thinking: Thinking


def learn(
    run: Run,
    source: str,
    marker: str,
    stops: Collection[str],
    *,
    tools: bool,
    system_flags: str,
    user_flags: str,
) -> Dialect:
    """`marker` is a regex for the vocabulary's markers, and the model ends a reply on `stops`.

    The flags select the template's mode.
    """
    tags = next((pair for pair in REASONING_SYNTAXES if any(tag in source for tag in pair)), None)
    probe = _Probe(run, marker, tools, system_flags, user_flags)
    calling = _calling(probe, source)
    framing = _framing(probe, calling, (tags or REASONING_SYNTAXES[0])[0], stops)
    thinking = _thinking(probe, source, tags, framing.prompt if framing else "")
    return Dialect(framing, calling, thinking)


def shows_text(run: Run) -> bool:
    """Whether the template writes a user's text at all."""
    probe = _Probe(run, "(?!)", False, "", "")
    return _ASKED in probe.text(probe.asked)


class _Probe:
    def __init__(self, run: Run, marker: str, tools: bool, system: str, user: str) -> None:
        self._run = run
        self._unit = re.compile(rf"{marker}|{_TAG}|\w+|[\s\S]")
        self.tag = re.compile(f"{marker}|{_TAG}")
        self.asked = {"role": "user", "content": f"{user} {_ASKED}".lstrip()}
        self.again = {"role": "user", "content": _AGAIN}
        self.answer = {"role": "assistant", "content": _ANSWER}
        self.system = {"role": "system", "content": f"{system} {_SYSTEM}".lstrip()}
        self.result = {"role": "tool", "content": _RESULT, "tool_call_id": _ID, "name": "probetool"}
        # Some templates cannot do without a system message, or without tools.
        for with_system, with_tools in product([bool(system), True], [tools, True]):
            self._start, self._tools = [self.system] if with_system else [], with_tools
            if self.text(self.asked, self.answer, self.again):
                break

    def text(self, *messages: dict[str, Any], prompt: bool = False, tools: bool = False) -> str:
        """The template's output, or nothing if it refuses."""
        start = [] if messages[0] is self.system else self._start
        try:
            return self._run([*start, *messages], tools or self._tools, prompt)
        except TemplateError:
            return ""

    def units(self, text: str) -> list[str]:
        return self._unit.findall(text)

    def shared(self, a: str, b: str) -> str:
        """The common start of two texts, in whole tags and words."""
        units = self.units(a)
        return "".join(units[: shared_start(units, self.units(b))])

    def call(self, *content: str | None, arguments: object = None) -> dict[str, Any]:
        function = {"name": _NAME, "arguments": arguments or {"x": _VALUE}}
        calls = [{"id": _ID, "type": "function", "function": function}]
        message = {"role": "assistant", "tool_calls": calls}
        return {**message, "content": content[0]} if content else message


def _after(text: str, *words: str) -> str:
    """What follows the last of `words`; nothing if there is none."""
    ends = [text.rindex(word) + len(word) for word in words if word in text]
    return text[max(ends) :] if ends else ""


def _between(text: str, first: Sequence[str], second: str) -> str:
    return _after(text[: max(text.rfind(second), 0)], *first)


def _calling(probe: _Probe, source: str) -> Calling:
    syntaxes = {one.style: one for one in reversed(CALL_SYNTAXES) if one.is_taught_by(source)}
    # transformers leaves an absent content out; other values are tried only where that fails.
    choices: tuple[tuple[str | None, ...], ...] = ((), (None,), ("",))
    ran = False
    for following, no_content in product([[probe.result], []], choices):
        whole = probe.text(probe.asked, probe.call(*no_content), *following, tools=True)
        text, ran = _after(whole, _ASKED), ran or bool(whole)
        if _NAME in text and not (no_content == (None,) and re.search("None|null", text)):
            break
    else:
        return Calling(syntaxes, written=not ran, fails=not ran, is_foreign=not ran)

    fits = (one.fitted_to(text, (_NAME, {"x": _VALUE})) for one in CALL_SYNTAXES)
    if own := next(filter(None, fits), None):
        syntaxes[own.style] = own
    plain = probe.tag.findall(probe.text(probe.asked, probe.answer, probe.again))
    before_name = probe.tag.findall(text.partition(_NAME)[0])
    compact = f'{{"x":"{_VALUE}"}}'
    with_text = probe.text(probe.asked, probe.call(*no_content, arguments=compact), tools=True)
    talking = [probe.asked, probe.call(_THOUGHT), probe.result]
    return Calling(
        syntaxes,
        written=True,
        is_foreign=own is None,
        opener=next((tag for tag in before_name if tag not in plain and "think" not in tag), ""),
        takes_text=compact in with_text,
        no_content=no_content,
        drops_old_content=_THOUGHT in probe.text(*talking, tools=True)
        and _THOUGHT not in (probe.text(*talking, probe.answer, tools=True) or _THOUGHT),
    )


def _framing(probe: _Probe, calling: Calling, think: str, stops: Collection[str]) -> Framing | None:
    history = probe.text(probe.asked, probe.answer, probe.again)
    if not all(word in history for word in (_ASKED, _ANSWER, _AGAIN)):
        return None
    lead, gap = _between(history, [_ASKED], _ANSWER), _between(history, [_ANSWER], _AGAIN)
    prompted = _after(probe.text(probe.asked, prompt=True), _ASKED)
    prompt = prompted.removeprefix(probe.shared(prompted, _after(probe.text(probe.asked), _ASKED)))
    if not prompt and probe.tag.search(always := _after(prompted, *stops)):
        prompt = always if history.endswith(always) else ""  # it is written, asked for or not
    starts = list(accumulate(probe.units(prompt)))
    common = [start for start in starts if start in lead and think not in start]
    header = max(common, key=len, default="").rstrip()
    lead = lead.partition(think)[0]

    closers, openers = _turn_ends(probe, history, lead, header, stops)
    openers += probe.tag.findall(header)[:1] or [header.strip()]
    leads = [] if header else [lead]
    if calling.written:
        exchange = [probe.asked, probe.call(*calling.no_content), probe.result]
        answered = probe.text(*exchange, probe.answer, tools=True)
        closers, openers = _call_ends(probe, exchange, answered, closers, openers)
        leads.append(_between(answered, [_RESULT, _ID], _ANSWER).partition(think)[0])

    # Instructions about tools can name any tag, so only those next to a role or a message count.
    run_of_tags = re.compile(rf"(?:\s*(?:\w+\s*)?(?:{probe.tag.pattern}))*")
    with_system = probe.text(probe.system, probe.asked)
    edges = [with_system or history, _after(with_system, _SYSTEM)]
    around = [lead, header, gap, *(run_of_tags.findall(text)[0] for text in edges)]
    around += probe.tag.findall(with_system.partition(_SYSTEM)[0].rstrip()[-_HEADER:])[-1:]
    boundaries = {tag for text in around for tag in probe.tag.findall(text)} | {*openers}
    return Framing(
        prompt,
        headers=tuple(start for start in reversed(starts) if header and len(start) >= len(header)),
        leads=tuple(text.rstrip(" ") for text in leads if text.strip()),
        closers=tuple(dict.fromkeys(closers)),
        openers=tuple(dict.fromkeys(filter(None, openers))),
        boundaries=frozenset(
            {tag for tag in boundaries if tag and not _IN_TURN.search(tag)} | {*closers}
        ),
    )


def _turn_ends(
    probe: _Probe, history: str, lead: str, header: str, stops: Collection[str]
) -> tuple[list[str], list[str]]:
    """What closes a plain turn, last or not, and what opens the user's turn after it."""
    lead = lead[lead.rfind(header) + len(header) :]
    gap = _between(history, [_ANSWER], _AGAIN)

    def tags(text: str) -> list[str]:
        # A template that wraps the answer in tags of its own ends the turn after them.
        found: list[str] = probe.tag.findall(text)
        wrapping = [tag for tag in found if "/" in tag and tag.replace("/", "") in lead]
        return [tag for tag in found if tag not in wrapping] or found

    ending = _after(probe.text(probe.asked, probe.answer), _ANSWER)
    closing, in_gap = probe.shared(ending, gap), tags(gap)
    if stop := next((tag for tag in tags(closing) if tag in stops), None):
        return [stop], [tag for tag in tags(gap.partition(stop)[2]) if tag != stop][:1]
    if not (closers := tags(ending)[:1]):
        opens_user = history.partition(_ASKED)[0].rstrip().endswith(gap.strip())
        if len(in_gap) > 1 and in_gap[0] not in header and not opens_user:
            return in_gap[:1], in_gap[1:2]  # only the last turn is left open
        following = gap.removeprefix(closing)
        openers = tags(following)[:1] or [following.strip()]
        return [closing.strip()] if closing.strip() else [], openers
    if len(in_gap) > 1:
        closers.append(in_gap[0])
    return closers, [tag for tag in in_gap if tag not in closers][:1]


def _call_ends(
    probe: _Probe,
    exchange: list[dict[str, Any]],
    answered: str,
    closers: list[str],
    openers: list[str],
) -> tuple[list[str], list[str]]:
    """`closers` and `openers`, made to fit a turn that is a call."""
    called = probe.text(*exchange[:2], tools=True)
    ending, to_result = _after(called, _NAME, _VALUE, _ID), _between(answered, [_VALUE], _RESULT)
    if closers and not any(closer in ending or closer in to_result for closer in closers):
        closers = closers + probe.tag.findall(ending)[-1:]
    before_value = _between(called, [_ASKED], _VALUE)
    inner = probe.tag.findall(before_value.partition(_NAME)[2])
    following = to_result.removeprefix(probe.shared(to_result, _after(called, _VALUE)))
    to_open = [
        tag
        for tag in probe.tag.findall(following)
        if tag not in inner and not ("/" in tag and tag.replace("/", "") in before_value)
    ]
    return closers, [tag for tag in openers if tag not in inner] + to_open[:1]


def _thinking(probe: _Probe, source: str, tags: ReasoningSyntax | None, prompt: str) -> Thinking:
    opening, closing = tags or REASONING_SYNTAXES[0]

    def is_open(text: str) -> bool:
        return text.rfind(opening) > text.rfind(closing)

    fields = dict.fromkeys(REASONING_KEYS, _THOUGHT)
    shown = probe.text(probe.asked, {**probe.answer, **fields})
    in_content = {**probe.answer, "content": f"{opening}{_THOUGHT}{closing}{_ANSWER}"}
    place: Literal["field", "content", "left out", "none"]
    if _THOUGHT in shown or _READS_REASONING.search(source):  # some keep it only beside a call
        place = "field"
    elif tags is None:
        place = "none"
    elif closing in prompt or _THOUGHT not in probe.text(probe.asked, in_content):
        place = "left out"
    else:
        place = "content"
    lead = _between(probe.text(probe.asked, probe.answer), [_ASKED], _ANSWER)
    prompted = _after(probe.text(probe.asked, prompt=True), _ASKED)
    before = [] if tags else probe.tag.findall(_between(shown, [_ASKED], _THOUGHT))
    foreign = next((tag for tag in before if tag not in prompted), "")
    return Thinking(
        ReasoningSyntax(opening, closing), place, is_open(lead), is_open(prompt), foreign
    )

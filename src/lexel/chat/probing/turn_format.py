"""How a template opens and closes the assistant's turns."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import accumulate

from lexel.chat.probing.call_handling import CallHandling
from lexel.chat.probing.probe import (
    AGAIN,
    ANSWER,
    ASKED,
    RESULT,
    SYSTEM,
    THOUGHT,
    Probe,
    after,
    between,
)
from lexel.chat.syntaxes.call_syntax import PROBE_ARGUMENTS, PROBE_ID, PROBE_NAME, PROBE_VALUE
from lexel.chat.syntaxes.reasoning import ReasoningSyntax
from lexel.errors import UnsupportedError

# Tags that the assistant writes itself, though a template may put them at the edge of a turn.
_IN_TURN = re.compile(
    r"think|tool_?call|tool_response>|(answer|code)>|<\|(agent|skill|chain):", re.IGNORECASE
)
_MAX_HEADER = 40  # characters from a turn's opening tag to its text
_MAX_PROMPT = 10_000  # characters of the generation prompt, each of whose starts is kept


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
    probe: Probe, calls: CallHandling, reasoning: ReasoningSyntax, stops: Collection[str]
) -> TurnFormat | None:
    """None if the template refuses a plain exchange.

    The model ends a reply on one of `stops`.
    """
    think = reasoning.opening or THOUGHT  # which none of these texts holds
    history = probe.text(probe.answer, probe.again)
    if not all(word in history for word in (ASKED, ANSWER, AGAIN)):
        return None
    lead = between(history, [ASKED], ANSWER)
    gap = between(history, [ANSWER], AGAIN)
    prompted = after(probe.text(prompt=True), ASKED)
    prompt = prompted.removeprefix(probe.shared(prompted, after(probe.text(), ASKED)))
    ends = [tag for tag in probe.tags(prompted)[:1] if tag in gap]
    if not prompt and probe.tags(always := after(prompted, *stops) or after(prompted, *ends)):
        prompt = always if history.endswith(always) else ""  # it is written, asked for or not

    if len(prompt) > _MAX_PROMPT:
        raise UnsupportedError(
            f"the chat template's generation prompt is over the limit of {_MAX_PROMPT:,} characters"
        )

    # The header is as much of the generation prompt as a finished turn has too.
    starts = list(accumulate(probe.units(prompt)))
    before_reasoning = prompt.partition(think)[0].partition(reasoning.closing)[0]
    common = [start for start in starts if start in lead and start in before_reasoning]
    header = max(common, key=len, default="").rstrip()
    headers = [start for start in reversed(starts) if header and len(start) >= len(header)]
    lead = lead.partition(think)[0]
    model_writes_header = False
    if not prompt and (unprompted := lead.removeprefix(probe.shared(lead, prompted))).strip():
        repeated = _repeated_header(probe, calls, unprompted)
        headers = [repeated or unprompted.rstrip(" ")]
        model_writes_header = bool(repeated)

    closers, openers = _turn_ends(probe, history, lead, header, stops)
    openers += probe.tags(header)[:1] or [header.strip()]
    leads = [] if header else [lead]
    if calls.takes_calls:
        ending = after(probe.text(probe.answer), ANSWER)
        call = calls.message(PROBE_ARGUMENTS)
        called = probe.text(call, tools=True)
        answered = probe.text(call, probe.result, probe.answer, tools=True)
        closers, openers = _call_ends(probe, called, answered, closers, openers)
        openers = (
            [tag for tag in openers if tag not in ending.partition(closers[0])[0]]
            if closers
            else openers
        )
        leads.append(between(answered, [RESULT, PROBE_ID], ANSWER).partition(think)[0])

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


def _repeated_header(probe: Probe, calls: CallHandling, header: str) -> str:
    """The first tag of `header`, if it comes again inside one reply, where the model writes it."""
    reasoned = probe.text(probe.reasoned)
    called = probe.text(calls.message(PROBE_ARGUMENTS, content=ANSWER), tools=True)
    inside = between(reasoned, [THOUGHT], ANSWER) + between(called, [ANSWER], PROBE_VALUE)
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
    ending = after(called, PROBE_NAME, PROBE_VALUE, PROBE_ID)
    to_result = between(answered, [PROBE_VALUE], RESULT)
    if closers and not any(closer in ending or closer in to_result for closer in closers):
        closers = closers + probe.tags(ending)[-1:]
    before_value = between(called, [ASKED], PROBE_VALUE)
    inner = probe.tags(before_value.partition(PROBE_NAME)[2])  # these stand inside a call
    following = probe.tags(
        to_result.removeprefix(probe.shared(to_result, after(called, PROBE_VALUE)))
    )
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
    runs = [run[0] for run in map(run_of_tags.match, (text or history, after(text, SYSTEM))) if run]
    header = text.partition(SYSTEM)[0].rstrip()[-_MAX_HEADER:]
    return [*probe.tags(" ".join(runs)), *probe.tags(header)[-1:]]

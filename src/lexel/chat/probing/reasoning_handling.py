"""The tags in which a template writes reasoning, and where it takes it from."""

import re
from collections.abc import Iterator
from typing import Literal

from lexel.chat.messages import REASONING_KEYS
from lexel.chat.probing.call_handling import CallHandling
from lexel.chat.probing.probe import ANSWER, ASKED, THOUGHT, Probe, after, between
from lexel.chat.syntaxes.call_syntax import PROBE_ARGUMENTS, PROBE_NAME
from lexel.chat.syntaxes.reasoning import USUAL_REASONING, ReasoningSyntax

_READS_FIELD = re.compile(r"""(?:\w\.|\[['"]|get\(['"])reasoning(?:_content)?\b""")
_SWITCHES = ("enable_thinking", "thinking", "reasoning")  # variables that set a template's mode

# Where a message's reasoning goes: to a field that the template reads, or into the content. It is
# "left out" where the template would cut it off, and "none" where the template knows of none.
Place = Literal["field", "content", "left out", "none"]


class ReasoningHandling:
    """`found` is from `find_syntax`, and `prompt` is the template's generation prompt."""

    def __init__(self, probe: Probe, found: ReasoningSyntax | None, prompt: str) -> None:
        self.is_known = found is not None
        self.syntax = syntax = found or USUAL_REASONING[0]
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

        # Whether the template writes the opening tag in a finished turn.
        lead = between(probe.text(probe.answer), [ASKED], ANSWER)
        self._opened_in_turn = syntax.is_open_after(lead)

    def for_template(self, reasoning: str, text: str) -> tuple[str, dict[str, str]]:
        """The content and the other fields of a message that has this reasoning and text.

        Reasoning that the text holds already is not written again.
        """
        if self.place == "field":
            return text, dict.fromkeys(REASONING_KEYS, reasoning)
        if self.place == "content" and reasoning and self.syntax.read(text)[0] != reasoning.strip():
            return self.syntax.write(reasoning, text, is_open=self._opened_in_turn), {}
        return text, {}


def in_mode(probe: Probe, thinking: bool) -> Probe:
    return probe.varied(None, **dict.fromkeys(_SWITCHES, thinking))


def find_syntax(probe: Probe, calls: CallHandling) -> ReasoningSyntax | None:
    """The syntax in which the template writes reasoning, or else one that it knows of."""
    named = (one for one in USUAL_REASONING if any(tag in probe.source for tag in one))
    return next(_written(probe, calls), None) or next(named, None) or next(_known(probe), None)


def _written(probe: Probe, calls: CallHandling) -> Iterator[ReasoningSyntax]:
    parts = [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": ANSWER}]
    blocks = {
        "blocks": [{"type": "thoughts", "text": THOUGHT}, {"type": "response", "text": ANSWER}]
    }
    structured = [{**probe.answer, "content": content} for content in (parts, blocks)]
    call = calls.message(PROBE_ARGUMENTS, **dict.fromkeys(REASONING_KEYS, THOUGHT))
    for mode in (probe, in_mode(probe, True)):
        for message in (probe.reasoned, call, *structured):
            tools = message is call
            lead, _, rest = mode.reply(message, tools=tools).partition(THOUGHT)
            gap = re.split(f"{ANSWER}|{PROBE_NAME}", rest)[0].strip()
            if gap and gap != rest.strip() and not lead.endswith(("'", '"')):  # not just printed
                plain = mode.reply(probe.answer, probe.again, tools=tools).partition(ANSWER)[0]
                yield _around(probe, lead, gap, plain, mode.reply(prompt=True, tools=tools))


def _around(probe: Probe, lead: str, gap: str, plain: str, prompt: str) -> ReasoningSyntax:
    """The tags at the end of the reasoning's `lead`, and at the start of the `gap` after it.

    `plain` is the lead of a turn without reasoning, and `prompt` ends with the generation prompt.
    """
    before, behind = probe.units(lead.rstrip()), probe.units(gap)
    if len(before) > 2 and before[-2:] == behind[1:3] and before[-2].isalnum():
        # A word between two markers, as in `<|open|>think<|sep|>`.
        return ReasoningSyntax("".join(before[-3:]), "".join(behind[:3]))
    closing = behind[0] if probe.tags(behind[0]) else gap.splitlines()[0].strip()
    header = probe.shared(lead, plain)
    if (prompted := probe.shared(header, prompt)) != prompt or probe.tags(header)[-1:] != [closing]:
        header = prompted
    opening = lead.removeprefix(header).strip()
    if closing in plain.removeprefix(header) and not opening:  # every turn has an empty block
        opening = before[-1] if probe.tags(before[-1]) else lead.split()[-1]
    elif not opening and before and before[-1] == closing.replace("/", ""):
        opening = before[-1]
    return ReasoningSyntax(opening or prompt.removeprefix(header).strip(), closing)


def _known(probe: Probe) -> Iterator[ReasoningSyntax]:
    """Pairs of tags in the source that the generation prompt ends with, or that old turns lose."""
    modes = [probe, in_mode(probe, True), in_mode(probe, False)]
    prompts = [mode.reply(prompt=True).rstrip() for mode in modes]
    for closing in dict.fromkeys(tag for tag in probe.tags(probe.source) if "/" in tag):
        syntax = ReasoningSyntax(closing.replace("/", ""), closing)
        inline = {**probe.answer, "content": f"{syntax.opening}{THOUGHT}{closing}{ANSWER}"}
        old = probe.reply(inline, probe.again)
        is_switched = len({after(prompt, syntax.opening) or prompt for prompt in prompts}) > 1
        is_prompted = is_switched and any(syntax.opening in prompt for prompt in prompts)
        if is_prompted or (ANSWER in old and THOUGHT not in old):
            yield syntax

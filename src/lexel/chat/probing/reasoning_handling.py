"""What a template does with reasoning."""

import re
from dataclasses import dataclass
from typing import Literal

from lexel.chat.messages import REASONING_KEYS
from lexel.chat.probing.probe import ANSWER, ASKED, THOUGHT, Probe, after, between
from lexel.chat.syntaxes import REASONING_SYNTAXES
from lexel.chat.syntaxes.reasoning import ReasoningSyntax

_READS_FIELD = re.compile(r"""(?:\w\.|\[['"]|get\(['"])reasoning(?:_content)?\b""")

# Where a message's reasoning goes: to a field that the template reads, or into the content. It is
# "left out" where the template would cut it off, and "none" where the template knows of none.
Place = Literal["field", "content", "left out", "none"]


@dataclass(frozen=True)
class ReasoningHandling:
    syntax: ReasoningSyntax
    place: Place
    opened_in_turn: bool  # the template writes the opening tag of a finished turn
    opened_in_prompt: bool  # and at the end of the generation prompt
    foreign_tag: str  # what starts reasoning in a syntax that is not in the registry, if anything

    def for_template(self, reasoning: str, text: str) -> tuple[str, dict[str, str]]:
        """The content and the other fields of a message that has this reasoning and text.

        Reasoning that the text holds already is not written again.
        """
        if self.place == "field":
            return text, dict.fromkeys(REASONING_KEYS, reasoning)
        if self.place == "content" and reasoning and self.syntax.read(text)[0] != reasoning.strip():
            return self.syntax.write(reasoning, text, is_open=self.opened_in_turn), {}
        return text, {}


def find_syntax(probe: Probe) -> ReasoningSyntax | None:
    """The syntax in which the template writes reasoning, or else one that its source names."""
    ending = between(probe.text(probe.asked, probe.reasoned), [THOUGHT], ANSWER)
    written = [one for one in REASONING_SYNTAXES if one.closing in ending]
    named = [one for one in REASONING_SYNTAXES if any(tag in probe.source for tag in one)]
    return next(iter(written + named), None)


def learn_reasoning(probe: Probe, found: ReasoningSyntax | None, prompt: str) -> ReasoningHandling:
    """`found` is from `find_syntax`, and `prompt` is the template's generation prompt."""
    syntax = found or REASONING_SYNTAXES[0]
    shown = probe.text(probe.asked, probe.reasoned)
    inline = {**probe.answer, "content": f"{syntax.opening}{THOUGHT}{syntax.closing}{ANSWER}"}
    place: Place
    if THOUGHT in shown or _READS_FIELD.search(probe.source):  # some keep it only beside a call
        place = "field"
    elif found is None:
        place = "none"
    elif syntax.closing in prompt or THOUGHT not in probe.text(probe.asked, inline):
        place = "left out"
    else:
        place = "content"
    lead = between(probe.text(probe.asked, probe.answer), [ASKED], ANSWER)
    prompted = after(probe.text(probe.asked, prompt=True), ASKED)
    before = [] if found else probe.tags(between(shown, [ASKED], THOUGHT))
    return ReasoningHandling(
        syntax,
        place,
        opened_in_turn=syntax.is_open_after(lead),
        opened_in_prompt=syntax.is_open_after(prompt),
        foreign_tag=next((tag for tag in before if tag not in prompted), ""),
    )

"""A template joined with a vocabulary, and what probing has shown of it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lexel.chat.jinja.template import Template
from lexel.chat.messages import ROLES
from lexel.chat.probing.call_handling import CallHandling, learn_calls
from lexel.chat.probing.probe import Probe
from lexel.chat.probing.reasoning_handling import ReasoningHandling, find_syntax, learn_reasoning
from lexel.chat.probing.turn_format import learn_turns
from lexel.chat.render.markers import Markers
from lexel.chat.render.shielding import ModeFlags, Shield
from lexel.chat.render.turn_finder import TurnFinder
from lexel.chat.syntaxes import REASONING_SYNTAXES

TOOL_VARIABLES = ("tools", "xml_tools", "python_tools")
_BEHAVIOURS_KEPT = 64
# A comparison such as `role == "user"` or `role in ["a", "b"]`.
_ROLE_TEST = re.compile(r"""role\W{0,4}(?:[=!]=|(?:not )?in)\s*(['"]\w+['"]|[\[(][^\])]*)""")


@dataclass(frozen=True)
class Behaviour:
    """What a template does under one choice of variables and mode flags."""

    calls: CallHandling
    reasoning: ReasoningHandling
    turns: TurnFinder | None  # None if the template refuses every conversation that was tried
    in_parts: bool  # it reads content only as a list of parts
    boundary_shield: Shield  # for the assistant's text, which may hold all other markers


class BoundTemplate:
    def __init__(self, markers: Markers, source: str) -> None:
        self.markers = markers
        self.template = Template(source)
        self.flags = ModeFlags(source)
        self.shield = Shield(markers.tokens, source)
        tested = re.findall(r"""['"](\w+)['"]""", " ".join(_ROLE_TEST.findall(source)))
        # Each role that a message can have, with the name by which the template knows it.
        self.roles = {role: role for role in (*ROLES, *tested)}
        if not ("developer" in tested and self._probe(markers.named).writes_role("developer")):
            self.roles["developer"] = "system"
        self._behaviours: dict[object, Behaviour] = {}

    def behaviour(self, variables: Mapping[str, Any], flags: Mapping[str, str]) -> Behaviour:
        """`flags` has the mode flags that stand in the system's and the user's messages."""
        tools = tuple(name for name in TOOL_VARIABLES if variables.get(name))
        fixed = {name: value for name, value in variables.items() if name not in tools}
        key = repr(fixed), tools, *flags.items()
        if (found := self._behaviours.get(key)) is None:
            if len(self._behaviours) >= _BEHAVIOURS_KEPT:
                self._behaviours = {}
            found = self._behaviours[key] = self._learn(self._probe(fixed, tools, **flags))
        return found

    def _probe(
        self, variables: Mapping[str, Any], tools: Sequence[str] = (), **flags: str
    ) -> Probe:
        return Probe(self.template, self.markers.regex, variables, tools, flags)

    def _learn(self, probe: Probe) -> Behaviour:
        markers, source = self.markers, self.template.source
        calls, syntax = learn_calls(probe), find_syntax(probe)
        think = (syntax or REASONING_SYNTAXES[0]).opening
        turns = learn_turns(probe, calls, think, markers.stop_texts)
        boundaries = markers.boundaries.union(turns.boundaries if turns else ())
        return Behaviour(
            calls,
            learn_reasoning(probe, syntax, turns.prompt if turns else ""),
            TurnFinder(turns, markers.stop_texts, source) if turns else None,
            probe.in_parts,
            Shield(boundaries & markers.tokens.keys(), source),
        )

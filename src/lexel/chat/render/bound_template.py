"""A template joined with a vocabulary, and what probing has shown of it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from lexel.chat.jinja.template import Template
from lexel.chat.jinja.watchdog import timed
from lexel.chat.messages import ROLES, Message
from lexel.chat.probing.call_handling import learn_calls
from lexel.chat.probing.probe import Probe
from lexel.chat.probing.reasoning_handling import ReasoningHandling, find_syntax
from lexel.chat.probing.reply_layout import ReplyLayout
from lexel.chat.probing.turn_format import learn_turns
from lexel.chat.render.chat_options import Options, Variables
from lexel.chat.render.markers import Markers, ModeFlags, Shield
from lexel.chat.render.turn_finder import TurnFinder
from lexel.chat.syntaxes.call_syntax import PROBE_ARGUMENTS, PROBE_NAME, CallSyntax
from lexel.chat.syntaxes.reasoning import USUAL_REASONING
from lexel.chat.syntaxes.response_template import ResponseTemplate, read_response_template
from lexel.errors import InputError, UnsupportedError
from lexel.tokenizer import Tokenizer, runtime_of

_BEHAVIOURS_KEPT = 64
# A comparison such as `role == "user"` or `role in ["a", "b"]`.
_ROLE_TEST = re.compile(r"""role\W{0,4}(?:[=!]=|(?:not )?in)\s*(['"]\w+['"]|[\[(][^\])]*)""")


class Behaviour:
    """What a template does under one choice of variables and mode flags."""

    @timed
    def __init__(self, probe: Probe, markers: Markers) -> None:
        self._probe, self._markers = probe, markers
        self.in_parts, self.reply_fields = probe.in_parts, probe.reply_fields
        self.calls = learn_calls(probe)
        syntax = find_syntax(probe, self.calls)
        turns = learn_turns(probe, self.calls, syntax or USUAL_REASONING[0], markers.stop_texts)
        # None if the template refuses every conversation that was tried.
        self.turns = TurnFinder(turns, markers, probe.source) if turns else None
        self.reasoning = ReasoningHandling(probe, syntax, turns.prompt if turns else "")
        boundaries = markers.boundaries.union(turns.boundaries if turns else ())
        # For the assistant's text, which may hold all other markers.
        self.boundary_shield = Shield(boundaries & markers.tokens.keys(), probe.source)

    @cached_property
    @timed
    def layout(self) -> ReplyLayout:
        """Learned on first use, since only replies need it."""
        turns = self.turns.format if self.turns else None
        stops = self._markers.stop_texts
        return ReplyLayout(self._probe, self.calls, self.reasoning.syntax, turns, stops)

    @cached_property
    @timed
    def syntaxes(self) -> Mapping[str, CallSyntax]:
        """By style, those in which the model's calls are read."""
        found: dict[str, CallSyntax] = dict(self.calls.taught)
        if self.calls.takes_calls:
            own = self.layout.calls
            found = {**found, own.style: own} if own else {}
        # Where the two agree, what the template writes tells more: it shows every whitespace.
        if declared := self.declared.calls:
            own = found.get(declared.style)
            example = self.layout.write([(PROBE_NAME, PROBE_ARGUMENTS)]) or own.lead if own else ""
            if not any(opening.pattern.search(example) for opening in declared.openings):
                found[declared.style] = declared
        return found

    @cached_property
    def declared(self) -> ResponseTemplate:
        try:
            return read_response_template(self._markers.response_template)
        except UnsupportedError:
            if not self.layout.calls:
                raise
            return ResponseTemplate()  # the chat template shows all that is needed


class BoundTemplate:
    @timed
    def __init__(self, markers: Markers, source: str) -> None:
        self.markers = markers
        self.template = Template(source)
        self.flags = ModeFlags(source)
        self.shield = Shield(markers.tokens, source)
        tested = re.findall(r"""['"](\w+)['"]""", " ".join(_ROLE_TEST.findall(source)))
        # Each role that a message can have, with the name by which the template knows it.
        self.roles = {role: role for role in (*ROLES, *tested)}
        self.roles["developer"] = "system"
        if "developer" in tested:
            probe = Probe(self.template, markers.regex, markers.named, (), {})
            if probe.writes_role("developer"):
                self.roles["developer"] = "developer"
        self._behaviours: dict[object, Behaviour] = {}

    def flags_in(self, messages: Iterable[Message]) -> Iterator[tuple[str, str]]:
        """The role and the mode flags of each system or user message that has any."""
        for message in messages if self.flags.words else ():
            role = self.roles[message.role]
            if role not in ("system", "user") or not isinstance(message.content, str):
                continue
            if found := self.flags.found(message.content):
                yield role, " ".join(found)

    def behaviour(self, variables: Variables, flags: Mapping[str, str]) -> Behaviour:
        tools = variables.with_tools
        fixed = {name: value for name, value in variables.plain.items() if name not in tools}
        key = repr(fixed), tools, *flags.items()
        if (found := self._behaviours.get(key)) is None:
            if len(self._behaviours) >= _BEHAVIOURS_KEPT:
                self._behaviours = {}
            probe = Probe(self.template, self.markers.regex, fixed, tools, flags)
            found = self._behaviours[key] = Behaviour(probe, self.markers)
        return found


class TemplateOwner:
    """The base of `Chat`, which holds its templates."""

    def __init__(self, tokenizer: Tokenizer, template: str | None) -> None:
        self._markers = Markers(tokenizer)
        sources = _sources(runtime_of(tokenizer).settings.chat_templates, template)
        self._templates = [BoundTemplate(self._markers, source) for source in sources]


def template_of(chat: TemplateOwner, options: Options) -> BoundTemplate:
    """The way in for Lexel's own code, which keeps `Chat`'s public names few."""
    bound = chat._templates[0 if options.tools is None else -1]  # noqa: SLF001
    if unknown := sorted(map(str, set(options.trusted) - bound.roles.keys())):
        raise InputError(f"trusted names the unknown role {unknown[0]!r:.40}")
    return bound


def _sources(own: Mapping[str, str], given: object) -> list[str]:
    """The template to use, followed by the one for conversations with tools if there is one."""
    names = ", ".join(own) or "none"
    if given is None:
        if not own:
            raise InputError("this tokenizer has no chat template; pass one as template=")
        if "default" not in own and len(own) > 1:
            raise InputError(f"this tokenizer has no default chat template; name one of {names}")
        return [own[name] for name in ("default", "tool_use") if name in own] or [*own.values()]
    if not isinstance(given, str):
        raise TypeError(f"template is a str or a Path, not {type(given).__name__}")
    if given not in own and "{{" not in given and "{%" not in given:
        raise InputError(
            f"template {given!r:.60} is neither Jinja source nor a name (the tokenizer has "
            f"{names}); give a file as a pathlib.Path"
        )
    return [own.get(given, given)]

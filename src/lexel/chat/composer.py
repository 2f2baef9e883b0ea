"""A tokenizer's templates, and the options of one request, brought together."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

from lexel.chat.dialect import PROBE_TOOL, Dialect, learn, shows_text
from lexel.chat.guard import Flags, Guard
from lexel.chat.jinja.template import Template, TemplateError
from lexel.chat.layout import Setting, Variables, as_parts
from lexel.chat.messages import (
    ROLES,
    Message,
    MessageTypeError,
    plain_data,
    read_message,
    schema_of,
)
from lexel.chat.prompt import Markers
from lexel.chat.staging import Stage
from lexel.chat.syntaxes import style_of, usual_syntax
from lexel.chat.tracing import key, mark, with_tracers, without_notes
from lexel.chat.turns import TurnFinder
from lexel.errors import InputError
from lexel.tokenizer import runtime_of

if TYPE_CHECKING:
    from lexel.tokenizer import Tokenizer

_TOOL_VARIABLES = ("tools", "xml_tools", "python_tools")
_TOOLS_OWNER = 99_999_999
_MODES_KEPT = 64
_ROLE_TEST = re.compile(r"""role\W{0,4}(?:[=!]=|(?:not )?in)\s*(['"]\w+['"]|[\[(][^\])]*)""")
# Turn and document boundaries that a vocabulary can hold though its template never writes them.
_BOUNDARY = re.compile(
    r"(begin|start|end).?of.?(text|turn|sentence)|eo[tm]_id|header_id|\|im_(start|end)"
    r"|<\|(system|developer|user|assistant|observation)\|>",
    re.IGNORECASE,
)


class Vocabulary:
    """What chat needs to know of a tokenizer."""

    def __init__(self, tokenizer: "Tokenizer") -> None:
        self.tokenizer = tokenizer
        self.markers = Markers(tokenizer)
        named = runtime_of(tokenizer).settings.named_ids
        self.named = {f"{name}_token": self._text(id) for name, id in named.items()}
        self.stop_texts = {self._text(id) for id in tokenizer.stop_ids}
        ends = {self._text(named[name]) for name in ("bos", "eos", "pad") if name in named}
        self.boundaries = {*ends, *self.stop_texts, *filter(_BOUNDARY.search, self.markers.tokens)}

    def _text(self, id: int) -> str:
        token = self.markers.by_id.get(id)
        return token.content if token else self.tokenizer.decode([id])


@dataclass(frozen=True)
class Mode:
    dialect: Dialect
    turn_guard: Guard
    finder: TurnFinder | None
    in_parts: bool


class BoundTemplate:
    """One template on one vocabulary, with what has been learned of its modes."""

    def __init__(self, vocabulary: Vocabulary, source: str) -> None:
        self.vocabulary = vocabulary
        self.template = Template(source)
        self.flags = Flags(source)
        self.guard = Guard(vocabulary.markers.tokens, source)
        tested = re.findall(r"""['"](\w+)['"]""", " ".join(_ROLE_TEST.findall(source)))
        self.roles = dict.fromkeys([*ROLES, *tested])
        knows_developer = "developer" in tested and self._writes("developer")
        self.renamed_roles = {} if knows_developer else {"developer": "system"}
        self._modes: dict[tuple[object, ...], Mode] = {}

    def _writes(self, role: str) -> bool:
        """A template can name a role and yet never write its messages."""
        messages = [{"role": role, "content": "74010001"}, {"role": "user", "content": "?"}]
        for given, tools in product([messages, as_parts(messages)], [None, [PROBE_TOOL]]):
            with suppress(TemplateError):
                variables = {**self.vocabulary.named, "messages": given, "tools": tools}
                if "74010001" in self.template.render(variables).text:
                    return True
        return False

    def mode(self, variables: Mapping[str, Any], system_flags: str, user_flags: str) -> Mode:
        tools = tuple(name for name in _TOOL_VARIABLES if variables.get(name))
        fixed = {name: value for name, value in variables.items() if name not in tools}
        name = (repr(fixed), tools, system_flags, user_flags)
        if (mode := self._modes.get(name)) is None:
            if len(self._modes) >= _MODES_KEPT:
                self._modes = {}
            mode = self._modes[name] = self._learn(fixed, tools, system_flags, user_flags)
        return mode

    def _learn(
        self, variables: dict[str, Any], tools: Sequence[str], system_flags: str, user_flags: str
    ) -> Mode:
        now = datetime.now()
        in_parts = False

        def run(messages: list[dict[str, Any]], with_tools: bool, prompt: bool) -> str:
            messages = as_parts(messages) if in_parts else messages
            given = {**variables, "messages": messages, "add_generation_prompt": prompt}
            given |= {name: [PROBE_TOOL] for name in tools or ["tools"] if with_tools}
            return self.template.render(given, now=now).text

        if not shows_text(run):
            in_parts = True
            in_parts = shows_text(run)

        vocabulary = self.vocabulary
        dialect = learn(
            run,
            self.template.source,
            vocabulary.markers.regex,
            vocabulary.stop_texts,
            tools=bool(tools),
            system_flags=system_flags,
            user_flags=user_flags,
        )
        framing = dialect.framing
        boundaries = vocabulary.boundaries | (framing.boundaries if framing else set())
        return Mode(
            dialect,
            Guard(boundaries & vocabulary.markers.tokens.keys(), self.template.source),
            TurnFinder(framing, vocabulary.stop_texts, self.template.source) if framing else None,
            in_parts,
        )


@dataclass(frozen=True)
class Options:
    tools: Sequence[Any] | None = None
    tool_style: str = "xml"
    thinking: bool | None = None
    now: datetime | None = None
    variables: Mapping[str, Any] | None = None
    trusted: Collection[str] = ()

    def checked(self) -> "Options":
        """A copy that later changes to the caller's data cannot reach."""
        usual_syntax(self.tool_style)
        if not isinstance(self.thinking, bool | None):
            raise TypeError(f"thinking is True, False or None, not {self.thinking!r:.40}")
        if not isinstance(self.now, datetime | None):
            raise TypeError(f"now is a datetime, not {type(self.now).__name__}")
        if not isinstance(self.variables, Mapping | None):
            raise TypeError(f"variables is a mapping, not {type(self.variables).__name__}")
        variables = plain_data(self.variables or {}, "variables")
        if taken := variables.keys() & {"messages", "add_generation_prompt", "tools"}:
            raise InputError(f'"{min(taken)}" is an argument of its own, not one of the variables')
        return replace(
            self,
            tools=None if self.tools is None else _tools(self.tools),
            now=self.now or datetime.now(),
            variables=variables,
            trusted=frozenset([self.trusted] if isinstance(self.trusted, str) else self.trusted),
        )


def _tools(given: object) -> list[Any]:
    if isinstance(given, str):  # as data sets store them, since a column needs one schema
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    tools = plain_data(given, "tools")
    if not isinstance(tools, list | tuple):
        raise MessageTypeError("tools is not a list of JSON schemas")
    for n, tool in enumerate(tools):
        if not isinstance(tool, dict | str):
            raise MessageTypeError(f"tools[{n}] is not a JSON schema")
    return list(tools)


class Composer:
    """Prepares messages for one template, under checked options."""

    def __init__(self, bound: BoundTemplate, options: Options) -> None:
        if unknown := sorted(map(str, set(options.trusted) - bound.roles.keys())):
            raise InputError(f"trusted names the unknown role {unknown[0]!r:.40}")
        self.bound = bound
        self.options = options
        self._settings: dict[tuple[str, str], Setting] = {}

    def read(self, messages: Iterable[object]) -> list[Message]:
        if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
            raise MessageTypeError(f"messages is a list, not {type(messages).__name__}")
        return [read_message(one, n, self.bound.roles) for n, one in enumerate(messages)]

    def flags_of(self, message: Message) -> str:
        if message.role == "assistant" or not isinstance(message.content, str):
            return ""
        return " ".join(self.bound.flags.found(message.content))

    def setting(self, flagged: Iterable[tuple[str, str]]) -> Setting:
        """The template in the mode that the messages' (role, flags) select."""
        latest = {
            self.bound.renamed_roles.get(role, role): flags for role, flags in flagged if flags
        }
        name = latest.get("system", ""), latest.get("user", "")
        if name not in self._settings:
            bound, options = self.bound, self.options
            vocabulary = bound.vocabulary
            mode = bound.mode(self.variables.plain, *name)
            stage = Stage(
                mode.dialect,
                bound.flags,
                bound.guard,
                mode.turn_guard,
                options.trusted,
                bound.renamed_roles,
                mode.dialect.calling.syntaxes.get(self.call_style),
                options.thinking,
            )
            self._settings[name] = Setting(
                bound.template,
                vocabulary.markers,
                stage,
                mode.finder,
                mode.in_parts,
                vocabulary.tokenizer.decode,
            )
        return self._settings[name]

    @property
    def call_style(self) -> str:
        given = [name for name in _TOOL_VARIABLES if self.variables.plain.get(name)]
        return style_of(given, self.options.tool_style)

    @cached_property
    def variables(self) -> Variables:
        options, guard = self.options, self.bound.guard
        plain: dict[str, Any] = {"tools": None, "documents": None, **self.bound.vocabulary.named}
        if options.thinking is not None:
            plain["enable_thinking"] = options.thinking
        for name, value in (options.variables or {}).items():
            if not isinstance(value, str):
                plain[name] = guard.data(value)
            else:  # a setting, which the template may compare or build a marker from
                is_token = str(name).endswith("_token")
                plain[name] = value if is_token else guard.text(value, edges=False)
        if options.tools is not None:
            name = usual_syntax(options.tool_style).tools_variable
            plain[name] = guard.data(options.tools)

        traced = {k: v if isinstance(v, str) else with_tracers(v) for k, v in plain.items()}
        keys: dict[str, str] = {}
        for name in _TOOL_VARIABLES:
            if isinstance(plain.get(name), list | tuple):
                traced[name] = [_marked_tool(tool, name, keys) for tool in traced[name]]
        return Variables(plain, traced, keys, options.now)


def _marked_tool(tool: Any, variable: str, keys: dict[str, str]) -> Any:
    """`tool` with a mark in its name; the mark is added to `keys`."""
    name = key(_TOOLS_OWNER, len(keys))
    if isinstance(tool, str):
        keys[name] = f"a tool in {variable}"
        return tool.rstrip() + mark(name) + tool[len(tool.rstrip()) :]
    schema = schema_of(tool)
    if not isinstance(schema.get("name"), str):
        raise InputError(f"a tool in {variable} has no name")
    keys[name] = f"the tool {without_notes(schema['name'])!r:.60} (in {variable})"
    marked = {**schema, "name": schema["name"] + mark(name)}
    return marked if schema is tool else {**tool, "function": marked}

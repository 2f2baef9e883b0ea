"""What to look for in the replies of one template."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from lexel.chat.jinja.watchdog import timed
from lexel.chat.messages import Ids, read_ids, schema_of
from lexel.chat.render.bound_template import Behaviour, TemplateOwner, template_of
from lexel.chat.render.chat_options import Options
from lexel.chat.render.markers import Markers
from lexel.chat.render.preparing import Preparer
from lexel.chat.render.prompt import Prompt
from lexel.chat.syntaxes import unreadable, usual_syntax
from lexel.chat.syntaxes.call_syntax import CallSyntax, Parameters
from lexel.chat.syntaxes.delimiters import Delimiter, delimiter
from lexel.chat.syntaxes.reasoning import ReasoningSyntax
from lexel.chat.syntaxes.response_template import Region
from lexel.errors import UnsupportedError
from lexel.tokenizer import Tokenizer

Delimiters = tuple[Delimiter, ...]

_NAMES_A_CALL = re.compile("tool.?call", re.IGNORECASE)


@dataclass(frozen=True)
class Grammar:
    """The tags of a reply, other than those of its calls. `ReplyLayout` explains them."""

    reasoning: ReasoningSyntax
    reasoning_openings: Delimiters
    reasoning_closings: Delimiters
    text_openings: Delimiters
    text_closings: Delimiters
    other_channels: Delimiters
    header: Delimiters
    leads: Delimiters
    ends: Delimiters
    strays: Delimiters  # the template's other special tokens, which may start what is not read
    call_markers: Delimiters  # the vocabulary's, which outside a call show one that was not read


@dataclass(frozen=True)
class ReplyFormat:
    """All that is known of a reply before it starts."""

    markers: Markers
    grammar: Grammar
    end_ids: frozenset[int]  # these end the reply, and give no text
    starts_in_reasoning: bool | None  # the prompt has opened it; None if only the reply can tell
    reasoning_is_closed: bool  # by the prompt
    calls: Sequence[CallSyntax]  # the syntaxes that are read
    expected_call: CallSyntax  # the one that the model is asked for
    parameters: Parameters  # empty if the tools are not known
    foreign_tags: Mapping[str, str]  # the tags that start what cannot be read, and the complaints
    new_id: Callable[[], str]  # for a call
    example: str  # a reply with reasoning, to check the grammar on; may be empty

    @property
    def tokenizer(self) -> Tokenizer:
        return self.markers.tokenizer

    def without_calls(self) -> "ReplyFormat":
        """A format in which all that looks like a call is only text."""
        grammar = replace(self.grammar, call_markers=())
        return replace(self, grammar=grammar, calls=(), foreign_tags={})


@timed
def reply_format_of(
    chat: TemplateOwner,
    prompt: Prompt | Ids | str | None = None,
    tools: Sequence[Any] | None = None,
    tool_style: str | None = None,
    thinking: bool | None = None,
) -> ReplyFormat:
    """What `chat.parser` is made from. The options are those of that method."""
    style = Options.tool_style if tool_style is None else tool_style
    bound = template_of(chat, options := Options(tools, style, thinking))
    markers = bound.markers
    behaviour = Preparer(bound, options).behaviour
    layout = behaviour.layout
    turns = behaviour.turns.format if behaviour.turns else None

    known = behaviour.syntaxes
    if (options.tools or tool_style) and style not in known:
        raise UnsupportedError(unreadable("tool calls", layout.first_call_tag))
    expected = known.get(style) or usual_syntax(style)
    calls = [one for one in known.values() if not one.is_code or tool_style in (None, one.style)]
    foreign = {}
    if not behaviour.calls.takes_calls:
        calls = calls or [expected]
    elif not known and (tag := layout.first_call_tag):
        foreign[tag] = unreadable("tool calls", tag)

    if prompt is None:
        last_turn = turns.prompt if turns else ""
    else:
        if not isinstance(prompt, str):
            ids = prompt.ids if isinstance(prompt, Prompt) else read_ids(prompt)
            prompt = markers.tokenizer.decode(ids)
        last_turn = turns.last_turn(prompt) if turns else prompt
    grammar = _grammar(behaviour, markers, bound.template.source)
    reasoning = grammar.reasoning
    is_open = reasoning.is_open_after(last_turn)
    may_be_open = layout.opens_in_some_mode or (
        behaviour.declared.may_be_open and not behaviour.reasoning.is_known
    )
    is_guess = prompt is None and thinking is not False and not is_open and may_be_open
    is_closed = not is_open and reasoning.closing in last_turn

    silent = markers.tokens.keys() & {*layout.ends, markers.named.get("pad_token", "")}
    stop_ids = {*markers.tokenizer.stop_ids} - markers.by_id.keys()
    return ReplyFormat(
        markers,
        grammar,
        frozenset([*stop_ids, *(markers.tokens[text].id for text in silent)]),
        None if is_guess or not (grammar.reasoning_openings or is_closed) else is_open,
        is_closed and not is_guess,
        calls,
        expected,
        _parameters(options.tools or []),
        foreign,
        layout.new_id,
        "" if behaviour.declared.reasoning.closings else layout.reasoned_reply,
    )


@lru_cache(maxsize=16)
def _grammar(behaviour: Behaviour, markers: Markers, source: str) -> Grammar:
    layout = behaviour.layout
    ends = {*layout.ends, markers.named.get("pad_token", "")} - {""}
    frames = [*layout.reasoning, *layout.text_openings, *layout.text_closings, *ends]
    frames += [one.head + one.between + one.tail for one in behaviour.syntaxes.values()]
    frames.append(str(markers.response_template).replace("\\", ""))
    known = {*markers.any.findall(" ".join(frames)), *behaviour.boundary_shield.markers}
    strays = {one for one in markers.any.findall(source) if markers.tokens[one].special} - known
    reasoning, declared = layout.reasoning, behaviour.declared
    tags = Region(_delimiters([reasoning.opening]), _delimiters([reasoning.closing]))
    agrees = any(one.match(reasoning.closing, 0) for one in declared.reasoning.closings)
    if declared.reasoning.closings and not (agrees and behaviour.reasoning.is_known):
        tags = declared.reasoning
        opening = tags.openings[0].frame if tags.openings else ""
        reasoning = ReasoningSyntax(opening.strip(), tags.closings[0].frame.strip())
    text = Region(_delimiters(layout.text_openings), _delimiters(layout.text_closings))
    text = (
        text
        if text.openings
        else Region(declared.text.openings, text.closings + declared.text.closings)
    )
    return Grammar(
        reasoning,
        tags.openings,
        tags.closings,
        text.openings,
        text.closings,
        _delimiters(layout.other_channels),
        _delimiters([layout.header]),
        _delimiters(layout.leads),
        _delimiters(layout.end_space + end for end in ends),
        _delimiters(strays),
        _delimiters(filter(_NAMES_A_CALL.search, markers.tokens.keys() - ends)),
    )


def _delimiters(frames: Iterable[str]) -> Delimiters:
    return tuple(map(delimiter, sorted(filter(None, frames), key=lambda one: (-len(one), one))))


def _parameters(tools: Sequence[Any]) -> Parameters:
    found = {}
    for schema in map(schema_of, tools):
        parameters = schema.get("parameters")
        properties = parameters.get("properties") if isinstance(parameters, dict) else None
        if isinstance(schema.get("name"), str):
            found[schema["name"]] = properties if isinstance(properties, dict) else {}
    return found

"""What to look for in the replies of one template."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lexel.chat.messages import Ids, read_ids, schema_of
from lexel.chat.render.bound_template import TemplateOwner, template_of
from lexel.chat.render.chat_options import Options
from lexel.chat.render.preparing import Preparer
from lexel.chat.render.prompt import Prompt
from lexel.chat.syntaxes import ReasoningSyntax, unreadable, usual_syntax
from lexel.chat.syntaxes.call_syntax import CallSyntax, Parameters
from lexel.errors import UnsupportedError
from lexel.tokenizer import Tokenizer


@dataclass(frozen=True)
class ReplyFormat:
    """All that is known of a reply before it starts."""

    tokenizer: Tokenizer
    end_ids: Collection[int]  # these end the reply, and give no text
    end_texts: Collection[str]  # likewise, for a reply that is given as text
    reasoning: ReasoningSyntax
    starts_in_reasoning: bool  # the prompt has opened it
    calls: Sequence[CallSyntax]  # the syntaxes that are read
    expected_call: CallSyntax  # the one that the model is asked for
    parameters: Parameters  # empty if the tools are not known
    foreign_tags: Mapping[str, str]  # the tags that start what cannot be read, and the complaints

    def without_calls(self) -> "ReplyFormat":
        """A format in which all that looks like a call is only text."""
        return replace(self, calls=(), foreign_tags={})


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
    handling, reasoning = behaviour.calls, behaviour.reasoning
    turns = behaviour.turns.format if behaviour.turns else None

    known = {} if handling.is_foreign else handling.syntaxes
    if (options.tools or tool_style) and style not in known:
        raise UnsupportedError(unreadable("tool calls", handling.opening_tag))
    expected = known.get(style) or usual_syntax(style)
    calls = [one for one in known.values() if not one.is_code or tool_style in (None, one.style)]
    foreign = {reasoning.foreign_tag: "reasoning"}
    if handling.is_foreign:
        foreign[handling.opening_tag] = "tool calls"
    elif not calls:
        calls = [expected]

    starts_in_reasoning = reasoning.opened_in_prompt
    if prompt is not None:
        if not isinstance(prompt, str):
            ids = prompt.ids if isinstance(prompt, Prompt) else read_ids(prompt)
            prompt = markers.tokenizer.decode(ids)
        last_turn = turns.last_turn(prompt) if turns else prompt
        starts_in_reasoning = reasoning.syntax.is_open_after(last_turn)

    end_texts = markers.stop_texts.union(turns.closers if turns else ())
    silent = markers.tokens.keys() & {*end_texts, markers.named.get("pad_token", "")}
    return ReplyFormat(
        markers.tokenizer,
        {*markers.tokenizer.stop_ids, *(markers.tokens[text].id for text in silent)},
        end_texts,
        reasoning.syntax,
        starts_in_reasoning,
        calls,
        expected,
        _parameters(options.tools or []),
        {tag: unreadable(what, tag) for tag, what in foreign.items() if tag},
    )


def _parameters(tools: Sequence[Any]) -> Parameters:
    found = {}
    for schema in map(schema_of, tools):
        parameters = schema.get("parameters")
        properties = parameters.get("properties") if isinstance(parameters, dict) else None
        if isinstance(schema.get("name"), str):
            found[schema["name"]] = properties if isinstance(properties, dict) else {}
    return found

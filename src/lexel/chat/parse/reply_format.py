"""What to look for in the replies of one template."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lexel.chat.composer import Composer
from lexel.chat.messages import Ids, read_ids, schema_of
from lexel.chat.prompt import Prompt
from lexel.chat.syntaxes import unreadable, usual_syntax
from lexel.chat.syntaxes.call_syntax import CallSyntax, Parameters
from lexel.chat.syntaxes.reasoning import ReasoningSyntax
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


def find_format(
    composer: Composer, style: str | None, prompt: Prompt | Ids | str | None
) -> ReplyFormat:
    """`style` is the `tool_style` that was asked for, or None for all that the template has."""
    vocabulary, options = composer.bound.vocabulary, composer.options
    dialect = composer.setting([]).stage.dialect
    calling, thinking, framing = dialect.calling, dialect.thinking, dialect.framing

    known = {} if calling.is_foreign else calling.syntaxes
    if (options.tools or style) and options.tool_style not in known:
        raise UnsupportedError(unreadable("tool calls", calling.opener))
    expected = known.get(options.tool_style) or usual_syntax(options.tool_style)
    calls = [one for one in known.values() if not one.is_code or style in (None, one.style)]
    foreign = {thinking.foreign_tag: "reasoning"}
    if calling.is_foreign:
        foreign[calling.opener] = "tool calls"
    elif not calls:
        calls = [expected]

    starts_in_reasoning = thinking.opened_in_prompt
    if prompt is not None:
        if not isinstance(prompt, str):
            ids = prompt.ids if isinstance(prompt, Prompt) else read_ids(prompt)
            prompt = vocabulary.tokenizer.decode(ids)
        edges = [*framing.headers[-1:], *framing.leads, *framing.closers] if framing else []
        turn = prompt[max([0, *map(prompt.rfind, edges)]) :]
        starts_in_reasoning = thinking.tags.is_open_after(turn)

    end_texts = {*vocabulary.stop_texts, *(framing.closers if framing else ())}
    tokens = vocabulary.markers.tokens
    silent = tokens.keys() & {*end_texts, vocabulary.named.get("pad_token", "")}
    return ReplyFormat(
        vocabulary.tokenizer,
        {*vocabulary.tokenizer.stop_ids, *(tokens[text].id for text in silent)},
        end_texts,
        thinking.tags,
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

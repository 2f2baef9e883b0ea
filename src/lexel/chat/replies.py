"""Setting up the parser for the replies of one template."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, SupportsIndex

from lexel.chat.composer import Composer
from lexel.chat.messages import read_ids
from lexel.chat.parser import Parser, Reader, Syntax, to_message
from lexel.chat.prompt import Prompt
from lexel.chat.tools import TAGS, parameter_names
from lexel.errors import UnsupportedError

Ids = Iterable[SupportsIndex]


class Replies:
    """`style` is the one style of tool call to read, or None for all that the template has."""

    def __init__(self, composer: Composer, style: str | None) -> None:
        vocabulary, options = composer.bound.vocabulary, composer.options
        self._tokenizer = tokenizer = vocabulary.tokenizer
        dialect = composer.setting([]).stage.dialect
        calling, thinking, self._framing = dialect.calling, dialect.thinking, dialect.framing

        is_foreign = calling.written and not calling.as_json
        source = composer.bound.template.source
        styles = [] if is_foreign else [name for name in TAGS if TAGS[name][0] in source]
        if (options.tools or style) and options.tool_style not in styles:
            raise UnsupportedError(_unreadable("tool calls", calling.opener))
        if style == "xml" or not (styles or is_foreign):
            styles = ["xml"]
        foreign = {thinking.foreign_tag: "reasoning", calling.opener * is_foreign: "tool calls"}
        self._syntax = Syntax(
            thinking.tags,
            thinking.opened_in_prompt,
            styles,
            expects_code=style == "python",
            parameters=parameter_names(options.tools or []),
            foreign={tag: _unreadable(what, tag) for tag, what in foreign.items() if tag},
        )

        self._ends = {*vocabulary.stop_texts, *(self._framing.closers if self._framing else ())}
        markers = vocabulary.markers.tokens
        silent = markers.keys() & {*self._ends, vocabulary.named.get("pad_token")}
        self._end_ids = {*tokenizer.stop_ids, *(markers[text].id for text in silent if text)}

    def parser(self, prompt: Prompt | Ids | str | None) -> Parser:
        return Parser(self._tokenizer, self._syntax_after(prompt), self._end_ids)

    def parse(self, reply: Ids | str, prompt: Prompt | Ids | str | None) -> dict[str, Any]:
        if isinstance(reply, str):
            end = next((end for end in self._ends if reply.rstrip().endswith(end)), None)
            text = reply.rstrip().removesuffix(end) if end else reply
        else:
            text = self._tokenizer.decode([id for id in read_ids(reply) if id not in self._end_ids])
        return _read(text, self._syntax_after(prompt), knows_prompt=prompt is not None)

    def without_thinking(self, text: str) -> str:
        syntax = replace(self._syntax, thinking=False, foreign={}, reads_calls=False)
        return str(_read(text, syntax, knows_prompt=False)["content"])

    def _syntax_after(self, prompt: Prompt | Ids | str | None) -> Syntax:
        """The syntax, starting inside the reasoning if the prompt's last turn stops there."""
        if prompt is None:
            return self._syntax
        if not isinstance(prompt, str):
            prompt = self._tokenizer.decode(
                prompt.ids if isinstance(prompt, Prompt) else read_ids(prompt)
            )
        framing = self._framing
        edges = [*framing.headers[-1:], *framing.leads, *framing.closers] if framing else []
        turn = prompt[max([0, *map(prompt.rfind, edges)]) :]
        opening, closing = self._syntax.think_tags
        return replace(self._syntax, thinking=turn.rfind(opening) > turn.rfind(closing))


def _read(text: str, syntax: Syntax, *, knows_prompt: bool) -> dict[str, Any]:
    reader = Reader(syntax)
    events = reader.read(text) + reader.finish()
    if reader.closed_unopened and not knows_prompt:
        return _read(text, replace(syntax, thinking=True), knows_prompt=True)
    return to_message(events)


def _unreadable(what: str, tag: str) -> str:
    seen = f" (it starts with {tag})" if tag else ""
    return (
        f"this chat template has no syntax for {what} that Lexel can read{seen}; "
        "it reads <think>, JSON in <tool_call>, and Python in <code>"
    )

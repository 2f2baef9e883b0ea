"""`Chat`: a tokenizer and its template."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from lexel._support.files import read_text
from lexel.chat.composer import BoundTemplate, Composer, Options, Vocabulary
from lexel.chat.conversation import Conversation
from lexel.chat.layout import lay_out
from lexel.chat.messages import Ids
from lexel.chat.parse.parser import Parser, parse_reply, without_reasoning
from lexel.chat.parse.reply_format import ReplyFormat, find_format
from lexel.chat.parser import Syntax
from lexel.chat.prompt import Encoder, Layout, Prompt
from lexel.chat.syntaxes import usual_syntax
from lexel.chat.syntaxes.call_syntax import CallSyntax
from lexel.chat.tracing import SHIELD
from lexel.errors import InputError
from lexel.tokenizer import Tokenizer, runtime_of


class Chat:
    """Turns conversations into ids and replies into messages. Safe to share between threads.

    `template` is Jinja source, the `Path` of a file with it, or the name of one of the
    tokenizer's own templates.
    """

    def __init__(self, tokenizer: Tokenizer, template: str | Path | None = None) -> None:
        if not isinstance(tokenizer, Tokenizer):
            raise TypeError(f"Chat takes what lexel.load gives, not a {type(tokenizer).__name__}")
        self._tokenizer = tokenizer
        self._given = read_text(template) if isinstance(template, Path) else template
        self._vocabulary = Vocabulary(tokenizer)
        sources = _sources(runtime_of(tokenizer).settings.chat_templates, self._given)
        self._templates = [BoundTemplate(self._vocabulary, source) for source in sources]

    def __reduce__(self) -> tuple[Any, ...]:
        return Chat, (self._tokenizer, self._given)

    def render(
        self,
        messages: Iterable[object],
        *,
        tools: Sequence[Any] | None = None,
        tool_style: str = "xml",
        thinking: bool | None = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool = False,
        now: datetime | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> str:
        """The prompt as text, for people to read: in text, no one can tell a forged marker."""
        options = Options(tools, tool_style, thinking, now, variables).checked()
        layout = self._layout(
            messages, options, add_generation_prompt, continue_final_message, masked=False
        )
        return layout.text.replace(SHIELD, "")

    def encode(
        self,
        messages: Iterable[object],
        *,
        tools: Sequence[Any] | None = None,
        tool_style: str = "xml",
        thinking: bool | None = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool = False,
        now: datetime | None = None,
        variables: Mapping[str, Any] | None = None,
        trusted: Collection[str] = (),
    ) -> Prompt:
        """The prompt's ids and mask. Only the roles in `trusted` can write any marker."""
        options = Options(tools, tool_style, thinking, now, variables, trusted).checked()
        layout = self._layout(messages, options, add_generation_prompt, continue_final_message)
        return Encoder(self._tokenizer, self._vocabulary.markers).prompt(layout)

    def conversation(
        self,
        messages: Iterable[object] = (),
        *,
        tools: Sequence[Any] | None = None,
        tool_style: str = "xml",
        thinking: bool | None = None,
        now: datetime | None = None,
        variables: Mapping[str, Any] | None = None,
        trusted: Collection[str] = (),
    ) -> Conversation:
        """A conversation to add to. Its date is fixed now, so its prompts keep their start."""
        options = Options(tools, tool_style, thinking, now, variables, trusted).checked()
        return Conversation(self, options, self._composer(options).read(messages))

    def parser(
        self,
        *,
        prompt: Prompt | Ids | str | None = None,
        tools: Sequence[Any] | None = None,
        tool_style: str | None = None,
        thinking: bool | None = None,
    ) -> Parser:
        """A parser for one streamed reply.

        It starts inside the reasoning if `prompt`, or else the template's generation prompt for
        `thinking`, leaves it open. Without a `tool_style`, it reads both that the template has.
        """
        return Parser(self._reply_format(prompt, tools, tool_style, thinking))

    def parse(
        self,
        reply: Ids | str,
        *,
        prompt: Prompt | Ids | str | None = None,
        tools: Sequence[Any] | None = None,
        tool_style: str | None = None,
        thinking: bool | None = None,
    ) -> dict[str, Any]:
        """A whole reply as an OpenAI-style message; `problems` lists any malformed calls."""
        reply_format = self._reply_format(prompt, tools, tool_style, thinking)
        return parse_reply(reply, reply_format, knows_prompt=prompt is not None)

    def strip_thinking(self, text: str) -> str:
        """`text` without its reasoning, even if that was opened by the prompt or never closed."""
        if not isinstance(text, str):
            raise TypeError(f"strip_thinking takes a str, not {type(text).__name__}")
        return without_reasoning(text, self._reply_format(None, None, None, None))

    def format_tool_call(self, name: str, arguments: object, style: str = "xml") -> str:
        """`<tool_call>{json}</tool_call>`, or `<code>name(a=1)</code>` in the "python" style."""
        usual = usual_syntax(style)
        syntax = self._call_syntaxes.get(style, usual)
        body = syntax.checked_body(name, arguments)
        markers = {*self._vocabulary.markers.any.findall(body), syntax.opening, syntax.closing}
        return syntax.opening + syntax.escape(body, markers - {""}) + syntax.closing

    @cached_property
    def _call_syntaxes(self) -> Mapping[str, CallSyntax]:
        return (
            self._composer(Options(tools=[]).checked()).setting([]).stage.dialect.calling.syntaxes
        )

    def _composer(self, options: Options) -> Composer:
        return Composer(self._templates[0 if options.tools is None else -1], options)

    def _layout(
        self,
        given: Iterable[object],
        options: Options,
        prompt: bool,
        continued: bool,
        masked: bool = True,
    ) -> Layout:
        composer = self._composer(options)
        if not (messages := composer.read(given)):
            raise InputError("the conversation has no messages")
        last = messages[-1]
        if continued and prompt:
            raise InputError("pass continue_final_message or add_generation_prompt, not both")
        if continued and (last.calls or not isinstance(last.content, str)):
            raise InputError(f"{last.place} cannot be continued, since it does not end in text")
        flagged = messages if composer.bound.flags.words else []
        setting = composer.setting((one.role, composer.flags_of(one)) for one in flagged)
        staged = [
            setting.stage.staged(one, continued=continued and one is last) for one in messages
        ]
        return lay_out(
            setting, staged, composer.variables, prompt=prompt, continued=continued, masked=masked
        )

    def _reply_format(
        self,
        prompt: Prompt | Ids | str | None,
        tools: Sequence[Any] | None,
        style: str | None,
        thinking: bool | None,
    ) -> ReplyFormat:
        options = Options(tools, Options.tool_style if style is None else style, thinking).checked()
        return find_format(self._composer(options), style, prompt)

    def _replies(self, *options: Any) -> Any:
        """For the assistant, until it uses `reply_format_of`."""

        def syntax_after(prompt: Ids) -> Syntax:
            new = self._reply_format(prompt, *options)
            is_code = new.expected_call.is_code
            return Syntax(new, new.reasoning, new.starts_in_reasoning, is_code, new.parameters)

        end_ids = self._reply_format(None, *options).end_ids
        return SimpleNamespace(_syntax_after=syntax_after, _end_ids=end_ids)


def reply_format_of(
    chat: Chat,
    *,
    prompt: Prompt | Ids | str | None = None,
    tools: Sequence[Any] | None = None,
    tool_style: str | None = None,
    thinking: bool | None = None,
) -> ReplyFormat:
    """What `chat.parser` would be made from. This keeps `Chat`'s public names few."""
    return chat._reply_format(prompt, tools, tool_style, thinking)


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

"""`Chat`, the public face of this package."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date, datetime, time
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import Any, TypeVar, cast

from lexel._support.arguments import whole_number
from lexel._support.files import read_text
from lexel.chat.conversation import Conversation
from lexel.chat.features import Features
from lexel.chat.fitting import fitted
from lexel.chat.messages import Ids, Message, read_messages
from lexel.chat.parse.parser import Parser, checked, parse_reply, without_reasoning
from lexel.chat.parse.reply_format import reply_format_of
from lexel.chat.render.bound_template import Behaviour, TemplateOwner, template_of
from lexel.chat.render.call_writing import write_call
from lexel.chat.render.chat_options import Options
from lexel.chat.render.notes import SHIELD
from lexel.chat.render.preparing import Preparer
from lexel.chat.render.prompt import Draft, Prompt, PromptEncoder
from lexel.chat.render.template_runs import run_template
from lexel.errors import InputError
from lexel.tokenizer import Tokenizer

M = TypeVar("M")


class Chat(TemplateOwner):
    """Turns conversations into ids and replies into messages. Safe to share between threads.

    `template` is Jinja source, the `Path` of a file with it, or the name of one of the
    tokenizer's own templates.
    """

    def __init__(self, tokenizer: Tokenizer, template: str | Path | None = None) -> None:
        if not isinstance(tokenizer, Tokenizer):
            raise TypeError(f"Chat takes what lexel.load gives, not a {type(tokenizer).__name__}")
        self._tokenizer = tokenizer
        self._given = read_text(template) if isinstance(template, Path) else template
        super().__init__(tokenizer, self._given)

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
        options = Options(tools, tool_style, thinking, now, variables)
        draft = self._draft(
            messages, options, add_generation_prompt, continue_final_message, masked=False
        )
        return draft.text.replace(SHIELD, "")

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
        max_tokens: int | None = None,
    ) -> Prompt:
        """The prompt's ids and mask. Only the roles in `trusted` can write any marker.

        `max_tokens` keeps only the first ids; `fit` leaves out whole messages instead.
        """
        options = Options(tools, tool_style, thinking, now, variables, trusted)
        draft = self._draft(messages, options, add_generation_prompt, continue_final_message)
        prompt = PromptEncoder(self._markers).prompt(draft)
        if max_tokens is None:
            return prompt
        kept = slice(whole_number("max_tokens", max_tokens))
        return Prompt(prompt.ids[kept], prompt.assistant_mask[kept], prompt.sampled_mask[kept])

    def features(
        self, *, max_tokens: int | None = None, **options: Any
    ) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
        """A picklable function from a record to `input_ids` and `labels`, for `Dataset.map`.

        The options are `encode`'s, and a record's own outrank them. A preference pair gives the
        columns of TRL's `DPOTrainer` instead.
        """
        if max_tokens is not None:
            max_tokens = whole_number("max_tokens", max_tokens, least=1)
        signature(self.encode).bind([], **options)  # a wrong option fails here, not in a worker
        # One date for all records, and all day, so that `datasets` finds what it has cached.
        options["now"] = options.get("now") or datetime.combine(date.today(), time())
        return Features(self.encode, max_tokens, options)

    def fit(self, messages: Iterable[M], max_tokens: int, **options: Any) -> list[M]:
        """Those of `messages` whose prompt fits in `max_tokens`; the options are `encode`'s.

        The oldest turns go first, and then the oldest rounds of calls and results in the last one.
        The generation prompt is counted, unless the options say otherwise.
        """
        is_list = isinstance(messages, Iterable) and not isinstance(messages, str | bytes | Mapping)
        given = list(messages) if is_list else cast(list[M], messages)  # `encode` refuses the rest
        options.setdefault("add_generation_prompt", not options.get("continue_final_message"))
        options["now"] = options.get("now") or datetime.now()
        whole = self.encode(given, **options)
        roles = template_of(self, Options(options.get("tools"))).roles

        def encode(kept: list[Message]) -> Prompt:
            return self.encode([given[message.index] for message in kept], **options)

        kept, _ = fitted(read_messages(given, roles), whole, max_tokens, encode)
        return [given[message.index] for message in kept]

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
        options = Options(tools, tool_style, thinking, now, variables, trusted)
        roles = template_of(self, options).roles
        return Conversation(self, options, read_messages(messages, roles))

    def parser(
        self,
        *,
        prompt: Prompt | Ids | str | None = None,
        tools: Sequence[Any] | None = None,
        tool_style: str | None = None,
        thinking: bool | None = None,
        stream_arguments: bool = False,
    ) -> Parser:
        """A parser for one streamed reply.

        It starts inside the reasoning if `prompt`, or else the template's generation prompt for
        `thinking`, leaves it open. Without a `tool_style`, it reads both that the template has.
        `stream_arguments` adds a `ToolCallDelta` for each piece of a call's arguments.
        """
        reply_format = checked(reply_format_of(self, prompt, tools, tool_style, thinking))
        return Parser(reply_format, stream_arguments)

    def parse(
        self,
        reply: Ids | str,
        *,
        prompt: Prompt | Ids | str | None = None,
        tools: Sequence[Any] | None = None,
        tool_style: str | None = None,
        thinking: bool | None = None,
    ) -> dict[str, Any]:
        """A whole reply as an OpenAI-style message; `problems` lists what is broken or cut off."""
        reply_format = checked(reply_format_of(self, prompt, tools, tool_style, thinking))
        return parse_reply(reply, reply_format)

    def strip_thinking(self, text: str) -> str:
        """`text` without its reasoning, even if that was opened by the prompt or never closed."""
        if not isinstance(text, str):
            raise TypeError(f"strip_thinking takes a str, not {type(text).__name__}")
        return without_reasoning(text, reply_format_of(self))

    def format_tool_call(self, name: str, arguments: object, style: str = "xml") -> str:
        """A call as the model writes it, such as `<tool_call>{json}</tool_call>`.

        In the "python" style it is `<code>name(a=1)</code>`.
        """
        return write_call(self._without_tools, self._markers, name, arguments, style)

    @cached_property
    def _without_tools(self) -> Behaviour:
        options = Options(tools=[])
        return Preparer(template_of(self, options), options).behaviour

    def _draft(
        self, given: object, options: Options, prompt: bool, continued: bool, masked: bool = True
    ) -> Draft:
        bound = template_of(self, options)
        if not (messages := read_messages(given, bound.roles)):
            raise InputError("the conversation has no messages")
        last = messages[-1]
        if continued and prompt:
            raise InputError("pass continue_final_message or add_generation_prompt, not both")
        if continued and (last.calls or not isinstance(last.content, str)):
            raise InputError(f"{last.place} cannot be continued, since it does not end in text")
        preparer = Preparer(bound, options, **dict(bound.flags_in(messages)))
        prepared = [preparer.prepare(one, continued=continued and one is last) for one in messages]
        return run_template(preparer, prepared, prompt=prompt, continued=continued, masked=masked)

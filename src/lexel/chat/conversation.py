"""A conversation that grows, and encodes only what is new."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from itertools import takewhile
from typing import Any, SupportsIndex

from lexel.chat.call_pairing import paired
from lexel.chat.fitting import fitted
from lexel.chat.messages import Call, Message, Sample, read_ids, read_message
from lexel.chat.parse.parser import parse_reply
from lexel.chat.parse.reply_format import reply_format_of
from lexel.chat.render.bound_template import TemplateOwner, template_of
from lexel.chat.render.chat_options import Options
from lexel.chat.render.extending import Extender, SampledFrom
from lexel.chat.render.preparing import Prepared, Preparer
from lexel.chat.render.prompt import Prompt, PromptEncoder, joined
from lexel.chat.render.template_runs import run_template
from lexel.errors import InputError, LexelError


class Conversation:
    """Made by `Chat.conversation`. It is not safe to share between threads; copy it."""

    def __init__(
        self,
        chat: TemplateOwner,
        options: Options,
        messages: Iterable[Message],
        _sampled_from: SampledFrom | None = None,
    ) -> None:
        self._chat = chat
        self._options = options
        self._bound = template_of(chat, options)
        self._preparer_for = cache(partial(Preparer, self._bound, options))  # takes the mode flags
        self._encoder = PromptEncoder(self._bound.markers)
        self._messages: list[Message] = []
        self._flags: dict[int, tuple[str, str]] = {}  # of the messages that have mode flags
        self._mode: dict[str, str] = {}  # the latest of those, by role
        self._prepared: list[Prepared] = []  # the first messages, in that mode
        self._extender = Extender()
        self._last: tuple[Prompt, ...] = ()  # the parts of `prompt()`, until a message is added
        self._sampled_from: SampledFrom | None = None
        for message in messages:
            self._add(message)
        self._sampled_from = _sampled_from

    def __reduce__(self) -> tuple[Any, ...]:
        # What is prepared holds notes that only this process can read.
        return Conversation, (self._chat, self._options, self._messages, self._sampled_from)

    def append(self, message: object) -> None:
        """Add an OpenAI-style message."""
        self._add(read_message(message, len(self._messages), self._bound.roles))

    def append_sampled(self, ids: Iterable[SupportsIndex]) -> None:
        """Add the model's reply to `prompt()`. Later prompts start with that one and these ids."""
        ids = read_ids(ids)
        self._bound.markers.tokenizer.decode_bytes(ids)  # refuses an unknown id
        turns = self._preparer_for(**self._mode).behaviour.turns
        sample = Sample(ids, turns.format.prompt if turns else "")
        try:
            self._sampled_from = SampledFrom(len(self._messages), self._parts(True))
        except LexelError:  # there was no such prompt, and the next one says what is wrong
            self._sampled_from = None
        self._add(Message(len(self._messages), "assistant", "", sample=sample))

    def copy(self) -> "Conversation":
        """An independent branch, which has nothing to encode again."""
        other = object.__new__(Conversation)
        vars(other).update(vars(self))
        other._messages = list(self._messages)
        other._flags = dict(self._flags)
        other._prepared = list(self._prepared)
        other._encoder = self._encoder.fork()
        other._extender = replace(self._extender)
        return other

    __copy__ = copy

    def prompt(
        self, max_tokens: int | None = None, *, add_generation_prompt: bool = True
    ) -> Prompt:
        """The prompt for the next reply, without its oldest turns if it would pass `max_tokens`."""
        whole = joined(self._parts(add_generation_prompt))
        if max_tokens is None:
            return whole

        def encode(kept: list[Message]) -> Prompt:
            mode = dict(self._flags[m.index] for m in kept if m.index in self._flags)
            preparer = self._preparer_for(**mode)
            if mode == self._mode:
                prepared = [self._prepared[message.index] for message in kept]
            else:
                prepared = [self._prepare(message, preparer) for message in kept]
            return self._encoder.prompt(
                run_template(preparer, prepared, prompt=add_generation_prompt)
            )

        return fitted(self._messages, whole, max_tokens, encode)[1]

    def _add(self, message: Message) -> None:
        for role, flags in self._bound.flags_in([message]):
            self._flags[message.index] = role, flags
            if self._mode.get(role) != flags:  # which can change any part of the prompt
                self._mode = {**self._mode, role: flags}
                self._prepared, self._extender, self._sampled_from = [], Extender(), None
        if message.role == "tool":
            caller = next((m for m in reversed(self._messages) if m.role != "tool"), message)
            if caller.sample:  # it turns out to hold this call
                del self._prepared[caller.index :]
        self._messages.append(message)
        self._last = ()

    def _parts(self, prompt: bool) -> tuple[Prompt, ...]:
        if not self._messages:
            raise InputError("the conversation has no messages")
        if prompt and self._last:
            return self._last
        preparer = self._preparer_for(**self._mode)
        for message in self._messages[len(self._prepared) :]:
            self._prepared.append(self._prepare(message, preparer))
        parts = self._extender.parts(
            preparer, self._prepared, self._encoder, self._sampled_from, prompt
        )
        self._last = parts if prompt else self._last
        return parts

    def _prepare(self, message: Message, preparer: Preparer) -> Prepared:
        if message.sample:
            later = map(self._messages.__getitem__, range(message.index + 1, len(self._messages)))
            results = list(takewhile(lambda m: m.role == "tool", later))
            sampled = self._calls_in(message.sample, preparer) if results else []
            message = preparer.stand_in(message, paired(sampled, results))
        return preparer.prepare(message)

    def _calls_in(self, sample: Sample, preparer: Preparer) -> list[Call]:
        """The names and ids of a reply's calls, if they can be read and shown to the template."""
        handling = preparer.behaviour.calls
        if not handling.is_left_to_write(preparer.call_syntax):
            return []
        try:
            reply_format = reply_format_of(self._chat, sample.header, self._options.tools)
            calls = parse_reply(sample.ids, reply_format)["tool_calls"]
        except LexelError:  # the caller may well have a parser of its own
            return []
        if len(calls) > handling.most_calls:
            return []
        return [Call(call["function"]["name"], {}, None, {"id": call["id"]}) for call in calls]

"""A conversation that grows, and encodes only what is new."""

import operator
from bisect import bisect_left
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, SupportsIndex

from lexel.chat.composer import Composer
from lexel.chat.layout import Setting, lay_out
from lexel.chat.messages import INSTRUCTION_ROLES, Message, Sample, read_ids, read_message
from lexel.chat.prompt import Encoder, Layout, Prompt
from lexel.chat.staging import Staged, stand_in
from lexel.errors import InputError

if TYPE_CHECKING:
    from lexel.chat.composer import Options
    from lexel.chat.interface import Chat


class Conversation:
    """Made by `Chat.conversation`. It is not safe to share between threads; copy it."""

    def __init__(self, chat: "Chat", options: "Options", messages: Iterable[Message] = ()) -> None:
        self._chat = chat
        self._composer: Composer = chat._composer(options)
        self._vocabulary = self._composer.bound.vocabulary
        self._encoder = Encoder(self._vocabulary.tokenizer, self._vocabulary.markers)
        self._messages: list[Message] = []
        self._flags: dict[int, tuple[str, str]] = {}
        self._staged: dict[int, Staged] = {}
        self._staged_for: Setting | None = None
        for message in messages:
            self._add(message)

    def __reduce__(self) -> tuple[Any, ...]:
        # What is staged holds notes that only this process can read.
        return Conversation, (self._chat, self._composer.options, self._messages)

    def append(self, message: object) -> None:
        """Add an OpenAI-style message."""
        self._add(read_message(message, len(self._messages), self._composer.bound.roles))

    def append_sampled(self, ids: Iterable[SupportsIndex]) -> None:
        """Add the model's reply to `prompt()`. Every later prompt holds these very ids."""
        ids = read_ids(ids)
        self._vocabulary.tokenizer.decode_bytes(ids)  # refuses an id outside the vocabulary
        finder = self._composer.setting(self._flags.values()).finder
        sample = Sample(ids, finder.framing.prompt if finder else "")
        self._add(Message(len(self._messages), "assistant", "", sample=sample))

    def copy(self) -> "Conversation":
        """An independent branch, which has nothing to encode again."""
        other = object.__new__(Conversation)
        vars(other).update(vars(self))
        other._messages, other._flags = list(self._messages), dict(self._flags)
        other._staged, other._encoder = dict(self._staged), self._encoder.fork()
        return other

    __copy__ = copy

    def prompt(
        self, max_tokens: int | None = None, *, add_generation_prompt: bool = True
    ) -> Prompt:
        """The prompt for the next reply, without its oldest turns if it would pass `max_tokens`."""
        if not self._messages:
            raise InputError("the conversation has no messages")
        layout = self._layout(self._messages, add_generation_prompt)
        self._encoder.forget_all_but(layout)
        whole = self._encoder.prompt(layout)
        if max_tokens is None or len(whole.ids) <= operator.index(max_tokens):
            return whole

        tried = {0: whole}

        def fits(start: int) -> bool:
            kept = [m for m in self._messages if m.index >= start or m.role in INSTRUCTION_ROLES]
            tried[start] = self._encoder.prompt(self._layout(kept, add_generation_prompt))
            return len(tried[start].ids) <= max_tokens

        starts = _turn_starts(self._messages)
        if (first := bisect_left(starts, True, key=fits)) < len(starts):
            return tried[starts[first]]
        raise InputError(
            f"the conversation does not fit in {max_tokens:,} tokens: its last turn, with the "
            f"system message and tools, takes {len(tried[max(tried)].ids):,}"
        )

    def _add(self, message: Message) -> None:
        if flags := self._composer.flags_of(message):
            self._flags[message.index] = message.role, flags
        if message.role == "tool":  # a sampled reply before it turns out to be a call
            self._staged.pop(message.index - 1, None)
        self._messages.append(message)

    def _layout(self, messages: list[Message], prompt: bool) -> Layout:
        kept = self._flags if messages is self._messages else [m.index for m in messages]
        setting = self._composer.setting(self._flags[n] for n in kept if n in self._flags)
        if setting is not self._staged_for:
            self._staged, self._staged_for = {}, setting
        known = self._staged
        staged = [known.get(message.index) or self._stage(message, setting) for message in messages]
        return lay_out(setting, staged, self._composer.variables, prompt=prompt)

    def _stage(self, message: Message, setting: Setting) -> Staged:
        if message.sample:
            following = self._messages[message.index + 1 : message.index + 2]
            is_call = setting.stage.passes_calls and not setting.stage.dialect.calling.fails
            result = next((m for m in following if m.role == "tool" and is_call), None)
            message = stand_in(message, result)
        staged = self._staged[message.index] = setting.stage.staged(message)
        return staged


def _turn_starts(messages: list[Message]) -> list[int]:
    """The user messages that a shortened conversation can start with."""
    starts = []
    owes_call = False  # a tool result lies ahead, and its call has not been passed yet
    for message in reversed(messages):
        if message.role in ("tool", "assistant"):
            owes_call = message.role == "tool"
        elif message.role == "user" and not owes_call:
            starts.append(message.index)
    return starts[::-1]

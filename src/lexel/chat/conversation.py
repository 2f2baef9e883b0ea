"""A conversation that grows, and encodes only what is new."""

import operator
from bisect import bisect_left
from collections.abc import Iterable
from functools import cache, partial
from itertools import takewhile
from typing import Any, SupportsIndex

from lexel.chat.messages import INSTRUCTION_ROLES, Message, Sample, read_ids, read_message
from lexel.chat.render.bound_template import TemplateOwner, template_of
from lexel.chat.render.chat_options import Options
from lexel.chat.render.preparing import Prepared, Preparer
from lexel.chat.render.prompt import Draft, Prompt, PromptEncoder
from lexel.chat.render.template_runs import run_template
from lexel.errors import InputError


class Conversation:
    """Made by `Chat.conversation`. It is not safe to share between threads; copy it."""

    def __init__(self, chat: TemplateOwner, options: Options, messages: Iterable[Message]) -> None:
        self._chat = chat
        self._options = options
        self._bound = template_of(chat, options)
        self._preparer_for = cache(partial(Preparer, self._bound, options))  # takes the mode flags
        self._encoder = PromptEncoder(self._bound.markers)
        self._messages: list[Message] = []
        self._flags: dict[int, tuple[str, str]] = {}  # of the messages that have mode flags
        self._prepared: dict[int, Prepared] = {}
        self._prepared_by: Preparer | None = None
        for message in messages:
            self._add(message)

    def __reduce__(self) -> tuple[Any, ...]:
        # What is prepared holds notes that only this process can read.
        return Conversation, (self._chat, self._options, self._messages)

    def append(self, message: object) -> None:
        """Add an OpenAI-style message."""
        self._add(read_message(message, len(self._messages), self._bound.roles))

    def append_sampled(self, ids: Iterable[SupportsIndex]) -> None:
        """Add the model's reply to `prompt()`. Every later prompt holds these very ids."""
        ids = read_ids(ids)
        self._bound.markers.tokenizer.decode_bytes(ids)  # refuses an unknown id
        turns = self._preparer_for(**dict(self._flags.values())).behaviour.turns
        sample = Sample(ids, turns.format.prompt if turns else "")
        self._add(Message(len(self._messages), "assistant", "", sample=sample))

    def copy(self) -> "Conversation":
        """An independent branch, which has nothing to encode again."""
        other = object.__new__(Conversation)
        vars(other).update(vars(self))
        other._messages = list(self._messages)
        other._flags = dict(self._flags)
        other._prepared = dict(self._prepared)
        other._encoder = self._encoder.fork()
        return other

    __copy__ = copy

    def prompt(
        self, max_tokens: int | None = None, *, add_generation_prompt: bool = True
    ) -> Prompt:
        """The prompt for the next reply, without its oldest turns if it would pass `max_tokens`."""
        if not self._messages:
            raise InputError("the conversation has no messages")
        draft = self._draft(self._messages, add_generation_prompt)
        self._encoder.forget_all_but(draft)
        whole = self._encoder.prompt(draft)
        if max_tokens is None or len(whole.ids) <= operator.index(max_tokens):
            return whole

        tried = {0: whole}

        def fits(start: int) -> bool:
            kept = [m for m in self._messages if m.index >= start or m.role in INSTRUCTION_ROLES]
            tried[start] = self._encoder.prompt(self._draft(kept, add_generation_prompt))
            return len(tried[start].ids) <= max_tokens

        starts = _turn_starts(self._messages)
        if (first := bisect_left(starts, True, key=fits)) < len(starts):
            return tried[starts[first]]
        raise InputError(
            f"the conversation does not fit in {max_tokens:,} tokens: its last turn, with the "
            f"system message and tools, takes {len(tried[max(tried)].ids):,}"
        )

    def _add(self, message: Message) -> None:
        for flagged in self._bound.flags_in([message]):
            self._flags[message.index] = flagged
        if message.role == "tool":  # a sampled reply before it turns out to hold this call
            caller = next((m for m in reversed(self._messages) if m.role != "tool"), message)
            self._prepared.pop(caller.index, None)
        self._messages.append(message)

    def _draft(self, messages: list[Message], prompt: bool) -> Draft:
        kept = self._flags if messages is self._messages else [m.index for m in messages]
        preparer = self._preparer_for(**dict(self._flags[n] for n in kept if n in self._flags))
        if preparer is not self._prepared_by:
            self._prepared, self._prepared_by = {}, preparer
        known = self._prepared
        prepared = [known.get(one.index) or self._prepare(one, preparer) for one in messages]
        return run_template(preparer, prepared, prompt=prompt)

    def _prepare(self, message: Message, preparer: Preparer) -> Prepared:
        if message.sample:
            results = takewhile(lambda m: m.role == "tool", self._messages[message.index + 1 :])
            message = preparer.stand_in(message, list(results))
        prepared = self._prepared[message.index] = preparer.prepare(message)
        return prepared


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

"""The one reader of a conversation record, so that it means the same to every command."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol

from lexel.chat.shapes import MESSAGES, Example, Record, example_of
from lexel.errors import InputError

if TYPE_CHECKING:
    from lexel.chat.render.prompt import Prompt

_SWITCHES = ("add_generation_prompt", "continue_final_message")
_LISTED_FIELDS = 8


class _Chat(Protocol):
    """`Chat`, which imports this module."""

    @property
    def encode(self) -> Callable[..., "Prompt"]: ...


@dataclass(frozen=True)
class ChatRequest:
    """A conversation, and how it is to be rendered. The messages are checked by `encode`."""

    example: Example
    tools: Sequence[Any] | None = None
    variables: Mapping[str, Any] | None = None  # the record's `chat_template_kwargs`
    add_generation_prompt: bool = False
    continue_final_message: bool = False

    @property
    def messages(self) -> list[Any]:
        return self.example.messages()

    def options(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """The options of `Chat.encode`. The record's own outrank the `defaults`."""
        own = {name: getattr(self, name) for name in ("tools", *_SWITCHES) if getattr(self, name)}
        variables = self.variables or {}
        if isinstance(thinking := variables.get("enable_thinking"), bool):
            own["thinking"] = thinking
        return {**defaults, **own, "variables": {**(defaults.get("variables") or {}), **variables}}

    def encode(
        self, chat: _Chat, *, now: datetime | None = None, thinking: bool | None = None
    ) -> "Prompt":
        """The ids and masks; of a preference pair, those with the chosen answer."""
        return chat.encode(self.messages, **self.options({"now": now, "thinking": thinking}))


def read_request(record: object, field: str | None = None) -> ChatRequest:
    """From a list of messages, or a record of any known shape with options beside its messages."""
    if isinstance(record, list):
        record, field = {MESSAGES: record}, MESSAGES
    if not isinstance(record, Mapping):
        raise InputError(f'expected a list of messages, or an object with "{field or MESSAGES}"')
    if (example := example_of(record, field)) is None:
        others = "" if field else ", nor those of ShareGPT, Alpaca, a completion or a preference"
        raise InputError(f'no field "{field or MESSAGES}" ({listed_fields(record)}){others}')
    if not isinstance(variables := record.get("chat_template_kwargs"), Mapping | None):
        raise InputError('"chat_template_kwargs" is not an object')
    return ChatRequest(
        example,
        record.get("tools") or None,  # data sets store an empty value where there are none
        variables,
        *(_switch(record, name) for name in _SWITCHES),
    )


def listed_fields(record: Record) -> str:
    names = [f'"{name!s:.40}"' for name in list(record)[:_LISTED_FIELDS]]
    if len(record) > _LISTED_FIELDS:
        names.append("more")
    if len(names) > 1:
        return f"the fields are {', '.join(names[:-1])} and {names[-1]}"
    return f"the only field is {names[0]}" if names else "the record is empty"


def _switch(record: Record, key: str) -> bool:
    if not isinstance(value := record.get(key), bool | None):
        raise InputError(f'"{key}" is not true or false')
    return bool(value)


def texts_of(messages: Sequence[object]) -> list[str]:
    """What was said, one text for each string content or text part. All else is passed over."""
    texts = []
    for message in messages:
        content = message.get("content") if isinstance(message, Mapping) else None
        for part in content if isinstance(content, list) else [content]:
            text = part.get("text") if isinstance(part, Mapping) else part
            if isinstance(text, str):
                texts.append(text)
    return texts

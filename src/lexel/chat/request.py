"""The one reader of a conversation record, so that it means the same to every command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from lexel.errors import InputError

if TYPE_CHECKING:
    from lexel.chat.interface import Chat
    from lexel.chat.render.prompt import Prompt


@dataclass(frozen=True)
class ChatRequest:
    """A conversation, and how it is to be rendered. The messages are checked by `encode`."""

    messages: Sequence[Any]
    tools: Sequence[Any] | None = None
    variables: Mapping[str, Any] | None = None  # the record's `chat_template_kwargs`
    add_generation_prompt: bool = False
    continue_final_message: bool = False

    def encode(
        self, chat: "Chat", *, now: datetime | None = None, thinking: bool | None = None
    ) -> "Prompt":
        """The ids and masks. The record's own `enable_thinking` outranks `thinking`."""
        own = (self.variables or {}).get("enable_thinking")
        return chat.encode(
            self.messages,
            tools=self.tools,
            thinking=own if isinstance(own, bool) else thinking,
            add_generation_prompt=self.add_generation_prompt,
            continue_final_message=self.continue_final_message,
            now=now,
            variables=self.variables,
        )


def read_request(record: object, field: str = "messages") -> ChatRequest:
    """From a list of messages, or an object that has one in `field` and options beside it."""
    if isinstance(record, list):
        record = {field: record}
    if not isinstance(record, Mapping):
        raise InputError(f'expected a list of messages, or an object with "{field}"')
    if field not in record:
        names = ", ".join(f'"{name!s:.30}"' for name in list(record)[:10]) or "none"
        raise InputError(f'no field "{field}" (the fields are {names})')
    if not isinstance(record[field], list):
        raise InputError(f'field "{field}" holds no list of messages')
    if not isinstance(variables := record.get("chat_template_kwargs"), Mapping | None):
        raise InputError('"chat_template_kwargs" is not an object')
    return ChatRequest(
        record[field],
        record.get("tools") or None,  # data sets store an empty value where there are none
        variables,
        _switch(record, "add_generation_prompt"),
        _switch(record, "continue_final_message"),
    )


def _switch(record: Mapping[str, Any], key: str) -> bool:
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

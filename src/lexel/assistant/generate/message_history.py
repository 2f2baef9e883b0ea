"""A caller's messages, as a model should read them."""

from collections.abc import Mapping, Sequence
from typing import Any

from lexel.assistant.outputs import Message
from lexel.chat import Chat
from lexel.chat.messages import REASONING_KEYS, ROLES, MessageTypeError, plain_data, read_message

Messages = Sequence[Mapping[str, Any]]


def read_history(messages: Messages) -> list[Message]:
    """A checked copy, in which each content is text or, for a tool, maybe an object."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Sequence):
        raise MessageTypeError(f"messages is a list, not {type(messages).__name__}")
    history: list[Message] = plain_data(list(messages), "messages")
    for number, message in enumerate(history):
        read = read_message(message, number, (*ROLES, "developer"))
        role = "system" if read.role == "developer" else read.role  # OpenAI's newer name for it
        message.update(role=role, content=read.content)
    return history


def last_question(history: Messages) -> str:
    return next((one["content"] for one in reversed(history) if one["role"] == "user"), "")


def last_turn(history: Messages) -> list[Mapping[str, Any]]:
    """The system messages, and all since the user last spoke."""
    start = _last_start(history)
    return [one for n, one in enumerate(history) if n >= start or one["role"] == "system"]


def without_old_reasoning(history: Messages, chat: Chat, opening_tag: str) -> Messages:
    """Only the steps since the user last spoke keep theirs."""

    def bare(message: Mapping[str, Any]) -> Message:
        kept = {key: value for key, value in message.items() if key not in REASONING_KEYS}
        if kept["role"] == "assistant" and (kept["content"] or "").lstrip().startswith(opening_tag):
            kept["content"] = chat.strip_thinking(kept["content"])
        return kept

    start = _last_start(history)
    return [*map(bare, history[:start]), *history[start:]]


def with_one_system_message(history: Messages) -> Messages:
    """The system messages joined, at the start."""
    texts = [one["content"] for one in history if one["role"] == "system" and one["content"]]
    joined = [{"role": "system", "content": "\n\n".join(texts)}] if texts else []
    return [*joined, *(one for one in history if one["role"] != "system")] or history


def _last_start(history: Messages) -> int:
    return max((n for n, one in enumerate(history) if one["role"] == "user"), default=0)

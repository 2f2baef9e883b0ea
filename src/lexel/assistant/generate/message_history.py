"""Checking a caller's messages, and trimming them to what the model should read."""

from collections.abc import Mapping, Sequence
from typing import Any

from lexel.assistant.outputs import Message
from lexel.chat import Chat
from lexel.chat.messages import (
    INSTRUCTION_ROLES,
    REASONING_KEYS,
    ROLES,
    MessageTypeError,
    plain_data,
    read_message,
)

Messages = Sequence[Mapping[str, Any]]


def read_history(messages: Messages) -> list[Message]:
    """A checked copy. A content that was a list of parts is joined into one text."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Sequence):
        raise MessageTypeError(f"messages is a list, not {type(messages).__name__}")
    history: list[Message] = plain_data(list(messages), "messages")
    for number, message in enumerate(history):
        message["content"] = read_message(message, number, ROLES).content
    return history


def last_question(history: Messages) -> str:
    return next((one["content"] for one in reversed(history) if one["role"] == "user"), "")


def instructions(history: Messages) -> str:
    """The text of all the system and developer messages."""
    texts = (one["content"] for one in history if one["role"] in INSTRUCTION_ROLES)
    return "\n\n".join(filter(None, texts))


def last_turn(history: Messages) -> list[Mapping[str, Any]]:
    """The instructions, the last user message, and all that follows it."""
    start = _last_start(history)
    return [one for n, one in enumerate(history) if n >= start or one["role"] in INSTRUCTION_ROLES]


def without_old_reasoning(history: Messages, chat: Chat, opening_tag: str) -> Messages:
    """Remove the reasoning from every message before the last user message."""

    def bare(message: Mapping[str, Any]) -> Message:
        kept = {key: value for key, value in message.items() if key not in REASONING_KEYS}
        if kept["role"] == "assistant" and (kept["content"] or "").lstrip().startswith(opening_tag):
            kept["content"] = chat.strip_thinking(kept["content"])
        return kept

    start = _last_start(history)
    return [*map(bare, history[:start]), *history[start:]]


def with_one_system_message(history: Messages) -> Messages:
    """Join the instructions into one system message at the start."""
    text = instructions(history)
    joined = [{"role": "system", "content": text}] if text else []
    return [*joined, *(one for one in history if one["role"] not in INSTRUCTION_ROLES)] or history


def _last_start(history: Messages) -> int:
    return max((n for n, one in enumerate(history) if one["role"] == "user"), default=0)

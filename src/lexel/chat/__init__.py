"""Conversations to ids, and replies back to messages."""

from typing import TYPE_CHECKING

from lexel._support.lazy import lazy_names

if TYPE_CHECKING:
    from lexel.chat.conversation import Conversation
    from lexel.chat.core import Chat
    from lexel.chat.events import Event, Reasoning, Text, ToolCall
    from lexel.chat.parser import Parser
    from lexel.chat.prompt import Prompt

__all__ = ["Chat", "Conversation", "Event", "Parser", "Prompt", "Reasoning", "Text", "ToolCall"]

# Reading a record or a function's schema needs no Jinja, so each name is imported on first use.
_HOMES = {"Chat": "core", "Conversation": "conversation", "Parser": "parser", "Prompt": "prompt"}
_HOMES |= dict.fromkeys(["Event", "Reasoning", "Text", "ToolCall"], "events")
__getattr__ = lazy_names(__name__, _HOMES)

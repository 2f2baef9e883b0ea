"""Conversations to ids, and replies back to messages."""

from lexel.chat.conversation import Conversation
from lexel.chat.core import Chat
from lexel.chat.events import Event, Reasoning, Text, ToolCall
from lexel.chat.parser import Parser
from lexel.chat.prompt import Prompt

__all__ = ["Chat", "Conversation", "Event", "Parser", "Prompt", "Reasoning", "Text", "ToolCall"]

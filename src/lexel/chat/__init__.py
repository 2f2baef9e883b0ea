"""Conversations to ids, and replies back to messages."""

from lexel.chat.events import Event, Reasoning, Text, ToolCall

__all__ = ["Event", "Reasoning", "Text", "ToolCall"]

"""Conversations to ids, and replies back to messages.

`render/` turns messages into ids and `parse/` turns ids into a message. Both rest on `jinja/`,
which runs a template safely, `probing/`, which learns what it does, and `syntaxes/`.
"""

from typing import TYPE_CHECKING

from lexel._support.lazy import lazy_names
from lexel._support.renamed import keep_old_modules

if TYPE_CHECKING:
    from lexel.chat.conversation import Conversation
    from lexel.chat.interface import Chat
    from lexel.chat.parse.events import Event, Reasoning, Text, ToolCall, ToolCallDelta
    from lexel.chat.parse.parser import Parser
    from lexel.chat.render.prompt import Prompt

__all__ = [
    "Chat",
    "Conversation",
    "Event",
    "Parser",
    "Prompt",
    "Reasoning",
    "Text",
    "ToolCall",
    "ToolCallDelta",
]

# Reading a record or a function's schema needs no Jinja, so each name is imported on first use.
_HOMES = {"Chat": "interface", "Conversation": "conversation", "Prompt": "render.prompt"}
_HOMES |= dict.fromkeys(["Event", "Reasoning", "Text", "ToolCall", "ToolCallDelta"], "parse.events")
_HOMES |= {"Parser": "parse.parser"}
__getattr__ = lazy_names(__name__, _HOMES)

_MOVES = {"core": "interface", "events": "parse.events", "template": "jinja.template"}
_MOVES |= {"composer": "render.chat_options", "prompt": "render.prompt"}
keep_old_modules(__name__, _MOVES)

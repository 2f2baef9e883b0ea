"""From messages to a prompt: its think mode, and as much of the history as fits."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lexel.assistant.options import Options
from lexel.assistant.replies import ContextError, Message
from lexel.assistant.thinking import deserves_thought
from lexel.chat import Chat
from lexel.chat.conversation import _turn_starts
from lexel.chat.messages import ROLES, MessageTypeError, plain_data, read_message
from lexel.chat.parser import Syntax
from lexel.chat.tools import parameter_names
from lexel.errors import InputError

Messages = Sequence[Mapping[str, Any]]

_FLAG = re.compile(r"(?<!\S)/(no_)?think(?!\S)")
_TAIL = 8  # ids; enough to hold an empty block of reasoning
# Told only that its code will run in a notebook, SmolLM3 writes programs in Markdown instead.
_PYTHON_HINT = (
    "To use a tool, write the call between <code> and </code>, as in "
    '<code>function(argument="value")</code>, with no variables or print. '
    "If no tool is needed, just answer."
)


@dataclass(frozen=True)
class Request:
    """All that one generation needs, checked."""

    ids: list[int]
    options: Options
    syntax: Syntax
    end_ids: set[int]
    thinking: bool
    think_frame: tuple[str, str]  # the texts that open and close the reasoning
    opening: str  # the answer's first words, which are written for the model
    dropped_messages: int


class Prompter:
    def __init__(self, chat: Chat, context: int) -> None:
        self._chat = chat
        self._context = context
        self._tags = chat._replies(None, None, None)._syntax.think_tags
        probe = [{"role": "user", "content": "?"}]
        on, off = (
            chat.render(probe, thinking=mode, add_generation_prompt=True) for mode in (True, False)
        )
        last = self._last_tag(on), self._last_tag(off)
        self.can_think = last[0] == self._tags[0] or last == (None, self._tags[1])
        # The empty block that turns thinking off shows how the model spaces its tags.
        opening, closing = map(re.escape, self._tags)
        block = re.search(rf"({opening}\n?)(\s*{closing}\s*)\Z", off)
        self._think_frame = (
            (block[1], block[2]) if block else (self._tags[0], f"\n{self._tags[1]}\n")
        )

    def request(
        self, messages: Messages, options: Options, tools: Messages | None, fit: bool
    ) -> Request:
        tools = tools if tools and options.tool_choice != "none" else None
        style = options.tool_style if tools else "xml"
        wanted = wants_thought(messages, options)

        history = self._without_old_reasoning(messages)
        hinted = self._with_hint(history) if style == "python" else None
        history, trusted = (hinted, ["system"]) if hinted else (history, [])

        def encode(kept: Messages) -> list[int]:
            return self._chat.encode(
                kept,
                tools=tools,
                tool_style=style,
                thinking=wanted,
                add_generation_prompt=True,
                trusted=trusted,
            ).ids

        ids, dropped = self._fitted(history, encode, options) if fit else (encode(history), 0)
        if len(ids) >= self._context:
            raise ContextError(
                f"the prompt has {len(ids):,} tokens, which leaves no room for a reply "
                f"in a context window of {self._context:,}"
            )
        replies = self._chat._replies(tools, style if tools else None, wanted)
        syntax = replies._syntax_after(ids)
        if not tools:  # then whatever looks like a call is only text
            syntax = replace(syntax, styles=(), foreign={})
        # The prompt has the last word, since a flag in the system message outranks `wanted`.
        tail = self._chat._tokenizer.decode(ids[-_TAIL:])
        thinking = self.can_think and self._last_tag(tail) != self._tags[1]
        if syntax.thinking and not wanted:  # a template that always opens the reasoning
            thinking, options = False, replace(options, thinking_budget=0)
        opening = _call(options, tools)
        return Request(
            ids, options, syntax, replies._end_ids, thinking, self._think_frame, opening, dropped
        )

    def _last_tag(self, prompt: str) -> str | None:
        return next((tag for tag in self._tags if prompt.rstrip().endswith(tag)), None)

    def _without_old_reasoning(self, messages: Messages) -> list[Message]:
        """Only the steps since the user last spoke keep theirs."""
        history: list[Message] = plain_data(list(messages), "messages")
        latest = max((n for n, one in enumerate(history) if one["role"] == "user"), default=0)
        for number, message in enumerate(history):
            if message["role"] == "developer":  # OpenAI's newer name for it
                message["role"] = "system"
            elif message["role"] == "assistant" and number < latest:
                for key in ("reasoning_content", "reasoning", "thinking"):
                    message.pop(key, None)
                content = message.get("content")
                if isinstance(content, str) and content.lstrip().startswith(self._tags[0]):
                    message["content"] = self._chat.strip_thinking(content)
        return history

    def _with_hint(self, history: list[Message]) -> list[Message] | None:
        """None if a system message has markers of its own, which must stay text."""
        read = [read_message(one, n, ROLES) for n, one in enumerate(history)]
        texts = [str(one.content) for one in read if one.role == "system"]
        markers = self._chat._tokenizer.markers
        if not read or any(marker in text for text in texts for marker in markers):
            return None
        own = texts[:1] if read[0].role == "system" else []
        return [
            {"role": "system", "content": "\n\n".join([*own, _PYTHON_HINT])},
            *history[len(own) :],
        ]

    def _fitted(
        self, history: list[Message], encode: Callable[[Messages], list[int]], options: Options
    ) -> tuple[list[int], int]:
        """The prompt without its oldest turns, and how many messages that leaves out."""
        quarter = max(self._context // 4, 1)
        room = self._context - min(options.max_tokens or quarter, 2 * quarter)
        whole = encode(history)
        starts = _turn_starts([read_message(one, n, ROLES) for n, one in enumerate(history)])
        if len(whole) <= room or not starts:
            return whole, 0

        def kept(start: int) -> list[Message]:
            return [one for n, one in enumerate(history) if n >= start or one["role"] == "system"]

        # Each new cut costs a new prefill, so history goes a quarter of the window at a time.
        target = room - (room - len(whole)) % quarter
        first = bisect_left(starts, True, key=lambda start: len(encode(kept(start))) <= target)
        remaining = kept(starts[min(first, len(starts) - 1)])
        return encode(remaining), len(history) - len(remaining)


def last_question(messages: Messages) -> str:
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Sequence):
        raise MessageTypeError(f"messages is a list, not {type(messages).__name__}")
    read = [read_message(one, n, (*ROLES, "developer")) for n, one in enumerate(messages)]
    return next((str(one.content) for one in reversed(read) if one.role == "user"), "")


def wants_thought(messages: Messages, options: Options) -> bool:
    question = last_question(messages)
    if options.thinking != "auto":
        return options.thinking == "on"
    flags = _FLAG.findall(question)
    return not flags[-1] if flags else deserves_thought(question)


def _call(options: Options, tools: Messages | None) -> str:
    """The start of the call that `tool_choice` demands, if it demands one."""
    choice = options.tool_choice
    if choice in ("auto", "none"):
        return ""
    names = parameter_names(plain_data(tools or [], "tools"))
    if not names or choice not in (*names, "required"):
        known = f"the tools are {', '.join(names)}" if names else "there are no tools"
        raise InputError(f"tool_choice is {choice!r}, but {known}")
    if options.tool_style == "python":
        return "<code>"
    named = "" if choice == "required" else f' {json.dumps(choice)}, "arguments":'
    return f'<tool_call>\n{{"name":{named}'

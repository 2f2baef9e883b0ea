"""From messages to a prompt: its think mode, and as much of the history as fits."""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

import lexel
from lexel.assistant.generate.auto_thinking import deserves_thought
from lexel.assistant.generate.message_history import (
    Messages,
    last_question,
    last_turn,
    with_one_system_message,
    without_old_reasoning,
)
from lexel.assistant.options import Options
from lexel.assistant.outputs import ContextError
from lexel.chat import Chat, Conversation
from lexel.chat.parser import Syntax
from lexel.errors import InputError, LexelError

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
    dropped_tokens: int


class Prompter:
    def __init__(self, tokenizer: "lexel.Tokenizer", chat: Chat, context: int) -> None:
        self._tokenizer = tokenizer
        self._chat = chat
        self._context = context
        self._takes_later_system_messages = _takes_later_system_messages(chat)
        self._tags = _reply_syntax(chat, [], None, None, None)[0].think_tags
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
        self, history: Messages, options: Options, tools: Messages | None, fit: bool
    ) -> Request:
        tools = tools if tools and options.tool_choice != "none" else None
        style = options.tool_style if tools else None
        wanted = wants_thought(history, options)

        history = without_old_reasoning(history, self._chat, self._tags[0])
        is_hinted = style == "python" and not self._has_system_markers(history)
        if is_hinted:
            history = [*history, {"role": "system", "content": _PYTHON_HINT}]
        if is_hinted or not self._takes_later_system_messages:
            history = with_one_system_message(history)
        converse = partial(
            self._chat.conversation,
            tools=tools,
            tool_style=style or "xml",
            thinking=wanted,
            trusted=["system"] if is_hinted else [],
        )
        ids, dropped = (
            self._fitted(history, converse, options) if fit else (converse(history).prompt().ids, 0)
        )
        if len(ids) >= self._context:
            raise ContextError(
                f"the prompt has {len(ids):,} tokens, which leaves no room for a reply "
                f"in a context window of {self._context:,}"
            )
        syntax, end_ids = _reply_syntax(self._chat, ids, tools, style, wanted)
        # The prompt has the last word, since a flag in the system message outranks `wanted`.
        tail = self._tokenizer.decode(ids[-_TAIL:])
        thinking = self.can_think and self._last_tag(tail) != self._tags[1]
        if syntax.thinking and not wanted:  # a template that always opens the reasoning
            thinking, options = False, replace(options, thinking_budget=0)
        opening = _call(options, syntax.parameters)
        return Request(ids, options, syntax, end_ids, thinking, self._think_frame, opening, dropped)

    def _last_tag(self, prompt: str) -> str | None:
        return next((tag for tag in self._tags if prompt.rstrip().endswith(tag)), None)

    def _has_system_markers(self, history: Messages) -> bool:
        """If so, they must stay text, which rules out a hint that holds real ones."""
        texts = [one["content"] for one in history if one["role"] == "system"]
        return any(marker in text for text in texts for marker in self._tokenizer.markers)

    def _fitted(
        self, history: Messages, converse: Callable[[Messages], Conversation], options: Options
    ) -> tuple[list[int], int]:
        """The prompt without its oldest turns, and how many ids that leaves out."""
        quarter = max(self._context // 4, 1)
        room = self._context - min(options.max_tokens or quarter, 2 * quarter)
        conversation = converse(history)
        whole = conversation.prompt().ids
        if len(whole) <= room:
            return whole, 0
        try:
            # Each new cut costs a new prefill, so history goes a quarter of the window at a time.
            ids = conversation.prompt(room - (room - len(whole)) % quarter).ids
        except InputError:  # the last turn alone is longer, but may still leave some room
            ids = converse(last_turn(history)).prompt().ids
        return ids, len(whole) - len(ids)


def wants_thought(history: Messages, options: Options) -> bool:
    question = last_question(history)
    if options.thinking != "auto":
        return options.thinking == "on"
    flags = _FLAG.findall(question)
    return not flags[-1] if flags else deserves_thought(question)


def _takes_later_system_messages(chat: Chat) -> bool:
    """Frameworks send several, and a template such as SmolLM3's writes only the first."""
    try:
        chat.render([{"role": role, "content": "?"} for role in ("system", "user", "system")])
    except LexelError:
        return False
    return True


def _reply_syntax(
    chat: Chat, prompt: list[int], tools: Messages | None, style: str | None, thinking: bool | None
) -> tuple[Syntax, set[int]]:
    """What a reply's parser is made of, and the ids that end it.

    `Chat.parser` keeps these to itself, but to steer a reply one has to know them.
    """
    replies = chat._replies(tools, style, thinking)
    syntax = replies._syntax_after(prompt)
    # Without tools, whatever looks like a call is only text.
    return syntax if tools else replace(syntax, styles=(), foreign={}), replies._end_ids


def _call(options: Options, names: Collection[str]) -> str:
    """The start of the call that `tool_choice` demands, if it demands one."""
    choice = options.tool_choice
    if choice in ("auto", "none"):
        return ""
    if not names or choice not in (*names, "required"):
        known = f"the tools are {', '.join(names)}" if names else "there are no tools"
        raise InputError(f"tool_choice is {choice!r}, but {known}")
    if options.tool_style == "python":
        return "<code>"
    named = "" if choice == "required" else f' {json.dumps(choice)}, "arguments":'
    return f'<tool_call>\n{{"name":{named}'

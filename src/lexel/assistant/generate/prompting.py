"""Turning messages into a prompt: choosing the think mode, and fitting the context window."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import lexel
from lexel.assistant.generate.auto_thinking import deserves_thought
from lexel.assistant.options import Options
from lexel.assistant.outputs import ContextError, Message
from lexel.chat import Chat, Conversation
from lexel.chat.messages import INSTRUCTION_ROLES, REASONING_KEYS
from lexel.chat.parse.reply_format import ReplyFormat, reply_format_of
from lexel.errors import InputError, LexelError

_FLAG = re.compile(r"(?<!\S)/(no_)?think(?!\S)")
_TAIL = 8  # ids at the prompt's end; enough to hold an empty block of reasoning
# Without this hint, SmolLM3 writes whole programs in Markdown instead of calling a tool.
_PYTHON_HINT = (
    "To use a tool, write the call between <code> and </code>, as in "
    '<code>function(argument="value")</code>, with no variables or print. '
    "If no tool is needed, just answer."
)

Messages = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class ReplyPlan:
    """A checked prompt, and all else that is needed to generate its reply."""

    ids: list[int]
    options: Options
    format: ReplyFormat  # how the reply writes its reasoning, its tool calls and its end
    thinking: bool
    spaced_think_tags: tuple[str, str]  # with the whitespace that the template puts around them
    answer_start: str  # text that the answer is forced to begin with
    dropped_tokens: int
    room: int  # how many ids the window has left
    # For a message that is continued: its last characters, which `ids` lack and the reply spells.
    respelled: str | None = None

    @property
    def limit(self) -> int:
        return min(self.room, self.options.max_tokens or self.room)


class Prompter:
    """Makes the plans for one model. It learns the template's habits once, from trial prompts."""

    def __init__(self, tokenizer: "lexel.Tokenizer", chat: Chat, context: int) -> None:
        self._tokenizer = tokenizer
        self._chat = chat
        self._context = context
        self._takes_later_system_messages = _takes_later_system_messages(chat)
        self._tags = reply_format_of(chat).reasoning
        probe = [{"role": "user", "content": "?"}]
        on, off = (
            chat.render(probe, thinking=mode, add_generation_prompt=True) for mode in (True, False)
        )
        last = self._last_tag(on), self._last_tag(off)
        # A template has a think mode if "on" opens the reasoning, or only "off" closes it.
        self.can_think = last[0] == self._tags.opening or last == (None, self._tags.closing)
        # The empty block that turns thinking off shows how the model spaces its tags.
        opening, closing = map(re.escape, self._tags)
        block = re.search(rf"({opening}\n?)(\s*{closing}\s*)\Z", off)
        self._spaced_tags = (
            (block[1], block[2]) if block else (self._tags.opening, f"\n{self._tags.closing}\n")
        )

    def plan(
        self, history: Messages, options: Options, tools: Messages | None, fit: bool
    ) -> ReplyPlan:
        tools = tools if tools and options.tool_choice != "none" else None
        style = options.tool_style if tools else None
        wanted = wants_thought(history, options)

        history = _without_old_reasoning(history, self._chat, self._tags.opening)
        # The hint's tags must become real markers, so its whole system message is trusted. That is
        # safe only if the caller's own instructions spell no marker.
        own = _instructions(history)
        is_hinted = style == "python" and not any(text in own for text in self._tokenizer.markers)
        if is_hinted:
            history = [*history, {"role": "system", "content": _PYTHON_HINT}]
        if is_hinted or not self._takes_later_system_messages:
            history = _with_one_system_message(history)
        settings: dict[str, Any] = {
            "tools": tools,
            "tool_style": style or "xml",
            "thinking": wanted,
        }
        settings["trusted"] = ["system"] if is_hinted else []
        converse: Callable[[Messages], Conversation] = partial(self._chat.conversation, **settings)
        respelled = None
        if options.continue_final_message:
            ids, dropped, respelled = self._continued(history, settings, options, fit)
        elif fit:
            ids, dropped = self._fitted(history, converse, options)
        else:
            ids, dropped = converse(history).prompt().ids, 0
        if (room := self._context - len(ids)) <= 0:
            raise ContextError(
                f"the prompt has {len(ids):,} tokens, which leaves no room for a reply "
                f"in a context window of {self._context:,}"
            )
        format = reply_format_of(
            self._chat, prompt=ids, tools=tools, tool_style=style, thinking=wanted
        )
        if not tools:
            format = format.without_calls()
        # Read the mode from the prompt, because /think in a system message outranks `wanted`.
        tail = self._tokenizer.decode(ids[-_TAIL:])
        thinking = self.can_think and self._last_tag(tail) != self._tags.closing
        if respelled is not None:  # the message has begun, so it decides
            thinking = bool(format.starts_in_reasoning)
        elif format.starts_in_reasoning and not wanted:  # a template that always opens it
            thinking, options = False, replace(options, thinking_budget=0)
        start = _forced_call(options.tool_choice, format)
        tags = self._spaced_tags
        return ReplyPlan(ids, options, format, thinking, tags, start, dropped, room, respelled)

    def _continued(
        self, history: Messages, settings: dict[str, Any], options: Options, fit: bool
    ) -> tuple[list[int], int, str]:
        """The healed prompt, how many ids were left out to fit it, and the text healed away."""
        if history[-1]["role"] != "assistant":
            raise InputError("continue_final_message needs the assistant's message to be the last")
        if options.tool_choice not in ("auto", "none"):
            raise InputError("a message that is continued cannot be made to start with a tool call")
        settings = settings | {"continue_final_message": True}
        ids = whole = self._chat.encode(history, **settings).ids
        if fit and len(whole) > (room := self._room_for_prompt(options)):
            with suppress(InputError):  # the last turn stays whole while it fits the window
                history = self._chat.fit(history, room, **settings)
                ids = self._chat.encode(history, **settings).ids
        dropped, tokenizer = len(whole) - len(ids), self._tokenizer
        del settings["trusted"]
        size = len(tokenizer.heal(self._chat.render(history, **settings), plain=True).prefix)
        # Take whole characters off the end, but never a marker.
        markers, rest = set(tokenizer.markers.values()), b""
        while ids[1:] and ids[-1] not in markers and (len(rest) < size or _is_partial(rest)):
            rest = (tokenizer.id_to_token(ids.pop()) or b"") + rest
        return ids, dropped, rest.decode(errors="replace")

    def _room_for_prompt(self, options: Options) -> int:
        quarter = max(self._context // 4, 1)
        return self._context - min(options.max_tokens or quarter, 2 * quarter)

    def _last_tag(self, prompt: str) -> str | None:
        return next((tag for tag in self._tags if prompt.rstrip().endswith(tag)), None)

    def _fitted(
        self, history: Messages, converse: Callable[[Messages], Conversation], options: Options
    ) -> tuple[list[int], int]:
        """The prompt without its oldest turns, and how many ids that leaves out."""
        quarter, room = max(self._context // 4, 1), self._room_for_prompt(options)
        conversation = converse(history)
        whole = conversation.prompt().ids
        if len(whole) <= room:
            return whole, 0
        # Moving the cut empties the KV cache, so it moves a quarter of the window at a time.
        room -= (room - len(whole)) % quarter
        start = _last_start(history)
        instructions = [one for one in history[:start] if one["role"] in INSTRUCTION_ROLES]
        ids = converse([*instructions, *history[start:]]).prompt().ids
        # The last turn stays whole while it fits the window, even if it is longer than `room`.
        if not room < len(ids) < self._context:
            with suppress(InputError):
                ids = conversation.prompt(room).ids
        return ids, len(whole) - len(ids)


def _is_partial(data: bytes) -> bool:
    """Whether `data` starts inside a character."""
    return b"\x80" <= data[:1] < b"\xc0"


def last_question(history: Messages) -> str:
    return next((one["content"] for one in reversed(history) if one["role"] == "user"), "")


def _instructions(history: Messages) -> str:
    """The text of all the system and developer messages."""
    texts = (one["content"] for one in history if one["role"] in INSTRUCTION_ROLES)
    return "\n\n".join(filter(None, texts))


def _without_old_reasoning(history: Messages, chat: Chat, opening_tag: str) -> Messages:
    """Remove the reasoning from every message before the last user message."""

    def bare(message: Mapping[str, Any]) -> Message:
        kept = {key: value for key, value in message.items() if key not in REASONING_KEYS}
        if kept["role"] == "assistant" and (kept["content"] or "").lstrip().startswith(opening_tag):
            kept["content"] = chat.strip_thinking(kept["content"])
        return kept

    start = _last_start(history)
    return [*map(bare, history[:start]), *history[start:]]


def _with_one_system_message(history: Messages) -> Messages:
    """Join the instructions into one system message at the start."""
    text = _instructions(history)
    joined = [{"role": "system", "content": text}] if text else []
    return [*joined, *(one for one in history if one["role"] not in INSTRUCTION_ROLES)] or history


def _last_start(history: Messages) -> int:
    return max((n for n, one in enumerate(history) if one["role"] == "user"), default=0)


def wants_thought(history: Messages, options: Options) -> bool:
    """The mode in `options`; under "auto", the user's last /think or /no_think, or a guess."""
    if options.thinking != "auto":
        return options.thinking == "on"
    question = last_question(history)
    flags = _FLAG.findall(question)
    return not flags[-1] if flags else deserves_thought(question)


def _takes_later_system_messages(chat: Chat) -> bool:
    """Agent frameworks send several, but a template such as SmolLM3's writes only the first."""
    try:
        chat.render([{"role": role, "content": "?"} for role in ("system", "user", "system")])
    except LexelError:
        return False
    return True


def _forced_call(choice: str, reply_format: ReplyFormat) -> str:
    """The start of the call that a `tool_choice` demands, if it demands one."""
    if choice in ("auto", "none"):
        return ""
    names = reply_format.parameters
    if not names or choice not in (*names, "required"):
        known = f"the tools are {', '.join(names)}" if names else "there are no tools"
        raise InputError(f"tool_choice is {choice!r}, but {known}")
    name = None if choice == "required" else choice
    return reply_format.expected_call.start(name, reply_format.new_id())

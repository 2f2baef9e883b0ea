"""Turning messages into a prompt: choosing the think mode, and fitting the context window."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import lexel
from lexel.assistant.generate.auto_thinking import deserves_thought
from lexel.assistant.generate.constraints import Constraints, Grammar
from lexel.assistant.generate.healing import healed
from lexel.assistant.options import Options
from lexel.assistant.outputs import Message, check_room
from lexel.chat import Chat
from lexel.chat.messages import INSTRUCTION_ROLES, REASONING_KEYS
from lexel.chat.parse.reply_format import ReplyFormat, reply_format_of
from lexel.errors import InputError, LexelError

_FLAG = re.compile(r"(?<!\S)/(no_)?think(?!\S)")
_LEAST_KEPT = 16  # tokens of an answer's end; fewer would tell the model nothing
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
    prompt_tokens: int  # before healing
    dropped_tokens: int
    dropped_messages: int
    is_trimmed: bool  # the oldest answer that is left has lost its start
    room: int  # how many ids the window has left
    # For a message that is continued: its last characters, which `ids` lack and the reply spells.
    respelled: str | None
    constraints: Constraints
    grammar: Grammar | None  # of all that follows the reasoning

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
        self._tags = reply_format_of(chat).grammar.reasoning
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
        wanted = wants_thought(history, options)
        history, how = self._prepared(history, options, tools)
        tools, is_continued = how["tools"], options.continue_final_message
        how |= {"continue_final_message": is_continued, "add_generation_prompt": not is_continued}
        ids = whole = self._chat.encode(history, **how).ids
        kept = self._fitted(history, len(whole), options, **how) if fit else history
        if kept != history:
            ids = self._chat.encode(kept, **how).ids
        check_room(count := len(ids), self._context)
        ids, respelled = self._healed(ids, kept, **how) if is_continued else (ids, None)
        style = options.tool_style if tools else None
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
        constraints = Constraints(format, options, tools or ())
        if respelled is not None and constraints.grammar:
            raise InputError("a message that is continued cannot be held to a format or a call")
        return ReplyPlan(
            ids=ids,
            options=options,
            format=constraints.format,
            thinking=thinking,
            spaced_think_tags=self._spaced_tags,
            answer_start="",
            prompt_tokens=count,
            dropped_tokens=len(whole) - count,
            dropped_messages=len(history) - len(kept),
            is_trimmed=len(kept) > 1 and kept[-2] != history[-2] and kept[-2] not in history,
            room=self._context - len(ids),
            respelled=respelled,
            constraints=constraints,
            grammar=constraints.grammar,
        )

    def encode(
        self, history: Messages, options: Options, tools: Messages | None, **more: Any
    ) -> list[int]:
        """The ids of the prompt that `plan` makes, however long. `more` are `Chat.encode`'s."""
        history, how = self._prepared(history, options, tools)
        return self._chat.encode(history, **how, **more).ids

    def _prepared(
        self, history: Messages, options: Options, tools: Messages | None
    ) -> tuple[Messages, dict[str, Any]]:
        """The messages as the model is shown them, and the options to render them with."""
        tools = tools if tools and options.tool_choice != "none" else None
        style = options.tool_style if tools else "xml"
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
        settings = {"tools": tools, "tool_style": style, "thinking": wanted}
        return history, settings | {"trusted": ["system"] if is_hinted else []}

    def _healed(self, ids: list[int], history: Messages, **how: Any) -> tuple[list[int], str]:
        if history[-1]["role"] != "assistant":
            raise InputError("continue_final_message needs the assistant's message to be the last")
        del how["trusted"]
        return healed(self._tokenizer, ids, self._chat.render(history, **how))

    def _last_tag(self, prompt: str) -> str | None:
        return next((tag for tag in self._tags if prompt.rstrip().endswith(tag)), None)

    def _fitted(self, history: Messages, size: int, options: Options, **how: Any) -> Messages:
        """`history`, which takes `size` ids, without its oldest turns."""
        quarter = max(self._context // 4, 1)
        room = self._context - min(options.max_tokens or quarter, 2 * quarter)
        if size <= room:
            return history
        # Moving the cut empties the KV cache, so it moves a quarter of the window at a time.
        room -= (room - size) % quarter
        last = _last_start(history)
        # A question such as "Go on" needs the turn before it, so that stays while a short reply
        # fits. The last turn stays whole while it fits at all.
        least, half = max(self._context // 16, 16), self._context // 2
        for start, spare in ((_last_start(history[:last]), least), (last, 1)):
            instructions = [one for one in history[:start] if one["role"] in INSTRUCTION_ROLES]
            kept = [*instructions, *history[start:]]
            if (size := len(self._chat.encode(kept, **how).ids)) <= room:
                break
            if size <= self._context - spare:
                return kept
            if start < last and (trimmed := self._with_end_of_answer(kept, size - half)):
                return trimmed
        with suppress(InputError):
            return self._chat.fit(history, room, **how)
        return kept

    def _with_end_of_answer(self, history: Messages, excess: int) -> Messages:
        """`history` less `excess` tokens from the start of its last answer, if that has so many."""
        *earlier, answer, question = history
        text = answer["content"] if answer["role"] == "assistant" else None
        if not text or (count := self._tokenizer.count(text) - excess) < _LEAST_KEPT:
            return []
        end = self._tokenizer.truncate(text, count, side="left")
        return [*earlier, {**answer, "content": end}, question]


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

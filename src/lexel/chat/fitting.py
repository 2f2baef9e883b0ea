"""Choosing the messages to leave out, so that a prompt fits a number of tokens.

A *turn* runs from one user message to the next. A *round* is an assistant message with its results.
"""

import operator
from bisect import bisect_left
from collections.abc import Callable
from itertools import pairwise

from lexel.chat.messages import INSTRUCTION_ROLES, Message
from lexel.chat.render.prompt import Prompt
from lexel.errors import InputError


def fitted(
    messages: list[Message],
    whole: Prompt,
    max_tokens: int,
    encode: Callable[[list[Message]], Prompt],
) -> tuple[list[Message], Prompt]:
    """The most of `messages` that fit, and their prompt. `whole` is the prompt of them all."""
    if len(whole.ids) <= operator.index(max_tokens):
        return messages, whole
    cuts = []  # each is the first message that stays, and the later ones that do not
    starts = _turn_starts(messages) or [0]
    for start, end in pairwise([*starts, len(messages)]):
        turn = messages[start:end]
        # An answer without the calls that led to it would mislead, so a finished turn goes whole.
        is_open = end == len(messages) or turn[-1].role == "tool"
        cuts += [
            (start, dropped) for dropped in [range(0), *(_old_rounds(turn) if is_open else [])]
        ]
    best, least = None, len(whole.ids)

    def fits(cut: tuple[int, range]) -> bool:
        nonlocal best, least
        start, dropped = cut
        kept = [
            m
            for m in messages
            if m.role in INSTRUCTION_ROLES or (m.index >= start and m.index not in dropped)
        ]
        prompt = whole if len(kept) == len(messages) else encode(kept)
        least = min(least, len(prompt.ids))
        if len(prompt.ids) <= max_tokens:
            best = kept, prompt
        return len(prompt.ids) <= max_tokens

    bisect_left(cuts, True, key=fits)
    if best is None:
        part = "its last question and round of calls" if cuts[-1][1] else "its last turn"
        raise InputError(
            f"the conversation does not fit in {max_tokens:,} tokens: {part}, with the "
            f"system message and tools, takes {least:,}"
        )
    return best


def _old_rounds(turn: list[Message]) -> list[range]:
    """The messages of a turn's first round, of its first two, and so on, short of the last."""
    first = next((m.index for m in turn if m.role == "assistant"), 0)
    ends = [b.index for a, b in pairwise(turn) if (a.role, b.role) == ("tool", "assistant")]
    return [range(first, end) for end in ends]


def _turn_starts(messages: list[Message]) -> list[int]:
    """The user messages that a shortened conversation can start with."""
    starts = []
    owes_call = False  # a tool result lies ahead, and its call has not been passed yet
    for message in reversed(messages):
        if message.role in ("tool", "assistant"):
            owes_call = message.role == "tool"
        elif message.role == "user" and not owes_call:
            starts.append(message.index)
    return starts[::-1]

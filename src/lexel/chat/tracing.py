"""Following text through a template.

A template may trim, escape or repeat what it is given, but it leaves digits alone. So notes ride
through it as runs of digits, behind a random number that no outside text can hold:

- a *shield* after a character says that the character is text, and part of no marker;
- a *veil* hides a word from the template, and is dropped afterwards;
- a *mark* says which message the text around it came from. Marks could change what a template
  does, so they go into a second run, whose positions are then carried over to the first;
- a *tracer*, in that second run, follows each bracket of outside data, and so shows a marker that
  the template has made of it, as by deleting a character.
"""

import re
import secrets
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate
from typing import Any

# The only 9 comes first, so the number cannot overlap itself next to other digits.
_SECRET = "9" + "".join(secrets.choice("012345678") for _ in range(19))
SHIELD = _SECRET + "0"
VEIL = _SECRET + "1"
CUT = _SECRET + "2"  # where a prompt that continues its last message ends
SLOT = f"<{_SECRET}3>"  # stands for the ids of one sampled reply
_MARK = _SECRET + "4"
TRACER = _SECRET + "5"
_KEY = 14
_NOTE = re.compile(rf"{_SECRET}(?:[0-35]|4\d{{{_KEY}}})")
_BRACKET = re.compile(r"[<>\[\]]")

Edit = tuple[int, int, str]  # replace this range with this text


def key(owner: int, part: int) -> str:
    """The name of a mark: the number of its message, and of its place in the message."""
    return f"{owner:08}{part:06}"


def mark(name: str) -> str:
    return _MARK + name


def without_notes(text: str) -> str:
    return _NOTE.sub("", text) if _SECRET in text else text


def map_texts(function: Callable[[str], str], value: Any) -> Any:
    """JSON data, with `function` applied to each of its keys and strings."""
    if isinstance(value, str):
        return function(value)
    if isinstance(value, dict):
        return {map_texts(function, k): map_texts(function, v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map_texts(function, item) for item in value)
    return value


def with_tracers(value: Any) -> Any:
    return map_texts(lambda text: _BRACKET.sub(lambda found: found[0] + TRACER, text), value)


def read_tracers(pieces: list[str]) -> tuple[list[str], list[int]]:
    """`pieces` without tracers, and where each tracer's bracket ends once they are joined."""
    *before, _ = "".join(pieces).split(TRACER)
    if before:
        pieces = [piece.replace(TRACER, "") for piece in pieces]
    return pieces, list(accumulate(map(len, before)))


def read_marks(traced: str) -> tuple[list[str], list[str]]:
    """The names of the marks, and the texts before, between and after them."""
    first, *rest = traced.split(_MARK)
    return [piece[:_KEY] for piece in rest], [first, *[piece[_KEY:] for piece in rest]]


def edited(text: str, edits: list[Edit]) -> tuple[str, Callable[[int], int]]:
    """`text` after `edits`, which do not overlap, and where each old position has gone."""
    edits = sorted(edits, key=lambda edit: edit[:2])
    pieces: list[str] = []
    done = 0
    for start, end, replacement in edits:
        pieces += text[done:start], replacement
        done = end
    starts = [edit[0] for edit in edits]
    new_ends = list(accumulate(map(len, pieces)))[1::2]

    def moved(position: int) -> int:
        last = bisect_left(starts, position) - 1
        return position if last < 0 else new_ends[last] + max(0, position - edits[last][1])

    return "".join([*pieces, text[done:]]), moved


def alignment(old: str, new: str, separator: re.Pattern[str]) -> Callable[[int], int]:
    """Where each position of `old` is in `new`, which differs from it in a few places."""
    head, tail = _shared_ends(old, new)
    blocks = [(0, 0, head)]
    at_old = at_new = head
    middles = (separator.split(text[head : len(text) - tail]) for text in (old, new))
    for before, after in _paired(*middles):
        start, end = _shared_ends(before, after)
        blocks.append((at_old, at_new, start))
        at_old, at_new = at_old + len(before), at_new + len(after)
        blocks.append((at_old - end, at_new - end, end))
    blocks.append((at_old, at_new, tail))
    starts = [block[0] for block in blocks]

    def moved(position: int) -> int:
        start, new_start, length = blocks[bisect_right(starts, position) - 1]
        return new_start + min(position - start, length)

    return moved


def _paired(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """Corresponding stretches of two texts, each cut into text, separator, text, ..."""
    if len(old) == len(new) and old[1::2] == new[1::2]:
        yield from zip(old, new, strict=True)
        return
    for _, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
        yield "".join(old[a:b]), "".join(new[c:d])


def _shared_ends(a: str, b: str) -> tuple[int, int]:
    if a == b:
        return len(a), 0
    head = shared_start(a, b)
    lengths = range(1, min(len(a), len(b)) - head + 1)
    return head, bisect_left(lengths, True, key=lambda n: not a.endswith(b[-n:]))


def shared_start(a: Sequence[str], b: Sequence[str]) -> int:
    """The length of the longest common prefix."""
    return bisect_left(range(1, min(len(a), len(b)) + 1), True, key=lambda n: a[:n] != b[:n])

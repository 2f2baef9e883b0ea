"""Keeping track of positions in a text that changes."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from itertools import accumulate

from lexel.chat.jinja.watchdog import timed

Edit = tuple[int, int, str]  # replace this range with this text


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


@timed
def alignment(old: str, new: str, separator: re.Pattern[str]) -> Callable[[int], int]:
    """Where each position of `old` is in `new`, which differs from it in a few places."""
    head, tail = _shared_ends(old, new)
    blocks = [(0, 0, head)]  # stretches that are equal: the start in each text, and the length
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
    """The lengths of the common start and end. Bisection is far faster than a loop."""
    if a == b:
        return len(a), 0
    shorter = min(len(a), len(b))
    head = bisect_left(range(1, shorter + 1), True, key=lambda n: not a.startswith(b[:n]))
    tail = bisect_left(range(1, shorter - head + 1), True, key=lambda n: not a.endswith(b[-n:]))
    return head, tail

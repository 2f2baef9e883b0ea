"""Which matches of a pattern stay as they are when the text goes on.

An attempt to match is *open* if some path through the pattern reads to the end of the text and asks
for one more character. Any other attempt never sees what follows, so its outcome is settled.
"""

from collections.abc import Collection
from functools import lru_cache

from lexel._support.regex import Budget, matches
from lexel._support.regex_trees import sets, syntax
from lexel._support.regex_trees.syntax import NoAutomatonError, Tree
from lexel.models.model import Span


def open_starts(pattern: str, text: str) -> Collection[int]:
    """The places where an attempt may be open. The text is read backwards, and only so far."""
    tree = _parsed(pattern)
    return range(len(text) + 1) if tree is None else _open(tree, text)


def settled_matches(pattern: str, text: str, starts: Collection[int]) -> tuple[list[Span], int]:
    """The matches before the first attempt that is made at one of `starts`, and its place."""
    waiting, spans = sorted({*starts, len(text)}, reverse=True), []
    for start, end in matches(pattern, text, Budget(len(text))):
        if waiting[-1] <= start:
            break
        spans.append((start, end))
        while waiting[-1] < end:  # no attempt is made inside a match
            waiting.pop()
    return spans, waiting[-1]


@lru_cache(maxsize=64)
def _parsed(pattern: str) -> Tree | None:
    try:
        return syntax.parse(pattern)
    except NoAutomatonError:
        return None


def _open(tree: Tree, text: str) -> set[int]:
    match tree:
        case syntax.Character():
            return {len(text)}
        case syntax.Sequence(parts):
            found: set[int] = set()
            for part in reversed(parts):
                found = _before(part, text, found) | _open(part, text)
            return found
        case syntax.Choice(options):
            return set[int]().union(*(_open(option, text) for option in options))
        case syntax.Repeat(body, _, most) if most != 0:
            earlier = syntax.Repeat(body, 0, most and most - 1)
            return _before(earlier, text, _open(body, text))
        case syntax.Atomic(body) | syntax.Ahead(body):
            return _open(body, text)
    return set()


def _before(tree: Tree, text: str, ends: set[int]) -> set[int]:
    """Where a match of `tree` could start, to stop at one of `ends`. Any look-around may hold."""
    match tree:
        case syntax.Character(ranges):
            return {end - 1 for end in ends if end and sets.has(ranges, text[end - 1])}
        case syntax.Sequence(parts):
            for part in reversed(parts):
                ends = _before(part, text, ends)
        case syntax.Choice(options):
            return set[int]().union(*(_before(option, text, ends) for option in options))
        case syntax.Atomic(body):
            return _before(body, text, ends)
        case syntax.Repeat(body, least, most):
            for _ in range(min(least, len(text) + 1)):
                ends = _before(body, text, ends)
            found = set(ends)
            for _ in range(len(text) if most is None else most - least):
                if not (ends := _before(body, text, ends) - found):
                    break
                found |= ends
            return found
    return ends

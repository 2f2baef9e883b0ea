"""Sets of characters, by Oniguruma's Unicode tables. `scripts/regex_tables.py` writes those."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

CODE_POINTS = 0x110000

Ranges = tuple[tuple[int, int], ...]  # of code points, each from its first to past its last


@cache
def _tables() -> Any:
    return json.loads(Path(__file__).with_suffix(".json").read_bytes())


def plain(name: str) -> str:
    return re.sub("[ _-]", "", name).lower()


@lru_cache(maxsize=256)
def named(name: str) -> Ranges | None:
    """The set of a property ("Han"), a shorthand ("\\w", "[\\w]") or a POSIX class ("[:word:]")."""
    number = _tables()["names"].get(plain(name))
    return None if number is None else _paired([*accumulate(_tables()["steps"][number])])


def single(character: str) -> Ranges:
    return ((ord(character), ord(character) + 1),)


def has(ranges: Ranges, character: str) -> bool:
    at = bisect_right(ranges, (ord(character), CODE_POINTS))
    return at > 0 and ord(character) < ranges[at - 1][1]


def union(ranges: Iterable[tuple[int, int]]) -> Ranges:
    edges: list[int] = []
    for first, stop in sorted(ranges):
        if edges and first <= edges[-1]:
            edges[-1] = max(edges[-1], stop)
        else:
            edges += first, stop
    return _paired(edges)


def inverse(ranges: Ranges) -> Ranges:
    gaps = _paired([0, *(edge for pair in ranges for edge in pair), CODE_POINTS])
    return tuple((first, stop) for first, stop in gaps if first < stop)


def intersection(left: Ranges, right: Ranges) -> Ranges:
    return inverse(union(inverse(left) + inverse(right)))


@lru_cache(maxsize=1024)
def in_any_case(ranges: Ranges) -> Ranges:
    groups = (cases for cases in _tables()["cases"] if any(has(ranges, c) for c in cases))
    return union([*ranges, *(pair for cases in groups for c in cases for pair in single(c))])


def _paired(edges: list[int]) -> Ranges:
    return tuple(zip(edges[::2], edges[1::2], strict=True))

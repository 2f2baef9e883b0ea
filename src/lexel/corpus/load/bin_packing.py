"""Putting items into the fewest rows of one length, or very nearly.

Best fit, longest first, leaves rows 96% full where three or four items make one. So a few rows at
a time are then packed afresh, which moves the free room together until a row can go.
"""

from bisect import bisect_left, insort
from collections.abc import Iterator
from random import Random

import numpy as np
from numpy.typing import NDArray

Row = tuple[int, list[int]]  # its load, and its items

_PLANNED_ROWS = 1000  # to twice as many. More are copies of these, so the search stays short.
_FULL_ENOUGH = 0.995
_MOST_MOVES = 200_000  # of one item, in all the repacking


def rows_of(sizes: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    """The row of each item. Every size is from 1 to `length`. The result is the same anywhere."""
    order = np.argsort(-sizes, kind="stable")
    # Each item that is planned for stands for this many, which are no longer than it.
    copies = max(1, int(sizes.sum()) // length // _PLANNED_ROWS)
    planned = sizes[order[::copies]].tolist()
    row_of_planned = np.empty(len(planned), np.int64)
    for number, (_, items) in enumerate(_improved(_best_fit(planned, length), planned, length)):
        row_of_planned[items] = number
    groups, copy = np.divmod(np.arange(len(sizes)), copies)
    rows = np.empty(len(sizes), np.int64)
    rows[order] = np.unique(row_of_planned[groups] * copies + copy, return_inverse=True)[1]
    return rows


def _best_fit(sizes: list[int], length: int) -> list[Row]:
    """The rows, sorted by their loads."""
    rows: list[Row] = []
    for item, size in enumerate(sizes):
        fitting = bisect_left(rows, (length - size + 1,))
        load, items = rows.pop(fitting - 1) if fitting else (0, [])
        items.append(item)
        insort(rows, (load + size, items))
    return rows


def _improved(rows: list[Row], sizes: list[int], length: int) -> list[Row]:
    random = Random(0).random  # the one method whose results Python promises to keep
    fewest = max(-(-sum(sizes) // length), sum(2 * size > length for size in sizes))
    enough = max(fewest, sum(sizes) / length / _FULL_ENOUGH)
    moves = min(_MOST_MOVES, 300 * len(sizes))
    while len(rows) > enough and moves > 0:
        # Two of the emptiest quarter, and four of any.
        chosen = {int(random() * len(rows) * reach) for reach in (0.25, 0.25, 1, 1, 1, 1)}
        old = [rows.pop(index) for index in sorted(chosen, reverse=True)]
        items = sorted((item for _, some in old for item in some), key=lambda _: random())
        moves -= len(items)
        for row in max(list(_fullest_rows(items, sizes, length)), old, key=_merit):
            insort(rows, row)
    return rows


def _merit(rows: list[Row]) -> tuple[int, int]:
    """Fewer rows are better and, failing that, less even ones."""
    return -len(rows), sum(load * load for load, _ in rows)


def _fullest_rows(items: list[int], sizes: list[int], length: int) -> Iterator[Row]:
    """Each row takes the last item that is left, and those that then fill it best."""
    possible = (2 << length) - 1
    while items:
        row = [items.pop()]
        sums = [1 << sizes[row[0]]]  # bit n says that the first so many items can make a load of n
        for item in items:
            sums.append((sums[-1] | sums[-1] << sizes[item]) & possible)
        load = missing = sums[-1].bit_length() - 1
        for index in reversed(range(len(items))):
            if not sums[index] >> missing & 1:
                row.append(items.pop(index))
                missing -= sizes[row[-1]]
        yield load, row

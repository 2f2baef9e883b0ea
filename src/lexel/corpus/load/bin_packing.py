"""Putting items into the fewest rows of one length, or very nearly."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray


def rows_of(sizes: NDArray[np.int64], length: int) -> NDArray[np.int64]:
    """The row of each item. Every size is from 1 to `length`.

    Each row takes the longest item that is left, and then those that fill it best. The work is
    done on the counts of the sizes, so that a billion items take no more choices than a million.
    """
    order = np.argsort(sizes, kind="stable")
    distinct, firsts, counts = np.unique(sizes[order], return_index=True, return_counts=True)
    available: list[int] = distinct.tolist()
    left = dict(zip(available, counts.tolist(), strict=True))
    taken = dict(zip(available, firsts.tolist(), strict=True))
    rows, made = np.empty(len(sizes), np.int64), 0
    while available:
        pattern = Counter(_best_row(available, left, length))
        times = min(left[size] // count for size, count in pattern.items())
        for size, count in pattern.items():
            items = order[taken[size] : taken[size] + times * count]
            rows[items] = made + np.arange(len(items)) % times
            taken[size], left[size] = taken[size] + len(items), left[size] - len(items)
            if not left[size]:
                del available[bisect_left(available, size)]
        made += times
    return rows


def _best_row(available: Sequence[int], left: dict[int, int], length: int) -> Iterator[int]:
    """The longest size, and those whose sum comes nearest to the rest. Longer ones go first."""
    yield (longest := available[-1])
    room = length - longest
    # Bit n of `sums` says that some of the items tried so far add up to n.
    sums, possible, tried = 1, (2 << room) - 1, []
    for index in reversed(range(bisect_right(available, room))):
        size = available[index]
        for _ in range(left[size] - (size == longest)):
            if (more := (sums | sums << size) & possible) == sums or sums >> room:
                break
            tried.append((size, sums))
            sums = more
        if sums >> room:
            break
    total = sums.bit_length() - 1
    for size, without in reversed(tried):
        if not without >> total & 1:
            yield size
            total -= size

"""Random orders that can be entered at any place, and that no library's version can change."""

from math import isqrt

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]

_ROUNDS = 4


def hashed(values: Words) -> Words:
    """SplitMix64's mixer. No two values give the same result."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))


def permuted(places: Words, size: int, keys: Words) -> Words:
    """What stands at each of `places`, in the order of `range(size)` that its key chooses.

    A Feistel network permutes a rectangle that just holds `size`. What lands outside goes again.
    """
    width = np.uint64(isqrt(size))
    height = np.uint64(-(-size // isqrt(size)))
    result, pending = places.copy(), np.arange(len(places))
    while len(pending):
        (row, column), key = np.divmod(result[pending], width), keys[pending]
        for _ in range(_ROUNDS):
            key = hashed(key)
            row = (row + hashed(key ^ column) % height) % height
            column = (column + hashed(~key ^ row) % width) % width
        result[pending] = row * width + column
        pending = pending[result[pending] >= np.uint64(size)]
    return result

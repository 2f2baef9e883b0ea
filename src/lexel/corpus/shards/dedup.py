"""Remembering which documents have been seen, in 16 bytes each."""

import numpy as np
from numpy.typing import NDArray

DIGEST = np.dtype("S16")

_LEAST_CAP = 1 << 16  # a run can always grow to this many digests


class Seen:
    """A set of digests, as a few sorted arrays (runs). A `set` takes six times the memory."""

    def __init__(self) -> None:
        self._runs: list[NDArray[np.bytes_]] = []

    def admit(self, digests: NDArray[np.bytes_]) -> NDArray[np.bool_]:
        """Add `digests`, and say of each whether this is its first appearance."""
        fresh, places = np.unique(digests, return_index=True)
        for run in self._runs:
            absent = run.take(run.searchsorted(fresh), mode="clip") != fresh
            fresh, places = fresh[absent], places[absent]
        if len(fresh):
            self._runs.append(fresh)
            self._merge()
        first = np.zeros(len(digests), bool)
        first[places] = True
        return first

    def _merge(self) -> None:
        """Join neighbouring runs of like size, so that there are few to search."""
        runs = self._runs
        # A merge copies its runs, so the cap keeps the peak near the size of the set itself.
        cap = max(_LEAST_CAP, sum(map(len, runs)) // 8)
        for later in range(len(runs) - 1, 0, -1):
            sizes = len(runs[later - 1]), len(runs[later])
            if sizes[0] <= 2 * sizes[1] and sum(sizes) <= cap:
                runs[later - 1] = np.concatenate([runs[later - 1], runs.pop(later)])
                runs[later - 1].sort(kind="stable")

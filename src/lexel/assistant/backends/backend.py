"""The interface of a back end, and the reuse of its KV cache from one prompt to the next."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from lexel._support.hardware import usable_cores
from lexel.errors import InputError

Logits = NDArray[np.float32]

DEFAULT_CONTEXT = 8192  # SmolLM3's full 65,536 positions would take 4.8 GB of KV cache


class Backend(Protocol):
    """A network that reads ids, and keeps what it computed for them in its KV cache."""

    context: int  # how many ids it can hold
    vocab_size: int  # how many ids it scores
    step: int  # how many ids of a prompt to read before checking for cancellation again
    sampling: Mapping[str, float]  # the model's own defaults, by their names in `Options`

    def rewind(self, length: int) -> int:
        """Keep only the first `length` ids, or fewer if it must. Return how many are left."""

    def read(self, ids: Sequence[int]) -> Logits:
        """Add `ids` to those it holds, and score the id that comes next."""


def default_threads() -> int:
    """OMP_NUM_THREADS, or the usable cores. Past four, half are likely to be hyperthreads."""
    if (setting := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(setting):
        return int(setting)
    usable = usable_cores()
    return max(min(usable, 4), usable // 2)


def window(wanted: int | None, trained: int | None) -> int:
    """The context window to use for a model that was trained on `trained` positions."""
    if wanted and trained and wanted > trained:
        raise InputError(f"the context is {wanted:,} tokens, but the model has {trained:,}")
    return wanted or min(trained or DEFAULT_CONTEXT, DEFAULT_CONTEXT)


class Predictor:
    """Scores the next id of any sequence, reading only what differs from the sequence before."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._held: list[int] = []
        self._lock = threading.Lock()

    def cached(self, ids: list[int]) -> int:
        """How many of `ids` are in the cache. The last is always read again, to get its scores."""
        held = self._held[: len(ids) - 1]
        if held == ids[: len(held)]:
            return len(held)
        return next(n for n, (old, new) in enumerate(zip(held, ids, strict=False)) if old != new)

    def logits(self, ids: list[int], cancelled: Callable[[], bool]) -> Logits | None:
        """The scores of the id after `ids`, or None once cancelled."""
        if cancelled():  # return before the cache is touched, since another thread may be using it
            return None
        logits = None
        with self._lock:
            del self._held[self.cached(ids) :]
            del self._held[self._backend.rewind(len(self._held)) :]
            for start in range(len(self._held), len(ids), self._backend.step):
                if cancelled():
                    return None
                part = ids[start : start + self._backend.step]
                logits = self._backend.read(part)
                self._held += part
        return logits

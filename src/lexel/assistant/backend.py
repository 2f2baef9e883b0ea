"""What a back end is, and the reuse of its KV cache."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.float32]

DEFAULT_CONTEXT = 8192  # SmolLM3's full 65,536 positions would take 4.8 GB of KV cache


class Backend(Protocol):
    """A network that reads ids and keeps what it computed for them."""

    context: int  # how many ids it can hold
    step: int  # how many ids to read between two looks at cancellation
    sampling: Mapping[str, float]  # the model's own defaults, by their names in `Options`
    stop_ids: tuple[int, ...]

    def read(self, ids: Sequence[int], start: int) -> Logits:
        """Forget all from position `start` on, read `ids` there, and score the id after them."""


class Predictor:
    """Scores the next id of any sequence, reading only what differs from the sequence before."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._held: list[int] = []
        self._lock = threading.Lock()

    def cached(self, ids: list[int]) -> int:
        """How many of `ids` need no reading. The last always does, for its logits."""
        held = self._held
        limit = min(len(held), len(ids) - 1)
        if held[:limit] == ids[:limit]:
            return limit
        return next(n for n, (old, new) in enumerate(zip(held, ids, strict=False)) if old != new)

    def logits(self, ids: list[int], cancelled: Callable[[], bool]) -> Logits | None:
        """The scores of the id after `ids`, or None once cancelled."""
        logits = None
        with self._lock:
            for start in range(self.cached(ids), len(ids), self._backend.step):
                if cancelled():
                    return None
                part = ids[start : start + self._backend.step]
                del self._held[start:]  # before reading, which Ctrl-C may cut short
                logits = self._backend.read(part, start)
                self._held += part
        return logits

"""One model, many threads: who generates now."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_POLL_SECONDS = 0.05


class Turns:
    """A lock that one can stop waiting for, and that says whether anyone waits.

    Its holder may enter again, since a stream that was left unfinished still holds it. That costs
    the other stream its KV cache, and nothing else.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holder: threading.Thread | None = None
        self._depth = 0
        self.waiting = 0

    @contextmanager
    def taken(self, cancelled: Callable[[], bool], *, urgent: bool) -> Iterator[None]:
        """Wait for the turn. Once `cancelled`, the block runs without it, to wind up."""
        me = threading.current_thread()
        with self._changed:
            self.waiting += urgent
            try:
                while self._depth and self._holder is not me and not cancelled():
                    self._changed.wait(_POLL_SECONDS)
            finally:
                self.waiting -= urgent
            if has_turn := not self._depth or self._holder is me:
                self._holder = me
                self._depth += 1
        try:
            yield
        finally:
            with self._changed:
                self._depth -= has_turn
                self._changed.notify_all()

"""The queue before a model, which serves one request at a time, in the order of arrival."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from weakref import WeakKeyDictionary

_POLL_SECONDS = 0.05  # cancelling wakes nobody, so a waiting thread checks for it this often


@dataclass(frozen=True, eq=False)
class Ticket:
    """One request's place in a queue."""

    cancelled: Callable[[], bool]
    optional: bool = False  # if so, it gives up as soon as a request that is not optional waits


class RequestQueue:
    """The thread that has the turn may take it again without waiting.

    The server does so, since it takes the turn before it calls the model. It also keeps a stream
    that was left unfinished from blocking the next one on its own thread.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[Ticket] = []
        self._holder: threading.Thread | None = None
        self._depth = 0  # how many times the holder has taken the turn; 0 if the model is free

    @property
    def load(self) -> int:
        """How many requests are running or waiting."""
        with self._changed:
            return len(self._waiting) + bool(self._depth)

    def join(self, ticket: Ticket) -> None:
        """Take a place without blocking. Either `turn` or `leave` must follow."""
        with self._changed:
            if ticket not in self._waiting:
                self._waiting.append(ticket)

    def leave(self, ticket: Ticket) -> None:
        with self._changed:
            if ticket in self._waiting:
                self._waiting.remove(ticket)
                self._changed.notify_all()

    @contextmanager
    def turn(self, ticket: Ticket) -> Iterator[Callable[[], bool]]:
        """Wait for the turn, and give the block a function that says whether it must stop.

        If the ticket gives up while it waits, the block runs without the turn and must stop.
        """
        with self._changed:
            try:
                self.join(ticket)
                while not (has_turn := self._is_next(ticket)) and not self._gives_up(ticket):
                    self._changed.wait(_POLL_SECONDS)
            finally:
                self.leave(ticket)
            if has_turn:
                self._holder = threading.current_thread()
                self._depth += 1
        try:
            yield lambda: not has_turn or self._gives_up(ticket)
        finally:
            with self._changed:
                self._depth -= has_turn
                self._changed.notify_all()

    def _is_next(self, ticket: Ticket) -> bool:
        if self._depth:
            return self._holder is threading.current_thread()
        return self._waiting[:1] == [ticket]

    def _gives_up(self, ticket: Ticket) -> bool:
        with self._changed:
            gives_way = ticket.optional and not all(other.optional for other in self._waiting)
        return gives_way or ticket.cancelled()


_queues: WeakKeyDictionary[object, RequestQueue] = WeakKeyDictionary()


def queue_of(model: object) -> RequestQueue:
    """The model's one queue. This is a function so that it is no part of `Model`'s public names."""
    return _queues.setdefault(model, RequestQueue())

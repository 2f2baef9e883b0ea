"""Where work runs: on this machine's threads, or as Ray tasks. Results keep their order."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol, TypeVar

from lexel._support.extras import require
from lexel.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
Ticket = TypeVar("Ticket")

MAX_THREADS = 1024


class Engine(Protocol):
    @property
    def workers(self) -> int:
        """How many items are worked on at once."""

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[Result, None, None]:
        """`function` of each item, in order. On Ray all three must be picklable."""


@contextmanager
def open_engine(
    name: str = "local", *, threads: int | None = None, address: str | None = None
) -> Iterator[Engine]:
    """The "local" or the "ray" engine. With no `address`, Ray gets a cluster on this machine."""
    if name not in ("local", "ray"):
        raise InputError(f'no engine {name!r}; choose "local" or "ray"')
    if threads is not None and not isinstance(threads, int):
        raise TypeError(f"threads must be an int, not {type(threads).__name__}")
    if threads is not None and not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads must be from 1 to {MAX_THREADS}, not {threads}")
    if name == "local":
        if address is not None:
            raise InputError("an address names a Ray cluster; add --engine ray")
        yield LocalEngine(threads or usable_cores())
    else:
        require("ray", "ray")
        from lexel.corpus.engines.ray import connect

        with connect(address, threads) as engine:
            yield engine


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass(frozen=True)
class LocalEngine:
    """Threads, so a function gains from them only while it has released the GIL."""

    workers: int

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[Result, None, None]:
        pool = ThreadPoolExecutor(self.workers, "lexel")
        try:
            futures = (pool.submit(function, item) for item in items)
            for future in ahead(futures, self.workers):
                yield future.result()
        finally:
            pool.shutdown(cancel_futures=True)


def ahead(tickets: Iterator[Ticket], workers: int) -> Iterator[Ticket]:
    """Draw `tickets` early enough to keep the workers busy, and no earlier: memory is bounded."""
    drawn: deque[Ticket] = deque()
    try:
        for ticket in tickets:
            drawn.append(ticket)
            if len(drawn) > 2 * workers:
                yield drawn.popleft()
    except Exception:
        # Earlier items come first, so which error is seen does not depend on the workers.
        yield from drawn
        raise
    while drawn:
        yield drawn.popleft()

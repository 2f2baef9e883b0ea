"""An engine applies a function to items, in order and in bounded memory. One runs on threads."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol, TypeVar

from lexel.corpus.engines.lanes import Lane, LaneScheduler

Item = TypeVar("Item")
Result = TypeVar("Result")
Future = TypeVar("Future")


class Engine(Protocol):
    @property
    def workers(self) -> int:
        """How many items are worked on at once."""

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[Result, None, None]:
        """`function` of each item, in order. On Ray all three must be picklable."""

    def map_lanes(
        self, function: Callable[[Item, bool], Result], lanes: Sequence[Lane]
    ) -> Generator[Result, None, None]:
        """`function` of each item of each lane, in order. The workers draw the items themselves.

        `function` is also told if its result is early. That may wait among many, so must be small.
        """

    def everywhere(self, function: Callable[[], Result]) -> list[Result]:
        """What `function` gives on each machine."""


@dataclass(frozen=True)
class LocalEngine:
    """This machine's threads. A function gains from them only while it has released the GIL."""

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

    def map_lanes(
        self, function: Callable[[Item, bool], Result], lanes: Sequence[Lane]
    ) -> Generator[Result, None, None]:
        return LaneScheduler(function, lanes, self.workers).results()

    def everywhere(self, function: Callable[[], Result]) -> list[Result]:
        return [function()]


def ahead(futures: Iterator[Future], workers: int) -> Iterator[Future]:
    """Yield `futures`, each of which starts when it is drawn, drawing two ahead for each worker.

    That keeps the workers busy, while only a few results wait in memory.
    """
    started: deque[Future] = deque()
    try:
        for future in futures:
            started.append(future)
            if len(started) > 2 * workers:
                yield started.popleft()
    except Exception:
        # Earlier items come first, so which error is seen does not depend on the workers.
        yield from started
        raise
    while started:
        yield started.popleft()

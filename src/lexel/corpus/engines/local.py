"""The engine that runs work on this machine's threads."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from lexel.corpus.engines.engine import Item, Result, ahead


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

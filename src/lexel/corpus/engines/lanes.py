"""Working through several lanes at once on threads, with the results in order.

A lane is a sequence of items that only one thread can draw at a time, such as the spans of a
compressed file. A worker draws from the first lane that no other is drawing from. So later lanes
are opened only when the earlier ones cannot keep every worker busy.
"""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import islice
from threading import Condition, Thread
from typing import Any

_HELD_RESULTS = 4  # for each worker; any more are early
_MOST_RESULTS = 1024  # of one lane, early or not
_END = object()


@dataclass(frozen=True)
class Lane:
    items: Callable[[], Generator[Any, None, None]]
    share: float  # roughly how much of all the work it holds


@dataclass
class _OpenLane:
    items: Generator[Any, None, None]
    results: deque[tuple[Future[Any], bool]] = field(default_factory=deque)  # and if it is early
    can_give: bool = True  # not while an item is being drawn, nor after the last


class LaneScheduler:
    def __init__(self, function: Callable[[Any, bool], Any], lanes: Sequence[Lane], workers: int):
        self._function, self._workers = function, workers
        self._lanes = deque(_OpenLane(lane.items()) for lane in lanes)
        self._changed = Condition()
        self._held = 0
        self._is_over = False

    def results(self) -> Generator[Any, None, None]:
        threads: list[Thread] = []
        try:
            for _ in range(self._workers):
                (thread := Thread(target=self._work, name="lexel", daemon=True)).start()
                threads.append(thread)
            while self._lanes:
                with self._changed:
                    future, is_early = self._changed.wait_for(lambda: self._lanes[0].results)[0]
                if (result := future.result()) is not _END:
                    yield result
                with self._changed:
                    (self._lanes if result is _END else self._lanes[0].results).popleft()
                    self._held -= not is_early
                    self._changed.notify_all()
        finally:
            with self._changed:
                self._is_over = True
                self._changed.notify_all()
            for thread in threads:
                thread.join()
            for lane in self._lanes:
                lane.items.close()

    def _work(self) -> None:
        while True:
            future: Future[Any] = Future()
            with self._changed:
                while not self._is_over and not (choice := self._choose()):
                    self._changed.wait()
                if self._is_over or not choice:
                    return
                lane, is_early = choice
                lane.can_give = False
                lane.results.append((future, is_early))
                self._held += not is_early
                self._changed.notify_all()
            try:
                item = next(lane.items, _END)
                with self._changed:
                    lane.can_give = item is not _END
                    self._changed.notify_all()
                future.set_result(item if item is _END else self._function(item, is_early))
            except BaseException as error:
                future.set_exception(error)

    def _choose(self) -> tuple[_OpenLane, bool] | None:
        """The lane to draw from, and whether its next result will be early."""
        for lane in islice(self._lanes, 2 * self._workers):
            if lane.can_give and len(lane.results) < _MOST_RESULTS:
                first = self._lanes[0].results
                is_next = lane.results is first and len(first) <= self._workers
                if is_next or self._held < _HELD_RESULTS * self._workers:
                    return lane, False
                # If it is the caller who holds things up, running further ahead gains nothing.
                is_caller_behind = first and first[0][0].done() and not first[0][1]
                return None if is_caller_behind else (lane, True)
        return None

"""Running a model's blocking calls on a thread, and reading their results from the event loop."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Generic, TypeVar
from weakref import WeakSet

from django.http import HttpRequest

from lexel.assistant.request_queue import RequestQueue, Ticket
from lexel.web.access_control import ON_END
from lexel.web.refusals import Refusal
from lexel.web.request_limits import MAX_WAITING

T = TypeVar("T")
Work = Callable[[threading.Event], Iterable[T]]  # it stops early once the event is set


class Job(Generic[T]):
    """Work that holds a place in a model's queue, and the results that it has given so far."""

    def __init__(
        self, work: Work[T], queue: RequestQueue, thread: ThreadPoolExecutor, stop: threading.Event
    ) -> None:
        self.stop = stop
        self._queue, self._ticket = queue, Ticket(stop.is_set)
        self._loop: asyncio.AbstractEventLoop | None = None  # of its reader, once it has one
        self._results: list[T] = []
        self._news = asyncio.Event()
        self._abandoned = False
        queue.join(self._ticket)
        self.future = thread.submit(self._run, work)
        self.future.add_done_callback(lambda _: self._wake())

    def cancel(self) -> None:
        self.stop.set()
        if self.future.cancel():  # it had not started
            self._queue.leave(self._ticket)

    def abandon(self) -> None:
        """Cancel the work, and let its reader go on without waiting for it to stop."""
        self.cancel()
        self._abandoned = True
        self._news.set()

    async def batches(self) -> AsyncIterator[list[T]]:
        """Each batch is all that has come since the last. The work's exception is raised here."""
        read, done, self._loop = 0, False, asyncio.get_running_loop()
        self._news.set()
        while not done:
            await self._news.wait()
            self._news.clear()
            done = self._abandoned or self.future.done()
            if batch := self._results[read:]:
                read += len(batch)
                yield batch
        if not self._abandoned and not self.future.cancelled():
            self.future.result()

    async def results(self) -> list[T]:
        return [result async for batch in self.batches() for result in batch]

    def _run(self, work: Work[T]) -> None:
        with self._queue.turn(self._ticket):
            for result in work(self.stop):
                self._results.append(result)
                self._wake()

    def _wake(self) -> None:
        with suppress(RuntimeError):  # the loop has closed, since the server is stopping
            if self._loop:
                self._loop.call_soon_threadsafe(self._news.set)


class ModelThread:
    """Runs the jobs in a model's queue."""

    def __init__(self, queue: RequestQueue) -> None:
        self.queue = queue
        # Always the same thread, because a model library starts a pool for each one that calls it.
        self._thread = ThreadPoolExecutor(1)
        self._jobs: WeakSet[Job[Any]] = WeakSet()
        self._starting = threading.Lock()  # the queue and the thread must agree on the order

    def check_room(self) -> None:
        if self.queue.load > MAX_WAITING:
            message = f"the server is busy: {MAX_WAITING} requests are waiting; try again shortly"
            raise Refusal(429, message, code="server_busy")

    def start(
        self, request: HttpRequest | None, work: Work[T], stop: threading.Event | None = None
    ) -> Job[T]:
        """Queue `work`. It is cancelled when `request`, if any, ends or its client leaves."""
        with self._starting:
            self.check_room()
            job = Job(work, self.queue, self._thread, stop or threading.Event())
            self._jobs.add(job)
        if request:
            request.scope[ON_END].callback(job.cancel)
        return job

    def abandon_all(self) -> None:
        with self._starting:
            jobs = list(self._jobs)
        for job in jobs:
            job.abandon()

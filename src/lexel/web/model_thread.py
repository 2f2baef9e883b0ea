"""A model serves one request at a time. This is its thread, and the short queue before it."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Generic, TypeVar

from django.http import HttpRequest

from lexel.web.access_control import ON_END
from lexel.web.refusals import Refusal
from lexel.web.request_limits import MAX_WAITING

T = TypeVar("T")
Work = Callable[[], Iterable[T]]


class Job(Generic[T]):
    """Work on a worker's thread, whose results the event loop reads as they come."""

    def __init__(
        self, work: Work[T], executor: ThreadPoolExecutor, cancel: threading.Event, optional: bool
    ) -> None:
        self.optional = optional
        self._cancel = cancel
        self._loop = asyncio.get_running_loop()
        self._results: list[T] = []
        self._news = asyncio.Event()
        self._abandoned = False
        self.future: Future[None] = executor.submit(self._run, work)
        self.future.add_done_callback(lambda _: self._wake())

    def cancel(self) -> None:
        self._cancel.set()
        self.future.cancel()

    def abandon(self) -> None:
        """Cancel the work, and let its reader go on without waiting for it to notice."""
        self.cancel()
        self._abandoned = True
        self._news.set()

    async def batches(self) -> AsyncIterator[list[T]]:
        """Each batch is all that has come since the last. The work's exception is raised here."""
        read, done = 0, False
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
        for result in work():
            self._results.append(result)
            self._wake()

    def _wake(self) -> None:
        with suppress(RuntimeError):  # the loop has closed, since the server is stopping
            self._loop.call_soon_threadsafe(self._news.set)


class Worker:
    """Jobs are started from the event loop only."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1)
        self._jobs: list[Job[Any]] = []

    @property
    def load(self) -> int:
        """How many jobs are running or waiting."""
        return sum(not job.future.done() for job in self._jobs)

    def check_room(self) -> None:
        if self.load > MAX_WAITING:
            message = f"the server is busy: {MAX_WAITING} requests are waiting; try again shortly"
            raise Refusal(429, message, code="server_busy")

    def start(
        self,
        request: HttpRequest,
        work: Work[T],
        cancel: threading.Event | None = None,
        *,
        optional: bool = False,
    ) -> Job[T]:
        """Queue `work` for as long as `request` lasts; then `cancel` tells it to stop.

        An optional job is also cancelled as soon as another is queued.
        """
        self.check_room()
        self._jobs = [job for job in self._jobs if not job.future.done()]
        for earlier in self._jobs:
            if earlier.optional:
                earlier.cancel()
        job = Job(work, self._executor, cancel or threading.Event(), optional)
        self._jobs.append(job)
        request.scope[ON_END].callback(job.cancel)
        return job

    def abandon_all(self) -> None:
        for job in self._jobs:
            job.abandon()

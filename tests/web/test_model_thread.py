"""The server's jobs wait in the model's own queue."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from lexel.assistant.request_queue import RequestQueue, Ticket, queue_of
from lexel.web.access_control import ON_END
from lexel.web.model_thread import ModelThread
from lexel.web.refusals import Refusal
from lexel.web.request_limits import MAX_WAITING
from tests.assistant.scripted import said, scripted, user


def run(coroutine):
    """Not on the main thread, where Playwright may have its own event loop running."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


def request():
    return SimpleNamespace(scope={ON_END: ExitStack()})


def test_jobs_run_in_order_up_to_the_limit_and_a_cancelled_one_frees_its_place():
    thread, served = ModelThread(RequestQueue()), []

    def start(number):
        return thread.start(request(), lambda _: [served.append(number)])

    async def serve():
        with thread.queue.turn(Ticket(lambda: False)):
            jobs = [start(number) for number in range(MAX_WAITING)]
            with pytest.raises(Refusal, match="busy"):
                start("refused")
            jobs[3].cancel()
            jobs.append(start("late"))
            assert not served
        for job in jobs:
            await job.results()

    run(serve())
    assert served == [0, 1, 2, *range(4, MAX_WAITING), "late"]
    assert thread.queue.load == 0


def test_suggestions_give_way_to_a_job_that_has_not_started(smollm3):
    model, backend = scripted(smollm3, " word" * 90)
    thread = ModelThread(queue_of(model))
    suggesting, queued = threading.Event(), threading.Event()
    backend.on_read = lambda: (suggesting.set(), queued.wait())

    async def serve():
        first = thread.start(request(), lambda _: model.suggest([user("Hi"), said("Hello")]))
        suggesting.wait()
        second = thread.start(request(), lambda _: [model.reply([user("Now")]).text])
        queued.set()
        return await first.results(), await second.results()

    assert run(serve()) == ([], [" word" * 89])

"""The engine that runs work as Ray tasks."""

import logging
import operator
import os
import re
import socket
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from lexel._support.hardware import usable_cores
from lexel.corpus.engines.engine import Item, Result, ahead
from lexel.corpus.engines.lanes import Lane
from lexel.corpus.engines.ray_isolation import on_loopback
from lexel.errors import LexelError, StorageError, first_line

RETRIES = 5  # for a task whose worker or node died


@dataclass(frozen=True)
class RayEngine:
    limit: int | None = None

    @property
    def workers(self) -> int:
        return self.limit or max(1, int(ray.cluster_resources().get("CPU", 1)))

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[Result, None, None]:
        with _explained():
            # Ray would unpickle a bare reference for every task. In a list, it is left to `_fetch`.
            yield from _map([ray.put(function)], items, self.workers)

    def map_lanes(
        self, function: Callable[[Item, bool], Result], lanes: Sequence[Lane]
    ) -> Generator[Result, None, None]:
        """Each lane is a task, which calls on others if it has the share of several workers."""
        if ray.util.client.ray.is_connected():  # Ray Client has no tasks that yield
            items = (item for lane in lanes for item in lane.items())
            yield from self.map(partial(_as_early, function), items)
            return
        shared, workers = [ray.put(partial(_as_early, function))], self.workers
        task, running = _task(_run_lane), deque[Any]()

        def start(lane: Lane) -> Any:
            running.append(task.remote(shared, lane.items, round(lane.share * workers)))
            return running[-1]

        try:
            with _explained():
                for futures in ahead(map(start, lanes), workers):
                    yield from map(_result, futures)
                    running.popleft()
        finally:
            for futures in running:
                ray.cancel(futures)

    def everywhere(self, function: Callable[[], Result]) -> list[Result]:
        with _explained():
            task, shared = _task(_run), [ray.put(operator.call)]
            nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
            # Softly, so that a node that has just died fails nothing.
            places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes]
            tasks = [task.options(num_cpus=0, scheduling_strategy=place) for place in places]
            # With no node yet, a plain task has the autoscaler bring one.
            return list(map(_result, [one.remote(shared, function) for one in tasks or [task]]))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        summary = f"{type(cause).__name__}: {first_line(cause)}"
        raise StorageError(f"a Ray task failed: {summary}") from error


def _task(function: Callable[..., Any]) -> Any:
    return ray.remote(max_retries=RETRIES, scheduling_strategy="SPREAD")(function)


def _map(shared: list[Any], items: Iterable[Any], workers: int) -> Iterator[Any]:
    task = _task(_run)
    return map(_result, ahead((task.remote(shared, item) for item in items), workers))


def _result(future: Any) -> Any:
    if isinstance(result := ray.get(future), LexelError):
        raise result
    return result


def _run(shared: list[Any], item: Any) -> Any:
    try:
        return _fetch(shared[0])(item)
    except LexelError as error:
        return error  # raised here, it would come back wrapped in a traceback


def _run_lane(shared: list[Any], items: Callable[[], Iterable[Any]], workers: int) -> Iterator[Any]:
    try:
        results = _map(shared, items(), workers) if workers > 1 else map(_fetch(shared[0]), items())
        yield from (result for result in results)  # Ray calls `send`, which only a generator has
    except LexelError as error:
        yield error


def _as_early(function: Callable[[Item, bool], Result], item: Item) -> Result:
    return function(item, True)


@lru_cache(maxsize=1)
def _fetch(reference: Any) -> Any:
    """Unpickle the function once for each worker, so its tokenizer keeps a warm cache."""
    return ray.get(reference)


@contextmanager
def connect(address: str | None, threads: int | None) -> Iterator[RayEngine]:
    """Use this process's cluster, or the one at `address`, or else start one."""
    if ray.is_initialized():
        yield RayEngine(threads)
        return
    address = address or os.environ.get("RAY_ADDRESS")
    if address == "local":  # Ray's word for a new cluster, which must be isolated like any other
        address = None
    try:
        try:
            if address:
                _join(address)
            else:
                _start(threads or usable_cores())
        except Exception as error:  # Ray raises plain Exceptions too
            goal = f"join the Ray cluster at {address}" if address else "start Ray"
            raise StorageError(f"cannot {goal}: {first_line(error)}") from error
        yield RayEngine(threads)
    finally:
        ray.shutdown()


def _join(address: str) -> None:
    # Ray would keep trying a wrong address for a long time, in silence.
    if match := re.fullmatch(r"([\w.-]+):(\d+)", address):
        socket.create_connection((match[1], int(match[2])), timeout=10).close()
    ray.init(address, logging_level=logging.ERROR, log_to_driver=False)


def _start(cores: int) -> None:
    with on_loopback():
        ray.init(
            "local",
            num_cpus=cores,
            object_store_memory=(128 + 64 * cores) << 20,
            include_dashboard=False,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )

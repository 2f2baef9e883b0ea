"""The engine that runs work as Ray tasks."""

import logging
import os
import re
import socket
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import ray

from lexel._support.hardware import usable_cores
from lexel.corpus.engines.engine import Item, Result, ahead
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
        task = ray.remote(max_retries=RETRIES, scheduling_strategy="SPREAD")(_run)
        # Ray would unpickle a bare reference for every task. In a list, it is left to `_fetch`.
        shared = [ray.put(function)]
        try:
            for future in ahead((task.remote(shared, item) for item in items), self.workers):
                result = ray.get(future)
                if isinstance(result, LexelError):
                    raise result
                yield result
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            summary = f"{type(cause).__name__}: {first_line(cause)}"
            raise StorageError(f"a Ray task failed: {summary}") from error


def _run(shared: list[Any], item: Any) -> Any:
    try:
        return _fetch(shared[0])(item)
    except LexelError as error:
        return error  # raised here, it would come back wrapped in a traceback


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

"""Where work runs: on this machine's threads, or as Ray tasks. Results keep their order."""

from collections.abc import Iterator
from contextlib import contextmanager

from lexel._support.extras import require
from lexel._support.hardware import usable_cores
from lexel.corpus.engines.engine import Engine, LocalEngine, Result
from lexel.corpus.engines.lanes import Lane
from lexel.errors import InputError

__all__ = ["Engine", "Lane", "LocalEngine", "Result", "open_engine"]

MAX_THREADS = 1024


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

"""Keeping a Ray cluster that Lexel starts from contacting or serving any other machine.

Ray's documented settings cannot do that alone, so three of its private names are replaced while
the cluster starts. This is the only file that knows them.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce
from typing import Any

import ray

from lexel.errors import UnsupportedError


def _start_nothing(*arguments: object, **options: object) -> None:
    pass


# Ray's own processes inherit these.
_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this puts the node on loopback
}
_REPLACEMENTS = {
    # This process read the setting for loopback when it imported Ray. Passing 127.0.0.1 to
    # `ray.init` does not help, as Ray swaps it for the machine's network address.
    "_private.ray_constants.ENABLE_RAY_CLUSTER": False,
    # Even with no dashboard and no usage statistics, this server asks three clouds' metadata
    # services where it is. Tasks do not need it.
    "_private.node.Node.start_api_server": _start_nothing,
    # The autoscaler has no machines to add, and would delay every exit by a second.
    "_private.node.Node.start_monitor": _start_nothing,
}


@contextmanager
def on_loopback() -> Iterator[None]:
    """Isolate the Ray nodes that start in this block, or refuse before any can start."""
    with ExitStack() as undo:
        for path, replacement in _REPLACEMENTS.items():
            owner, name, original = _find(path)
            undo.callback(setattr, owner, name, original)
            setattr(owner, name, replacement)
        for name, value in _ENVIRONMENT.items():
            if name in os.environ:
                undo.callback(os.environ.update, {name: os.environ[name]})
            else:
                undo.callback(os.environ.pop, name, None)
            os.environ[name] = value
        yield


def _find(path: str) -> tuple[Any, str, Any]:
    """The object that holds `ray.<path>`, its name there, and its value."""
    *parents, name = path.split(".")
    try:
        owner = reduce(getattr, parents, ray)
        return owner, name, getattr(owner, name)
    except AttributeError:
        raise UnsupportedError(
            f"Ray {ray.__version__} has no ray.{path}, without which Lexel cannot keep it from "
            "contacting other machines; install the version that Lexel's ray extra asks for, "
            "or start a cluster yourself and give its address"
        ) from None

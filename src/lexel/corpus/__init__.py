"""From a corpus to training shards, and reading them back."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lexel.corpus.manifest import Manifest
    from lexel.corpus.sharding import Progress, shard
    from lexel.corpus.shards import Shards, Windows, open_shards

__all__ = ["Manifest", "Progress", "Shards", "Windows", "open_shards", "shard"]

_HOMES = {"Manifest": "manifest", "Progress": "sharding", "shard": "sharding"}


def __getattr__(name: str) -> Any:
    # Reading shards needs no PyArrow, so each name is imported on first use.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'shards')}"), name)

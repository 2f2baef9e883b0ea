"""From a corpus to training shards, and reading them back."""

from typing import TYPE_CHECKING

from lexel._lazy import lazy_names

if TYPE_CHECKING:
    from lexel.corpus.manifest import Manifest
    from lexel.corpus.selection import Selection, select
    from lexel.corpus.sharding import Progress, shard
    from lexel.corpus.shards import Shards, Windows, open_shards

__all__ = [
    "Manifest",
    "Progress",
    "Selection",
    "Shards",
    "Windows",
    "open_shards",
    "select",
    "shard",
]

# Reading shards needs no PyArrow, so each name is imported on first use.
_HOMES = {"Manifest": "manifest", "Progress": "sharding", "shard": "sharding"}
_HOMES |= dict.fromkeys(["Shards", "Windows", "open_shards"], "shards")
_HOMES |= dict.fromkeys(["Selection", "select"], "selection")
__getattr__ = lazy_names(__name__, _HOMES)

"""From a corpus to training shards, and reading them back."""

from typing import TYPE_CHECKING

from lexel._support.lazy import lazy_names
from lexel._support.renamed import keep_old_modules

if TYPE_CHECKING:
    from lexel.corpus.load.dataset import Shards, Windows, open_shards
    from lexel.corpus.load.mixing import Mix, mix
    from lexel.corpus.load.packing import Packed
    from lexel.corpus.selection.ranking import Selection, select
    from lexel.corpus.shards.manifest import Manifest
    from lexel.corpus.shards.sharding import Progress, shard

__all__ = [
    "Manifest",
    "Mix",
    "Packed",
    "Progress",
    "Selection",
    "Shards",
    "Windows",
    "mix",
    "open_shards",
    "select",
    "shard",
]

# Reading shards needs little of what writing them does, so each name is imported on first use.
_HOMES = {"Manifest": "shards.manifest"}
_HOMES |= dict.fromkeys(["Progress", "shard"], "shards.sharding")
_HOMES |= dict.fromkeys(["Shards", "Windows", "open_shards"], "load.dataset")
_HOMES |= {"Mix": "load.mixing", "mix": "load.mixing", "Packed": "load.packing"}
_HOMES |= dict.fromkeys(["Selection", "select"], "selection.ranking")
__getattr__ = lazy_names(__name__, _HOMES)

_MOVES = {"manifest": "shards.manifest", "sharding": "shards.sharding", "sources": "read.source"}
keep_old_modules(__name__, _MOVES)

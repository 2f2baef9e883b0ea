"""Training a vocabulary, extending or shrinking another, and judging any of them."""

from typing import TYPE_CHECKING

from lexel._support.lazy import lazy_names
from lexel._support.renamed import keep_old_modules

if TYPE_CHECKING:
    from lexel.train.gate import Check, run_gate
    from lexel.train.learning import ShortRangeWarning
    from lexel.train.stages import extend, shrink, train, train_from_counts

__all__ = [
    "Check",
    "ShortRangeWarning",
    "extend",
    "run_gate",
    "shrink",
    "train",
    "train_from_counts",
]

# The gate needs no PyArrow, so each name is imported on first use.
_HOMES = {"Check": "gate", "run_gate": "gate", "ShortRangeWarning": "learning"}
_HOMES |= dict.fromkeys(["extend", "shrink", "train", "train_from_counts"], "stages")
__getattr__ = lazy_names(__name__, _HOMES)

keep_old_modules(__name__, {"training": "stages"})

"""Training a vocabulary in the 52K layout, extending another, and judging either."""

from typing import TYPE_CHECKING

from lexel._support.lazy import lazy_names
from lexel._support.renamed import keep_old_modules

if TYPE_CHECKING:
    from lexel.train.gate import Check, run_gate
    from lexel.train.stages import ShortRangeWarning, extend, train

__all__ = ["Check", "ShortRangeWarning", "extend", "run_gate", "train"]

# The gate needs no PyArrow, so each name is imported on first use.
_HOMES = {"Check": "gate", "run_gate": "gate"}
_HOMES |= dict.fromkeys(["ShortRangeWarning", "extend", "train"], "stages")
__getattr__ = lazy_names(__name__, _HOMES)

keep_old_modules(__name__, {"training": "stages"})

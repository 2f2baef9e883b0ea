"""Training a vocabulary in the 52K layout, extending another, and judging either."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lexel.train.gate import Check, run_gate
    from lexel.train.training import ShortRangeWarning, extend, train

__all__ = ["Check", "ShortRangeWarning", "extend", "run_gate", "train"]

_HOMES = {"Check": "gate", "run_gate": "gate"}


def __getattr__(name: str) -> Any:
    # The gate needs no PyArrow, so each name is imported on first use.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'training')}"), name)

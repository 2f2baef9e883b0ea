"""Keeping released pickles readable. A pickle names the module that its class was in."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


def keep_old_modules(package: str, moves: dict[str, str]) -> None:
    """Let each module of `package` that is gone stand for the one that has its classes now.

    Call this in the package's `__init__.py`, which pickle imports first.
    """
    for old, new in moves.items():
        sys.modules[f"{package}.{old}"] = _Forward(f"{package}.{old}", f"{package}.{new}")


class _Forward(ModuleType):
    def __init__(self, name: str, target: str) -> None:
        super().__init__(name)
        self._target = target

    def __getattr__(self, name: str) -> Any:
        if not name[:1].isupper():  # tools that look through every module must import nothing
            raise AttributeError(name)
        return getattr(import_module(self._target), name)

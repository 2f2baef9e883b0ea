"""Lazy attributes and lazy imports, written so that `import lexel` stays fast."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from functools import cached_property as lazy
    from typing import Any
else:

    class lazy:
        """`functools.cached_property`, whose import would double Lexel's start-up time."""

        def __init__(self, compute):
            self._compute = compute
            self.__doc__ = compute.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return instance.__dict__.setdefault(self._compute.__name__, self._compute(instance))


__all__ = ["lazy", "lazy_names"]


def lazy_names(package: str, homes: "Mapping[str, str | None]") -> "Callable[[str], Any]":
    """A package's `__getattr__`. `homes` has each name's module, or None if it is a module."""

    def find(name: str) -> "Any":
        from importlib import import_module

        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{homes[name] or name}")
        return getattr(module, name) if homes[name] else module

    return find


def _await_imports() -> None:
    """Before a fork, let other threads finish importing, or the child would wait for them."""
    for name, module in sys.modules.copy().items():
        if module and (name == "numpy" or name.startswith("lexel.")):
            __import__(name)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_await_imports)

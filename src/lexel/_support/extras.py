"""Optional dependencies."""

from importlib.util import find_spec

from lexel.errors import MissingExtraError


def require(extra: str, *modules: str) -> None:
    """Say which extra to install unless all of its top-level `modules` are there."""
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtraError(advice(extra, module))


def advice(extra: str, module: str) -> str:
    return (
        f"{module} is not installed; it comes with the {extra} extra "
        f'(in a clone of Lexel: pip install ".[{extra}]")'
    )

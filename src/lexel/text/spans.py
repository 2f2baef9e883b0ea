"""Text that remembers where it came from."""

import re
from collections.abc import Sequence

Span = tuple[int, int]
# Text, and for each of its characters the index of the input's character that it came from.
# Where nobody needs them the origins are empty, which costs nothing to slice.
Traced = tuple[str, Sequence[int]]

_SURROGATE = re.compile("[\ud800-\udfff]")


def as_characters(text: str | bytes) -> str:
    """The input as the steps see it. A byte that is not UTF-8 is carried as a surrogate."""
    if isinstance(text, bytes):
        return text.decode(errors="surrogateescape")
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def as_bytes(characters: str) -> bytes:
    return characters.encode(errors="surrogateescape")


def part(traced: Traced, where: slice) -> Traced:
    return traced[0][where], traced[1][where]


def prepend(prefix: str, traced: Traced) -> Traced:
    text, origins = traced
    if not text:
        return traced
    return prefix + text, origins and [origins[0]] * len(prefix) + list(origins)

"""Text with its alignment: where in the input each of its characters came from."""

import re
from collections.abc import Sequence

Span = tuple[int, int]
# Text, and its origins: for each character, the index of the input's character that it came from.
# Where nobody needs them the origins are empty, which costs nothing to slice.
Aligned = tuple[str, Sequence[int]]

_SURROGATE = re.compile("[\ud800-\udfff]")


def as_characters(text: str | bytes) -> str:
    """The input as the steps see it. A byte that is not UTF-8 is carried as a surrogate."""
    if isinstance(text, bytes):
        return text.decode(errors="surrogateescape")
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def part(aligned: Aligned, where: slice) -> Aligned:
    return aligned[0][where], aligned[1][where]


def prepend(prefix: str, aligned: Aligned) -> Aligned:
    text, origins = aligned
    if not text:
        return aligned
    return prefix + text, origins and [origins[0]] * len(prefix) + list(origins)

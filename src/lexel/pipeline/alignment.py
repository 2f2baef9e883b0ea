"""Text with its alignment: where in the input each of its characters came from."""

import re
from collections.abc import Iterable, Sequence

from lexel.models.spelling import as_bytes, spell

# Text, and its origins: for each character, the index of the input's character that it came from.
# Where nobody needs them the origins are empty, which costs nothing to slice.
Aligned = tuple[str, Sequence[int]]

_SURROGATE = re.compile("[\ud800-\udfff]")


def as_characters(text: str | bytes) -> str:
    """The input as the steps see it. A byte that is not UTF-8 is carried as a surrogate."""
    if isinstance(text, bytes):
        return text.decode(errors="surrogateescape")
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def just_before(origin: int) -> int:
    """The origin of what a pattern puts before a whole text. It is negative, and has no width."""
    return min(origin, ~origin)


def span_of(first: int, last: int) -> tuple[int, int]:
    """The stretch of the input from one origin to another."""
    return max(first, ~first), ~last if last < 0 else last + 1


def part(aligned: Aligned, where: slice) -> Aligned:
    return aligned[0][where], aligned[1][where]


def prepend(prefix: str, aligned: Aligned) -> Aligned:
    text, origins = aligned
    if not text:
        return aligned
    return prefix + text, origins and [origins[0]] * len(prefix) + list(origins)


def spelled(aligned: Aligned) -> Aligned:
    """The text as a byte-level vocabulary writes it."""
    text, origins = aligned
    if origins and not text.isascii():
        origins = [origin for c, origin in zip(text, origins, strict=True) for _ in as_bytes(c)]
    return spell(as_bytes(text)), origins


def sources_of(uses: Iterable[int]) -> list[int]:
    """The old character that each new one counts as, given how many old ones each uses up.

    That is the first of them. One that uses up none counts as the last old character before it.
    """
    sources, used = [], 0
    for count in uses:
        sources.append(used if count else used - 1)
        used += count
    return sources

"""Looking texts up by how they start."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence


def common_length(rows: Sequence[Sequence[object]]) -> int:
    """How long a start all the `rows` share."""
    columns = enumerate(zip(*rows, strict=False))
    return next((at for at, column in columns if len(set(column)) > 1), min(map(len, rows)))


class Prefixes:
    """Knows the starts of some texts."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._sorted = sorted(set(texts))
        self.longest = max(map(len, self._sorted), default=0)

    def unfinished(self, text: str) -> list[int]:
        """The places from which the rest of `text` could still grow into one of the texts."""
        places = range(max(len(text) - self.longest + 1, 0), len(text))
        return [place for place in places if self._goes_on(text[place:])]

    def _goes_on(self, start: str) -> bool:
        at = bisect_left(self._sorted, start + "\0")
        return at < len(self._sorted) and self._sorted[at].startswith(start)


class TokenIndex:
    """The ids in the order of their bytes, so that those with one start lie together."""

    def __init__(self, tokens: list[bytes]) -> None:
        self._ids = sorted(filter(tokens.__getitem__, range(len(tokens))), key=tokens.__getitem__)
        self._sorted = [tokens[id] for id in self._ids]

    def continuations(self, prefix: bytes) -> list[int]:
        found: list[int] = []
        first, stop = 0, len(self._sorted)
        for size in range(1, len(prefix) + 1):
            start = prefix[:size]
            first = bisect_left(self._sorted, start, first, stop)
            stop = bisect_left(self._sorted, True, first, stop, key=lambda t: t[:size] > start)
            if first == stop:
                break
            if size < len(prefix):
                found += self._ids[first : bisect_left(self._sorted, start + b"\0", first, stop)]
        return sorted(found + self._ids[first:stop])

"""The best documents so far, and the second pass, in which the model scores the likeliest again."""

import heapq
import json
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import IO, Any, NamedTuple

_FIRST_ROUND = 256  # passages, at least
_GROWTH = 1.5
_LEADERS = 40  # the picks, but at least this many, since a few would settle by chance
_SETTLED = 0.95  # the share of the leaders that a round must leave as they were
_AT_ONCE = 4096


class Candidate(NamedTuple):
    scores: list[float]  # of its passages
    tokens: int
    line: bytes  # its passages and its record, as JSON


class Entry(NamedTuple):
    score: float
    earliness: int  # minus its offset in the spool, so that of equals the earlier wins
    tokens: int
    scores: list[float]


class Shortlist:
    """The best documents so far that just meet the budget. Their lines wait in the file `spool`."""

    def __init__(self, budget: int, spool: IO[bytes]) -> None:
        self._budget, self._spool, self._tokens = budget, spool, 0
        self.entries: list[Entry] = []  # a heap

    def offer(self, candidate: Candidate) -> None:
        scores, tokens, line = candidate
        if self._tokens >= self._budget and max(scores) <= self.entries[0].score:
            return
        heapq.heappush(self.entries, Entry(max(scores), -self._spool.tell(), tokens, scores))
        self._spool.write(line)
        self._tokens += tokens
        while self._tokens - self.entries[0].tokens >= self._budget:
            self._tokens -= heapq.heappop(self.entries).tokens

    def read(self, entry: Entry) -> Any:
        self._spool.seek(-entry.earliness)
        return json.loads(self._spool.readline())

    def rescored(self, score: Callable[[Sequence[str]], list[float]], budget: int) -> list[Entry]:
        """The best by `score`, which is given the likeliest passages until the leaders settle."""
        estimates = {
            (entry.earliness, number): estimate
            for entry in self.entries
            for number, estimate in enumerate(entry.scores)
        }
        entries = {entry.earliness: entry for entry in self.entries}
        scored: dict[int, Entry] = {}

        def learn(places: Sequence[tuple[int, int]]) -> None:
            for start in range(0, len(places), _AT_ONCE):
                some = places[start : start + _AT_ONCE]
                passages = [self.read(entries[key])[0][number] for key, number in some]
                for (key, number), value in zip(some, score(passages), strict=True):
                    if key not in scored or value > scored[key].score:
                        scored[key] = entries[key]._replace(score=value)
                    del estimates[key, number]

        queue = sorted(estimates, key=lambda place: -estimates[place])
        leaders: set[int] = set()
        start, end = 0, max(_FIRST_ROUND, 2 * len(best(self.entries, budget)))
        while start < len(queue):
            learn(queue[start:end])
            ranked = best(scored.values(), budget, _LEADERS)
            before, leaders = leaders, {entry.earliness for entry in ranked}
            is_full = sum(entry.tokens for entry in ranked) >= budget
            if is_full and len(leaders & before) >= _SETTLED * len(leaders):
                break
            start, end = end, int(end * _GROWTH)
        # A pick's similarity is that of its best passage, which may not have been scored yet.
        picks = {entry.earliness for entry in best(scored.values(), budget)}
        learn([place for place in estimates if place[0] in picks])
        return best(scored.values(), budget)


def best(entries: Iterable[Entry], budget: int, at_least: int = 1) -> list[Entry]:
    """Best first, until they hold `budget` tokens."""
    ranked = sorted(entries, reverse=True)
    totals = list(accumulate(entry.tokens for entry in ranked))
    return ranked[: max(at_least, bisect_left(totals, budget) + 1)]

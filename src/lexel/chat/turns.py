"""Finding the assistant's turns in a template's output, from the marks of their messages."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from lexel.chat.dialect import Framing
from lexel.chat.guard import any_of
from lexel.chat.tracing import SHIELD


class Turn(NamedTuple):
    header: int | None  # where the generation prompt would start, if the turn has one
    start: int  # where the model's own text starts
    closer: int  # where its end-of-turn token starts
    end: int


class TurnFinder:
    def __init__(self, framing: Framing, stop_texts: Collection[str], source: str) -> None:
        self.framing = framing
        # A model can stop on any of its template's end tokens, as Llama does on `<|eom_id|>`.
        stops = [text for text in stop_texts if framing.closers and text in source]
        self.sample_ends = {*framing.closers, *stops}
        # With no token to close a turn, a model stops on the one that opens the next.
        self.closers = framing.closers or tuple(t for t in framing.openers if t in stop_texts)
        self._ending = re.compile(f"{any_of([*framing.closers, *framing.openers])}(?!{SHIELD})")

    def turns(
        self,
        text: str,
        keys: Sequence[str],
        positions: Sequence[int],
        owners: Mapping[str, int],
        limit: int,
    ) -> dict[int, Turn]:
        """The turns by message number. `owners` has that of each mark of the assistant's."""
        found = {}
        done = 0
        numbers = [*map(owners.get, keys), None]
        first = 0
        for n, number in enumerate(numbers[:-1]):
            if number is None:
                first = n + 1
            elif numbers[n + 1] != number:
                earliest = max(done, positions[first - 1]) if first else done
                header, start = self._start(text, earliest, positions[first], earliest == done)
                is_last = n + 1 == len(positions)
                latest = max(limit, positions[n]) if is_last else positions[n + 1]
                if not (match := self._ending.search(text, positions[n], latest)):
                    closer = done = latest if is_last else positions[n]
                elif match[0] in self.closers:
                    closer, done = match.span()
                else:
                    closer = done = match.start()
                found[number] = Turn(header, start, closer, done)
                if not self.framing.closers:
                    done = closer
                first = n + 1
        return found

    def _start(self, text: str, earliest: int, mark: int, follows: bool) -> tuple[int | None, int]:
        headers = self.framing.headers
        if headers and (at := text.find(headers[-1], earliest, mark)) >= 0:
            for header in headers:
                if text.startswith(header, at, mark):
                    return at, at + len(header)
        for lead in self.framing.leads:
            if (at := text.find(lead, earliest, mark)) >= 0:
                return None, at + len(lead)
        return None, earliest if follows and earliest else mark

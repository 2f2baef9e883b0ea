"""Finding the assistant's turns in a template's output, from the marks of their messages."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from lexel.chat.probing.turn_format import TurnFormat
from lexel.chat.render.any_of import any_of
from lexel.chat.render.notes import SHIELD


class Turn(NamedTuple):
    message: int  # its number
    header: int | None  # where the generation prompt would start, if the turn has one
    start: int  # where the model's own text starts
    closer: int  # where its end-of-turn token starts
    end: int


class TurnFinder:
    def __init__(self, format: TurnFormat, stop_texts: Collection[str], source: str) -> None:
        self.format = format
        # A model can stop on any of its template's end tokens, as Llama does on `<|eom_id|>`.
        stops = [text for text in stop_texts if format.closers and text in source]
        self.sample_ends = {*format.closers, *stops}
        # With no token to close a turn, a model stops on the one that opens the next.
        self.closers = format.closers or tuple(t for t in format.openers if t in stop_texts)
        self._ending = re.compile(f"{any_of([*format.closers, *format.openers])}(?!{SHIELD})")

    def find(
        self,
        text: str,
        keys: Sequence[str],
        positions: Sequence[int],
        owners: Mapping[str, int],
        limit: int,
    ) -> list[Turn]:
        """The turns in `text[:limit]`, whose marks have these `keys` and `positions`.

        `owners` has the message of each of the assistant's marks. A message makes several turns
        if the template writes another in the middle of it, such as the result of its call.
        """
        turns = []
        done = 0  # where the last turn ended
        first = 0  # the first mark of this turn
        messages = [*map(owners.get, keys), None]
        for n, message in enumerate(messages[:-1]):
            if message is None:
                first = n + 1
            elif messages[n + 1] != message:
                earliest = max(done, positions[first - 1]) if first else done
                header, start = self._start(text, earliest, positions[first], earliest == done)
                is_last = n + 1 == len(positions)
                latest = max(limit, positions[n]) if is_last else positions[n + 1]
                if not (match := self._ending.search(text, positions[n], latest)):
                    closer = end = latest if is_last else positions[n]
                elif match[0] in self.closers:
                    closer, end = match.span()
                else:
                    closer = end = match.start()
                turns.append(Turn(message, header, start, closer, end))
                done, first = end if self.format.closers else closer, n + 1
        return turns

    def _start(self, text: str, earliest: int, mark: int, follows: bool) -> tuple[int | None, int]:
        """Where the header and the model's text start. `follows`: a turn ended at `earliest`."""
        headers = self.format.headers
        if headers and (at := text.find(headers[-1], earliest, mark)) >= 0:
            for header in headers:
                if text.startswith(header, at, mark):
                    return at, at if self.format.model_writes_header else at + len(header)
        for lead in self.format.leads:
            if (at := text.find(lead, earliest, mark)) >= 0:
                return None, at + len(lead)
        return None, earliest if follows and earliest else mark

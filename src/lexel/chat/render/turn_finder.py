"""Finding the assistant's turns in a template's output, from the marks of their messages."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from lexel.chat.messages import Sample
from lexel.chat.probing.turn_format import TurnFormat
from lexel.chat.render.markers import Markers, any_of
from lexel.chat.render.notes import SHIELD, SLOT
from lexel.chat.render.text_edits import Edit

_SPELLED_CLOSER_IDS = 64  # enough to hold a closer that is not one token


class Turn(NamedTuple):
    message: int  # its number
    header: int | None  # where the generation prompt would start, if the turn has one
    start: int  # where the model's own text starts
    closer: int  # where its end-of-turn token starts
    end: int


class TurnFinder:
    def __init__(self, format: TurnFormat, markers: Markers, source: str) -> None:
        self.format = format
        self._markers = markers
        stops = markers.stop_texts
        # A model can stop on any of its template's end tokens, as Llama does on `<|eom_id|>`.
        written = [text for text in stops if format.closers and text in source]
        self._sample_ends = {*format.closers, *written}
        # With no token to close a turn, a model stops on the one that opens the next.
        self._closers = format.closers or tuple(tag for tag in format.openers if tag in stops)
        self._ending = re.compile(f"{any_of([*format.closers, *format.openers])}(?!{SHIELD})")

    def find(
        self,
        text: str,
        keys: list[str],
        positions: list[int],
        owners: Mapping[str, int],
        prompt: bool,
    ) -> list[Turn]:
        """The turns in `text`, whose marks have these `keys` and `positions`.

        `owners` has the message of each of the assistant's marks. A message makes several turns
        if the template writes another in the middle of it, such as the result of its call.
        `prompt` says that the generation prompt was asked for, which is part of no turn.
        """
        ending = self.format.prompt if prompt else ""
        limit = len(text) - (len(ending) if text.endswith(ending) else 0)
        if len(set(keys)) < len(keys):  # as where a tool's result repeats the name of the call
            earliest_of = dict(zip(reversed(keys), reversed(positions), strict=True))
            keys = list(dict.fromkeys(keys))
            positions = sorted(earliest_of.values())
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
                elif match[0] in self._closers:
                    closer, end = match.span()
                else:
                    closer = end = match.start()
                turns.append(Turn(message, header, start, closer, end))
                done = end if self.format.closers else closer
                first = n + 1
        return turns

    def sample_edits(self, text: str, turn: Turn, sample: Sample) -> list[Edit]:
        """Edits that replace `turn` with a sampled reply, after the header that it followed."""
        closers = self.format.closers
        markers = self._markers
        edits = [] if turn.header is None else [(turn.header, turn.start, sample.header)]
        last = markers.by_id.get(sample.ids[-1]) if sample.ids else None
        if last and last.content in self._sample_ends:
            end = turn.end
        elif last and not closers and text.startswith(last.content, turn.closer):
            # The model has written the tag that opens the next turn.
            end = turn.closer + len(last.content)
        else:
            spelled = tuple(closer for closer in closers if closer not in markers.tokens)
            tail = markers.tokenizer.decode(sample.ids[-_SPELLED_CLOSER_IDS:]) if spelled else ""
            if tail.rstrip().endswith(spelled):
                return [*edits, (turn.start, turn.end, SLOT)]
            if turn.closer == turn.end and closers:  # the template has left the turn open
                return [*edits, (turn.start, turn.end, SLOT + closers[0])]
            # The reply was cut short, and the template's own closer stays.
            end = turn.start + len(text[turn.start : turn.closer].rstrip())
            return [*edits, (turn.start, end, SLOT)]
        while last.rstrip and text[end : end + 1].isspace():
            end += 1
        return [*edits, (turn.start, end, SLOT)]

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

"""Decoding for a vocabulary whose decoder has steps, such as WordPiece's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lexel._kernel import Kernel
from lexel.decoders import SuffixDecoder, WordPieceDecoder, run_steps
from lexel.definition import Definition


@dataclass(frozen=True)
class StepDecoder:
    """Stands in for a `Kernel`, whose tables hold each token as it is in the middle of a text."""

    kernel: Kernel
    read_definition: Callable[[], Definition]  # which is slow the first time

    def decode(self, ids: Any, skip_special: bool, at_start: bool, as_text: bool) -> Any:
        data = self.kernel.decode(ids, skip_special, False, False)  # which also checks the ids
        definition = self.read_definition()
        steps, spellings = definition.rules.decoding.steps, definition.spellings
        skipped = definition.rules.special_ids if skip_special else ()
        kept = [id for id in map(int, ids) if id not in skipped] if skipped else ids
        if (
            len(kept) > 2
            and len(steps) == 1
            and type(steps[0]) in (WordPieceDecoder, SuffixDecoder)
        ):
            first, last = (self.kernel.spelling(kept[at]) or b"" for at in (0, -1))
            head = steps[0].rewrite(spellings[kept[0]] or "", True, False)
            tail = steps[0].rewrite(spellings[kept[-1]] or "", False, True)
            data = head.encode() + data[len(first) : len(data) - len(last)] + tail.encode()
        else:
            data = run_steps(steps, [spellings[id] or "" for id in kept])
        return data.decode(errors="replace") if as_text else data

    def spelling(self, id: int) -> bytes | None:
        """An added token is its own text, without a space that decoding may put before it."""
        definition = self.read_definition()
        if id in definition.rules.added_ids:
            return (definition.spellings[id] or "").encode()
        return self.kernel.spelling(id)

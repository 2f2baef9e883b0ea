"""A new vocabulary's spellings, as blends of old rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from lexel.adapt.transplant.counting import Blend, blend
from lexel.adapt.transplant.respelling import Spelling


@dataclass(frozen=True)
class Pieces:
    """The spellings of a vocabulary's tokens, as blends."""

    spellings: Sequence[Spelling]
    markers: frozenset[int]
    old_size: int

    @cached_property
    def merged(self) -> list[int]:
        """The ids of text that the old vocabulary spells in several pieces."""
        several = (id for id, pieces in enumerate(self.spellings) if len(pieces) > 1)
        return [id for id in several if id not in self.markers]

    def longer_than(self, length: int) -> list[int]:
        return [id for id in self.merged if len(self.spellings[id]) > length]

    def at(self, place: int, ids: Sequence[int] | None = None) -> Blend:
        """The piece at `place` of each of `ids`, or of every token."""
        ids = range(len(self.spellings)) if ids is None else ids
        pieces = [(self.spellings[id] or (0,))[place] for id in ids]
        return blend(ids, pieces, torch.ones(len(ids)), (len(self.spellings), self.old_size))

    def mean(self, ids: Sequence[int], weights: torch.Tensor) -> Blend:
        """The pieces of each of `ids`, in the ratio of the old ids' `weights`."""
        rows = torch.tensor([id for id in ids for _ in self.spellings[id]], dtype=torch.long)
        pieces = torch.tensor([one for id in ids for one in self.spellings[id]], dtype=torch.long)
        shares = weights[pieces] / rows.bincount(weights[pieces])[rows]
        return blend(rows.numpy(), pieces.numpy(), shares, (len(self.spellings), self.old_size))

    def plain_rows(self, table: torch.Tensor, place: int) -> torch.Tensor:
        """The row of each token's piece at `place`. A new marker gets the mean of its pieces."""
        rows = table[[pieces[place] if pieces else 0 for pieces in self.spellings]]
        for id in self.markers:
            rows[id] = table[list(self.spellings[id])].mean(0)
        rows[[id for id, pieces in enumerate(self.spellings) if not pieces]] = table.mean(0)
        return rows

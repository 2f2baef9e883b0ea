"""The new rows of the embeddings and the head, as blends of the old ones.

" of the" must be predicted like " of" and read like " the", so a row of the head starts from its
token's first piece, and an embedding from the last. A token that both vocabularies use alike keeps
its rows. The weights below gave SmolLM2-135M the lowest loss, on text that no result is taken from.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from lexel.adapt.transplant.alignment import Alignment, Blend, blend
from lexel.adapt.transplant.spelling import Spelling

_UNSEEN = 0.5  # is added to each count
_NEVER = -10.0  # the logit of an id that is never emitted, beside that of the mean row
_COMMON_SHARE = 24  # one direction in this many tells only what comes next, not what comes after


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


def embedding_rows(
    table: torch.Tensor, pieces: Pieces, counted: Alignment, context: torch.Tensor
) -> torch.Tensor:
    """`context` has what the earlier pieces add to the last, for each merged token."""
    merged, counts = pieces.merged, counted.old_counts + _UNSEEN
    rarity = (counts / counts.sum()).log() ** 2
    change = (
        0.3 * (counted.ending - pieces.at(-1)).coalesce()
        + 0.45 * (pieces.at(0, merged) - pieces.at(-1, merged))
        + 0.4 * pieces.mean(merged, rarity)
        - 0.25 * pieces.at(-2, merged)
    )
    rows = pieces.plain_rows(table, -1).add_(change @ (table - table.mean(0)))
    rows[merged] += 0.8 * context
    return rows


def head_rows(
    table: torch.Tensor, pieces: Pieces, counted: Alignment, states: torch.Tensor
) -> torch.Tensor:
    """`states` are a sample of what the head is given."""
    merged, first, centred = pieces.merged, pieces.at(0), table - table.mean(0)
    starting = (counted.starting - first).coalesce()
    change = (
        0.42 * starting
        + 0.24 * (counted.covering - first).coalesce()
        + 0.2 * (pieces.at(1, merged) - pieces.at(0, merged))
    ) @ centred
    last = centred[[pieces.spellings[id][-1] for id in merged]]
    common = torch.linalg.eigh(states.T.cov()).eigenvectors.flip(1)
    common = common[:, : table.shape[1] // _COMMON_SHARE]
    change[merged] += 0.3 * (last - last @ common @ common.T)

    # On average, a token's logit is that of the old tokens which start there, plus its log share.
    mean_state = states.mean(0)
    offsets = starting @ (table @ mean_state) - change @ mean_state + _log_shares(pieces, counted)
    return pieces.plain_rows(table, 0).add_(change).addr_(offsets, constant_direction(states))


def constant_direction(states: torch.Tensor) -> torch.Tensor:
    """The row whose logit is nearest to 1 in every state. It stands in for a bias."""
    gram = states.double().T @ states.double()
    gram.diagonal().add_(1e-4 * gram.diagonal().median())
    return torch.linalg.solve(gram, states.double().sum(0)).float()


def _log_shares(pieces: Pieces, counted: Alignment) -> torch.Tensor:
    """The log of the share of the old tokens' probability that goes to each new token."""
    old, new = ((counts + _UNSEEN).log() for counts in (counted.old_counts, counted.new_counts))
    shares = new - counted.starting @ old
    # Where a long token fits at all, it is likelier than its count suggests.
    lengths = torch.tensor([len(spelling) for spelling in pieces.spellings])
    shares += 0.27 * (lengths.clamp(2, 6) - 2)
    shares[list(pieces.markers)] = 0
    return shares.masked_fill(lengths == 0, _NEVER)

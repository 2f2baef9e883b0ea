"""The new rows of the embeddings and the head, as blends of the old ones.

" of the" must be predicted like " of" and read like " the", so a row of the head starts from its
token's first piece, and an embedding from the last. A token that both vocabularies use alike keeps
its rows. The weights below gave SmolLM2-135M the lowest loss, on text that no result is taken from.
"""

import torch

from lexel.adapt.transplant.blends import Pieces
from lexel.adapt.transplant.counting import Alignment, Blend
from lexel.adapt.transplant.logit_shifts import UNSEEN, with_shifts
from lexel.adapt.transplant.probes import Reading
from lexel.adapt.transplant.regression import ridge_regression

_COMMON_SHARE = 24  # one direction in this many tells only what comes next, not what comes after
_FORESEEN_PIECES = 8
_RIDGE = 0.02


def embedding_rows(
    table: torch.Tensor,
    pieces: Pieces,
    counted: Alignment,
    context: torch.Tensor,
    bare: dict[int, int],
) -> torch.Tensor:
    """`context` has what the earlier pieces add to the last, for each merged token."""
    merged, mean = pieces.merged, table.mean(0)
    change = (
        0.42 * (counted.ending - pieces.at(-1)).coalesce()
        + 0.3 * pieces.at(0, merged)
        - 0.42 * pieces.at(-1, merged)
        + 0.62 * _rarest(pieces, counted)
        - 0.2 * pieces.at(-2, merged)
    )
    rows = pieces.plain_rows(table, -1).add_(change @ (table - mean))
    rows[merged] += 1.05 * context + 0.3 * mean
    # A model can still work out 3+5=, but not a sum whose signs are blended with their spaces.
    rows[list(bare)] = table[list(bare.values())]
    return rows


def head_rows(
    table: torch.Tensor, pieces: Pieces, counted: Alignment, context: torch.Tensor, read: Reading
) -> torch.Tensor:
    merged, first, centred = pieces.merged, pieces.at(0), table - table.mean(0)
    change = (
        0.42 * (counted.starting - first).coalesce()
        + 0.24 * (counted.covering - first).coalesce()
        + 0.2 * (pieces.at(1, merged) - pieces.at(0, merged))
    ) @ centred
    change += _later_pieces(centred, pieces, counted, read)

    # A model that repeats a token passes its embedding on, so the head must answer to that too.
    telling = 0.19 * pieces.at(-1, merged) + 0.15 * _rarest(pieces, counted)
    own = (telling @ centred)[merged] + 0.32 * context
    common = torch.linalg.eigh(read.states.T.cov()).eigenvectors.flip(1)
    common = common[:, : table.shape[1] // _COMMON_SHARE]
    change[merged] += own - own @ common @ common.T
    return with_shifts(table, change, pieces, counted, read.states)


def _rarest(pieces: Pieces, counted: Alignment) -> Blend:
    """The mean of each merged token's pieces, in which a rare one counts most."""
    counts = counted.old_counts + UNSEEN
    return pieces.mean(pieces.merged, (counts / counts.sum()).log() ** 2)


def _later_pieces(
    centred: torch.Tensor, pieces: Pieces, counted: Alignment, read: Reading
) -> torch.Tensor:
    """Rows whose logits estimate how well a state suits each token's pieces after the first."""
    usual = counted.following @ centred

    def beside_its_rivals(place: int) -> torch.Tensor:
        ids = pieces.longer_than(place)
        return pieces.at(place, ids) @ centred - pieces.at(place - 1, ids) @ usual

    second, rest = beside_its_rivals(1), sum(map(beside_its_rivals, range(2, _FORESEEN_PIECES)))
    return 0.5 * second @ _ahead(read, centred, 1).T + 0.22 * rest @ _ahead(read, centred, 2).T


def _ahead(read: Reading, centred: torch.Tensor, distance: int) -> torch.Tensor:
    """The linear map from a state to a later one, apart from what the token read there adds."""
    states, later = read.rows[:, :-distance].flatten(0, 1), read.rows[:, distance:].flatten(0, 1)
    tokens = centred[read.ids[:, distance:].flatten()]
    given = torch.cat([states, tokens * states.std() / centred.std()], 1)
    width = states.shape[1]
    return ridge_regression(given - given.mean(0), later, _RIDGE, width)[:width]

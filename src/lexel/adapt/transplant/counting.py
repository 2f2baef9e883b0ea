"""Counting how two vocabularies cut the same text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import lexel
from lexel.adapt.transplant.respelling import Spelling

Ids = NDArray[np.int64]
Blend = Any  # a sparse matrix: for each new id, a weight for each old id


@dataclass(frozen=True)
class Alignment:
    """Each blend has the shares of the old tokens that were found at one place of a new token.

    Where no old token fits, the piece at that end of the new token's spelling is counted.
    """

    old_ids: torch.Tensor  # the whole text
    old_counts: torch.Tensor
    new_counts: torch.Tensor
    starting: Blend  # those that start where it starts
    covering: Blend  # those that it starts in the middle of
    ending: Blend  # those that end where it ends
    following: Blend  # for each *old* token, those that come next


def blend(new_ids: Any, old_ids: Any, weights: Any, shape: tuple[int, int]) -> Blend:
    places = torch.as_tensor(np.array([new_ids, old_ids], np.int64))
    values = torch.as_tensor(weights, dtype=torch.float32)
    return torch.sparse_coo_tensor(places, values, shape, check_invariants=True).coalesce()


def align(
    old: "lexel.Tokenizer",
    new: "lexel.Tokenizer",
    spellings: Sequence[Spelling],
    texts: Sequence[str],
) -> Alignment:
    first, last = (np.array([one[end] if one else 0 for one in spellings]) for end in (0, -1))
    olds, old_starts, old_ends = _spans(old, texts)
    news, new_starts, new_ends = _spans(new, texts)
    at_start = np.searchsorted(old_ends, new_starts, "right").clip(max=len(olds) - 1)
    at_end = np.searchsorted(old_ends, new_ends).clip(max=len(olds) - 1)
    is_cut_alike = old_starts[at_start] == new_starts

    def shares(found: Ids, fits: NDArray[np.bool_], piece: Ids) -> Blend:
        # Every token is also counted once with its own piece, so that an unseen one has a row.
        every = np.arange(new.vocab_size)
        pairs = news * old.vocab_size + np.where(fits, found, piece[news])
        return _tally(np.r_[pairs, every * old.vocab_size + piece], new.vocab_size, old.vocab_size)

    # The commonest token is also counted once after each, for the same reason.
    old_counts, size = np.bincount(olds, minlength=old.vocab_size), old.vocab_size
    neighbours = np.r_[olds[:-1] * size + olds[1:], np.arange(size) * size + old_counts.argmax()]
    return Alignment(
        torch.from_numpy(olds),
        torch.tensor(old_counts, dtype=torch.float32),
        torch.tensor(np.bincount(news, minlength=new.vocab_size), dtype=torch.float32),
        starting=shares(olds[at_start], is_cut_alike, first),
        covering=shares(olds[at_start], ~is_cut_alike, first),
        ending=shares(olds[at_end], old_ends[at_end] == new_ends, last),
        following=_tally(neighbours, size, size),
    )


def _tally(pairs: Ids, height: int, width: int) -> Blend:
    """Each row has the shares of its columns among `pairs`, which are row * `width` + column."""
    distinct, counts = np.unique(pairs, return_counts=True)
    rows, columns = np.divmod(distinct, width)
    return blend(rows, columns, counts / np.bincount(rows, counts)[rows], (height, width))


def _spans(tokenizer: "lexel.Tokenizer", texts: Sequence[str]) -> tuple[Ids, Ids, Ids]:
    """The ids of all the texts, and the byte at which each starts and ends.

    Bytes are counted back from the end of each text, as a tokenizer may put a space before it.
    """
    batch = tokenizer.encode_batch(texts, add_special_tokens=False, plain=True)
    ids = batch.ids.astype(np.int64)
    lengths = np.array([len(token) for token in tokenizer.vocabulary()])[ids]
    total = np.r_[0, lengths.cumsum()]
    shifts = (np.arange(len(texts)) << 32) - total[batch.row_offsets[1:]]
    ends = total[1:] + np.repeat(shifts, np.diff(batch.row_offsets))
    return ids, ends - lengths, ends

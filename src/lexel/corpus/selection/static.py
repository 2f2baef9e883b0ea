"""The first pass: estimating a model's embedding of a text from one fixed vector for each token."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from lexel.corpus.selection.scoring import Vectors, unit
from lexel.tokenizer import Tokenizer

_MOST_TOKENS = 16_000  # get a vector; the rest count for nothing
_COMMON = 2e-3  # a token with this share of the text counts half
_FITTED_ITEMS = 200
_OWN_SHARE = 0.6  # of a text's embedding that its tokens' mean explains, before any fitting


@dataclass(frozen=True)
class StaticEmbeddings:
    tokenizer: Tokenizer
    rows: NDArray[np.int64]  # for each id, its row of `table`
    table: Vectors
    correction: Vectors  # a linear map, with a constant as its last row

    def __call__(self, texts: Sequence[str]) -> Vectors:
        return unit(self.means(texts) @ self.correction)

    def means(self, texts: Sequence[str]) -> Vectors:
        """The direction of each text's tokens, and then a 1."""
        import torch

        batch = self.tokenizer.encode_batch(texts, add_special_tokens=False, plain=True, threads=1)
        rows, starts = torch.tensor(self.rows[batch.ids]), torch.tensor(batch.row_offsets[:-1])
        sums = torch.nn.functional.embedding_bag(rows, torch.as_tensor(self.table), starts)
        return np.pad(unit(sums.numpy()), ((0, 0), (0, 1)), constant_values=1)


def distil(
    embed: Callable[[Sequence[str]], Vectors],
    tokenizer: Tokenizer,
    passages: Sequence[str],
    fitted: int,
    items: Sequence[str],
    item_vectors: Vectors,
) -> StaticEmbeddings:
    """A token's vector is the model's for it alone. `fitted` of the passages correct that."""
    in_corpus, in_items = (_shares(tokenizer, texts) for texts in (passages, items))
    shares = in_corpus + in_items
    ids = np.argsort(-shares, kind="stable")[: min(_MOST_TOKENS, np.count_nonzero(shares))]
    words = [tokenizer.decode([id]).strip() for id in ids.tolist()]
    distinct, places = np.unique(words, return_inverse=True)
    vectors = embed(distinct.tolist())[places]
    vectors -= np.average(vectors, 0, shares[ids])
    vectors *= (_COMMON / (_COMMON + in_corpus[ids]))[:, None]
    rows = np.full(tokenizer.vocab_size, len(ids))
    rows[ids] = range(len(ids))
    width = vectors.shape[1]
    prior = _OWN_SHARE * np.eye(width + 1, width, dtype=np.float32)
    static = StaticEmbeddings(tokenizer, rows, np.pad(vectors, ((0, 1), (0, 0))), prior)

    sample = passages[:: max(1, len(passages) // fitted)][:fitted]
    step = -(-len(items) // _FITTED_ITEMS)
    given = static.means([*sample, *items[::step]])
    errors = np.concatenate([embed(sample), item_vectors[::step]]) - given @ prior
    ridge = given.T @ given + np.eye(width + 1, dtype=np.float32)
    return replace(static, correction=prior + np.linalg.solve(ridge, given.T @ errors))


def _shares(tokenizer: Tokenizer, texts: Sequence[str]) -> NDArray[np.float64]:
    ids = tokenizer.encode_batch(texts, add_special_tokens=False, plain=True).ids
    return np.bincount(ids, minlength=tokenizer.vocab_size) / max(len(ids), 1)
